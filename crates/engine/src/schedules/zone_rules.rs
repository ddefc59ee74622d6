//! Moving stored ticks when a release of laterq brings new rules for a time zone.
//!
//! Reading a schedule moves its next tick. But the store wakes the firing loop at the tick that was
//! stored, which is too late for one that has moved to an earlier time.

use std::time::Duration;

use laterq_core::{DEFAULT_PAGE, PageRequest, Result};

use super::encoding::{decode, to_stored};
use crate::condition::if_found;
use crate::engine::Engine;

/// During an upgrade, a node with the old rules may store a tick after this one has started.
const LOOK_AGAIN: Duration = Duration::from_hours(1);
const RETRY: Duration = Duration::from_secs(10);

impl Engine {
    pub(super) async fn follow_zone_rules(&self) {
        loop {
            let outcome = self.move_all_ticks().await;
            if let Err(error) = &outcome {
                tracing::warn!(%error, "schedules cannot be checked against the zone rules; retrying");
            }
            tokio::time::sleep(if outcome.is_ok() { LOOK_AGAIN } else { RETRY }).await;
        }
    }

    async fn move_all_ticks(&self) -> Result<()> {
        let mut topics = Vec::new();
        self.each_topic(|topic| topics.push(topic.name)).await?;
        for topic in topics {
            if_found(self.move_ticks(&topic).await)?;
        }
        Ok(())
    }

    /// Has the store hand over each of a topic's schedules at its next tick.
    pub(super) async fn move_ticks(&self, topic: &str) -> Result<()> {
        let mut request = PageRequest::first(DEFAULT_PAGE);
        loop {
            let page = self.0.store.schedules(topic, &request).await?;
            for stored in page.items {
                // The firing loop reports one that cannot be read.
                let Ok(state) = decode(&stored) else { continue };
                let moved = to_stored(stored.topic, stored.name, stored.revision, &state);
                if moved.next_at != stored.next_at {
                    self.save_schedule(moved, Vec::new()).await?;
                }
            }
            // A store in memory answers without waiting, and others need the thread too.
            tokio::task::yield_now().await;
            let Some(next) = page.next else { return Ok(()) };
            request.cursor = Some(next);
        }
    }
}
