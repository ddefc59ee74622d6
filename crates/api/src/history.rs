//! What happened to a message.

use laterq_core as model;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Time;
use crate::open_enum::open_enum;

/// One entry of a message's history, with the fields that apply to it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Event {
    pub at: Time,
    pub event: EventKind,
    /// The name of the token whose call did it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// The first 512 bytes of a nack's error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

open_enum! {
    /// `dead` follows the event that caused it, unless the message expired.
    EventKind = model::EventKind {
        Published "published",
        Rescheduled "rescheduled",
        Cancelled "cancelled",
        Nacked "nacked",
        LeaseEnded "lease_ended",
        Snoozed "snoozed",
        Dead "dead",
        Redriven "redriven",
        Discarded "discarded",
        Acked "acked",
    }
}

open_enum! {
    /// `filtered` is by the group's tags, and `skipped` by its start or a seek.
    Outcome = model::Outcome {
        Acked "acked", Filtered "filtered", Skipped "skipped", Discarded "discarded",
    }
}

impl From<model::Event> for Event {
    fn from(model::Event { at, kind, by, group, attempt, error }: model::Event) -> Self {
        Self { at: Time::from_millis(at), event: kind.into(), by, group, attempt, error }
    }
}
