//! Following the server: its clock, whether it answers, and what callers have left in the inbox.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use laterq_core::{Error, Millis, Now, Result, Wake};
use tokio::time::timeout;
use tokio_postgres::Client;

use crate::link::{About, Driver};
use crate::node::{Node, POLL_MS};
use crate::rows::get;

/// A connection outside the pool, so that a busy node is not taken for one that is cut off.
#[derive(Default)]
pub(crate) struct Pulse {
    connection: Option<(Client, Driver)>,
    signals: i64,
}

impl Node {
    /// Sets the clock, from the quickest of a few readings.
    pub async fn first_pulse(&self) -> Result<Pulse> {
        let mut pulse = Pulse::default();
        for _ in 0..3 {
            self.beat(&mut pulse).await?;
        }
        Ok(pulse)
    }

    pub async fn keep_pulse(self: Arc<Self>, mut pulse: Pulse) {
        for beat in 0_u64.. {
            _ = timeout(Duration::from_millis(POLL_MS as u64), self.pulse_wanted.notified()).await;
            let mut outcome = self.timed_beat(&mut pulse).await;
            if outcome.is_err() {
                // One broken connection is no outage.
                outcome = self.timed_beat(&mut pulse).await;
            }
            if self.link.set_outage(outcome.clone().err()) {
                match outcome {
                    Ok(()) => tracing::info!("PostgreSQL answers again"),
                    Err(error) => tracing::warn!(%error, "the store is away; answering 503"),
                }
                self.watcher.wake(Wake::Everything);
            }
            if beat % BEATS_PER_SCHEDULE_CHECK == 0 {
                // The wake for a new schedule may have been lost with the node that saved it.
                self.watcher.wake(Wake::Schedules { at: Millis::MIN });
            }
        }
    }

    pub async fn keep_inbox_empty(self: Arc<Self>) {
        let sql = "CALL laterq.drain_inbox($now, NULL)";
        loop {
            self.inbox_filled.notified().await;
            loop {
                let row = self.link.row(About::default(), sql, &[]).await;
                match row.and_then(|row| get(&row, "has_more")) {
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(error) => {
                        tracing::warn!(%error, "cannot apply the inbox; trying again in a second");
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                }
            }
        }
    }

    async fn timed_beat(&self, pulse: &mut Pulse) -> Result<()> {
        let outcome = timeout(PATIENCE, self.beat(pulse)).await;
        outcome.unwrap_or_else(|_| Err(self.link.silence(PATIENCE)))
    }

    /// Keeps the connection only if it answers.
    async fn beat(&self, pulse: &mut Pulse) -> Result<()> {
        let link = &self.link;
        let (client, driver) = match pulse.connection.take() {
            Some(connection) => connection,
            None => link.connect(&link.settings.server).await?,
        };
        let (sql, sent) = (link.sql("SELECT * FROM laterq.pulse()"), Instant::now());
        let row = client.query_typed_one(&sql, &[]).await.map_err(|cause| link.failure(&cause))?;
        if get(&row, "is_standby")? {
            return Err(Error::unavailable(format!("{} is a standby", link.settings.shown)));
        }
        let server = Now { micros: get(&row, "server_us")? };
        let has_jumped = link.clock.observe(sent, server, get(&row, "offset_us")?);
        let signals = get(&row, "signals")?;
        let has_news = std::mem::replace(&mut pulse.signals, signals) != signals;
        if has_jumped || (has_news && !self.is_listening.load(Ordering::SeqCst)) {
            self.watcher.wake(Wake::Everything);
        }
        if get(&row, "has_inbox")? {
            self.inbox_filled.notify_one();
        }
        pulse.connection = Some((client, driver));
        Ok(())
    }
}

const PATIENCE: Duration = Duration::from_secs(3);
const BEATS_PER_SCHEDULE_CHECK: u64 = 10;
