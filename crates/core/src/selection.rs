//! Choosing messages to cancel or reschedule, and the report of what happened to them.

use crate::Millis;

/// A report lists this many messages; its counts cover all.
pub const REPORTED_MESSAGES: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selection {
    pub by: SelectBy,
    /// Only messages with this tag.
    pub tag: Option<String>,
}

/// Entries are applied in order, each atomically. The engine has removed repeats.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SelectBy {
    Keys(Vec<String>),
    Ids(Vec<String>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ChangeReport {
    /// Cancelled or rescheduled by this call.
    pub changed: u64,
    pub too_late: u64,
    /// Per key: its messages in line order, then its earlier cancellations.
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

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub id: String,
    pub key: Option<String>,
    pub tag: Option<String>,
    /// After the call.
    pub due_at: Millis,
    pub outcome: ChangeOutcome,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeOutcome {
    Cancelled,
    Rescheduled,
    /// Reported by cancel only: reschedule does not match cancelled records.
    AlreadyCancelled,
    TooLate,
}
