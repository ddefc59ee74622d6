//! What a `postgres://` URL says.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use laterq_core::{Error, ErrorKind, Result};
use laterq_net::ServerUrl;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};

use crate::connection::Failure;
use crate::hosts::Hosts;
use crate::security::Security;

pub(crate) struct Settings {
    /// The URL without its secrets.
    pub shown: String,
    pub server: Hosts,
    /// `None` behind PgBouncer without a `listen_url`.
    pub listen: Option<Hosts>,
    pub schema: String,
    pub pool_size: usize,
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self> {
        Self::parse_setting("store", url, "laterq")
    }

    pub fn parse_setting(setting: &'static str, url: &str, default_schema: &str) -> Result<Self> {
        let mut url = ServerUrl::parse(setting, url)?;
        let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        let schema = url.take_with("schema", "1 to 63 of a-z 0-9 _", |text| {
            ((1..=63).contains(&text.len()) && text.bytes().all(is_allowed)).then(|| text.into())
        })?;
        let schema = schema.unwrap_or_else(|| default_schema.into());
        let pool_size = url.take_number("pool_size", 1..=1000)?.unwrap_or(16);
        let is_pooled = url.take_as("pgbouncer", "true or false")?.unwrap_or(false);
        let listen_url =
            url.take("listen_url").map(|url| ServerUrl::parse(setting, &url)).transpose()?;
        let (session, endpoint) = (Session::take(&mut url)?, Endpoint::take(&mut url)?);
        url.finish()?;

        let hosts = |endpoint| session.hosts(&endpoint).map_err(|cause| url.refusal(cause));
        let listen = match listen_url {
            Some(direct) if direct.finish().is_err() => {
                return Err(
                    url.refusal("the option `listen_url` must be a URL without options of its own")
                );
            }
            Some(mut direct) => Some(hosts(Endpoint::take(&mut direct)?)?),
            None => (!is_pooled).then(|| hosts(endpoint.clone())).transpose()?,
        };
        let server = hosts(endpoint)?;
        Ok(Self { shown: url.to_string(), server, listen, schema, pool_size })
    }

    /// The SQL is written for the schema `laterq`. The name has been checked to need no escapes.
    pub fn in_schema(&self, sql: &str) -> String {
        let schema = &self.schema;
        sql.replace("laterq.", &format!("\"{schema}\"."))
            .replace("'laterq'", &format!("'{schema}'"))
    }

    pub fn failure(&self, cause: &Failure) -> Error {
        let is_full = cause.code() == Some("53100");
        let kind = if is_full { ErrorKind::StorageFull } else { ErrorKind::Unavailable };
        Error::new(kind, format!("PostgreSQL at {}: {cause}", self.shown))
    }
}

/// Whom to connect to, and as whom. As in libpq, an option overrides the same part of the URL.
#[derive(Clone)]
struct Endpoint {
    hosts: Vec<Host>,
    addresses: Vec<IpAddr>,
    ports: Vec<u16>,
    user: Option<String>,
    password: Option<Vec<u8>>,
    database: Option<String>,
}

impl Endpoint {
    fn take(url: &mut ServerUrl) -> Result<Self> {
        let refusal = url.refusal(format!(
            "cannot read {url}; write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with the \
             password percent-encoded"
        ));
        let unreadable = || refusal.clone();
        let mut base = url.without_options().parse::<Config>().map_err(|_| unreadable())?;
        let addresses: Vec<IpAddr> = list(url, "hostaddr", "IP addresses")?.unwrap_or_default();
        let mut names: Option<Vec<String>> = list(url, "host", "names")?;
        if base.get_hosts().is_empty() {
            names.get_or_insert_with(|| addresses.iter().map(IpAddr::to_string).collect());
        }
        let hosts = match names {
            Some(names) => {
                names.iter().fold(&mut Config::new(), |all, it| all.host(it)).get_hosts().to_vec()
            }
            None => base.get_hosts().to_vec(),
        };
        let ports = list(url, "port", "numbers")?.unwrap_or_else(|| base.get_ports().to_vec());
        let are_paired = (ports.len() <= 1 || ports.len() == hosts.len())
            && (addresses.is_empty() || addresses.len() == hosts.len());
        if hosts.is_empty() || !are_paired {
            return Err(unreadable());
        }
        if let Some(password) = url.take("password") {
            base.password(password);
        }
        Ok(Self {
            hosts,
            addresses,
            ports,
            user: url.take("user").or(base.get_user().map(Into::into)),
            password: base.get_password().map(Into::into),
            database: url.take("dbname").or(base.get_dbname().map(Into::into)),
        })
    }
}

