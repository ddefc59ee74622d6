//! Connecting until it works.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::Outage;
use crate::status::{Side, Status};

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// The pause grows until a connection lasts, so one that opens and fails at once does not spin.
#[derive(Clone, Copy)]
pub(crate) struct Reconnect<'a> {
    status: &'a Status,
    side: Side,
    pause: Duration,
    connected_at: Instant,
}

impl<'a> Reconnect<'a> {
    pub fn new(status: &'a Status, side: Side) -> Self {
        Self { status, side, pause: Duration::ZERO, connected_at: Instant::now() }
    }

    pub async fn connect<T, F>(&mut self, open: impl Fn() -> F) -> T
    where
        F: Future<Output = Result<T, Outage>>,
    {
        loop {
            sleep(self.pause).await;
            self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            let silence = |_| Err(Outage::new("the broker does not answer"));
            match timeout(CONNECT_LIMIT, open()).await.unwrap_or_else(silence) {
                Ok(connection) => {
                    self.connected_at = Instant::now();
                    self.status.working(self.side);
                    return connection;
                }
                Err(Outage(cause)) => self.status.failing(self.side, &cause),
            }
        }
    }

    pub fn lost(&mut self, Outage(cause): Outage) {
        self.status.failing(self.side, &cause);
        if self.connected_at.elapsed() > LONGEST_PAUSE {
            self.pause = FIRST_PAUSE;
        }
    }
}
