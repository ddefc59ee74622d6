//! What happened to a message, and who did it.
//!
//! A store keeps the latest [`HISTORY_EVENTS`] events of a message, or that many for each group. They
//! stay as long as the message can be looked up, through seeks too, and go with it. A group's events
//! go with the group.

use serde::{Deserialize, Serialize};

use crate::{Message, Millis, code};

/// A history shows the publish, and this many of the latest events.
pub const HISTORY_EVENTS: usize = 20;
/// An event keeps this much of an error.
pub const EVENT_ERROR_BYTES: usize = 512;
/// Of a token's name.
pub const MAX_AUTHOR_BYTES: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: Millis,
    pub kind: EventKind,
    /// The name of the token whose call did it.
    pub by: Option<String>,
    pub group: Option<String>,
    /// Of the delivery that the event ends.
    pub attempt: Option<u32>,
    pub error: Option<String>,
}

code! {
    /// From `Nacked` on, each has its group.
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    pub enum EventKind {
        /// No store keeps this one: [`Message::history`] adds it.
        Published = "published",
        Rescheduled = "rescheduled",
        Cancelled = "cancelled",
        /// With its attempt, and the error if this nack gave one.
        Nacked = "nacked",
        /// At the end of the lease, with its attempt. A restart that ends a lease is no event.
        LeaseEnded = "lease_ended",
        /// With its attempt.
        Snoozed = "snoozed",
        /// It follows the event that caused it, unless the message expired. It has only its group.
        Dead = "dead",
        Redriven = "redriven",
        Discarded = "discarded",
        /// With its attempt.
        Acked = "acked",
    }
}

code! {
    /// Why a group is done with a message.
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    pub enum Outcome {
        Acked = "acked",
        /// The group's tags did not take it when the cursor went past it.
        Filtered = "filtered",
        /// The group started after it, or a seek went past it. Or the group had taken it up, and a seek
        /// or new tags dropped it.
        Skipped = "skipped",
        Discarded = "discarded",
    }
}

impl Event {
    pub fn new(kind: EventKind, at: Millis, by: Option<&str>) -> Self {
        Self { at, kind, by: by.map(str::to_owned), group: None, attempt: None, error: None }
    }
}

impl Outcome {
    /// What a group's own `events` tell, oldest first: its latest ack or discard, which a later seek
    /// does not undo. Without one, it is `Filtered` or `Skipped`.
    pub fn from_events<'a>(events: impl DoubleEndedIterator<Item = &'a Event>) -> Option<Self> {
        events.rev().find_map(|event| match event.kind {
            EventKind::Acked => Some(Self::Acked),
            EventKind::Discarded => Some(Self::Discarded),
            _ => None,
        })
    }
}

impl Message {
    /// The history to show, from the `events` that a store kept: the message's own and then each
    /// group's by name, all oldest first.
    pub fn history(&self, mut events: Vec<Event>) -> Vec<Event> {
        events.sort_by_key(|event| event.at);
        let publisher = self.content.publisher.as_deref();
        let published = Event::new(EventKind::Published, self.created_at, publisher);
        events.splice(..events.len().saturating_sub(HISTORY_EVENTS), [published]);
        events
    }
}

/// The part of an error that an event keeps.
pub fn event_error(error: &str) -> &str {
    &error[..error.floor_char_boundary(EVENT_ERROR_BYTES)]
}
