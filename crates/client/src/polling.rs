//! How a worker asks for messages through any failure, and the health that this shows.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::retry::Backoff;
use crate::{Delivery, Error, Group, Receive, Result};

/// A server that is shutting down answers every poll at once, and empty.
const SHORTEST_EMPTY_POLL: Duration = Duration::from_millis(200);

/// Says whether a running [`Worker`](crate::Worker) can work. Clones are cheap.
#[derive(Debug, Clone, Default)]
pub struct WorkerHealth(watch::Sender<Option<Error>>);

impl WorkerHealth {
    /// Why the worker's last receive failed; `None` while it can work.
    pub fn failure(&self) -> Option<Error> {
        self.0.borrow().as_ref().map(Error::copy)
    }

    /// Logs only what differs from the receive before.
    fn record(&self, failure: Option<Error>) {
        let text = failure.as_ref().map(Error::to_string);
        if self.0.send_replace(failure).map(|earlier| earlier.to_string()) != text {
            match text {
                Some(error) => tracing::warn!(error, "cannot receive; trying again"),
                None => tracing::info!("receiving again"),
            }
        }
    }
}

pub(crate) async fn poll(
    group: Group,
    receive: Receive,
    health: WorkerHealth,
    mut is_first: bool,
) -> Result<Vec<Delivery>> {
    let (mut backoff, mut has_failed) = (Backoff::new(), false);
    loop {
        // A poll that does not wait shows at once whether the worker can work.
        let (started, waits) = (Instant::now(), !is_first && !has_failed);
        let request = if waits { receive.clone() } else { receive.clone().wait(Duration::ZERO) };
        match group.receive(request).await {
            Ok(deliveries) => {
                health.record(None);
                if !deliveries.is_empty() {
                    return Ok(deliveries);
                } else if waits {
                    sleep_until(started + SHORTEST_EMPTY_POLL).await;
                }
                (backoff, has_failed) = (Backoff::new(), false);
            }
            // A broker in this process answers `Invalid` once it is closed.
            Err(error)
                if (is_first && error.is_refusal()) || matches!(error, Error::Invalid(_)) =>
            {
                health.0.send_replace(Some(error.copy()));
                return Err(error);
            }
            Err(error) => {
                let retry_after = error.retry_after();
                health.record(Some(error));
                has_failed = true;
                backoff.pause(retry_after, Duration::MAX).await;
            }
        }
        is_first = false;
    }
}
