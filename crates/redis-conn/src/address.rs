//! Redis URLs.

use std::fmt;
use std::time::Duration;

use laterq_core::{Result, parse_duration};
use laterq_net::{Check, ServerUrl, Trust};

use crate::hosted::read_url;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// A Redis URL. It prints without its credentials and options.
///
/// ```text
/// redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]
/// redis+cluster://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]
/// redis+sentinel://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]/MASTER[/DATABASE]
/// ```
///
/// `rediss` in place of `redis` uses TLS. The query options are `timeout`; with TLS `ca_file`,
/// `cert_file`, `key_file` and `ssl_cert_reqs`; and with Sentinel `sentinel_user` and
/// `sentinel_password`. `valkey` may stand for `redis`, and Azure's connection strings are read too.
#[derive(Clone)]
pub struct Address {
    pub(crate) topology: Topology,
    pub(crate) nodes: Vec<Node>,
    pub(crate) login: Login,
    pub(crate) trust: Option<Trust>,
    pub(crate) check: Check,
    timeout: Duration,
    shown: String,
}

/// One server process.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        Self::new(read_url("url", text)?)
    }

    /// The caller has taken its own options. Unknown ones are refused.
    pub fn new(mut url: ServerUrl) -> Result<Self> {
        let scheme = url.scheme().to_owned();
        let (protocol, kind) = scheme.split_at(scheme.find('+').unwrap_or(scheme.len()));
        let mut segments = url.segments()?.into_iter();
        let topology = match (protocol, kind) {
            ("redis" | "rediss", "") => Topology::Standalone,
            ("redis" | "rediss", "+cluster") => Topology::Cluster,
            ("redis" | "rediss", "+sentinel") => Topology::Sentinel {
                master: segments.next().ok_or_else(|| {
                    url.refusal("it names no master; write redis+sentinel://HOST,HOST/MASTER")
                })?,
                login: Login {
                    user: url.take("sentinel_user"),
                    password: url.take("sentinel_password"),
                    database: 0,
                },
            },
            _ => {
                return Err(url.refusal(
                    "it must begin with redis://, redis+cluster:// or redis+sentinel://, \
                     or with rediss in place of redis for TLS",
                ));
            }
        };
        let database = segments.next().map_or(Some(0), |text| text.parse().ok());
        let database = database.filter(|_| segments.next().is_none()).ok_or_else(|| {
            url.refusal("the path is not a database number; end it like /0, or leave that out")
        })?;
        if kind == "+cluster" && database != 0 {
            return Err(
                url.refusal("it names a database, but a cluster has only one; leave it out")
            );
        }
        let hosts = url.hosts(if kind == "+sentinel" { 26379 } else { 6379 })?;
        if kind.is_empty() && hosts.len() > 1 {
            return Err(
                url.refusal("it has several hosts; use redis+cluster:// or redis+sentinel://")
            );
        }
        let (user, password) = match url.login()? {
            (password, None) => (None, Some(password)),
            (user, password) => (Some(user), password),
        };
        let (trust, check) =
            (protocol == "rediss").then(|| take_tls(&mut url)).transpose()?.unzip();
        let address = Self {
            topology,
            nodes: hosts.iter().map(|(host, port)| Node::new(host, *port)).collect(),
            login: Login { user: None, password: None, database },
            trust,
            check: check.unwrap_or(Check::Everything),
            timeout: take_timeout(&mut url)?,
            shown: url.to_string(),
        };
        url.finish().map(|()| address.with_login(&user, &password))
    }

    /// Each that is given replaces that part of the login.
    pub fn with_login(mut self, user: &Option<String>, password: &Option<String>) -> Self {
        for (part, given) in [(&mut self.login.user, user), (&mut self.login.password, password)] {
            *part = given.clone().or(part.take()).filter(|text| !text.is_empty());
        }
        self
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.topology, Topology::Cluster)
    }

    pub fn has_sentinels(&self) -> bool {
        matches!(self.topology, Topology::Sentinel { .. })
    }

    /// For a server that turns out to be part of a cluster.
    pub fn into_cluster(self) -> Self {
        Self { topology: Topology::Cluster, ..self }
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
    /// Reads `HOST:PORT` in a redirect, where an IPv6 address need not have brackets.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        Some(Self::new(host, port.parse().ok()?))
    }

    fn new(host: &str, port: u16) -> Self {
        Self { host: host.trim_matches(['[', ']']).to_owned(), port }
    }
}

