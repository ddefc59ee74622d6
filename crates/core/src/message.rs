//! Messages, from publishing to looking them up.

use serde::{Deserialize, Serialize};

use crate::{Content, Event, Millis, Outcome, code};

/// The refusal of an `if_exists` on a message without a key.
pub const IF_EXISTS_NEEDS_KEY: &str = "if_exists: compares keys; give the message a `key`";

/// A validated message with its due time worked out.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewMessage {
    pub content: Content,
    pub created_at: Millis,
    pub due_at: Millis,
    pub expires_after_ms: Option<i64>,
    pub if_exists: IfExists,
    /// Only with [`IfExists::Replace`].
    pub max_wait_ms: Option<i64>,
    pub dedup_id: Option<String>,
}

impl NewMessage {
    /// The key under which to look for its *twins*: scheduled messages with its key and tag.
    pub fn twin_key(&self) -> Option<&str> {
        self.content.key.as_deref().filter(|_| self.if_exists != IfExists::Add)
    }

    /// Its due time under `max_wait`. A message's *chain* began when the earliest chain of the twins
    /// that it replaced did, and without a twin at its own `created_at`. A reschedule keeps the chain.
    pub fn due_after_replacing(&self, chain_began_at: Millis) -> Millis {
        self.max_wait_ms.map_or(self.due_at, |wait_ms| self.due_at.min(chain_began_at + wait_ms))
    }

    pub fn into_message(self, id: String) -> Message {
        let Self { content, created_at, due_at, expires_after_ms, .. } = self;
        Message { id, content, created_at, due_at, expires_after_ms }
    }
}

code! {
    /// What to do when a scheduled message has the same key and tag.
    #[derive(Default, Serialize, Deserialize)]
    pub enum IfExists {
        #[default]
        Add = "add",
        /// Store nothing, and answer with the one that is due first.
        Keep = "keep",
        /// Remove them all, leaving no record.
        Replace = "replace",
    }
}

impl IfExists {
    /// What becomes of a message that is no duplicate.
    pub fn outcome(self, has_twin: bool) -> PublishOutcome {
        match self {
            Self::Keep if has_twin => PublishOutcome::Kept,
            Self::Replace if has_twin => PublishOutcome::Replaced,
            _ => PublishOutcome::Created,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Published {
    pub id: String,
    pub due_at: Millis,
    pub outcome: PublishOutcome,
}

code! {
    #[derive(Serialize, Deserialize)]
    pub enum PublishOutcome {
        Created = "created",
        Kept = "kept",
        Replaced = "replaced",
        Duplicate = "duplicate",
    }
}

impl Published {
    /// Whether a message was stored.
    pub fn is_new(&self) -> bool {
        matches!(self.outcome, PublishOutcome::Created | PublishOutcome::Replaced)
    }
}

/// A stored message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// Opaque, URL-safe and kept for life.
    pub id: String,
    pub content: Content,
    pub created_at: Millis,
    pub due_at: Millis,
    pub expires_after_ms: Option<i64>,
}

impl Message {
    /// Whether a delivery at `now` would come too late.
    pub fn is_expired(&self, now: Millis) -> bool {
        self.expires_after_ms.is_some_and(|after_ms| now > self.due_at.saturating_add(after_ms))
    }
}

code! {
    #[derive(Serialize, Deserialize)]
    pub enum MessageState {
        Scheduled = "scheduled",
        Due = "due",
        /// Only a record is left; its body is empty.
        Cancelled = "cancelled",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed {
    pub message: Message,
    pub state: MessageState,
}

/// A message and how far each group has come with it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traced {
    pub message: Message,
    pub state: MessageState,
    /// By name; empty for a cancelled message.
    pub groups: Vec<GroupTrace>,
    /// What [`Message::history`] takes.
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupTrace {
    pub name: String,
    pub state: DeliveryState,
    /// The attempt of the latest delivery. A store may forget it once the message is done.
    pub attempt: Option<u32>,
    pub error: Option<String>,
    /// Once it is done, unless that was under a release that kept no history.
    pub outcome: Option<Outcome>,
}

code! {
    #[derive(Serialize, Deserialize)]
    pub enum DeliveryState {
        /// Not yet due, or ready to be handed out, for the first time or again.
        Waiting = "waiting",
        Leased = "leased",
        /// In a backoff, a snooze or a redrive's spread that has not ended.
        Retrying = "retrying",
        Dead = "dead",
        /// Acked, discarded, skipped or filtered out.
        Done = "done",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageFilter {
    /// With a key, cancelled records are listed too.
    pub key: Option<String>,
    pub key_prefix: Option<String>,
    pub tag: Option<String>,
    pub tenant: Option<String>,
    pub state: Option<MessageState>,
    /// Inclusive, on `due_at`.
    pub from: Option<Millis>,
    /// Exclusive, on `due_at`.
    pub until: Option<Millis>,
}

impl MessageFilter {
    pub fn matches(&self, message: &Message, state: MessageState) -> bool {
        let Content { key, tag, tenant, .. } = &message.content;
        let has_prefix = |prefix: &String| key.as_ref().is_some_and(|key| key.starts_with(prefix));
        narrows_to(&self.key, key)
            && self.key_prefix.as_ref().is_none_or(has_prefix)
            && narrows_to(&self.tag, tag)
            && narrows_to(&self.tenant, tenant)
            && self.state.is_none_or(|wanted| wanted == state)
            && self.from.is_none_or(|from| message.due_at >= from)
            && self.until.is_none_or(|until| message.due_at < until)
    }
}

/// An absent filter lets everything through.
pub(crate) fn narrows_to(wanted: &Option<String>, actual: &Option<String>) -> bool {
    wanted.is_none() || wanted == actual
}
