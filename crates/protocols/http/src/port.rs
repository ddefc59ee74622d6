//! What the connections of one port share.

use std::sync::Arc;

use async_trait::async_trait;
use laterq_engine::{Engine, Reloadable};
use tokio::net::TcpStream;
use tokio_rustls::rustls::ServerConfig;

use crate::access::Access;

/// The HTTP API of one engine.
pub struct Port {
    pub engine: Engine,
    pub access: Reloadable<Access>,
    pub tls: Option<Arc<ServerConfig>>,
    pub sharer: Option<Arc<dyn Sharer>>,
}

/// Another protocol on the same port, such as that between the nodes of a set.
#[async_trait]
pub trait Sharer: Send + Sync {
    /// Goes by the first bytes, which it leaves unread.
    async fn claims(&self, stream: &TcpStream) -> bool;

    /// The connection keeps its seat until this returns.
    async fn accept(&self, stream: TcpStream, tls: Option<Arc<ServerConfig>>);
}
