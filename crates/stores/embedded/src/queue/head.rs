//! The head of a message's row. Index rows repeat it, since it is all that a cancel needs.

use laterq_core::{Content, DumpedMessage, Message, Millis, NewMessage};

use super::rows::{Location, Position};
use super::token;
use crate::codec::{Put, Reader};
use crate::fault::Result;

// The flags in a head's first byte.
const HAS_EXTRAS: u8 = 1;
/// Without it, what follows the head is laid out as in format 1.
const FORMAT_2: u8 = 2;
const HAS_LARGE_BODY: u8 = 4;
const HAS_CHAIN: u8 = 8;
const HAS_MARK: u8 = 16;
const HAS_EVENTS: u8 = 32;
const HAS_FOREIGN_ID: u8 = 64;
const HAS_CROWD_MARK: u8 = 128;

/// The row of a key repeats the extras of a message that has no more than this beside its body.
const SHORT_EXTRAS_BYTES: usize = 256;

/// What keeps a reschedule from moving a message that it meets again.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    pub given: Option<u64>,
    /// Made up by the store, for a key that takes several steps.
    pub of_crowd: Option<u64>,
}

impl Marks {
    pub fn share_one_with(self, other: Self) -> bool {
        self.given.is_some() && self.given == other.given
            || self.of_crowd.is_some() && self.of_crowd == other.of_crowd
    }
}

/// Borrows its text, so that neither a publish nor a scan that skips a message allocates.
pub(super) struct Head<'a> {
    pub location: Location,
    pub id: Position,
    pub due_at: Millis,
    pub created_at: Millis,
    pub expires_after_ms: Option<i64>,
    pub key: Option<&'a str>,
    pub tag: Option<&'a str>,
    pub large_body: Option<u32>,
    pub has_extras: bool,
    pub is_format_1: bool,
    pub chain_began_at: Millis,
    pub marks: Marks,
    pub events: &'a [u8],
    /// The id that it came with from another store.
    pub foreign_id: Option<&'a str>,
    /// Still encoded, if it was read from the row of a key that repeats them.
    pub short_extras: &'a [u8],
}

impl<'a> Head<'a> {
    pub fn new(location: Location, message: &'a NewMessage, large_body_bytes: usize) -> Self {
        let NewMessage { created_at, due_at, expires_after_ms, ref content, .. } = *message;
        let head = Self::of_content(location, content, large_body_bytes);
        Self { due_at, created_at, expires_after_ms, chain_began_at: created_at, ..head }
    }

    pub fn restored(
        location: Location,
        dumped: &'a DumpedMessage,
        events: &'a [u8],
        large_body_bytes: usize,
    ) -> Self {
        let Message { ref id, created_at, due_at, expires_after_ms, ref content } = dumped.message;
        Self {
            id: token::foreign_id(id),
            foreign_id: Some(id),
            due_at,
            created_at,
            expires_after_ms,
            chain_began_at: dumped.chain_began_at,
            events,
            ..Self::of_content(location, content, large_body_bytes)
        }
    }

    /// Numbers count back from the message's position, which mostly makes them zero.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Position { ms, seq } = self.location.position;
        let has_chain = self.chain_began_at != self.created_at;
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        out.push(
            FORMAT_2
                | flag(self.has_extras, HAS_EXTRAS)
                | flag(self.large_body.is_some(), HAS_LARGE_BODY)
                | flag(has_chain, HAS_CHAIN)
                | flag(self.marks.given.is_some(), HAS_MARK)
                | flag(self.marks.of_crowd.is_some(), HAS_CROWD_MARK)
                | flag(!self.events.is_empty(), HAS_EVENTS)
                | flag(self.foreign_id.is_some(), HAS_FOREIGN_ID),
        );
        if let Some(id) = self.foreign_id {
            out.put_bytes(id.as_bytes());
        } else {
            out.put_int(ms.wrapping_sub(self.id.ms));
            out.put_uint(seq.wrapping_sub(self.id.seq));
        }
        out.put_int(ms.wrapping_sub(self.due_at));
        out.put_int(ms.wrapping_sub(self.created_at));
        out.put_optional_int(self.expires_after_ms);
        out.put_optional_text(self.key);
        out.put_optional_text(self.tag);
        if let Some(length) = self.large_body {
            out.put_uint(length.into());
        }
        if has_chain {
            out.put_int(self.created_at.wrapping_sub(self.chain_began_at));
        }
        for mark in self.marks.given.into_iter().chain(self.marks.of_crowd) {
            out.put_uint(mark);
        }
        if !self.events.is_empty() {
            out.put_bytes(self.events);
        }
    }

    /// For the row of its key. Short extras follow, so that a cancel need not read the message.
    pub fn encode_with_short_extras(&self, content: &Content, out: &mut Vec<u8>) {
        self.encode(out);
        if self.has_extras && content.size() - content.body.bytes.len() <= SHORT_EXTRAS_BYTES {
            content.write_extras(out);
        }
    }

    pub fn decode_with_short_extras(location: Location, reader: &mut Reader<'a>) -> Result<Self> {
        let head = Self::decode(location, reader)?;
        Ok(Self { short_extras: reader.0, ..head })
    }

    pub fn decode(location: Location, reader: &mut Reader<'a>) -> Result<Self> {
        let (Position { ms, seq }, flags) = (location.position, reader.byte()?);
        let has = |flag| flags & flag != 0;
        let foreign_id = has(HAS_FOREIGN_ID).then(|| reader.text()).transpose()?;
        let id = match foreign_id {
            Some(id) => token::foreign_id(id),
            None => Position {
                ms: ms.wrapping_sub(reader.int()?),
                seq: seq.wrapping_sub(reader.uint()?),
            },
        };
        let (due_at, created_at) = (ms.wrapping_sub(reader.int()?), ms.wrapping_sub(reader.int()?));
        Ok(Self {
            location,
            has_extras: has(HAS_EXTRAS),
            is_format_1: !has(FORMAT_2),
            id,
            foreign_id,
            due_at,
            created_at,
            expires_after_ms: reader.optional_int()?,
            key: reader.optional_text()?,
            tag: reader.optional_text()?,
            large_body: if has(HAS_LARGE_BODY) { Some(reader.uint()? as u32) } else { None },
            chain_began_at: created_at.wrapping_sub(if has(HAS_CHAIN) {
                reader.int()?
            } else {
                0
            }),
            marks: Marks {
                given: has(HAS_MARK).then(|| reader.uint()).transpose()?,
                of_crowd: has(HAS_CROWD_MARK).then(|| reader.uint()).transpose()?,
            },
            events: if has(HAS_EVENTS) { reader.bytes()? } else { &[] },
            short_extras: &[],
        })
    }

    /// Without its times.
    fn of_content(location: Location, content: &'a Content, large_body_bytes: usize) -> Self {
        let length = content.body.bytes.len();
        Self {
            location,
            id: location.position,
            due_at: 0,
            created_at: 0,
            expires_after_ms: None,
            key: content.key.as_deref(),
            tag: content.tag.as_deref(),
            large_body: (length > large_body_bytes).then_some(length as u32),
            has_extras: content.has_extras(),
            is_format_1: false,
            chain_began_at: 0,
            marks: Marks::default(),
            events: &[],
            foreign_id: None,
            short_extras: &[],
        }
    }
}
