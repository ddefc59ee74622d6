//! The HTTP clients that all webhook groups share.

use std::sync::OnceLock;

use reqwest::{Client, Url, redirect};

/// Each is built when first needed, so a machine without CA certificates still serves plain HTTP.
#[derive(Default)]
pub(crate) struct Clients {
    plain: OnceLock<reqwest::Result<Client>>,
    tls: OnceLock<reqwest::Result<Client>>,
}

impl Clients {
    pub fn for_url(&self, url: &Url) -> Result<&Client, &reqwest::Error> {
        match url.scheme() {
            "https" => self.tls.get_or_init(|| builder().build()),
            _ => self.plain.get_or_init(|| builder().tls_certs_only([]).build()),
        }
        .as_ref()
    }
}

fn builder() -> reqwest::ClientBuilder {
    laterq_net::install_provider();
    // A redirect or a proxy would lead to a host that is not listed.
    Client::builder()
        .redirect(redirect::Policy::none())
        .no_proxy()
        .user_agent(concat!("laterq/", env!("CARGO_PKG_VERSION")))
}
