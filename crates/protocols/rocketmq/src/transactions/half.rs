//! A message that waits for its transaction, as it is stored.
//!
//! Its key is its token. Its envelope is `T`, 1, the length of a note (4 bytes), that note as JSON,
//! and then the message's own envelope.

use bytes::{Buf, BufMut};
use laterq_core::{Content, HOUR_MS, Message, Millis, NewMessage, SECOND_MS};
use laterq_engine::{Draft, When};
use serde::{Deserialize, Serialize};

const OWNER_AND_VERSION: [u8; 2] = [b'T', 1];
const FIRST_CHECK_MS: i64 = 6 * SECOND_MS;
/// The property with which a producer asks for another time.
pub(crate) const FIRST_CHECK_SECONDS: &str = "CHECK_IMMUNITY_TIME_IN_SECONDS";
const LATEST_FIRST_CHECK_MS: i64 = 72 * HOUR_MS;

/// What a producer names a transaction by. It is not negative.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Token(pub i64);

impl Token {
    pub(super) const STRIPES: u8 = 8;

    pub(super) fn new(stripe: u8) -> Self {
        let stripes = i64::from(Self::STRIPES);
        Self(fastrand::i64(0..i64::MAX / stripes) * stripes + i64::from(stripe))
    }

    /// All commits of one transaction go through the same checkpoint.
    pub(super) fn stripe(self) -> u8 {
        self.0 as u8 % Self::STRIPES
    }

    pub(super) fn key(self) -> String {
        format!("{:016x}", self.0)
    }
}

pub(crate) struct Half {
    pub token: Token,
    /// As its producer spells it.
    pub topic: String,
    /// As it was sent.
    pub message: NewMessage,
}

/// Its field names are part of the stores' formats.
#[derive(Serialize, Deserialize)]
struct Note {
    topic: String,
    key: Option<String>,
    order_key: Option<String>,
    due_at: Millis,
}

impl Half {
    pub(super) fn stored(self) -> Draft {
        let Self { token, topic, message: NewMessage { mut content, due_at, .. } } = self;
        let asked = content.headers.iter().find(|(name, _)| name == FIRST_CHECK_SECONDS);
        let asked = asked.and_then(|(_, seconds)| seconds.parse::<u32>().ok());
        let delay_ms = asked.map_or(FIRST_CHECK_MS, |seconds| i64::from(seconds) * SECOND_MS);
        let (key, order_key) = (content.key.replace(token.key()), content.order_key.take());
        let note = serde_json::to_vec(&Note { topic, key, order_key, due_at });
        let (note, mut envelope) = (note.expect("it has no maps"), OWNER_AND_VERSION.to_vec());
        envelope.put_u32(note.len() as u32);
        envelope.extend(note.iter().chain(&content.envelope));
        Draft {
            content: Content { envelope: envelope.into(), ..content },
            when: When { delay_ms: Some(delay_ms.min(LATEST_FIRST_CHECK_MS)), ..When::default() },
            ..Draft::default()
        }
    }

    /// `None` for a message that came another way.
    pub fn read(Message { content, created_at, .. }: Message) -> Option<Self> {
        let token = Token(i64::from_str_radix(content.key.as_ref()?, 16).ok()?);
        let mut input = content.envelope.strip_prefix(&OWNER_AND_VERSION)?;
        let length = input.try_get_u32().ok()?;
        let (note, envelope) = input.split_at_checked(length as usize)?;
        let Note { topic, key, order_key, due_at } = serde_json::from_slice(note).ok()?;
        let envelope = content.envelope.slice_ref(envelope);
        let content = Content { key, order_key, envelope, ..content };
        let message = NewMessage { content, created_at, due_at, ..NewMessage::default() };
        Some(Self { token, topic, message })
    }
}
