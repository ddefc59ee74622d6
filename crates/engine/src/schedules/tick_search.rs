//! Finding the message of a schedule's latest tick, whose id a store does not tell.
//!
//! It stands behind all others of its due time, which may be many. A round of firing reads only one
//! page, and leaves a longer search to go on beside the rounds.

use std::ops::ControlFlow::{self, Break, Continue};

use laterq_core::{Error, MINUTE_MS, MessageFilter, Millis, Result};

use super::definition::Overlap;
use super::encoding::{decode, to_stored};
use super::overlap::publisher;
use super::state::{LastTick, State};
use crate::condition::{if_found, until_undisturbed};
use crate::engine::Engine;
use crate::walk::Walk;

/// A tick's message has joined the timeline this soon after it was made.
const JOINS_WITHIN_MS: i64 = MINUTE_MS;

pub(super) struct TickSearch {
    topic: String,
    name: String,
    key: Option<String>,
    last: LastTick,
}

/// The tick with its id, or `None` if its message is gone.
type Found = Option<LastTick>;

impl TickSearch {
    /// If the schedule cannot fire without one.
    pub fn needed((topic, name): (&str, &str), state: &State, now: Millis) -> Option<Self> {
        let waits = state.definition.overlap == Overlap::Skip && state.is_due(now);
        let last = state.progress.last.clone().filter(|last| waits && last.id.is_none())?;
        let key = state.definition.message.key.clone();
        Some(Self { topic: topic.into(), name: name.into(), key, last })
    }

    pub async fn briefly(&self, engine: &Engine) -> Result<ControlFlow<Found>> {
        self.within(engine, 1).await
    }

    pub async fn to_the_end(&self, engine: &Engine) -> Result<Found> {
        Ok(self.within(engine, usize::MAX).await?.break_value().flatten())
    }

    /// For a schedule that was put off meanwhile. Saving it makes it due again.
    pub async fn finish(self, engine: &Engine) -> Result<()> {
        let found = self.to_the_end(engine).await?;
        let save = until_undisturbed(|| async {
            let stored = engine.0.store.schedule(&self.topic, &self.name).await?;
            let mut state = decode(&stored)?;
            if state.progress.last.as_ref() == Some(&self.last) {
                state.progress.last.clone_from(&found);
            }
            let new = to_stored(stored.topic, stored.name, stored.revision, &state);
            Ok(engine.save_schedule(new, Vec::new()).await?.then_some(()).ok_or_else(Error::stale))
        });
        if_found(save.await).map(drop)
    }

    async fn within(&self, engine: &Engine, pages: usize) -> Result<ControlFlow<Found>> {
        let mut flow = if_found(self.walk(engine, self.key.clone(), pages).await)?;
        // The schedule may have had another key then.
        if flow == Some(Break(None)) && self.key.is_some() {
            flow = if_found(self.walk(engine, None, pages).await)?;
        }
        Ok(flow.unwrap_or(Break(None)))
    }

    async fn walk(
        &self,
        engine: &Engine,
        key: Option<String>,
        pages: usize,
    ) -> Result<ControlFlow<Found>> {
        let (topic, publisher) = (&*self.topic, Some(publisher(&self.name)));
        let LastTick { due_at, created_at, .. } = self.last;
        let filter = &MessageFilter { key, from: Some(due_at), ..MessageFilter::default() };
        let read = |page| async move { engine.0.store.messages(topic, filter, &page).await };
        let mut walk = Walk::new(engine, topic);
        for _ in 0..pages {
            let Some(mut step) = walk.next(read).await? else { break };
            for message in step.items.drain(..).map(|listed| listed.message) {
                if message.due_at == due_at && message.content.publisher == publisher {
                    return Ok(Break(Some(LastTick { due_at, created_at, id: Some(message.id) })));
                } else if message.due_at > created_at + JOINS_WITHIN_MS {
                    return Ok(Break(None));
                }
            }
        }
        Ok(if walk.has_ended() { Break(None) } else { Continue(()) })
    }
}
