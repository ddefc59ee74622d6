//! Redis URLs.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use laterq_core::{excerpt, parse_duration};
use laterq_tls::Trust;
use percent_encoding::percent_decode_str;

use crate::{Error, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const TLS_OPTIONS: [&str; 3] = ["ca_file", "cert_file", "key_file"];
const SENTINEL_OPTIONS: [&str; 2] = ["sentinel_user", "sentinel_password"];

/// A Redis URL. It prints without its credentials and options.
///
/// ```text
/// redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]
/// redis+cluster://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]
/// redis+sentinel://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]/MASTER[/DATABASE]
/// ```
///
/// `rediss` in place of `redis` uses TLS. The query options are `timeout`; with TLS `ca_file`,
/// `cert_file` and `key_file`; and with Sentinel `sentinel_user` and `sentinel_password`.
#[derive(Clone)]
pub struct Address {
    pub(crate) topology: Topology,
    pub(crate) nodes: Vec<Node>,
    pub(crate) login: Login,
    pub(crate) trust: Option<Trust>,
    timeout: Duration,
    options: BTreeMap<String, String>,
    shown: String,
}

/// One server process.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// `own_options` names the query options that the caller reads; unknown ones are refused.
    pub fn parse(url: &str, own_options: &[&str]) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (protocol, kind) = scheme.split_at(scheme.find('+').unwrap_or(scheme.len()));
        if !matches!(protocol, "redis" | "rediss") || !matches!(kind, "" | "+cluster" | "+sentinel")
        {
            return Err(refuse(
                "must begin with redis://, redis+cluster:// or redis+sentinel://, \
                 or with rediss in place of redis for TLS",
            ));
        }
        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        // Going on would take part of a password for a host, and show it in an error.
        if rest.contains('@') {
            return Err(refuse("has an @ after the host; write / as %2F, ? as %3F and @ as %40"));
        }
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or(("", credentials));

        let mut known = [&["timeout"], own_options].concat();
        known.extend(TLS_OPTIONS.iter().filter(|_| protocol == "rediss"));
        known.extend(SENTINEL_OPTIONS.iter().filter(|_| kind == "+sentinel"));
        let mut options = parse_options(query, &known)?;

        let mut segments = path.split('/').filter(|segment| !segment.is_empty());
        let topology = match kind {
            "" => Topology::Standalone,
            "+cluster" => Topology::Cluster,
            _ => Topology::Sentinel {
                master: decode(segments.next().ok_or_else(|| {
                    refuse("names no master; write redis+sentinel://HOST:PORT,HOST:PORT/MASTER")
                })?)?,
                login: Login {
                    user: options.remove("sentinel_user"),
                    password: options.remove("sentinel_password"),
                    database: 0,
                },
            },
        };
        let database = segments.next().map_or(Ok(0), str::parse::<u16>).ok();
        let database = database.filter(|_| segments.next().is_none()).ok_or_else(|| {
            refuse("has a path that is not a database number; end it like /0, or leave that out")
        })?;
        if kind == "+cluster" && database != 0 {
            return Err(refuse("names a database, but a cluster has only one; leave it out"));
        }

        let default_port = if kind == "+sentinel" { 26379 } else { 6379 };
        let nodes: Option<Vec<_>> =
            hosts.split(',').map(|host| Node::parse(host, default_port)).collect();
        let nodes = nodes.filter(|nodes| nodes.iter().all(|node| !node.host.is_empty()));
        let nodes = nodes.ok_or_else(|| refuse("has no valid host; write it like HOST:6379"))?;
        if kind.is_empty() && nodes.len() > 1 {
            return Err(refuse("has several hosts; use redis+cluster:// or redis+sentinel://"));
        }

        let given = |text: &str| (!text.is_empty()).then(|| decode(text)).transpose();
        Ok(Self {
            topology,
            nodes,
            login: Login { user: given(user)?, password: given(password)?, database },
            trust: (protocol == "rediss").then(|| {
                let [ca_file, cert_file, key_file] =
                    TLS_OPTIONS.map(|name| options.remove(name).map(Into::into));
                Trust { ca_file, cert_file, key_file }
            }),
            timeout: options.remove("timeout").map_or(Ok(DEFAULT_TIMEOUT), parse_timeout)?,
            options,
            shown: format!("{scheme}://{hosts}{path}"),
        })
    }

    /// The value of one of the caller's own options.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.topology, Topology::Cluster)
    }

    /// Whether a replica can take the place of a primary by itself.
    pub fn can_fail_over(&self) -> bool {
        !matches!(self.topology, Topology::Standalone)
    }

    /// How long a command may take, with connecting and redirects.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.shown)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone)]
