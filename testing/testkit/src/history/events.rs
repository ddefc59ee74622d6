//! What a history records, and what is found at its end.

use laterq_core::*;

use super::moments::{Moments, Span};

#[derive(Debug, Clone)]
pub enum Event {
    /// `created_at` is not compared, here or in a delivery.
    Publish {
        messages: Vec<NewMessage>,
        outcome: Outcome<Vec<Published>>,
    },
    /// Of a report, only the id and the outcome of each message are read, and after a shift its due time.
    Cancel {
        selection: Selection,
        outcome: Outcome<ChangeReport>,
    },
    Reschedule {
        selection: Selection,
        to: NewDue,
        outcome: Outcome<ChangeReport>,
    },
    Receive {
        group: String,
        outcome: Outcome<Vec<Delivery>>,
    },
    Settle {
        group: String,
        receipts: Vec<String>,
        how: Settlement,
        outcome: Outcome<Settled>,
    },
    /// Started before the server is stopped or killed, and recorded once the next one serves.
    Restart,
}

#[derive(Debug, Clone)]
pub enum Outcome<T> {
    Succeeded(T),
    /// Refused with nothing applied.
    Failed,
    /// Any part may be applied, at any time until the next restart.
    Unknown,
}

/// What the topic shows once it is drained and at rest.
#[derive(Debug, Clone, Default)]
pub struct Ending {
    /// The topic's count of scheduled messages, and its list of them.
    pub scheduled: u64,
    pub scheduled_messages: Vec<Message>,
    pub groups: Vec<GroupEnding>,
    /// Any number of its messages.
    pub looked_up: Vec<LookedUp>,
}

#[derive(Debug, Clone, Default)]
pub struct LookedUp {
    pub id: String,
    /// As [`Message::history`] gives it.
    pub history: Vec<laterq_core::Event>,
    /// Of the groups that are done with it.
    pub outcomes: Vec<(String, laterq_core::Outcome)>,
}

#[derive(Debug, Clone, Default)]
pub struct GroupEnding {
    pub name: String,
    pub ordered: bool,
    pub tenant_concurrency: Option<u32>,
    pub counts: GroupCounts,
    pub dead_letters: Vec<Message>,
}

/// What a sound history held.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Summary {
    pub succeeded_calls: u64,
    pub failed_calls: u64,
    pub unknown_calls: u64,
    pub restarts: u64,
    /// Messages that were confirmed, or seen later.
    pub messages: u64,
    pub cancelled: u64,
    pub deliveries: u64,
}

#[derive(Default)]
pub(super) struct Log {
    pub moments: Moments,
    pub events: Vec<(Span, Event)>,
}
