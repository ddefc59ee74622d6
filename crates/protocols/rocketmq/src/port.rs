//! A port's settings, and what its connections share.

use std::sync::Arc;

use laterq_engine::{Budget, Engine, Reloadable, Tokens};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;

use crate::consume::Registry;
use crate::grpc::FifoTopics;
use crate::replies::Replies;
use crate::transactions::Transactions;

/// The RocketMQ name server and broker of one engine.
pub struct Port {
    pub engine: Engine,
    /// With tokens, a request must be signed with one. Only routes are open to all.
    pub tokens: Reloadable<Option<Tokens>>,
    /// For clients that start with a handshake. The others are served without.
    /// With `None`, the port makes up a certificate.
    pub tls: Option<Arc<ServerConfig>>,
    /// The `host:port` that routes name. `None` takes the address that the client connected to.
    pub advertised: Option<String>,
}

/// What all connections share.
pub(crate) struct Node {
    pub port: Port,
    pub registry: Arc<Registry>,
    pub transactions: Transactions,
    pub replies: Arc<Replies>,
    pub fifo: FifoTopics,
    pub tls: Option<TlsAcceptor>,
    /// A signature covers the body, so a stranger's has to be read. It cannot crowd out the others.
    pub stranger_budget: Arc<Budget>,
    pub stopping: CancellationToken,
}
