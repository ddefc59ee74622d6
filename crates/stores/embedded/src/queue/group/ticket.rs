//! What a group remembers of a message that it has passed but not simply finished.

use laterq_core::Millis;

use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::queue::retention::outlives;

#[derive(Default)]
pub(super) struct Ticket {
    /// Of the latest delivery; 0 before the first, and after a redrive.
    pub attempt: u32,
    /// The latest delivery spent no attempt, so the next has the same number.
    pub repeats_attempt: bool,
    /// It has been more than leased once, so retention counts from its own end.
    pub is_deferred: bool,
    pub never_expires: bool,
    /// When its lease or its wait began.
    pub since: Millis,
    /// What the one good receipt carries.
    pub nonce: Option<u64>,
    /// In an ordered group, the business key whose turn it has or waits for.
    pub key_hash: Option<u64>,
    pub error: Option<String>,
}

impl Ticket {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_uint(self.attempt.into());
        let flags = [self.repeats_attempt, self.is_deferred, self.never_expires];
        out.push(flags.into_iter().rfold(0, |bits, flag| bits << 1 | u8::from(flag)));
        out.put_int(self.since);
        out.put_optional_int(self.nonce.map(u64::cast_signed));
        out.put_optional_int(self.key_hash.map(u64::cast_signed));
        out.put_optional_text(self.error.as_deref());
    }

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        let (attempt, flags) = (reader.uint()? as u32, reader.byte()?);
        Ok(Self {
            attempt,
            repeats_attempt: flags & 1 != 0,
            is_deferred: flags & 2 != 0,
            never_expires: flags & 4 != 0,
            since: reader.int()?,
            nonce: reader.optional_int()?.map(i64::cast_unsigned),
            key_hash: reader.optional_int()?.map(i64::cast_unsigned),
            error: reader.optional_text()?.map(Into::into),
        })
    }
}

/// What a pending ticket waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::queue) enum Wait {
    Retry {
        at: Millis,
    },
    /// Its key's turn.
    Blocked,
    /// The end of its retention.
    Done {
        at: Millis,
    },
}

impl Wait {
    /// Whether the ticket still keeps its message.
    pub fn holds(self, retention_ms: i64, now: Millis) -> bool {
        !matches!(self, Self::Done { at } if outlives(at, retention_ms, now))
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        let (kind, at) = match self {
            Self::Retry { at } => (0, at),
            Self::Blocked => (1, 0),
            Self::Done { at } => (2, at),
        };
        out.push(kind);
        out.put_int(at);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        match (reader.byte()?, reader.int()?) {
            (0, at) => Ok(Self::Retry { at }),
            (1, _) => Ok(Self::Blocked),
            (2, at) => Ok(Self::Done { at }),
            _ => Err(Fault::malformed()),
        }
    }
}
