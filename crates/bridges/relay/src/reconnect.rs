//! Connecting until it works.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::Outage;
use crate::status::{Side, Status};
use crate::time_limit::TimeLimit;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// The pause grows until a connection lasts, so one that opens and fails at once does not spin.
#[derive(Clone, Copy)]
pub(crate) struct Reconnect<'a> {
    status: &'a Status,
    side: Side,
    pause: Duration,
    connected_at: Option<Instant>,
}

impl<'a> Reconnect<'a> {
    pub fn new(status: &'a Status, side: Side) -> Self {
        Self { status, side, pause: Duration::ZERO, connected_at: None }
    }

    pub async fn connect<T, F>(&mut self, open: impl Fn() -> F) -> T
    where
        F: Future<Output = Result<T, Outage>>,
    {
        loop {
            self.pause().await;
            match self.attempt(open()).await {
                Ok(connection) => return connection,
                Err(outage) => self.lost(outage),
            }
        }
    }

    pub async fn pause(&mut self) {
        sleep(self.pause).await;
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
    }

    pub async fn attempt<T>(
        &mut self,
        opening: impl Future<Output = Result<T, Outage>>,
    ) -> Result<T, Outage> {
        self.connected_at = None;
        let connection = TimeLimit::DEFAULT.bound("a new connection", opening).await?;
        self.connected_at = Some(Instant::now());
        self.status.working(self.side);
        Ok(connection)
    }

    pub fn lost(&mut self, Outage(cause): Outage) {
        self.status.failing(self.side, &cause);
        if self.connected_at.is_some_and(|at| at.elapsed() > LONGEST_PAUSE) {
            self.pause = FIRST_PAUSE;
        }
    }
}
