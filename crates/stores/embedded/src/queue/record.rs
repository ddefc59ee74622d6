//! A message as bytes: its head, then the extras that core encodes, then its body.
//!
//! Index rows repeat the head, which is all that a cancel needs.

use bytes::Bytes;
use laterq_core::{Body, BodyKind, Code, Content, Message, Millis, NewMessage};

use super::rows::{Area, Location, Position};
use super::token;
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};

// The flags in a head's first byte.
const HAS_EXTRAS: u8 = 1;
/// Without it, what follows the head is laid out as in format 1.
const FORMAT_2: u8 = 2;
const HAS_LARGE_BODY: u8 = 4;

pub(super) struct Record {
    pub location: Location,
    /// The message's first position.
    pub id: Position,
    pub message: Message,
    /// The length of a body that has a row of its own, read or not.
    pub large_body: Option<u32>,
    /// Whether its extras say more than the body's kind, read or not.
    has_extras: bool,
}

impl Record {
    pub fn head(&self) -> Head<'_> {
        let Self { location, id, ref message, large_body, has_extras } = *self;
        let Message { created_at, due_at, expires_after_ms, ref content, .. } = *message;
        let (key, tag) = (content.key.as_deref(), content.tag.as_deref());
        Head {
            location,
            id,
            due_at,
            created_at,
            expires_after_ms,
            key,
            tag,
            large_body,
            has_extras,
            is_format_1: false,
        }
    }

    pub fn lacks_extras(&self) -> bool {
        self.has_extras && !self.message.content.has_extras()
    }

    /// The size of its content, once a large body has been read.
    pub fn size(&self) -> usize {
        let content = &self.message.content;
        content.size()
            + self.large_body.map_or(0, |length| length as usize - content.body.bytes.len())
    }

    /// All but a large body.
    pub fn decode(location: Location, reader: &mut Reader) -> Result<Self> {
        Head::decode(location, reader)?.with_rest(reader)
    }

    pub fn decode_without_body(location: Location, reader: &mut Reader) -> Result<Self> {
        let head = Head::decode(location, reader)?;
        let (is_format_1, mut record) = (head.is_format_1, head.into_record());
        record.read_extras(is_format_1, reader)?;
        record.message.content.body = Body::default();
        Ok(record)
    }

    fn read_extras(&mut self, is_format_1: bool, reader: &mut Reader) -> Result<()> {
        let content = &mut self.message.content;
        if !is_format_1 {
            reader.0 = content.read_extras(reader.0).map_err(|_| Fault::malformed())?;
        } else if self.has_extras {
            for _ in 0..reader.uint()? {
                content.headers.push((reader.text()?.into(), reader.text()?.into()));
            }
            content.envelope = Bytes::copy_from_slice(reader.bytes()?);
        }
        Ok(())
    }
}

/// Borrows its text, so that neither a publish nor a scan that skips a message allocates.
pub(super) struct Head<'a> {
    pub location: Location,
    pub id: Position,
    due_at: Millis,
    created_at: Millis,
    expires_after_ms: Option<i64>,
    pub key: Option<&'a str>,
    pub tag: Option<&'a str>,
    pub large_body: Option<u32>,
    has_extras: bool,
    is_format_1: bool,
}

impl<'a> Head<'a> {
    pub fn new(location: Location, message: &'a NewMessage, large_body_bytes: usize) -> Self {
        let NewMessage { created_at, due_at, expires_after_ms, ref content, .. } = *message;
        let length = content.body.bytes.len();
        Self {
            location,
            id: location.position,
            due_at,
            created_at,
            expires_after_ms,
            key: content.key.as_deref(),
            tag: content.tag.as_deref(),
            large_body: (length > large_body_bytes).then_some(length as u32),
            has_extras: content.has_extras(),
            is_format_1: false,
        }
    }

    /// Numbers count back from the message's position, which mostly makes them zero.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Position { ms, seq } = self.location.position;
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        out.push(
            FORMAT_2
                | flag(self.has_extras, HAS_EXTRAS)
                | flag(self.large_body.is_some(), HAS_LARGE_BODY),
        );
        out.put_int(ms.wrapping_sub(self.id.ms));
        out.put_uint(seq.wrapping_sub(self.id.seq));
        out.put_int(ms.wrapping_sub(self.due_at));
        out.put_int(ms.wrapping_sub(self.created_at));
        out.put_optional_int(self.expires_after_ms);
        out.put_optional_text(self.key);
        out.put_optional_text(self.tag);
        if let Some(length) = self.large_body {
            out.put_uint(length.into());
        }
    }

    pub fn decode(location: Location, reader: &mut Reader<'a>) -> Result<Self> {
        let (Position { ms, seq }, flags) = (location.position, reader.byte()?);
        Ok(Self {
            location,
            has_extras: flags & HAS_EXTRAS != 0,
            is_format_1: flags & FORMAT_2 == 0,
            id: Position {
                ms: ms.wrapping_sub(reader.int()?),
                seq: seq.wrapping_sub(reader.uint()?),
            },
            due_at: ms.wrapping_sub(reader.int()?),
            created_at: ms.wrapping_sub(reader.int()?),
            expires_after_ms: reader.optional_int()?,
            key: reader.optional_text()?,
            tag: reader.optional_text()?,
            large_body: if flags & HAS_LARGE_BODY != 0 {
                Some(reader.uint()? as u32)
            } else {
                None
            },
        })
    }

    /// A record with neither extras nor body.
    pub fn into_record(self) -> Record {
        let Self { location, id, due_at, created_at, expires_after_ms, key, tag, .. } = self;
        let content =
            Content { key: key.map(Into::into), tag: tag.map(Into::into), ..Content::default() };
        let message = Message { id: token::id(id), content, created_at, due_at, expires_after_ms };
        Record { location, id, message, large_body: self.large_body, has_extras: self.has_extras }
    }

    /// All but a large body.
    pub fn with_rest(self, reader: &mut Reader) -> Result<Record> {
        self.within(usize::MAX, reader)?.map_err(|_| Fault::malformed())
    }

    /// Like [`Head::with_rest`] if the message fits. Otherwise its size, and no body is copied.
    pub fn within(self, room: usize, reader: &mut Reader) -> Result<Result<Record, usize>> {
        let (is_format_1, mut record) = (self.is_format_1, self.into_record());
        record.read_extras(is_format_1, reader)?;
        if is_format_1 {
            let kind = BodyKind::from_number(reader.byte()?);
            record.message.content.body.kind = kind.ok_or_else(Fault::malformed)?;
        }
        let size = record.size() + reader.0.len();
        if size > room {
            return Ok(Err(size));
        }
        if record.large_body.is_none() {
            record.message.content.body.bytes = Bytes::copy_from_slice(reader.0);
        }
        Ok(Ok(record))
    }
}

/// What the id index says of a message that is not where its id points.
pub(super) struct Forward {
    pub location: Location,
    /// In the cancelled area only, where the record without its body follows.
    pub cancelled_at: Option<Millis>,
}

impl Forward {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.location.area as u8);
        self.location.position.encode(out);
        out.put_optional_int(self.cancelled_at);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        let area = Area::ALL.get(usize::from(reader.byte()?)).ok_or_else(Fault::malformed)?;
        Ok(Self {
            location: area.at(Position::decode(reader)?),
            cancelled_at: reader.optional_int()?,
        })
    }
}
