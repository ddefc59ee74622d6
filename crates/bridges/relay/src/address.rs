//! A bridge's `url`, for brokers whose clients take several hosts.

use laterq_core::{Error, Result};
use laterq_net::ServerUrl;
use rustls::ClientConfig;

use crate::BridgeSettings;

/// `[SCHEME[s]://][USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]`
pub struct Address {
    pub tls: Option<ClientConfig>,
    /// At least one. An IPv6 address keeps its brackets.
    pub hosts: Vec<(String, u16)>,
    /// The user and the password, from the settings or else from the URL.
    pub login: Option<(String, String)>,
}

impl Address {
    /// `scheme` followed by `s` asks for TLS. No refusal quotes the URL.
    pub fn new(settings: &BridgeSettings, scheme: &str, default_port: u16) -> Result<Self> {
        // It has no options, so a question mark can only be part of a password.
        let text = settings.url.replace('?', "%3F");
        let text = if text.contains("://") { text } else { format!("{scheme}://{text}") };
        let url = ServerUrl::parse("url", &text)?;
        let suffix = url.scheme().strip_prefix(scheme);
        if !matches!(suffix, Some("" | "s")) || !url.segments()?.is_empty() {
            return Err(url.refusal(format!(
                "has another scheme, or a path; write {scheme}://HOST:{default_port}, or \
                 {scheme}s:// for TLS, with commas between hosts"
            )));
        }
        let (hosts, tls) = (url.hosts(default_port)?, settings.tls(scheme, suffix == Some("s"))?);
        let (user, password) = url.login()?;
        let pick =
            |setting: &Option<String>, part| setting.clone().or(part).filter(|it| !it.is_empty());
        match (pick(&settings.username, Some(user)), pick(&settings.password, password)) {
            (Some(_), None) | (None, Some(_)) => {
                Err(Error::invalid("username, password: only one is set; give both, or neither"))
            }
            (user, password) => Ok(Self { tls, hosts, login: user.zip(password) }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(url: &str, more: &str) -> Result<Address> {
        let table = format!("kind = 'k'\ntopic = 't'\ntarget = 't'\nurl = '{url}'\n{more}");
        Address::new(&table.parse().unwrap(), "kafka", 9092)
    }

    #[test]
    fn hosts_and_the_login_are_read() {
        let read = address("kafkas://me:p%40ss@a:1, b,[::1]/", "username = 'you'").unwrap();
        assert_eq!(read.hosts, [("a".into(), 1), ("b".into(), 9092), ("[::1]".into(), 9092)]);
        assert_eq!((read.tls.is_some(), read.login), (true, Some(("you".into(), "p@ss".into()))));
        assert!(address("a:1", "").unwrap().tls.is_none());
        let odd = address("kafka://me:a?b/c#d@e@f", "").unwrap();
        assert_eq!(odd.login, Some(("me".into(), "a?b/c#d@e".into())));
    }

    #[test]
    fn a_refusal_shows_no_password() {
        for (url, more) in [
            ("tcp://me:secret@a", ""),
            ("kafka://me:secret@a:x", ""),
            ("kafka://me:secret@a?b=c", ""),
            ("kafka://me:secret@", ""),
            ("kafka://:secret@a", ""),
            ("kafka://me:secret@a", "ca_file = 'ca.pem'"),
        ] {
            assert!(!address(url, more).err().unwrap().detail.contains("secret"));
        }
    }
}