pub(crate) enum Topology {
    Standalone,
    Cluster,
    Sentinel { master: String, login: Login },
}

#[derive(Clone)]
pub(crate) struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: u16,
}

impl Node {
    /// An IPv6 address is in brackets, or else followed by its port, as Redis writes it.
    pub(crate) fn parse(text: &str, default_port: u16) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()?),
            None => (text, default_port),
        };
        Some(Self { host: host.trim_matches(['[', ']']).to_owned(), port })
    }
}

fn parse_options(query: &str, known: &[&str]) -> Result<BTreeMap<String, String>> {
    let mut options = BTreeMap::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        if !known.contains(&name) {
            let (name, known) = (excerpt(name), known.join(", "));
            return Err(refuse(&format!("has the option {name}; this scheme takes {known}")));
        }
        if value.is_empty() || options.insert(name.to_owned(), decode(value)?).is_some() {
            return Err(refuse(&format!("must give the option {name} exactly one value")));
        }
    }
    Ok(options)
}

fn parse_timeout(text: String) -> Result<Duration> {
    match parse_duration("timeout", &text).map_err(|error| Error::Address(error.detail))? {
        millis @ 100..=3_600_000 => Ok(Duration::from_millis(millis.unsigned_abs())),
        _ => Err(refuse("has a timeout out of range; write one from 100ms to 1h")),
    }
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| refuse("has a % escape that is not UTF-8; write % as %25"))?.into())
}

fn refuse(cause: &str) -> Error {
    Error::Address(format!("the Redis URL {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_read_and_no_secret_is_shown() {
        let url = "rediss+sentinel://app:p%40ss@a,[::1]:7/main/2\
                   ?sentinel_password=other&ca_file=/ca.pem&timeout=2s&prefix=x";
        let address = Address::parse(url, &["prefix"]).unwrap();
        let nodes: Vec<_> = address.nodes.iter().map(Node::to_string).collect();
        assert_eq!(nodes, ["a:26379", "::1:7"]);
        assert_eq!(address.login.user.as_deref(), Some("app"));
        assert_eq!(address.login.password.as_deref(), Some("p@ss"));
        assert_eq!(address.login.database, 2);
        assert_eq!(address.timeout(), Duration::from_secs(2));
        assert_eq!(address.option("prefix"), Some("x"));
        assert_eq!(format!("{address:?}"), "rediss+sentinel://a,[::1]:7/main/2");
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for (url, cause) in [
            ("http://:secret@a", "must begin with"),
            ("redis://:secret/x@a", "%2F"),
            ("redis://:secret", "no valid host"),
            ("redis://:secret@", "no valid host"),
            ("redis://:secret@a,b", "several hosts"),
            ("redis://:secret@a/db", "database number"),
            ("redis+cluster://:secret@a/1", "only one"),
            ("redis+sentinel://:secret@a", "names no master"),
            ("redis://a?password=secret", "\"password\""),
            ("redis://:secret@a?ca_file=ca.pem", "\"ca_file\""),
            ("redis://:secret@a?timeout=5", "has no unit"),
            ("redis://:secret@a?timeout=1s&timeout=2s", "exactly one value"),
        ] {
            let refusal = Address::parse(url, &[]).unwrap_err().to_string();
            assert!(refusal.contains(cause) && !refusal.contains("secret"), "{url}: {refusal}");
        }
    }
}