/// The options that hold for every host.
struct Session {
    config: Config,
    security: Security,
    connect_timeout: Option<Duration>,
    shuffles_hosts: bool,
}

impl Session {
    fn take(url: &mut ServerUrl) -> Result<Self> {
        let security = Security::take(url)?;
        // These can only confirm what a node does anyway.
        url.choice("target_session_attrs", &[("any", ()), ("read-write", ()), ("primary", ())])?;
        url.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        url.choice("client_encoding", &[("UTF8", ()), ("UTF-8", ()), ("auto", ())])?;
        url.choice("sslcompression", &[("0", ())])?;

        let mut number = |name| url.take_as::<u32>(name, "a whole number, or 0 for the default");
        let mut span = |name, unit: Duration| {
            Ok::<_, Error>(number(name)?.filter(|&count| count > 0).map(|count| unit * count))
        };
        let [second, millisecond] = [1000, 1].map(Duration::from_millis);
        let connect_timeout = span("connect_timeout", second)?;
        let mut config = Config::new();
        config
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .connect_timeout(connect_timeout.unwrap_or(second * 2))
            .keepalives_idle(span("keepalives_idle", second)?.unwrap_or(second * 10))
            .keepalives_interval(span("keepalives_interval", second)?.unwrap_or(second * 5))
            .tcp_user_timeout(span("tcp_user_timeout", millisecond)?.unwrap_or(second * 30));
        if let Some(count) = number("keepalives_count")?.filter(|&count| count > 0) {
            config.keepalives_retries(count);
        }
        config.keepalives(url.choice("keepalives", &[("0", false), ("1", true)])?.unwrap_or(true));
        let name = url.take("application_name").or(url.take("fallback_application_name"));
        config.application_name(name.unwrap_or_else(|| "laterq".into()));
        if let Some(options) = url.take("options") {
            config.options(options);
        }
        let orders = [("disable", false), ("random", true)];
        let shuffles_hosts = url.choice("load_balance_hosts", &orders)?.unwrap_or(false);
        Ok(Self { config, security, connect_timeout, shuffles_hosts })
    }

    fn hosts(&self, endpoint: &Endpoint) -> Result<Hosts> {
        let host = |(index, host): (usize, &Host)| {
            let mut config = self.config.clone();
            match host {
                Host::Tcp(name) => config.host(name),
                #[cfg(unix)]
                Host::Unix(folder) => config.host_path(folder),
            };
            config.port(
                endpoint.ports.get(index).or(endpoint.ports.first()).copied().unwrap_or(5432),
            );
            if let Some(&address) = endpoint.addresses.get(index) {
                config.hostaddr(address);
            }
            if let Some(user) = &endpoint.user {
                config.user(user);
            }
            if let Some(password) = &endpoint.password {
                config.password(password);
            }
            if let Some(database) = &endpoint.database {
                config.dbname(database);
            }
            self.security.host(&config, !matches!(host, Host::Tcp(_)))
        };
        let hosts = endpoint.hosts.iter().enumerate().map(host).collect::<Result<Vec<_>>>()?;
        // A lone host may be one that sleeps until its first connection.
        let patience = Duration::from_secs(if hosts.len() > 1 { 3 } else { 15 });
        let first = if self.shuffles_hosts { fastrand::usize(..hosts.len()) } else { 0 };
        Ok(Hosts { hosts, patience: self.connect_timeout.unwrap_or(patience), first: first.into() })
    }
}

