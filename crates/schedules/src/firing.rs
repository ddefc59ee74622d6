//! The loop that publishes the ticks of all schedules.

use std::time::Duration;

use futures_util::future::join_all;
use laterq_core::{Millis, Result, StoredSchedule, Wake};

use crate::Schedules;
use crate::encoding::decode;
use crate::schedules::{fire, to_stored};

const SCHEDULES_PER_PASS: usize = 1_024;
/// What one pass publishes, shared among its schedules; each may publish one tick at least.
const TICKS_PER_PASS: usize = 4_096;
const BYTES_PER_PASS: usize = 16 << 20;
const MAX_PASSES_PER_CALL: usize = 1_000;

/// A step of the system clock wakes nobody, so the loop looks this often while it has schedules.
const CLOCK_WATCH: Duration = Duration::from_secs(1);
const UNREADABLE_RETRY_MS: i64 = 60_000;

impl Schedules {
    /// Fires schedules as they fall due. It never returns, and may be dropped at any time.
    pub async fn run(&self) {
        let mut failing = false;
        loop {
            let outcome = self.fire_batch().await;
            let was_failing = std::mem::replace(&mut failing, outcome.is_err());
            match outcome {
                Ok(Pass { fired: 1.., .. }) => tokio::task::yield_now().await,
                Ok(Pass { next_at: None, .. }) => self.woken.notified().await,
                Ok(Pass { next_at: Some(next_at), .. }) => {
                    let nap = self.time_until(next_at).min(CLOCK_WATCH);
                    _ = tokio::time::timeout(nap, self.woken.notified()).await;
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

    /// Must be given the store's wakes.
    pub fn wake(&self, wake: Wake<'_>) {
        if matches!(wake, Wake::Schedules { .. } | Wake::Everything) {
            self.woken.notify_one();
        }
    }

    /// Fires what is due right now, so that a move of the test clock has had its effect before the
    /// next one. A long catch-up is only begun; [`run`](Self::run) finishes it.
    pub async fn fire_due(&self) -> Result<()> {
        for _ in 0..MAX_PASSES_PER_CALL {
            if self.fire_batch().await?.fired < SCHEDULES_PER_PASS {
                break;
            }
        }
        Ok(())
    }

    /// Saves a batch of schedules side by side, so that they share a sync.
    async fn fire_batch(&self) -> Result<Pass> {
        let _turn = self.pass.lock().await;
        let due = self.store.due_schedules(SCHEDULES_PER_PASS).await?;
        let (fired, now) = (due.schedules.len(), self.store.now().millis());
        let saves = due.schedules.into_iter().map(|stored| self.fire_one(stored, now, fired));
        join_all(saves).await.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(Pass { fired, next_at: due.next_at })
    }

    /// Losing the race for the save is no failure: the winner has done the same.
    async fn fire_one(&self, stored: StoredSchedule, now: Millis, sharers: usize) -> Result<bool> {
        let mut state = match decode(&stored) {
            Ok(state) => state,
            Err(error) => {
                // Left due, it would be in every batch. Its progress is in `state`, and stays.
                tracing::error!(%error, "a schedule is put off for a minute");
                let next_at = Some(now + UNREADABLE_RETRY_MS);
                return self
                    .save(StoredSchedule { next_at, valid_from: now, ..stored }, vec![])
                    .await;
            }
        };
        let by_size = BYTES_PER_PASS / state.definition.message.size().max(1);
        let ticks = fire(&mut state, now, (TICKS_PER_PASS.min(by_size) / sharers).max(1));
        self.save(to_stored(stored.topic, stored.name, stored.revision, &state), ticks).await
    }

    fn time_until(&self, at: Millis) -> Duration {
        let micros = at.saturating_mul(1000).saturating_sub(self.store.now().micros);
        Duration::from_micros(micros.try_into().unwrap_or(0))
    }
}

struct Pass {
    /// How many schedules were due.
    fired: usize,
    /// The earliest tick, as it was before they fired.
    next_at: Option<Millis>,
}
