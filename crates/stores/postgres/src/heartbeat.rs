//! Following the server: whether it answers and confirms commits, its clock, and its settings.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use laterq_core::{Error, Millis, Now, Result, Wake};
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_postgres::Row;

use crate::arguments::Argument;
use crate::confirm::{Confirmed, HORIZON};
use crate::connection::Failure;
use crate::durability::{Commit, ServerSettings};
use crate::link::LONGEST_CALL;
use crate::loss::Evidence;
use crate::node::{Node, POLL_MS};
use crate::probe::Probe;
use crate::rows::{get, only};
use crate::schema;

#[derive(Default)]
pub(crate) struct Heartbeat {
    probe: Probe,
    patience: Duration,
    evidence: Evidence,
    epoch: i64,
    signals: i64,
    defaults: Option<String>,
    /// Since when the server has answered that it has no schema.
    empty_since: Option<Instant>,
}

impl Node {
    /// Sets the clock, from the quickest of a few readings.
    pub async fn first_heartbeat(&self) -> Result<Heartbeat> {
        let mut heartbeat = Heartbeat { patience: FIRST_PATIENCE, ..Heartbeat::default() };
        for _ in 0..3 {
            self.beat(&mut heartbeat, true).await?;
        }
        Ok(Heartbeat { patience: PATIENCE, ..heartbeat })
    }

    pub async fn keep_heartbeat(self: Arc<Self>, mut heartbeat: Heartbeat) {
        let mut ticks = interval(Duration::from_millis(POLL_MS as u64));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut schedules_checked = Instant::now();
        loop {
            let must_read = tokio::select! {
                biased;
                _ = ticks.tick() => true,
                () = self.heartbeat_wanted.notified() => true,
                () = self.confirmations.wanted.notified() => false,
            };
            let mut outcome = self.beat(&mut heartbeat, must_read).await;
            if let Some(error) = outcome.clone().err().filter(|_| self.link.outage().is_none()) {
                // One broken connection is no outage.
                let mut again = std::pin::pin!(self.beat(&mut heartbeat, true));
                outcome = tokio::select! {
                    outcome = &mut again => outcome,
                    () = sleep(PATIENCE) => {
                        self.note_outcome(Err(error));
                        again.await
                    }
                };
            }
            if outcome.is_err() {
                ticks.reset_after(REST_IN_OUTAGE);
            }
            self.note_outcome(outcome);
            self.link.pool.trim();
            if schedules_checked.elapsed() >= SCHEDULE_CHECKS_EVERY {
                // The wake for a new schedule may have been lost with the node that saved it.
                self.watcher.wake(Wake::Schedules { at: Millis::MIN });
                schedules_checked = Instant::now();
            }
        }
    }

    fn note_outcome(&self, outcome: Result<()>) {
        if self.link.set_outage(outcome.clone().err()) {
            match outcome {
                Ok(()) => tracing::info!("PostgreSQL answers again"),
                Err(error) => tracing::warn!(%error, "the store is away; answering 503"),
            }
            self.watcher.wake(Wake::Everything);
        }
    }

    async fn beat(&self, heartbeat: &mut Heartbeat, must_read: bool) -> Result<()> {
        let is_new = heartbeat.probe.route().is_none();
        if must_read || is_new {
            self.read_server(heartbeat).await?;
        }
        let asked = self.confirmations.asked.load(Ordering::SeqCst);
        let has_written = must_read && self.link.has_written.swap(false, Ordering::SeqCst);
        let is_current = |it: Confirmed| {
            it.epoch == heartbeat.epoch && it.answers == asked && it.began.elapsed() < HORIZON / 2
        };
        if is_new || has_written || !self.confirmed().is_ok_and(is_current) {
            let confirmed = self.commit(heartbeat, asked, has_written).await;
            self.link.has_written.fetch_or(has_written && confirmed.is_err(), Ordering::SeqCst);
            if let Some(route) = heartbeat.probe.route().filter(|_| is_new && confirmed.is_ok()) {
                self.link.pool.renew(route);
            }
            self.confirmations.latest.send_replace(Some(confirmed?));
        }
        Ok(())
    }

    async fn read_server(&self, heartbeat: &mut Heartbeat) -> Result<()> {
        let mut row = self.take_reading(heartbeat).await?;
        let defaults: String = get(&row, "defaults")?;
        if heartbeat.defaults.replace(defaults.clone()).is_some_and(|before| before != defaults) {
            // Only a new session shows what ALTER ROLE or ALTER DATABASE has set.
            heartbeat.probe.disconnect();
            row = self.take_reading(heartbeat).await?;
            self.link.pool.renew(heartbeat.probe.route().expect("it has just answered"));
        }
        if get::<Option<i64>>(&row, "epoch")?.is_none() {
            self.recover(heartbeat, get(&row, "horizon")?).await?;
            row = self.take_reading(heartbeat).await?;
        }
        heartbeat.epoch = get::<Option<i64>>(&row, "epoch")?.unwrap_or(0);
        self.follow_settings(ServerSettings::read(&row)?);
        let signals = get(&row, "signals")?;
        let has_news = std::mem::replace(&mut heartbeat.signals, signals) != signals;
        if has_news && !self.is_listening.load(Ordering::SeqCst) {
            self.watcher.wake(Wake::Everything);
        }
        if get(&row, "has_inbox")? {
            self.link.has_written.store(true, Ordering::SeqCst);
            self.inbox_filled.notify_one();
        }
        Ok(())
    }

