//! The servers that a client may call, and which of them is next.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Url, redirect};

use crate::{ClientBuilder, Error, Result, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Where there is another node to try.
const SHORT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Nodes {
    pub http: reqwest::Client,
    /// At least one.
    urls: Vec<Url>,
    /// The one that is tried first.
    current: AtomicUsize,
}

impl Nodes {
    pub fn new(ClientBuilder { url, token, ca_cert, timeout, .. }: ClientBuilder) -> Result<Self> {
        let urls = url.split(',').map(server_url).collect::<Result<Vec<_>>>()?;
        let mut headers = HeaderMap::new();
        if let Some(token) = token {
            let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))
                .map_err(|_| Error::invalid("token: it has a control character; remove that"))?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        let connect_timeout = if urls.len() > 1 { SHORT_CONNECT_TIMEOUT } else { CONNECT_TIMEOUT };
        let has_tls = urls.iter().any(|url| url.scheme() == "https");
        let http = reqwest::Client::builder()
            .user_agent(concat!("laterq-rust/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .connect_timeout(connect_timeout.min(timeout))
            .redirect(redirect::Policy::none())
            .no_proxy()
            .tls_backend_preconfigured(tls::config(has_tls, ca_cert.as_deref())?)
            .build()
            .map_err(Error::invalid)?;
        Ok(Self { http, urls, current: AtomicUsize::new(0) })
    }

    /// Routes are written as they are on this node.
    pub fn first(&self) -> &Url {
        &self.urls[0]
    }

    pub fn are_several(&self) -> bool {
        self.urls.len() > 1
    }

    pub fn current(&self) -> usize {
        self.current.load(Relaxed)
    }

    /// Gives the node after this one, which is then tried first unless the client has moved on.
    pub fn leave(&self, node: usize) -> usize {
        let next = (node + 1) % self.urls.len();
        _ = self.current.compare_exchange(node, next, Relaxed, Relaxed);
        next
    }

    /// Passes over the nodes that it cannot connect to, as they have seen nothing of the request.
    /// After any other failure of a node, it is the next request that goes to another.
    pub async fn call<T, F: Future<Output = Result<T>>>(
        &self,
        route: &Url,
        send: impl Fn(Url) -> F,
    ) -> Result<T> {
        let first = self.current();
        let mut node = first;
        loop {
            let error = match send(self.on(node, route)).await {
                Err(error) if !matches!(&error, Error::Server(it) if it.status < 500) => error,
                answered => return answered,
            };
            let next = self.leave(node);
            if next == first || !matches!(error, Error::Unreachable { .. } | Error::Tls { .. }) {
                return Err(error);
            }
            node = next;
        }
    }

    fn on(&self, node: usize, route: &Url) -> Url {
        if node == 0 {
            return route.clone();
        }
        let mut url = self.urls[node].clone();
        let [first, own] = [0, node].map(|node| self.urls[node].path().trim_end_matches('/'));
        url.set_path(&format!("{own}{}", route.path().strip_prefix(first).unwrap_or_default()));
        url.set_query(route.query());
        url
    }
}

fn server_url(text: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query()) == ("", None, None)
    };
    // The text is not repeated, as it may hold a password.
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Error::invalid(
            "url: not a server's address; write it like http://127.0.0.1:7460, \
             with no user name or query",
        )
    })
}
