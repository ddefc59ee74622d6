//! Messages, from publishing to looking them up.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Millis;

/// What a producer sends and a consumer gets back unchanged.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Content {
    pub key: Option<String>,
    pub tag: Option<String>,
    pub headers: Vec<(String, String)>,
    pub body: Body,
    /// What a door or bridge keeps beyond the model, such as typed headers. Opaque to stores.
    pub envelope: Bytes,
}

impl Content {
    /// The bytes that count towards [`REPLY_BYTES`](crate::REPLY_BYTES).
    pub fn size(&self) -> usize {
        let headers = self.headers.iter().map(|(name, value)| name.len() + value.len());
        self.body.bytes.len() + headers.sum::<usize>()
    }
}

/// No store parses a body.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Body {
    pub kind: BodyKind,
    pub bytes: Bytes,
}

impl Body {
    pub fn text(text: impl Into<String>) -> Self {
        Self { kind: BodyKind::Text, bytes: text.into().into() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BodyKind {
    /// UTF-8, without quotes or escapes.
    #[default]
    Text,
    /// One JSON value other than a string, byte for byte.
    Json,
    Binary,
}

/// A validated message with its due time worked out.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NewMessage {
    pub content: Content,
    pub created_at: Millis,
    pub due_at: Millis,
    pub expires_after_ms: Option<i64>,
    pub if_exists: IfExists,
    pub dedup_id: Option<String>,
}

/// What to do when a scheduled message has the same key and tag.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum IfExists {
    #[default]
    Add,
    /// Store nothing, and answer with the one that is due first.
    Keep,
    /// Remove them all, leaving no record.
    Replace,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Published {
    pub id: String,
    pub due_at: Millis,
    pub outcome: PublishOutcome,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PublishOutcome {
    Created,
    Kept,
    Replaced,
    Duplicate,
}

/// A stored message.
#[derive(Debug, Clone, PartialEq, Eq)]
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MessageState {
    Scheduled,
    Due,
    /// Only a record is left; its body is empty.
    Cancelled,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub message: Message,
    pub state: MessageState,
}

/// A message and how far each group has come with it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Traced {
    pub message: Message,
    pub state: MessageState,
    /// By name; empty for a cancelled message.
    pub groups: Vec<GroupTrace>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GroupTrace {
    pub name: String,
    pub state: DeliveryState,
    /// The attempt of the latest delivery. A store may forget it once the message is done.
    pub attempt: Option<u32>,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeliveryState {
    /// Not yet due, or ready to be handed out, for the first time or again.
    Waiting,
    Leased,
    /// In a backoff, a snooze or a redrive's spread that has not ended.
    Retrying,
    Dead,
    /// Acked, discarded, skipped or filtered out.
    Done,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MessageFilter {
    /// With a key, cancelled records are listed too.
    pub key: Option<String>,
    pub tag: Option<String>,
    pub state: Option<MessageState>,
    /// Inclusive, on `due_at`.
    pub from: Option<Millis>,
    /// Exclusive, on `due_at`.
    pub until: Option<Millis>,
}

impl MessageFilter {
    pub fn matches(&self, message: &Message, state: MessageState) -> bool {
        narrows_to(&self.key, &message.content.key)
            && narrows_to(&self.tag, &message.content.tag)
            && self.state.is_none_or(|wanted| wanted == state)
            && self.from.is_none_or(|from| message.due_at >= from)
            && self.until.is_none_or(|until| message.due_at < until)
    }
}

/// An absent filter lets everything through.
pub(crate) fn narrows_to(wanted: &Option<String>, actual: &Option<String>) -> bool {
    wanted.is_none() || wanted == actual
}
