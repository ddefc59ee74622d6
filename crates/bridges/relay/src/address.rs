//! A bridge's `url`, for brokers whose clients take several hosts.

use laterq_core::{Error, Result};
use laterq_tls::Trust;
use percent_encoding::percent_decode_str;

use crate::BridgeSettings;

/// `[SCHEME[s]://][USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]`
pub struct Address {
    pub tls: bool,
    /// At least one. An IPv6 address keeps its brackets.
    pub hosts: Vec<(String, u16)>,
    /// The user and the password, from the settings or else from the URL.
    pub login: Option<(String, String)>,
}

impl Address {
    /// `scheme` followed by `s` asks for TLS. No refusal quotes the URL.
    pub fn new(settings: &BridgeSettings, scheme: &str, default_port: u16) -> Result<Self> {
        let refuse = |cause: &str| {
            let mend = format!("write {scheme}://HOST:{default_port}, or {scheme}s:// for TLS");
            Error::invalid(format!("url: {cause}; {mend}, with commas between hosts"))
        };
        let (given, rest) = settings.url.split_once("://").unwrap_or((scheme, &settings.url));
        let tls = match given.strip_prefix(scheme) {
            Some("") => false,
            Some("s") => true,
            _ => return Err(refuse("has another scheme")),
        };
        if !tls && settings.trust != Trust::default() {
            return Err(refuse("does not ask for TLS, though a certificate file is set"));
        }
        let (login, hosts) = rest.rsplit_once('@').unwrap_or(("", rest));
        let hosts = hosts.trim_end_matches('/').split(',').map(|it| host(it.trim(), default_port));
        let hosts = hosts.collect::<Option<_>>().ok_or_else(|| refuse("has a bad host or port"))?;

        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let pick = |setting: &Option<String>, part: &str| {
            let decoded = || percent_decode_str(part).decode_utf8_lossy().into_owned();
            Some(setting.clone().unwrap_or_else(decoded)).filter(|text| !text.is_empty())
        };
        match (pick(&settings.username, user), pick(&settings.password, password)) {
            (Some(_), None) | (None, Some(_)) => {
                Err(Error::invalid("username, password: only one is set; give both, or neither"))
            }
            (user, password) => Ok(Self { tls, hosts, login: user.zip(password) }),
        }
    }
}

fn host(text: &str, default_port: u16) -> Option<(String, u16)> {
    let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((name, port)) => (name, port.parse().ok()?),
        None => (text, default_port),
    };
    let is_name =
        |text: &str| text.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_".contains(&it));
    let is_valid = match name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => !name.is_empty() && is_name(name),
    };
    is_valid.then(|| (name.to_owned(), port))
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
        assert_eq!((read.tls, read.login), (true, Some(("you".into(), "p@ss".into()))));
        assert!(!address("a:1", "").unwrap().tls);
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
