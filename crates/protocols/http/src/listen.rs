//! Accepting connections up to the bound, and letting them finish at shutdown.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::connection::{Seat, converse};
use crate::port::Port;

/// How many connections beyond the bound are open at once, each for one request.
pub const SPARE_CONNECTIONS: usize = 128;

const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

type Task<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

impl Port {
    /// Serves until `shutdown` resolves, then gives the requests in flight a few seconds to finish.
    ///
    /// It is boxed so that this crate compiles it, with more optimisation than its caller gets.
    pub fn serve<'a>(self, listener: TcpListener, shutdown: Task<'a>) -> Task<'a> {
        Box::pin(self.accept(listener, shutdown))
    }

    async fn accept(self, listener: TcpListener, mut shutdown: Task<'_>) {
        let most = self.engine.capacity().connections;
        let (port, closing) = (Arc::new(self), watch::Sender::new(()));
        let (mut regular, mut spare) = (JoinSet::new(), JoinSet::new());
        let mut is_short_of_memory = false;
        loop {
            let has_room = regular.len() < most && !is_short_of_memory;
            tokio::select! {
                // Seats are given back before they are counted.
                biased;
                () = &mut shutdown => break,
                Some(_) = regular.join_next() => {}
                Some(_) = spare.join_next() => {}
                accepted = listener.accept(), if has_room || spare.len() < SPARE_CONNECTIONS => {
                    match accepted {
                        Ok((stream, _)) => {
                            let charge = port.engine.charge_connection(port.tls.is_some());
                            is_short_of_memory = charge.is_none();
                            let charge = charge.filter(|_| regular.len() < most);
                            let (seat, seats) = match charge {
                                Some(_) => (Seat::Regular, &mut regular),
                                None if spare.len() < SPARE_CONNECTIONS / 2 => (Seat::Spare, &mut spare),
                                None => (Seat::Contested, &mut spare),
                            };
                            seats.spawn(converse(stream, port.clone(), seat, charge, closing.subscribe()));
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
