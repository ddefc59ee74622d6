//! Finding out who calls, and keeping other web sites from calling through a visitor's browser.

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HOST, HeaderMap, ORIGIN};
use laterq_core::{Error, ErrorKind, Result, excerpt};
use laterq_engine::{Caller, Tokens};

/// Who may call. Without tokens, a browser may do so only from the server's own pages.
#[derive(Debug)]
pub enum Access {
    /// Requests addressed to `localhost` or a loopback address. Any other name could be a web
    /// site's, pointed at this machine.
    Loopback,
    /// Requests addressed to any name.
    Open,
    /// Requests with one of these, which no browser adds by itself.
    Tokens(Tokens),
}

impl Access {
    pub(crate) fn caller(&self, headers: &HeaderMap) -> Result<&Caller> {
        let Self::Tokens(tokens) = self else { return Ok(Caller::UNLIMITED) };
        let refusal = |cause| {
            let detail = format!("Authorization: {cause}; send `Authorization: Bearer TOKEN`");
            Error::new(ErrorKind::Unauthorized, detail)
        };
        let value = headers.get(AUTHORIZATION).ok_or_else(|| refusal("is missing"))?;
        match value.as_bytes().split_at_checked(BEARER.len()) {
            Some((scheme, secret)) if scheme.eq_ignore_ascii_case(BEARER) => {
                let caller = tokens.caller(secret.trim_ascii());
                caller.ok_or_else(|| refusal("this server has no such token"))
            }
            _ => Err(refusal("is not a bearer token")),
        }
    }

    pub(crate) fn check_site(&self, headers: &HeaderMap) -> Result<()> {
        if matches!(self, Self::Tokens(_)) {
            return Ok(());
        }
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(HOST);
        if let Some(host) = host.filter(|host| matches!(self, Self::Loopback) && !is_loopback(host))
        {
            return Err(forbidden(format!(
                "Host: {} is not this machine's loopback; call localhost, or give the server a token or --no-auth",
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

const BEARER: &[u8] = b"Bearer ";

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
