//! The loop that publishes the ticks of all schedules.

use std::ops::ControlFlow;
use std::time::Duration;

use futures_util::future::{join_all, join3};
use laterq_core::{ErrorKind, Millis, NewMessage, Result, StoredSchedule};
use tokio::task::JoinSet;

use super::encoding::{decode, to_stored};
use super::tick_search::TickSearch;
use crate::condition::if_found;
use crate::engine::Engine;

const SCHEDULES_PER_ROUND: usize = 1_024;
/// What one round publishes, shared among its schedules; each may publish one tick at least.
const TICKS_PER_ROUND: usize = 4_096;
const BYTES_PER_ROUND: usize = 16 << 20;
const MAX_ROUNDS_PER_CALL: usize = 1_000;

/// A step of the system clock wakes nobody, so the loop looks this often while it has schedules.
const CLOCK_WATCH: Duration = Duration::from_secs(1);

impl Engine {
    /// Fires schedules as they fall due. It never returns, and may be dropped at any time.
    pub(crate) async fn run_schedules(&self) {
        join3(self.keep_firing(), self.follow_zone_rules(), self.watch_moves()).await;
    }

    async fn keep_firing(&self) {
        let (mut failing, mut searching) = (false, JoinSet::new());
        loop {
            let outcome = self.fire_batch().await;
            let was_failing = std::mem::replace(&mut failing, outcome.is_err());
            match outcome {
                Ok(Round { fired: 1.., searches, .. }) => {
                    while searching.try_join_next().is_some() {}
                    if !searches.is_empty() {
                        searching.spawn(self.clone().finish_searches(searches));
                    }
                    tokio::task::yield_now().await;
                }
                Ok(Round { next_at: None, .. }) => self.0.schedules_woken.notified().await,
                Ok(Round { next_at: Some(next_at), .. }) => {
                    let nap = self.time_until(next_at).min(CLOCK_WATCH);
                    _ = tokio::time::timeout(nap, self.0.schedules_woken.notified()).await;
                }
                Err(error) => {
                    if !was_failing {
                        tracing::warn!(%error, "schedules cannot fire; retrying every second");
                    }
                    tokio::time::sleep(CLOCK_WATCH).await;
                }
            }
        }
    }

    /// Fires what is due right now, so that a move of the test clock has had its effect before the
    /// next one. A long catch-up is only begun; the loop finishes it.
    pub(crate) async fn fire_due_schedules(&self) -> Result<()> {
        self.take_up_moved().await?;
        for _ in 0..MAX_ROUNDS_PER_CALL {
            let Round { fired, searches, .. } = self.fire_batch().await?;
            if fired < SCHEDULES_PER_ROUND && searches.is_empty() {
                break;
            }
            self.clone().finish_searches(searches).await;
        }
        Ok(())
    }

    /// Saves a schedule with its `ticks`, and says whether it was still as it had been read.
    pub(super) async fn save_schedule(
        &self,
        schedule: StoredSchedule,
        ticks: Vec<NewMessage>,
    ) -> Result<bool> {
        let _charge = self.admit(&ticks)?;
        let (topic, count) = (schedule.topic.clone(), ticks.len() as u64);
        let is_saved = if_found(self.0.store.save_schedule(schedule, ticks).await)? == Some(true);
        if is_saved {
            self.telemetry().published(&topic, count, self.now());
        }
        Ok(is_saved)
    }

    /// Saves a batch of schedules side by side, so that they share a sync.
    pub(super) async fn fire_batch(&self) -> Result<Round> {
        let _turn = self.0.schedules_turn.lock().await;
        let due = self.0.store.due_schedules(SCHEDULES_PER_ROUND).await?;
        let (fired, now) = (due.schedules.len(), self.now().millis());
        let saves = due.schedules.into_iter().map(|stored| self.fire_one(stored, now, fired));
        let searches = join_all(saves).await.into_iter().filter_map(Result::transpose);
        Ok(Round { fired, next_at: due.next_at, searches: searches.collect::<Result<_>>()? })
    }

    pub(super) async fn finish_searches(self, searches: Vec<TickSearch>) {
        for search in searches {
            if let Err(error) = search.finish(&self).await {
                tracing::warn!(%error, "a schedule is put off for a minute");
            }
        }
    }

    /// Losing the race for the save is no failure: the winner has done the same.
    async fn fire_one(
        &self,
        stored: StoredSchedule,
        now: Millis,
        sharers: usize,
    ) -> Result<Option<TickSearch>> {
        let mut state = match decode(&stored) {
            Ok(state) => state,
            Err(error) => {
                tracing::error!(%error, "a schedule is put off for a minute");
                return self.put_off(stored, now).await.map(|_| None);
            }
        };
        if let Some(search) = TickSearch::needed((&stored.topic, &stored.name), &state, now) {
            let ControlFlow::Break(found) = Box::pin(search.briefly(self)).await? else {
                return Ok(self.put_off(stored, now).await?.then_some(search));
            };
            state.progress.last = found;
        }
        let by_size = BYTES_PER_ROUND / state.definition.message.size().max(1);
        let limit = (TICKS_PER_ROUND.min(by_size) / sharers).max(1);
        let ticks = self.ticks((&stored.topic, &stored.name), &mut state, now, limit).await?;
        let fired = to_stored(stored.topic.clone(), stored.name.clone(), stored.revision, &state);
        match self.save_schedule(fired, ticks).await {
            Err(error) if error.kind == ErrorKind::Conflict => {
                self.put_off_for_move(stored, now).await.map(|_| None)
            }
            saved => saved.map(|_| None),
        }
    }

    fn time_until(&self, at: Millis) -> Duration {
        let micros = at.saturating_mul(1000).saturating_sub(self.now().micros);
        Duration::from_micros(micros.try_into().unwrap_or(0))
    }
}

pub(super) struct Round {
    /// How many schedules were due.
    fired: usize,
    /// The earliest tick, as it was before they fired.
    next_at: Option<Millis>,
    /// Of the schedules that were put off until these end.
    pub searches: Vec<TickSearch>,
}
