//! A message as bytes: its head, then the extras that core encodes, then its body.

use bytes::Bytes;
use laterq_core::{Body, BodyKind, Code, Content, Event, EventKind, Message, Millis};

use super::head::{Head, Marks};
use super::rows::{Area, Location, Position};
use super::{events, token};
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};

pub(super) struct Record {
    pub location: Location,
    /// The message's first position, or what stands for its [foreign id](token::foreign_id).
    pub id: Position,
    pub message: Message,
    /// The length of a body that has a row of its own, read or not.
    pub large_body: Option<u32>,
    /// Whether its extras say more than the body's kind, read or not.
    has_extras: bool,
    has_foreign_id: bool,
    /// See [`laterq_core::NewMessage::due_after_replacing`].
    pub chain_began_at: Millis,
    pub marks: Marks,
    /// Those that belong to no group, encoded.
    events: Vec<u8>,
    /// See [`Head::short_extras`].
    short_extras: Vec<u8>,
}

impl Record {
    pub fn head(&self) -> Head<'_> {
        let Self { location, id, ref message, large_body, has_extras, .. } = *self;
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
            chain_began_at: self.chain_began_at,
            marks: self.marks,
            events: &self.events,
            foreign_id: self.has_foreign_id.then_some(&message.id),
            short_extras: &self.short_extras,
        }
    }

    pub fn events(&self) -> Result<Vec<Event>> {
        events::decode(&self.events)
    }

    pub fn add_event(&mut self, event: Event) -> Result<()> {
        let mut all = self.events()?;
        all.push(event);
        self.events.clear();
        events::encode(&all, &mut self.events);
        Ok(())
    }

    pub fn lacks_extras(&self) -> bool {
        self.has_extras && self.short_extras.is_empty() && !self.message.content.has_extras()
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

    /// A cancel that has no author is stored only as the time of the record.
    pub fn decode_cancelled(location: Location, at: Millis, reader: &mut Reader) -> Result<Self> {
        let mut record = Self::decode_without_body(location, reader)?;
        if record.events()?.last().is_none_or(|last| last.kind != EventKind::Cancelled) {
            record.add_event(Event::new(EventKind::Cancelled, at, None))?;
        }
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

impl Head<'_> {
    /// A record with neither extras nor body.
    pub fn into_record(self) -> Record {
        let Self { location, id, due_at, created_at, expires_after_ms, key, tag, .. } = self;
        let content =
            Content { key: key.map(Into::into), tag: tag.map(Into::into), ..Content::default() };
        let text = self.foreign_id.map_or_else(|| token::id(id), str::to_owned);
        Record {
            location,
            id,
            message: Message { id: text, content, created_at, due_at, expires_after_ms },
            large_body: self.large_body,
            has_extras: self.has_extras,
            has_foreign_id: self.foreign_id.is_some(),
            chain_began_at: self.chain_began_at,
            marks: self.marks,
            events: self.events.to_vec(),
            short_extras: self.short_extras.to_vec(),
        }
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
