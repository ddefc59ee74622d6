//! Accepting connections up to the bound, and letting them finish at shutdown.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use laterq_engine::Engine;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::rustls::ServerConfig;

use crate::Access;
use crate::connection::{Seat, converse};

/// How many connections beyond the bound are open at once, each for one request.
pub const SPARE_CONNECTIONS: usize = 128;

const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// The HTTP API of one engine.
pub struct Door {
    pub engine: Engine,
    pub access: Access,
    pub tls: Option<Arc<ServerConfig>>,
}

impl Door {
    /// Serves until `shutdown` resolves, then gives the requests in flight a few seconds to finish.
    pub async fn serve(self, listener: TcpListener, shutdown: impl Future<Output = ()>) {
        let mut shutdown = pin!(shutdown);
        let most = self.engine.capacity().connections;
        let (door, closing) = (Arc::new(self), watch::Sender::new(()));
        let (mut regular, mut spare) = (JoinSet::new(), JoinSet::new());
        loop {
            let has_room = regular.len() < most;
            tokio::select! {
                // Seats are given back before they are counted.
                biased;
                () = &mut shutdown => break,
                Some(_) = regular.join_next() => {}
                Some(_) = spare.join_next() => {}
                accepted = listener.accept(), if has_room || spare.len() < SPARE_CONNECTIONS => {
                    let (seats, seat) = match has_room {
                        true => (&mut regular, Seat::Regular),
                        false => (&mut spare, Seat::Spare),
                    };
                    match accepted {
                        Ok((stream, _)) => {
                            seats.spawn(converse(stream, door.clone(), seat, closing.subscribe()));
                        }
                        Err(error) => {
                            tracing::warn!(%error, "cannot accept a connection");
                            tokio::time::sleep(ACCEPT_RETRY).await;
                        }
                    }
                }
            }
        }
        drop((listener, closing));
        let finished = async {
            while regular.join_next().await.is_some() || spare.join_next().await.is_some() {}
        };
        if tokio::time::timeout(SHUTDOWN_GRACE, finished).await.is_err() {
            let connections = regular.len() + spare.len();
            tracing::warn!(connections, "closing connections that did not finish");
            tokio::join!(regular.shutdown(), spare.shutdown());
        }
    }
}
