use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use crate::{AlertSettings, BridgeSettings, Capacity, Durability, Limits, Quotas, TlsFiles, Token};

/// What a [`Server`](crate::Server) runs with. It gains fields, so start from its default.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    /// Port 0 takes any free port.
    pub listen: SocketAddr,
    /// Where RocketMQ clients are served, if anywhere.
    pub rocketmq_listen: Option<SocketAddr>,
    /// The `host:port` that they are sent to. `None` takes the address that each connected to.
    pub rocketmq_advertise: Option<String>,
    /// The embedded store's folder.
    pub data: PathBuf,
    /// A Redis or PostgreSQL server, instead of the embedded store.
    pub store: Option<SecretUrl>,
    /// A PostgreSQL server, which makes the embedded store one node of a replicated set.
    pub journal: Option<SecretUrl>,
    /// The URL at which the set's other nodes reach this one. `None` takes the address it listens on.
    pub advertise: Option<String>,
    /// On a store below this the server does not start, and later takes no new messages.
    pub min_durability: Durability,
    /// Lets `POST /v1/clock` move the clock.
    pub test_clock: bool,
    /// If there are any, every call of the API needs one.
    pub tokens: Vec<Token>,
    pub tls: Option<TlsFiles>,
    /// Without tokens, allows listening beyond loopback, and requests addressed to any host name.
    pub no_auth: bool,
    /// Whether publishing and receiving create the topics and groups that they name.
    pub auto_create: bool,
    /// The only hosts that a webhook may call, each as `host` or `host:port`.
    pub webhook_hosts: Vec<String>,
    pub alerts: Option<AlertSettings>,
    pub bridges: Vec<BridgeSettings>,
    pub limits: Limits,
    /// The memory that all bounds are fitted into. `None` takes the cgroup's limit.
    pub max_memory: Option<usize>,
    pub capacity: Capacity,
    pub quotas: Quotas,
}

impl Config {
    pub(crate) fn is_loopback(&self) -> bool {
        self.listen.ip().to_canonical().is_loopback()
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7460).into(),
            rocketmq_listen: None,
            rocketmq_advertise: None,
            data: "./laterq-data".into(),
            store: None,
            journal: None,
            advertise: None,
            min_durability: Durability::default(),
            test_clock: false,
            tokens: Vec::new(),
            tls: None,
            no_auth: false,
            auto_create: true,
            webhook_hosts: Vec::new(),
            alerts: None,
            bridges: Vec::new(),
            limits: Limits::default(),
            max_memory: None,
            capacity: Capacity::default(),
            quotas: Quotas::default(),
        }
    }
}

/// A URL that may hold a password, and so is never shown.
#[derive(Clone, PartialEq, Eq, serde::Deserialize)]
#[serde(transparent)]
pub struct SecretUrl(pub(crate) String);

impl From<String> for SecretUrl {
    fn from(url: String) -> Self {
        Self(url)
    }
}

impl std::fmt::Debug for SecretUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("SecretUrl(..)")
    }
}
