//! Making the messages of ticks, and holding them back while the tick before is unfinished.

use laterq_core::{
    DeliveryState, GroupTrace, MAX_AUTHOR_BYTES, Millis, NewMessage, Result, Traced,
};

use super::definition::Overlap;
use super::state::State;
use super::tick_search::TickSearch;
use crate::condition::{fingerprint, if_found};
use crate::engine::Engine;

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
        // Boxed, so that the many schedules that allow overlaps do not carry their state.
        if let Some(search) = TickSearch::needed((topic, name), state, now) {
            state.progress.last = Box::pin(search.to_the_end(self)).await?;
        }
        let last = state.progress.last.as_ref().filter(|_| state.is_due(now));
        if let Some(id) = last.and_then(|last| last.id.as_deref())
            && if_found(Box::pin(self.is_unfinished(topic, id)).await)? == Some(true)
        {
            state.skip(now);
            return Ok(Vec::new());
        }
        Ok(state.fire(now, 1, &publisher))
    }

    async fn is_unfinished(&self, topic: &str, id: &str) -> Result<bool> {
        let store = &self.0.store;
        let Traced { message, groups, .. } = self.read_one(topic, store.message(topic, id)).await?;
        for GroupTrace { name, state, attempt, .. } in groups {
            let is_open = match (state, attempt) {
                (DeliveryState::Done | DeliveryState::Dead, _) => false,
                // A group with other tags shows as waiting until its cursor gets there.
                (DeliveryState::Waiting, None) => if_found(store.group(topic, &name).await)?
                    .is_some_and(|group| group.settings.takes_tag(message.content.tag.as_deref())),
                _ => true,
            };
            if is_open {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// No token has a name with a colon, so nobody else can publish under this one.
pub(super) fn publisher(schedule: &str) -> String {
    let name = format!("schedule:{schedule}");
    match name.len() <= MAX_AUTHOR_BYTES {
        true => name,
        false => format!("{name:.*}~{}", MAX_AUTHOR_BYTES - 9, &fingerprint(name.as_bytes())[1..9]),
    }
}