fn take_timeout(url: &mut ServerUrl) -> Result<Duration> {
    let Some(text) = url.take("timeout") else { return Ok(DEFAULT_TIMEOUT) };
    match parse_duration("timeout", &text).map_err(|error| url.refusal(error))? {
        millis @ 100..=3_600_000 => Ok(Duration::from_millis(millis.unsigned_abs())),
        _ => Err(url.refusal("the timeout is out of range; write one from 100ms to 1h")),
    }
}

fn take_tls(url: &mut ServerUrl) -> Result<(Trust, Check)> {
    let [ca_file, cert_file, key_file] =
        ["ca_file", "cert_file", "key_file"].map(|name| url.take(name).map(Into::into));
    // As other clients spell it, and as Heroku's manual tells its users to.
    let check = url.take_with("ssl_cert_reqs", "required or none", |text| {
        match text.to_ascii_lowercase().trim_start_matches("cert_") {
            "required" => Some(Check::Everything),
            "none" => Some(Check::Nothing),
            _ => None,
        }
    })?;
    if check == Some(Check::Nothing) && ca_file.is_some() {
        return Err(url.refusal("it has both ca_file and ssl_cert_reqs=none; leave one out"));
    }
    Ok((Trust { ca_file, cert_file, key_file }, check.unwrap_or(Check::Everything)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_prefix(text: &str) -> (Address, Option<String>) {
        let mut url = read_url("url", text).unwrap();
        let prefix = url.take("prefix");
        (Address::new(url).unwrap(), prefix)
    }

    #[test]
    fn every_part_is_read_and_no_secret_is_shown() {
        let url = "rediss+sentinel://app:p%40ss@a,[::1]:7/main/2\
                   ?sentinel_password=other&ca_file=/ca.pem&timeout=2s&prefix=x";
        let (address, prefix) = with_prefix(url);
        let nodes: Vec<_> = address.nodes.iter().map(Node::to_string).collect();
        assert_eq!(nodes, ["a:26379", "::1:7"]);
        assert_eq!(address.login.user.as_deref(), Some("app"));
        assert_eq!(address.login.password.as_deref(), Some("p@ss"));
        assert_eq!(address.login.database, 2);
        assert_eq!(address.timeout(), Duration::from_secs(2));
        assert_eq!(prefix.as_deref(), Some("x"));
        assert_eq!(format!("{address:?}"), "rediss+sentinel://a,[::1]:7/main/2");
    }

    #[test]
    fn addresses_are_read_as_hosted_services_hand_them_out() {
        for (text, shown, user, password) in [
            (
                "rediss://:a!&#$^<>-@master.x.example:6379",
                "rediss://master.x.example:6379",
                "",
                "a!&#$^<>-",
            ),
            (
                "x.example:6380,password=a/b+c=,ssl=True,abortConnect=False",
                "rediss://x.example:6380/",
                "",
                "a/b+c=",
            ),
            ("x.example,Password=a,ssl=true,prefix=b", "rediss://x.example:6380/", "", "a"),
            ("rediss://:a/b+c=@x.example:6380/0", "rediss://x.example:6380/0", "", "a/b+c="),
            (
                "redis://default:a@redis-1.x.example:12345",
                "redis://redis-1.x.example:12345",
                "default",
                "a",
            ),
            (
                "rediss://:a@x.example:7?ssl_cert_reqs=CERT_REQUIRED",
                "rediss://x.example:7",
                "",
                "a",
            ),
            ("redis://:r-1:a@r-1.x.example:6379", "redis://r-1.x.example:6379", "", "r-1:a"),
            ("redis://:app@a@10.0.0.1:6379/0", "redis://10.0.0.1:6379/0", "", "app@a"),
            ("VALKEYS://default:a@x.example:7", "rediss://x.example:7", "default", "a"),
        ] {
            let address = with_prefix(text).0;
            assert!(crate::is_url(text) && address.check == Check::Everything, "{text}");
            assert_eq!(address.to_string(), shown);
            assert_eq!(address.login.user.unwrap_or_default(), user);
            assert_eq!(address.login.password.unwrap(), password);
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for (url, cause) in [
            ("http://:secret@a", "must begin with"),
            ("redis://:secret?x@a", "%3F"),
            ("a:6380,password=x,secret,ssl=True", "NAME=VALUE"),
            ("a:6380,password=secret,ssl=yes", "True or False"),
            ("rediss://:secret@a?ssl_cert_reqs=optional", "required or none"),
            ("rediss://:secret@a?ssl_cert_reqs=none&ca_file=ca.pem", "leave one out"),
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
            let refusal = Address::parse(url).unwrap_err().to_string();
            assert!(refusal.contains(cause) && !refusal.contains("secret"), "{url}: {refusal}");
        }
    }
}
