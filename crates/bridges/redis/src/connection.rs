//! The link to Redis, with TLS and a login.

use laterq_core::{Error, Result};
use laterq_redis_link::{Address, Link};
use laterq_relay::BridgeSettings;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

pub(crate) fn link(settings: &BridgeSettings) -> Result<Link> {
    let link = Address::parse(&whole_url(settings), &[]).and_then(Link::new);
    link.map_err(|cause| Error::invalid(format!("url: {cause}")))
}

/// A link takes its login and its TLS files from the URL.
fn whole_url(settings: &BridgeSettings) -> String {
    let BridgeSettings { url, username, password, trust, .. } = settings;
    let escaped = |bytes: &[u8]| percent_encode(bytes, NON_ALPHANUMERIC).to_string();
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (url_user, url_password) = login.split_once(':').unwrap_or(("", login));
    let [user, password] = [(username, url_user), (password, url_password)]
        .map(|(set, in_url)| set.as_ref().map_or(in_url.to_owned(), |it| escaped(it.as_bytes())));

    let mut url = format!("{scheme}://{user}:{password}@{hosts}{path}");
    let files = [
        ("ca_file", &trust.ca_file),
        ("cert_file", &trust.cert_file),
        ("key_file", &trust.key_file),
    ];
    for (option, file) in files {
        let Some(file) = file else { continue };
        url.push(if url.contains('?') { '&' } else { '?' });
        url += &format!("{option}={}", escaped(file.as_os_str().as_encoded_bytes()));
    }
    url
}
