//! What a group remembers of a message behind its cursor that is not simply finished.

use laterq_core::{DeliveryState, Millis};

use super::lanes::LaneId;
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::queue::retention::outlives;
use crate::queue::rows::{Position, Table};

#[derive(Default, Clone)]
pub(super) struct DeliveryRecord {
    /// Of the latest delivery; 0 before the first, and after a redrive.
    pub attempt: u32,
    /// The latest delivery spent no attempt, so the next has the same number.
    pub repeats_attempt: bool,
    /// It has been more than leased once and in memory, so retention counts from its own end.
    pub is_deferred: bool,
    pub never_expires: bool,
    /// When its lease or its wait began.
    pub since: Millis,
    /// What the one good receipt carries.
    pub nonce: Option<u64>,
    /// When the delivery with that receipt was handed out.
    pub began_at: Millis,
    /// It may have a row of events.
    pub has_events: bool,
    /// Once the group has had to know it.
    pub lane: Option<LaneId>,
    /// Counts the messages that go out straight from the cursor, for their acks to share a row. It
    /// is 0 for others, and is not stored.
    pub ordinal: u64,
    /// In an ordered group, the ordering key whose turn it has or waits for.
    pub key_hash: Option<u64>,
    pub error: Option<ErrorText>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum ErrorText {
    Own(String),
    /// The number of a row that all the messages of one nack share.
    Shared(u64),
}

impl DeliveryRecord {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_uint(self.attempt.into());
        let shares_error = matches!(self.error, Some(ErrorText::Shared(_)));
        let began_earlier = self.nonce.is_some() && self.began_at != self.since;
        let flags = [
            self.repeats_attempt,
            self.is_deferred,
            self.never_expires,
            shares_error,
            self.has_events,
            began_earlier,
            self.lane.is_some(),
        ];
        out.push(flags.into_iter().rfold(0, |bits, flag| bits << 1 | u8::from(flag)));
        out.put_int(self.since);
        out.put_optional_int(self.nonce.map(u64::cast_signed));
        out.put_optional_int(self.key_hash.map(u64::cast_signed));
        match &self.error {
            None => out.put_optional_text(None),
            Some(ErrorText::Own(text)) => out.put_optional_text(Some(text)),
            Some(ErrorText::Shared(number)) => out.put_uint(*number),
        }
        if began_earlier {
            out.put_int(self.since.wrapping_sub(self.began_at));
        }
        if let Some(lane) = self.lane {
            lane.encode(out);
        }
    }

    /// From a row of any of the three tables, with what it waits for if it is pending.
    pub fn decode_in(table: Table, reader: &mut Reader) -> Result<(Option<Wait>, Self)> {
        if table == Table::Dead {
            let (_reason, _died_at) = (reader.byte()?, reader.int()?);
        }
        let wait = (table == Table::Pending).then(|| Wait::decode(reader)).transpose()?;
        Ok((wait, Self::decode(reader)?))
    }

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        let (attempt, flags) = (reader.uint()? as u32, reader.byte()?);
        let since = reader.int()?;
        Ok(Self {
            attempt,
            repeats_attempt: flags & 1 != 0,
            is_deferred: flags & 2 != 0,
            never_expires: flags & 4 != 0,
            has_events: flags & 16 != 0,
            since,
            nonce: reader.optional_int()?.map(i64::cast_unsigned),
            key_hash: reader.optional_int()?.map(i64::cast_unsigned),
            error: match flags & 8 {
                0 => reader.optional_text()?.map(|text| ErrorText::Own(text.into())),
                _ => Some(ErrorText::Shared(reader.uint()?)),
            },
            began_at: since
                .wrapping_sub(if flags & 32 != 0 { reader.int()? } else { 0 })
                .min(Position::END.ms),
            lane: (flags & 64 != 0).then(|| LaneId::decode(reader)).transpose()?,
            ordinal: 0,
        })
    }
}

/// What a pending delivery waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::queue) enum Wait {
    Retry {
        at: Millis,
    },
    /// Its key's turn.
    Parked,
    /// Its lane's turn. It has been ready since this time.
    Lined {
        at: Millis,
        line: Line,
    },
    /// The end of its retention.
    Done {
        at: Millis,
    },
}

/// A lane has two lines of pending deliveries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::queue) enum Line {
    Repeats = 0,
    /// These go among the sorted messages. Most have waited behind their keys.
    FirstAttempts = 1,
}

impl Wait {
    pub fn state(self, now: Millis) -> DeliveryState {
        match self {
            Self::Retry { at } if at > now => DeliveryState::Retrying,
            Self::Retry { .. } | Self::Parked | Self::Lined { .. } => DeliveryState::Waiting,
            Self::Done { .. } => DeliveryState::Done,
        }
    }

    /// Whether the delivery still keeps its message.
    pub fn holds(self, retention_ms: i64, now: Millis) -> bool {
        !matches!(self, Self::Done { at } if outlives(at, retention_ms, now))
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        let (kind, at) = match self {
            Self::Retry { at } => (0, at),
            Self::Parked => (1, 0),
            Self::Done { at } => (2, at),
            Self::Lined { at, line } => (3 + line as u8, at),
        };
        out.push(kind);
        out.put_int(at);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        match (reader.byte()?, reader.int()?) {
            (0, at) => Ok(Self::Retry { at }),
            (1, _) => Ok(Self::Parked),
            (2, at) => Ok(Self::Done { at }),
            (3, at) => Ok(Self::Lined { at, line: Line::Repeats }),
            (4, at) => Ok(Self::Lined { at, line: Line::FirstAttempts }),
            _ => Err(Fault::malformed()),
        }
    }
}
