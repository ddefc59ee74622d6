//! Accepting connections up to the bound, and letting them finish at shutdown.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use laterq_engine::SettingsChange;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::connection::converse;
use crate::consume::Registry;
use crate::grpc::FifoTopics;
use crate::port::{Node, Port};
use crate::replies::Replies;
use crate::sweep::keep_sweeping;
use crate::tls;
use crate::transactions::Transactions;

const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

impl Port {
    /// Serves until `shutdown` resolves, then answers what is in flight and gives back all leases.
    pub async fn serve(self, listener: TcpListener, shutdown: impl Future<Output = ()>) {
        let mut shutdown = pin!(shutdown);
        let capacity = *self.engine.capacity();
        let stranger_bytes = (capacity.request_bytes / 4).min(capacity.work_bytes / 8);
        let registry = Arc::new(Registry::new(self.engine.clone()));
        let node = Arc::new(Node {
            stranger_budget: self.engine.budget().part(stranger_bytes, 1),
            transactions: Transactions::new(registry.clone()),
            replies: Arc::new(Replies::new(registry.clone())),
            fifo: FifoTopics::default(),
            tls: tls::acceptor(self.tls.as_deref()),
            registry: registry.clone(),
            port: self,
            stopping: CancellationToken::new(),
        });
        let mut connections = JoinSet::new();
        let mut sweeping = JoinSet::new();
        sweeping.spawn(async move { keep_sweeping(&registry).await });
        let mut changes = node.port.engine.settings_changes();
        loop {
            tokio::select! {
                // Connections that have ended are not counted.
                biased;
                () = &mut shutdown => break,
                Some(_) = connections.join_next() => {}
                change = changes.recv() => {
                    let change = change.unwrap_or(SettingsChange::Everything);
                    node.registry.note_change(&change);
                    node.transactions.note_change(&change);
                    node.fifo.note_change(&change);
                    if change == SettingsChange::Everything {
                        node.registry.dead_topics.look_now.notify_one();
                    }
                }
                accepted = listener.accept() => match accepted {
                    Ok((stream, peer)) => {
                        let charge = node.port.engine.charge_connection(false);
                        match charge.filter(|_| connections.len() < capacity.connections) {
                            Some(charge) => _ = connections.spawn(converse(stream, node.clone(), charge)),
                            None if node.registry.log.admits("accept", ()) => tracing::warn!(
                                %peer,
                                "refused a RocketMQ connection; raise max_connections and max_memory"
                            ),
                            None => {}
                        }
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a RocketMQ connection");
                        tokio::time::sleep(ACCEPT_RETRY).await;
                    }
                },
            }
        }
        drop((listener, sweeping));
        node.stopping.cancel();
        let finished = async { while connections.join_next().await.is_some() {} };
        if tokio::time::timeout(SHUTDOWN_GRACE, finished).await.is_err() {
            let left = connections.len();
            tracing::warn!(connections = left, "closing RocketMQ connections that did not finish");
            connections.shutdown().await;
        }
    }
}
