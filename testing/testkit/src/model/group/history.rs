//! What a group remembers of each message.

use laterq_core::*;

use super::Group;
use crate::model::timeline::{Position, remember};

impl Group {
    pub fn events(&self, position: Position) -> &[Event] {
        self.events.get(&position).map_or(&[], Vec::as_slice)
    }

    pub fn record(&mut self, position: Position, event: Event) {
        let event = Event { group: Some(self.name.clone()), ..event };
        remember(self.events.entry(position).or_default(), event);
    }

    /// Records the end of the message's latest delivery.
    pub(super) fn record_end(&mut self, position: Position, event: Event) {
        self.record(position, Event { attempt: Some(self.open[&position].attempt), ..event });
    }

    /// Of a message that the group is done with.
    pub(super) fn outcome(&self, position: Position) -> Option<Outcome> {
        let passed = self.passed.get(&position).copied();
        self.acked_or_discarded(position).or(passed.unwrap_or(Some(Outcome::Skipped)))
    }

    pub(super) fn acked_or_discarded(&self, position: Position) -> Option<Outcome> {
        Outcome::from_events(self.events(position).iter())
    }
}
