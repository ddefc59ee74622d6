//! Schedules that cannot fire for now. Left due, they would be in every batch, and crowd out the others.
//!
//! Only the time at which the store hands them over changes. Their progress stays, so no tick is lost.

use std::time::Duration;

use laterq_core::{ErrorKind, MINUTE_MS, Millis, Result, StoredSchedule};

use crate::condition::if_found;
use crate::engine::Engine;

const LOOK_EVERY: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) async fn put_off(&self, stored: StoredSchedule, now: Millis) -> Result<bool> {
        let next_at = Some(now + MINUTE_MS);
        self.save_schedule(StoredSchedule { next_at, valid_from: now, ..stored }, Vec::new()).await
    }

    /// It is taken up again soon after the move ends, whichever node ends it.
    pub(super) async fn put_off_for_move(
        &self,
        stored: StoredSchedule,
        now: Millis,
    ) -> Result<bool> {
        let topic = stored.topic.clone();
        let saved = self.put_off(stored, now).await;
        self.0.put_off_topics.lock().insert(topic);
        saved
    }

    pub(super) async fn watch_moves(&self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            // The firing loop reports a store that is away.
            _ = self.take_up_moved().await;
        }
    }

    pub(super) async fn take_up_moved(&self) -> Result<()> {
        let topics = self.0.put_off_topics.lock().clone();
        for topic in topics {
            match self.own_topic(&topic)?.require_not_moving().await {
                Err(error) if error.kind == ErrorKind::Conflict => continue,
                looked => looked?,
            }
            // No round may put one off between these two steps.
            let _turn = self.0.schedules_turn.lock().await;
            if_found(self.move_ticks(&topic).await)?;
            self.0.put_off_topics.lock().remove(&topic);
        }
        Ok(())
    }
}
