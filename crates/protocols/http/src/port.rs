//! What the connections of one port share.

use std::sync::Arc;

use laterq_engine::{Engine, Reloadable};
use tokio_rustls::rustls::ServerConfig;

use crate::access::Access;

/// The HTTP API of one engine.
pub struct Port {
    pub engine: Engine,
    pub access: Reloadable<Access>,
    pub tls: Option<Arc<ServerConfig>>,
}
