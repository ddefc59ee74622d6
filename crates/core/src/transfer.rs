//! Moving a topic to another store, with all that it holds.

use serde::{Deserialize, Serialize};

use crate::{
    Checkpoint, DeadReason, Error, ErrorKind, Event, GroupSettings, Message, Millis, Outcome,
};

/// A topic's part in a move. The number is the same in both stores.
///
/// While a topic is leaving or arriving, a store refuses with [`Error::moving`] to publish, change,
/// receive, resolve dead letters, seek, and save ticks or steps. That holds on every node, and for
/// its SQL functions, from the moment that the setting is saved: nothing commits after it. Deliveries
/// can still be settled and extended. Upkeep neither sorts nor removes anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transfer {
    /// Setting it is a `Conflict` while the topic remembers a `dedup_id` that it cannot dump, because
    /// an earlier release stored only a hash.
    Leaving(u32),
    Arriving(u32),
    /// It refuses nothing, and tells a repeated move that its work is done.
    Arrived(u32),
}

impl Error {
    pub fn moving(topic: &str) -> Self {
        let detail = format!(
            "topic `{topic}` was taken by `laterq move`; use the new server once the move has ended"
        );
        Self::new(ErrorKind::Conflict, detail)
    }
}

/// One thing that a topic holds. A dump has them in this order. Schedules are listed by their own call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Dumped {
    Group(Box<DumpedGroup>),
    /// A name that a receive must not create again.
    DeletedGroup(String),
    /// Its revision need not be kept.
    Checkpoint(String, Checkpoint),
    /// Scheduled and due ones in timeline order. Cancelled records may come anywhere among them, or after.
    Message(Box<DumpedMessage>),
    /// Only those within the window.
    FirstAnswer(FirstAnswer),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DumpedGroup {
    pub name: String,
    /// A restored group stands before all messages, whatever its `start`.
    pub settings: GroupSettings,
    pub paused: bool,
    /// A time yet to come, at which the group was told to start or to which it was sought. It skips all
    /// that joins the timeline earlier.
    pub starts_at: Option<Millis>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DumpedMessage {
    /// It keeps its id, which has 1 to [`MAX_ID_BYTES`] URL-safe characters. The new store never gives
    /// that id to another message of the topic.
    pub message: Message,
    pub state: DumpedState,
    /// See [`NewMessage::due_after_replacing`](crate::NewMessage::due_after_replacing).
    pub chain_began_at: Millis,
    /// As in [`Traced`](crate::Traced).
    pub events: Vec<Event>,
    /// By the group's name; only of due messages. Restoring any but `Dead` puts the group's cursor past the
    /// message. So for each group, all messages with such a progress come before all that have none.
    pub progress: Vec<(String, Progress)>,
}

pub const MAX_ID_BYTES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DumpedState {
    Scheduled,
    /// It stays too late to change, whatever the new store's clock says, and a seek by time finds it where it
    /// joined the timeline.
    Due {
        joined_at: Millis,
    },
    Cancelled {
        at: Millis,
    },
}

/// How far a group has come with a message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    /// Sorted, behind its key, retrying or leased. A lease is dumped as a wait until its end, which spends no
    /// attempt. In an ordered group, the first restored message of a key holds that key.
    Open {
        /// When it may go out again; `None` if it has not gone out yet.
        repeat_at: Option<Millis>,
        next_attempt: u32,
        error: Option<String>,
        /// Not after the redrive of an expired message.
        can_expire: bool,
    },
    Dead {
        reason: DeadReason,
        died_at: Millis,
        attempt: u32,
        error: Option<String>,
    },
    /// Its retention starts again.
    Done(Option<Outcome>),
}

/// What a `dedup_id` was answered with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstAnswer {
    pub key: Option<String>,
    pub tag: Option<String>,
    pub dedup_id: String,
    pub created_at: Millis,
    pub id: String,
    pub due_at: Millis,
}