    async fn take_reading(&self, heartbeat: &mut Heartbeat) -> Result<Row> {
        let link = &self.link;
        let empty_since = heartbeat.empty_since.take();
        heartbeat.probe.connect(link).await.map_err(|cause| link.failure(&cause))?;
        let (xid, sent) = (link.last_xid.load(Ordering::SeqCst), Instant::now());
        let sql = "SELECT * FROM laterq.heartbeat($1)";
        let row = match heartbeat.probe.ask(link, sql, &[&xid], heartbeat.patience).await {
            Err(cause) if cause.code().is_some_and(|code| NO_SCHEMA.contains(&code)) => {
                self.recreate(heartbeat, empty_since.unwrap_or(sent)).await?;
                return Err(link.failure(&cause));
            }
            rows => only(rows.map_err(|cause| link.failure(&cause))?)?,
        };
        let server = Now { micros: get(&row, "server_us")? };
        if link.clock.observe(sent, server, get(&row, "offset_us")?) {
            self.watcher.wake(Wake::Everything);
        }
        self.look_for_loss(&mut heartbeat.evidence, &row)?;
        Ok(row)
    }

    /// Creates the schema again, once it seems that no restore is about to.
    async fn recreate(&self, heartbeat: &mut Heartbeat, empty_since: Instant) -> Result<()> {
        heartbeat.empty_since = Some(empty_since);
        if empty_since.elapsed() >= WAIT_FOR_RESTORE
            && schema::prepare(&self.link, self.has_test_clock).await?
        {
            self.note_loss(&mut heartbeat.evidence, "has come back empty");
        }
        Ok(())
    }

    /// Nothing may be early, so the time up to the horizon has to pass first. If the clock has been
    /// put back, it has passed by the clock that set the horizon.
    async fn recover(&self, heartbeat: &mut Heartbeat, horizon: Millis) -> Result<()> {
        let ahead_ms = (horizon + 1 - self.now()).max(0);
        sleep(HORIZON.min(Duration::from_millis(ahead_ms as u64))).await;
        let sql = "CALL laterq.recover($1)";
        let recovered = heartbeat.probe.ask(&self.link, sql, &[&horizon], LONGEST_CALL).await;
        recovered.map(drop).map_err(|cause| self.link.failure(&cause))
    }

    /// A weaker setting is used only from the next reading on, when the engine has heard of it. A
    /// node that has synced goes on doing so, as it still confirms cancels and acks.
    fn follow_settings(&self, settings: ServerSettings) {
        let before = self.server_settings.lock().replace(settings.clone());
        let mut commit = self.link.commit.lock();
        let least = before.as_ref().map_or(Commit::Off, |it| it.commit);
        *commit = settings.commit.max(least).max(Commit::Local.min(*commit));
        drop(commit);
        if before != Some(settings) {
            self.watcher.wake(Wake::Everything);
        }
    }

    async fn commit(
        &self,
        heartbeat: &mut Heartbeat,
        answers: u64,
        has_written: bool,
    ) -> Result<Confirmed> {
        let has_standby =
            self.server_settings.lock().as_ref().is_some_and(|it| it.waits_for_standby());
        let sql = "CALL laterq.confirm($commit, $1, $2, $3, NULL, NULL, NULL)";
        let (epoch, ahead_ms, began) =
            (heartbeat.epoch, HORIZON.as_millis() as i64, Instant::now());
        let arguments: [&dyn Argument; _] = [&epoch, &ahead_ms, &has_written];
        let rows = heartbeat.probe.ask(&self.link, sql, &arguments, heartbeat.patience).await;
        let row = only(rows.map_err(|cause| self.commit_failure(cause, has_standby))?)?;
        heartbeat.evidence.writes = get(&row, "writes")?;
        let (horizon, recent) = (get(&row, "horizon")?, get::<&str>(&row, "recent")?.into());
        Ok(Confirmed { answers, began, epoch, horizon, recent, has_standby })
    }

    fn commit_failure(&self, cause: Failure, has_standby: bool) -> Error {
        let is_standby_away = has_standby && matches!(cause, Failure::Silence(_));
        self.link.failure(if is_standby_away { &Failure::Unconfirmed } else { &cause })
    }
}

const PATIENCE: Duration = Duration::from_secs(3);
const FIRST_PATIENCE: Duration = Duration::from_secs(20);
const REST_IN_OUTAGE: Duration = Duration::from_millis(250);
const WAIT_FOR_RESTORE: Duration = Duration::from_secs(5);
const SCHEDULE_CHECKS_EVERY: Duration = Duration::from_secs(1);
/// The codes for a missing schema and a missing function.
const NO_SCHEMA: [&str; 2] = ["3F000", "42883"];
