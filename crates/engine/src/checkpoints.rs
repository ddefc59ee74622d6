//! Progress that a bridge or a protocol keeps with a topic, saved in one write with its changes.
//!
//! A save can also leave markers, by which a later reader knows that a change was made. A marker is
//! a message that is published and cancelled in that write, so that only its record remains.

use std::collections::HashSet;

use laterq_core::{
    Change, Checkpoint, Content, DAY_MS, NewMessage, REPORTED_MESSAGES, Result, SelectBy,
    Selection, Step,
};

use crate::access::Role;
use crate::handles::Topic;
use crate::validate;

/// So that a marker is not due, however long its write waits for the store.
const MARKER_AHEAD_MS: i64 = 3_000 * DAY_MS;
/// A marker that is left again after the dedup window has several records.
const MARKERS_PER_LOOK: usize = REPORTED_MESSAGES / 4;

#[derive(Debug, Default)]
pub struct Changes {
    pub steps: Vec<Step>,
    /// Their keys. They are no users' messages, so they count in no metric.
    pub markers: Vec<String>,
}

impl Topic<'_> {
    pub async fn checkpoint(&self, name: &str) -> Result<Checkpoint> {
        self.store(Role::Admin)?.checkpoint(&self.name, name).await
    }

    /// See [`Store::save_checkpoint`](laterq_core::Store::save_checkpoint).
    pub async fn save_checkpoint(
        &self,
        name: &str,
        checkpoint: Checkpoint,
        Changes { mut steps, markers }: Changes,
    ) -> Result<()> {
        let (store, engine) = (self.store(Role::Admin)?, &self.engine);
        messages(&steps).try_for_each(|it| validate::content(&it.content, engine.limits()))?;
        let (uncounted, now) = (markers.len() as u64, engine.now().millis());
        if !markers.is_empty() {
            let marker = |key: &String| NewMessage {
                content: Content { key: Some(key.clone()), ..Content::default() },
                created_at: now,
                due_at: now + MARKER_AHEAD_MS,
                ..NewMessage::default()
            };
            steps.push(Step::Publish(markers.iter().map(marker).collect()));
            steps.push(Step::Cancel(Selection { by: SelectBy::Keys(markers), tag: None }));
        }
        // The store refuses steps itself. A bridge that could still save would keep its intake from the
        // new server, and on that one its checkpoint would stand in the way of the one that is moved.
        if steps.is_empty() {
            self.require_not_moving().await?;
        }
        let _charge = engine.admit(messages(&steps))?;
        let applied = store.save_checkpoint(&self.name, name, checkpoint, steps).await?;
        let (telemetry, now) = (engine.telemetry(), engine.now());
        telemetry.published(&self.name, applied.published.saturating_sub(uncounted), now);
        telemetry.cancelled(&self.name, applied.cancelled.saturating_sub(uncounted), now);
        Ok(())
    }

    /// Those of the markers that have been left within the topic's dedup window.
    pub async fn find_markers(&self, keys: &[String]) -> Result<HashSet<String>> {
        let (store, mut records) = (self.store(Role::Admin)?, Vec::new());
        for keys in keys.chunks(MARKERS_PER_LOOK) {
            // No marker is scheduled, so this changes nothing, and lists the records of many keys.
            let selection = Selection { by: SelectBy::Keys(keys.to_vec()), tag: None };
            records.extend(store.cancel(&self.name, &selection, false).await?.messages);
        }
        if records.is_empty() {
            return Ok(HashSet::new());
        }
        let window_ms = store.topic(&self.name).await?.settings.dedup_window_ms;
        let since = self.engine.now().millis() - window_ms;
        let recent = |Change { key, due_at, .. }| key.filter(|_| due_at - MARKER_AHEAD_MS > since);
        Ok(records.into_iter().filter_map(recent).collect())
    }
}

fn messages(steps: &[Step]) -> impl Iterator<Item = &NewMessage> {
    steps.iter().flat_map(|step| match step {
        Step::Publish(messages) => messages.as_slice(),
        Step::Cancel(_) => &[],
    })
}
