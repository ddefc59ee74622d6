//! A message as a source reads it.

use bytes::Bytes;
use laterq_core::{Body, BodyKind, IfExists, Millis};
use laterq_engine::schedules::Rule;

/// The `laterq_*` headers win over the fields, which hold what the broker's own conventions say.
#[derive(Debug, Clone, Default)]
pub struct Arrival {
    /// Short, and the same when the broker delivers this message again.
    pub id: Option<String>,
    /// The broker says that it has delivered it before.
    pub is_redelivered: bool,
    /// When the broker took it, if no producer can have set that: a relative delay counts from there.
    pub sent_at: Option<Millis>,
    /// When its producer says that it was sent. It only tells whether a cancel came in time.
    pub claimed_at: Option<Millis>,
    pub body: Body,
    /// Those that can be read as text. Of several with one name, the last counts.
    pub headers: Vec<(String, String)>,
    /// What the target needs beyond the body to send the message as it came.
    pub envelope: Bytes,
    pub due: Option<Due>,
    pub key: Option<String>,
    pub if_exists: IfExists,
    pub target: Option<String>,
    /// It cancels its key, and is not stored.
    pub cancels: bool,
    pub repeat: Option<Repeat>,
    /// It becomes a schedule, which keeps the body, key, tag and headers, but no envelope.
    pub recurring: Option<Box<Recurring>>,
}

impl Arrival {
    /// With a body that is text if it is UTF-8.
    pub fn new(body: impl Into<Bytes>) -> Self {
        let bytes = body.into();
        let kind = if str::from_utf8(&bytes).is_ok() { BodyKind::Text } else { BodyKind::Binary };
        Self { body: Body { kind, bytes }, ..Self::default() }
    }

    pub(crate) fn size(&self) -> usize {
        let headers = self.headers.iter().map(|(name, value)| name.len() + value.len());
        self.body.bytes.len() + self.envelope.len() + headers.sum::<usize>()
    }
}

/// `field` is the broker's name for it, which a refusal quotes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Due {
    After { field: &'static str, delay_ms: i64 },
    At { field: &'static str, at: Millis },
}

/// Further copies, each due `period_ms` after the one before. The connector bounds `times`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Repeat {
    pub times: u32,
    pub period_ms: i64,
}

#[derive(Debug, Clone)]
pub struct Recurring {
    /// The same on a redelivery, which then changes nothing.
    pub name: String,
    pub rule: Rule,
    pub start_at: Option<Millis>,
}
