//! A message as bytes: its head, then its headers and envelope, then its body.
//!
//! Index rows repeat the head, which is all that a cancel needs.

use bytes::Bytes;
use laterq_core::{Body, BodyKind, Content, Message, Millis};

use super::rows::{Lane, Place, Position};
use super::token;
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};

const BODY_KINDS: [BodyKind; 3] = [BodyKind::Text, BodyKind::Json, BodyKind::Binary];

pub(super) struct Record {
    pub place: Place,
    /// The message's first position.
    pub id: Position,
    pub message: Message,
    /// Whether it has headers or an envelope, read or not.
    pub has_extras: bool,
}

impl Record {
    pub fn new(place: Place, message: Message) -> Self {
        let Content { headers, envelope, .. } = &message.content;
        let has_extras = !headers.is_empty() || !envelope.is_empty();
        Self { place, id: place.position, message, has_extras }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        self.encode_without_body(out);
        let Body { kind, bytes } = &self.message.content.body;
        out.push(BODY_KINDS.iter().take_while(|listed| *listed != kind).count() as u8);
        out.extend_from_slice(bytes);
    }

    pub fn encode_without_body(&self, out: &mut Vec<u8>) {
        self.encode_head(out);
        if self.has_extras {
            let Content { headers, envelope, .. } = &self.message.content;
            out.put_uint(headers.len() as u64);
            for (name, value) in headers {
                out.put_bytes(name.as_bytes());
                out.put_bytes(value.as_bytes());
            }
            out.put_bytes(envelope);
        }
    }

    /// Numbers count back from the record's position, which mostly makes them zero.
    pub fn encode_head(&self, out: &mut Vec<u8>) {
        let Self { place: Place { position, .. }, id, message, has_extras } = self;
        out.push((*has_extras).into());
        out.put_int(position.ms.wrapping_sub(id.ms));
        out.put_uint(position.seq.wrapping_sub(id.seq));
        out.put_int(position.ms.wrapping_sub(message.due_at));
        out.put_int(position.ms.wrapping_sub(message.created_at));
        out.put_optional_int(message.expires_after_ms);
        out.put_optional_text(message.content.key.as_deref());
        out.put_optional_text(message.content.tag.as_deref());
    }

    pub fn decode(place: Place, reader: &mut Reader) -> Result<Self> {
        Head::decode(place, reader)?.with_rest(reader)
    }

    pub fn decode_without_body(place: Place, reader: &mut Reader) -> Result<Self> {
        Head::decode(place, reader)?.with_extras(reader)
    }
}

/// Borrows its text, so that a scan can pass over a message without allocating.
pub(super) struct Head<'a> {
    place: Place,
    has_extras: bool,
    id: Position,
    due_at: Millis,
    created_at: Millis,
    expires_after_ms: Option<i64>,
    pub key: Option<&'a str>,
    pub tag: Option<&'a str>,
}

impl<'a> Head<'a> {
    pub fn decode(place: Place, reader: &mut Reader<'a>) -> Result<Self> {
        let Position { ms, seq } = place.position;
        Ok(Self {
            place,
            has_extras: reader.byte()? != 0,
            id: Position {
                ms: ms.wrapping_sub(reader.int()?),
                seq: seq.wrapping_sub(reader.uint()?),
            },
            due_at: ms.wrapping_sub(reader.int()?),
            created_at: ms.wrapping_sub(reader.int()?),
            expires_after_ms: reader.optional_int()?,
            key: reader.optional_text()?,
            tag: reader.optional_text()?,
        })
    }

    /// A record with neither extras nor body.
    pub fn into_record(self) -> Record {
        let Self { place, has_extras, id, due_at, created_at, expires_after_ms, key, tag } = self;
        let content =
            Content { key: key.map(Into::into), tag: tag.map(Into::into), ..Content::default() };
        let message = Message { id: token::id(id), content, created_at, due_at, expires_after_ms };
        Record { place, id, message, has_extras }
    }

    pub fn with_rest(self, reader: &mut Reader) -> Result<Record> {
        let mut record = self.with_extras(reader)?;
        let kind = *BODY_KINDS.get(usize::from(reader.byte()?)).ok_or_else(Fault::malformed)?;
        record.message.content.body = Body { kind, bytes: Bytes::copy_from_slice(reader.0) };
        Ok(record)
    }

    fn with_extras(self, reader: &mut Reader) -> Result<Record> {
        let mut record = self.into_record();
        if record.has_extras {
            let content = &mut record.message.content;
            for _ in 0..reader.uint()? {
                content.headers.push((reader.text()?.into(), reader.text()?.into()));
            }
            content.envelope = Bytes::copy_from_slice(reader.bytes()?);
        }
        Ok(record)
    }
}

/// What the id index says of a message that is not where its id points.
pub(super) struct Forward {
    pub place: Place,
    /// In the cancelled lane only, where the record without its body follows.
    pub cancelled_at: Option<Millis>,
}

impl Forward {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.place.lane as u8);
        self.place.position.encode(out);
        out.put_optional_int(self.cancelled_at);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        let lane = Lane::ALL.get(usize::from(reader.byte()?)).ok_or_else(Fault::malformed)?;
        Ok(Self { place: lane.at(Position::decode(reader)?), cancelled_at: reader.optional_int()? })
    }
}