fn list<T: FromStr>(url: &mut ServerUrl, name: &'static str, of: &str) -> Result<Option<Vec<T>>> {
    let read = |text: &str| text.split(',').map(|item| item.parse().ok()).collect();
    url.take_with(name, &format!("{of} with commas between them"), read)
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::{ChannelBinding, SslMode};

    use super::*;

    const URL: &str = "postgres://app:secret@db1:5432,db2:5433/shop";

    #[test]
    fn listening_follows_the_pooling_options() {
        let listen_ports = |query: &str| {
            let listen = Settings::parse(&format!("{URL}{query}")).unwrap().listen?;
            Some(Vec::from_iter(listen.hosts.iter().map(|it| it.route.config.get_ports()[0])))
        };
        assert_eq!(listen_ports(""), Some(vec![5432, 5433]));
        assert_eq!(listen_ports("?pgbouncer=true"), None);
        assert_eq!(
            listen_ports("?pgbouncer=true&listen_url=postgres://a:b%40h:1/d"),
            Some(vec![1])
        );
    }

    #[test]
    fn options_override_the_parts_of_the_url() {
        let query = "host=/cloudsql/p:r:i,db3&port=6&user=u%40server&password=p&dbname=d\
            &sslmode=require&options=endpoint%3Dep-1&application_name=shop&connect_timeout=7";
        let Hosts { hosts, patience, .. } =
            Settings::parse(&format!("{URL}?{query}")).unwrap().server;
        let [socket, named] = [0, 1].map(|index| &hosts[index].route.config);
        assert_eq!(socket.get_hosts(), [Host::Unix("/cloudsql/p:r:i".into())]);
        assert_eq!(named.get_hosts(), [Host::Tcp("db3".into())]);
        assert_eq!([socket, named].map(Config::get_ssl_mode), [SslMode::Disable, SslMode::Require]);
        assert_eq!((named.get_ports(), named.get_password()), (&[6][..], Some(&b"p"[..])));
        let texts = [
            named.get_user(),
            named.get_dbname(),
            named.get_options(),
            named.get_application_name(),
        ];
        assert_eq!(texts, ["u@server", "d", "endpoint=ep-1", "shop"].map(Some));
        assert_eq!(patience, Duration::from_secs(7));
    }

    #[test]
    fn only_a_long_password_stands_in_for_a_certificate() {
        let fallback = |password: &str, more: &str| {
            let url = format!("postgres://app:{password}@db/shop?sslmode=require{more}");
            let route = Settings::parse(&url).unwrap().server.hosts.remove(0).fallback?;
            Some((route.config.get_ssl_mode(), route.config.get_channel_binding()))
        };
        let long = "0123456789abcdef";
        assert_eq!(fallback(long, ""), Some((SslMode::Require, ChannelBinding::Require)));
        assert_eq!(fallback(&long[1..], ""), None);
        assert_eq!(fallback(long, "&channel_binding=disable"), None);
        assert_eq!(fallback(long, "&sslrootcert=system"), None);
    }

    #[test]
    fn a_bad_option_is_named_and_no_password_is_shown() {
        for (query, named) in [
            ("schema=a%22b", "schema"),
            ("pool_size=0", "pool_size"),
            ("pgbouncer=yes", "pgbouncer"),
            ("sslmode=verify", "sslmode"),
            ("sslrootcert=absent.pem", "sslrootcert"),
            ("target_session_attrs=standby", "target_session_attrs"),
            ("connect_timeout=soon", "connect_timeout"),
            ("port=1,2,3", "cannot read"),
            ("listen_url=postgres://a:secret%40h/d%3Fx=1", "listen_url"),
            ("listen_url=postgres://a:secret%40h:port/d", "postgres://h:port/d"),
            ("shema=x", "shema"),
        ] {
            let detail = Settings::parse(&format!("{URL}?{query}")).err().unwrap().detail;
            assert!(detail.contains(named) && !detail.contains("secret"), "{detail}");
        }
    }
}
