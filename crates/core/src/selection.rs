//! Choosing messages to cancel or reschedule, and the report of what happened to them.

use serde::{Deserialize, Serialize};

use crate::{EARLIEST_DUE_AT, MessageState, Millis, code};

/// A report lists this many messages; its counts cover all.
pub const REPORTED_MESSAGES: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub by: SelectBy,
    /// Only messages with this tag.
    pub tag: Option<String>,
}

/// Entries are applied in order, each atomically. The engine has removed repeats.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum SelectBy {
    Keys(Vec<String>),
    Ids(Vec<String>),
}

/// What to do with the selected messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChangeAction {
    /// `force` also removes the messages for which it is too late.
    Cancel { force: bool },
    Reschedule {
        to: NewDue,
        /// A message that has this mark is left alone, and not reported. So one who walks along the
        /// timeline moves nothing twice. A message keeps its latest mark through reschedules with none.
        mark: Option<u32>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum NewDue {
    At(Millis),
    /// So many milliseconds after its own due time, or before.
    Shift(i64),
}

impl NewDue {
    pub fn instead_of(self, due_at: Millis) -> Millis {
        match self {
            Self::At(at) => at,
            Self::Shift(ms) => (due_at + ms).max(EARLIEST_DUE_AT.min(due_at)),
        }
    }
}

impl ChangeAction {
    /// `None` for a cancel.
    pub fn new_due(self) -> Option<NewDue> {
        match self {
            Self::Cancel { .. } => None,
            Self::Reschedule { to, .. } => Some(to),
        }
    }

    /// What it reports of a message that it finds in `state`, if anything.
    pub fn outcome(self, state: MessageState) -> Option<ChangeOutcome> {
        match (state, self) {
            (MessageState::Due, _) => Some(ChangeOutcome::TooLate),
            (MessageState::Scheduled, Self::Cancel { .. }) => Some(ChangeOutcome::Cancelled),
            (MessageState::Scheduled, Self::Reschedule { .. }) => Some(ChangeOutcome::Rescheduled),
            (MessageState::Cancelled, Self::Cancel { .. }) => Some(ChangeOutcome::AlreadyCancelled),
            (MessageState::Cancelled, Self::Reschedule { .. }) => None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeReport {
    /// Cancelled or rescheduled by this call.
    pub changed: u64,
    pub too_late: u64,
    /// Per key: its messages in timeline order, then its earlier cancellations.
    pub messages: Vec<Change>,
}

impl ChangeReport {
    pub fn record(&mut self, change: Change) {
        match change.outcome {
            ChangeOutcome::Cancelled | ChangeOutcome::Rescheduled => self.changed += 1,
            ChangeOutcome::TooLate => self.too_late += 1,
            ChangeOutcome::AlreadyCancelled => {}
        }
        if !self.is_full() {
            self.messages.push(change);
        }
    }

    pub fn is_full(&self) -> bool {
        self.messages.len() >= REPORTED_MESSAGES
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub id: String,
    pub key: Option<String>,
    pub tag: Option<String>,
    /// After the call.
    pub due_at: Millis,
    pub outcome: ChangeOutcome,
}

code! {
    #[derive(Serialize, Deserialize)]
    pub enum ChangeOutcome {
        Cancelled = "cancelled",
        Rescheduled = "rescheduled",
        /// Reported by cancel only: reschedule does not match cancelled records.
        AlreadyCancelled = "already_cancelled",
        TooLate = "too_late",
    }
}
