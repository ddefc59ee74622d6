//! Accepting connections up to the bound, and letting them finish at shutdown.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use laterq_engine::{Budget, Engine, Tokens};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;

use crate::connection::converse;
use crate::consume::Registry;

const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// The RocketMQ name server and broker of one engine.
pub struct Door {
    pub engine: Engine,
    /// With tokens, a request must be signed with one. Only routes are open to all.
    pub tokens: Option<Tokens>,
    /// For clients that start with a handshake. The others are served without.
    pub tls: Option<Arc<ServerConfig>>,
    /// The `host:port` that routes name. `None` takes the address that the client connected to.
    pub advertised: Option<String>,
}

impl Door {
    /// Serves until `shutdown` resolves, then answers what is in flight and gives back all leases.
    pub async fn serve(self, listener: TcpListener, shutdown: impl Future<Output = ()>) {
        let mut shutdown = pin!(shutdown);
        let capacity = *self.engine.capacity();
        let node = Arc::new(Node {
            door: self,
            registry: Arc::default(),
            stranger_budget: Budget::new(capacity.request_bytes / 4),
            stopping: CancellationToken::new(),
        });
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                // Seats are given back before they are counted.
                biased;
                () = &mut shutdown => break,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) if connections.len() < capacity.connections => {
                        connections.spawn(converse(stream, node.clone()));
                    }
                    Ok((_, peer)) => tracing::debug!(%peer, "max_connections is reached"),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a RocketMQ connection");
                        tokio::time::sleep(ACCEPT_RETRY).await;
                    }
                },
            }
        }
        drop(listener);
        node.stopping.cancel();
        let finished = async { while connections.join_next().await.is_some() {} };
        if tokio::time::timeout(SHUTDOWN_GRACE, finished).await.is_err() {
            let left = connections.len();
            tracing::warn!(connections = left, "closing RocketMQ connections that did not finish");
            connections.shutdown().await;
        }
    }
}

/// What all connections share.
pub(crate) struct Node {
    pub door: Door,
    pub registry: Arc<Registry>,
    /// A signature covers the body, so a stranger's has to be read. It cannot crowd out the others.
    pub stranger_budget: Arc<Budget>,
    pub stopping: CancellationToken,
}
