//! Keeping other web sites from using a visitor's browser to reach the server.

use std::net::IpAddr;

use hyper::header::{HOST, HeaderMap, ORIGIN};
use laterq_core::{Error, ErrorKind, Result, excerpt};

/// Who may call. In every case, a browser may do so only from the server's own pages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Requests addressed to `localhost` or a loopback address. Any other name could be a web
    /// site's, pointed at this machine.
    Loopback,
    /// Requests addressed to any name.
    Open,
}

impl Access {
    pub(crate) fn check(self, headers: &HeaderMap) -> Result<()> {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(HOST);
        if let Some(host) = host.filter(|host| self == Self::Loopback && !is_loopback(host)) {
            return Err(forbidden(format!(
                "Host: {} is not this machine's loopback; call localhost, or start the server with --no-auth",
                excerpt(host)
            )));
        }
        match header(ORIGIN) {
            Some(origin) if !host.is_some_and(|host| is_origin_of(host, origin)) => {
                Err(forbidden(format!(
                    "Origin: {} is another web site; call laterq from a server, not from a page",
                    excerpt(origin)
                )))
            }
            _ => Ok(()),
        }
    }
}

fn is_loopback(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    let address = name.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    address.is_ok_and(|address| address.to_canonical().is_loopback())
        || name.eq_ignore_ascii_case("localhost")
}

fn is_origin_of(host: &str, origin: &str) -> bool {
    let authority = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
    authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
}

fn forbidden(detail: String) -> Error {
    Error::new(ErrorKind::Forbidden, detail)
}
