//! Making the messages of ticks, and holding them back while the tick before is unfinished.

use laterq_core::{
    DeliveryState, GroupTrace, MAX_AUTHOR_BYTES, MINUTE_MS, Message, MessageFilter, Millis,
    NewMessage, Result,
};

use super::definition::Overlap;
use super::state::{LastTick, State};
use crate::condition::{fingerprint, if_found};
use crate::engine::Engine;
use crate::walk::Walk;

/// A tick's message has joined the timeline this soon after it was made.
const JOINS_WITHIN_MS: i64 = MINUTE_MS;

impl Engine {
    /// Advances `state`, and gives up to `limit` messages to save with it.
    ///
    /// Nodes may come to different answers here, but only one of them gets to save.
    pub(super) async fn ticks(
        &self,
        (topic, name): (&str, &str),
        state: &mut State,
        now: Millis,
        limit: usize,
    ) -> Result<Vec<NewMessage>> {
        let publisher = publisher(name);
        if state.definition.overlap == Overlap::Allow {
            return Ok(state.fire(now, limit, &publisher));
        }
        let is_due = state.next_at().is_some_and(|tick| tick <= now);
        if let Some(last) = state.progress.last.filter(|_| is_due) {
            let key = state.definition.message.key.clone();
            // Boxed, so that the many schedules that allow overlaps do not carry its state.
            let is_unfinished = Box::pin(self.is_unfinished(topic, &publisher, key, last)).await;
            if if_found(is_unfinished)? == Some(true) {
                state.skip(now);
                return Ok(Vec::new());
            }
        }
        Ok(state.fire(now, 1, &publisher))
    }

    async fn is_unfinished(
        &self,
        topic: &str,
        publisher: &str,
        key: Option<String>,
        last: LastTick,
    ) -> Result<bool> {
        let has_key = key.is_some();
        let mut found = self.find_tick(topic, publisher, key, last).await?;
        // The schedule may have had another key then.
        if found.is_none() && has_key {
            found = self.find_tick(topic, publisher, None, last).await?;
        }
        let (Some(Message { id, content, .. }), store) = (found, &self.0.store) else {
            return Ok(false);
        };
        let groups = self.read_one(topic, store.message(topic, &id)).await?.groups;
        for GroupTrace { name, state, attempt, .. } in groups {
            let is_open = match (state, attempt) {
                (DeliveryState::Done | DeliveryState::Dead, _) => false,
                // A group with other tags shows as waiting until its cursor gets there.
                (DeliveryState::Waiting, None) => if_found(store.group(topic, &name).await)?
                    .is_some_and(|group| group.settings.takes_tag(content.tag.as_deref())),
                _ => true,
            };
            if is_open {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A store does not tell the ids of ticks, so this looks where the message joined the timeline.
    async fn find_tick(
        &self,
        topic: &str,
        publisher: &str,
        key: Option<String>,
        LastTick { due_at, created_at }: LastTick,
    ) -> Result<Option<Message>> {
        let filter = &MessageFilter { key, from: Some(due_at), ..MessageFilter::default() };
        let read = |page| async move { self.0.store.messages(topic, filter, &page).await };
        let mut walk = Walk::new(self, topic);
        while let Some(mut step) = walk.next(read).await? {
            for message in step.items.drain(..).map(|listed| listed.message) {
                if message.due_at == due_at
                    && message.content.publisher.as_deref() == Some(publisher)
                {
                    return Ok(Some(message));
                } else if message.due_at > created_at + JOINS_WITHIN_MS {
                    return Ok(None);
                }
            }
        }
        Ok(None)
    }
}

/// No token has a name with a colon, so nobody else can publish under this one.
fn publisher(schedule: &str) -> String {
    let name = format!("schedule:{schedule}");
    match name.len() <= MAX_AUTHOR_BYTES {
        true => name,
        false => format!("{name:.*}~{}", MAX_AUTHOR_BYTES - 9, &fingerprint(name.as_bytes())[1..9]),
    }
}
