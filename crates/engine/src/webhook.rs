//! Which addresses a webhook may call, and its secrets.

use std::ops::RangeInclusive;
use std::str::FromStr;

use data_encoding::{BASE64, BASE64_NOPAD};
use laterq_core::{Error, Result, Webhook, excerpt};
use url::{Host, Url};

const SECRET_PREFIX: &str = "whsec_";
const MAX_URL_BYTES: usize = 2048;
/// As Standard Webhooks specifies.
const NEW_KEY_BYTES: RangeInclusive<usize> = 24..=64;

/// An entry of `webhook_hosts`: a host, on any port unless it names one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WebhookHost {
    host: Host,
    port: Option<u16>,
}

impl FromStr for WebhookHost {
    type Err = Error;

    fn from_str(entry: &str) -> Result<Self> {
        let entry = entry.trim();
        let with_port =
            entry.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = with_port.map_or((entry, None), |(host, port)| (host, Some(port)));
        let host = Host::parse(host).ok().filter(|_| !host.contains('*')).ok_or_else(|| {
            Error::invalid(format!(
                "webhook_hosts: {} is not a host; write it like shop.example.com, 10.0.0.7:8080 or [::1]",
                excerpt(entry)
            ))
        })?;
        Ok(Self { host, port })
    }
}

impl WebhookHost {
    fn allows(&self, url: &Url) -> bool {
        url.host().is_some_and(|host| host == self.host)
            && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

/// Refusals show no more of the URL than its host, since the rest may hold a secret.
pub(crate) fn check_url(url: &str, hosts: &[WebhookHost]) -> Result<()> {
    let refuse = |cause: String| Error::invalid(format!("webhook.url: {cause}"));
    if url.len() > MAX_URL_BYTES {
        return Err(refuse(format!("is longer than {MAX_URL_BYTES} bytes; shorten it")));
    }
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        refuse("is not an HTTP URL; write it like https://shop.example.com/hook".into())
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(refuse(
            "has a user name or password, which every GET would show; check the signature instead"
                .into(),
        ));
    }
    if !hosts.iter().any(|listed| listed.allows(&url)) {
        return Err(refuse(format!(
            "{} is not in the server's webhook_hosts; add it there (LATERQ_WEBHOOK_HOSTS)",
            excerpt(url.authority())
        )));
    }
    Ok(())
}

/// The signing key in a secret: Base64, after an optional `whsec_`.
pub fn webhook_key(secret: &str) -> Result<Vec<u8>> {
    let base64 = secret.strip_prefix(SECRET_PREFIX).unwrap_or(secret).trim_end_matches('=');
    let key = BASE64_NOPAD.decode(base64.as_bytes()).ok().filter(|key| !key.is_empty());
    key.ok_or_else(|| bad_secret(&format!("is not {SECRET_PREFIX} followed by Base64")))
}

pub(crate) fn check_new_secret(secret: &str) -> Result<()> {
    match webhook_key(secret)?.len() {
        bytes if NEW_KEY_BYTES.contains(&bytes) => Ok(()),
        bytes => Err(bad_secret(&format!("holds a key of length {bytes}"))),
    }
}

/// Fills in what a reader of the settings could not see, and so has left empty.
pub(crate) fn keep_secrets(new: &mut Webhook, stored: Option<&Webhook>) -> Result<()> {
    let kept = stored.filter(|it| new.secret.is_empty() || new.secret == it.secret);
    new.old_secret = kept.and_then(|it| it.old_secret.clone());
    if let Some(kept) = kept {
        new.secret.clone_from(&kept.secret);
    }
    let site = |url: &str| {
        Url::parse(url)
            .ok()
            .map(|it| (it.scheme() == "https", it.host().map(|host| host.to_owned())))
    };
    // One host's key must not be sent to another by an oversight, or in the clear.
    let is_same_site = stored.is_some_and(|it| site(&it.url) == site(&new.url));
    for (name, value) in new.headers.iter_mut().filter(|(_, value)| value.is_empty()) {
        let mut known = stored.iter().flat_map(|it| &it.headers);
        let cause = match known.find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, known)) if is_same_site => {
                value.clone_from(known);
                continue;
            }
            Some(_) => "was given for another host or scheme; give its value again, or remove it",
            None => "is empty; give it a value",
        };
        return Err(Error::invalid(format!("webhook.headers: {} {cause}", excerpt(name))));
    }
    Ok(())
}

fn bad_secret(cause: &str) -> Error {
    let (least, most) = NEW_KEY_BYTES.into_inner();
    Error::invalid(format!(
        "webhook.secret: {cause}; give {least} to {most} random bytes in Base64, \
         or leave it out to have one made"
    ))
}

pub(crate) fn new_secret() -> Result<String> {
    let mut key = [0; 32];
    getrandom::getrandom(&mut key)
        .map_err(|cause| Error::unavailable(format!("cannot make a webhook secret: {cause}")))?;
    Ok(format!("{SECRET_PREFIX}{}", BASE64.encode(&key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_allows_its_host_alone() {
        for (entry, url, allowed) in [
            ("Shop.Example", "https://shop.example:8443/x", true),
            ("shop.example:443", "https://SHOP.example/x", true),
            ("[::1]", "http://[::1]:9/", true),
            ("[::1]:9", "http://[::1]:9/", true),
            ("shop.example:443", "http://shop.example/x", false),
            ("shop.example", "https://shop.example.other.example/", false),
            ("shop.example", "https://other.example/shop.example", false),
        ] {
            let entry: WebhookHost = entry.parse().unwrap();
            assert_eq!(entry.allows(&url.parse().unwrap()), allowed, "{entry:?} {url}");
        }
    }

    #[test]
    fn an_entry_is_neither_a_url_nor_a_pattern() {
        for entry in ["", "*", "*.example", "https://shop.example", "shop.example/x"] {
            assert!(entry.parse::<WebhookHost>().is_err(), "{entry}");
        }
    }
}
