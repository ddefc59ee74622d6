//! A stored message.
//!
//! | Bytes | |
//! |---|---|
//! | 1 | 1 if it is cancelled |
//! | 1 + n | Its position in the timeline, after the length: see `lua/lib/position.lua` |
//! | 8, 8, 8 | `due_at`, `created_at`, `expires_after_ms`. A node sends the record from here on. |
//! | 4, 4 | The size that counts towards a reply, and that of the body |
//! | 1 | Flags: 1 has a key, 2 has a tag, 4 expires, 8 has notes, 16 has a lane |
//! | 4 + n, 4 + n | The key and the tag, each after its length |
//! | 2 + n | Any [`Notes`], after their length |
//! | the rest | The extras as `laterq_core` encodes them, and the body unless it is long |
//!
//! Numbers are big-endian. A *bare* record lacks the first two rows, so it is stored as it was sent.
//! It is not cancelled, and its position is its due time and its serial. It can be told by its second
//! byte, which is 0 for every due time that fits a position.

use bytes::{Buf, BufMut, Bytes};
use data_encoding::HEXLOWER;
use laterq_core::{Body, Content, Message, MessageState, Millis, NewMessage, Result};

use crate::errors::damaged;
use crate::ids::{Id, Name};
use crate::layout::Shard;

pub const SERIAL_BYTES: usize = 7;

/// Of the time that begins a position.
pub const TIME_BYTES: usize = 6;

/// A longer body has a field of its own.
pub const INLINE_BODY_BYTES: usize = 4096;
pub const HAS_KEY: u8 = 1;
pub const HAS_TAG: u8 = 2;
pub const EXPIRES: u8 = 4;
pub const HAS_NOTES: u8 = 8;
pub const HAS_LANE: u8 = 16;
/// A message has two marks: the last that a caller gave it, and that of its crowd.
pub const MARK_BYTES: usize = 5;

/// Numbers a message or a lease within its shard.
pub type Serial = [u8; SERIAL_BYTES];

pub struct Record {
    pub id: Id,
    pub position: Bytes,
    pub due_at: Millis,
    pub size: usize,
    pub key: Option<String>,
    pub tag: Option<String>,
    pub notes: Notes,
    is_cancelled: bool,
    created_at: Millis,
    expires_after_ms: Option<i64>,
    body_bytes: usize,
    payload: Bytes,
}

impl Record {
    /// Gives what a node sends of the record, and the body if that is kept apart.
    pub fn encode(mut message: NewMessage, notes: Option<&Notes>) -> (Vec<u8>, Option<Bytes>) {
        let content = &mut message.content;
        let (size, body_bytes) = (content.size(), content.body.bytes.len());
        let apart =
            (body_bytes > INLINE_BODY_BYTES).then(|| std::mem::take(&mut content.body.bytes));
        let mut record = Vec::with_capacity(content.size() + 96);
        record.put_i64(message.due_at);
        record.put_i64(message.created_at);
        record.put_i64(message.expires_after_ms.unwrap_or(0));
        record.put_u32(size as u32);
        record.put_u32(body_bytes as u32);
        record.put_u8(
            content.key.as_ref().map_or(0, |_| HAS_KEY)
                | content.tag.as_ref().map_or(0, |_| HAS_TAG)
                | message.expires_after_ms.map_or(0, |_| EXPIRES)
                | notes.map_or(0, |_| HAS_NOTES)
                | if content.has_lane() { HAS_LANE } else { 0 },
        );
        put_sized(&mut record, content.key.as_deref().unwrap_or_default());
        put_sized(&mut record, content.tag.as_deref().unwrap_or_default());
        notes.iter().for_each(|notes| notes.write(&mut record));
        content.write_payload(&mut record);
        (record, apart)
    }

    pub fn decode(shard: Shard, serial: &[u8], stored: Bytes) -> Result<Self> {
        let read = |serial| Self::read(Id { shard, serial }, stored);
        serial.try_into().ok().and_then(read).ok_or_else(|| damaged("a message"))
    }

    /// The id that users know it by.
    pub fn id_text(&self) -> String {
        self.notes.foreign_id.clone().unwrap_or_else(|| self.id.text())
    }

    pub fn name(&self) -> Name {
        self.notes.foreign_id.as_deref().and_then(Name::foreign).unwrap_or_else(|| self.id.name())
    }

    pub fn has_body_apart(&self) -> bool {
        self.body_bytes > INLINE_BODY_BYTES
    }

    pub fn state(&self, is_due: bool) -> MessageState {
        match (self.is_cancelled, is_due) {
            (true, _) => MessageState::Cancelled,
            (false, true) => MessageState::Due,
            (false, false) => MessageState::Scheduled,
        }
    }

    /// Without `body_apart`, a long body is left empty.
    pub fn into_message(self, body_apart: Option<Bytes>) -> Result<Message> {
        let id = self.id_text();
        let mut content = Content::read_payload(self.key, self.tag, self.payload)?;
        if self.is_cancelled {
            content.body = Body::default();
        } else if let Some(body) = body_apart {
            content.body.bytes = body;
        }
        let Self { created_at, due_at, expires_after_ms, .. } = self;
        Ok(Message { id, content, created_at, due_at, expires_after_ms })
    }

    fn read(id: Id, mut stored: Bytes) -> Option<Self> {
        let &[cancelled, position_bytes] = stored.first_chunk()?;
        let position = if position_bytes == 0 {
            [stored.get(2..2 + TIME_BYTES)?, &id.serial].concat().into()
        } else {
            stored.advance(2);
            take(&mut stored, position_bytes.into())?
        };
        let mut number = || stored.try_get_i64().ok();
        let (due_at, created_at, expires_after_ms) = (number()?, number()?, number()?);
        let size = stored.try_get_u32().ok()? as usize;
        let body_bytes = stored.try_get_u32().ok()? as usize;
        let flags = stored.try_get_u8().ok()?;
        let (key, tag) = (take_sized(&mut stored)?, take_sized(&mut stored)?);
        let notes = match flags & HAS_NOTES {
            0 => Notes { chain_began_at: created_at, foreign_id: None, events: Bytes::new() },
            _ => Notes::read(&mut stored)?,
        };
        Some(Self {
            notes,
            id,
            key: (flags & HAS_KEY != 0).then_some(key),
            tag: (flags & HAS_TAG != 0).then_some(tag),
            expires_after_ms: (flags & EXPIRES != 0).then_some(expires_after_ms),
            payload: stored,
            position,
            due_at,
            size,
            is_cancelled: cancelled == 1,
            created_at,
            body_bytes,
        })
    }
}

/// What a record tells beyond what was published. Stored, the chain (8 bytes) is followed by the
/// marks (5 each), which only scripts read, the id after its length (1), and the events.
pub struct Notes {
    pub chain_began_at: Millis,
    /// The id that another store gave it.
    pub foreign_id: Option<String>,
    /// Those that belong to no group: see `history.rs`.
    pub events: Bytes,
}

impl Notes {
    fn write(&self, record: &mut Vec<u8>) {
        let mut notes = Vec::new();
        notes.put_i64(self.chain_began_at);
        notes.put_bytes(0, 2 * MARK_BYTES);
        put_short(&mut notes, self.foreign_id.as_deref().unwrap_or_default());
        notes.put_slice(&self.events);
        record.put_u16(notes.len() as u16);
        record.put_slice(&notes);
    }

    fn read(stored: &mut Bytes) -> Option<Self> {
        let length = stored.try_get_u16().ok()?.into();
        let mut notes = take(stored, length)?;
        let chain_began_at = notes.try_get_i64().ok()?;
        take(&mut notes, 2 * MARK_BYTES)?;
        let foreign_id = Some(take_short(&mut notes)?).filter(|id| !id.is_empty());
        Some(Self { chain_began_at, foreign_id, events: notes })
    }
}

/// The start of what [`Record::encode`] gives, up to the tag.
pub struct Head<'a> {
    pub bytes: &'a [u8],
    pub due_at: Millis,
    pub created_at: Millis,
    pub has_lane: bool,
    pub key: Option<&'a [u8]>,
    pub tag: Option<&'a [u8]>,
}

impl<'a> Head<'a> {
    pub fn of(encoded: &'a [u8]) -> Self {
        let mut rest = encoded;
        let (due_at, created_at) = (rest.get_i64(), rest.get_i64());
        rest.advance(size_of::<(i64, u32, u32)>());
        let flags = rest.get_u8();
        let [key, tag] = [HAS_KEY, HAS_TAG].map(|flag| {
            let length = rest.get_u32() as usize;
            rest.split_off(..length).filter(|_| flags & flag != 0)
        });
        let bytes = &encoded[..encoded.len() - rest.len()];
        Self { bytes, due_at, created_at, has_lane: flags & HAS_LANE != 0, key, tag }
    }
}

pub fn from_hex<const BYTES: usize>(text: &str) -> Option<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    let is_read =
        text.len() == 2 * BYTES && HEXLOWER.decode_mut(text.as_bytes(), &mut bytes).is_ok();
    is_read.then_some(bytes)
}

pub fn put_sized(bytes: &mut Vec<u8>, field: impl AsRef<[u8]>) {
    bytes.put_u32(field.as_ref().len() as u32);
    bytes.put_slice(field.as_ref());
}

/// For a text of up to 255 bytes.
pub fn put_short(bytes: &mut Vec<u8>, text: &str) {
    bytes.put_u8(text.len() as u8);
    bytes.put_slice(text.as_bytes());
}

pub fn take_short(bytes: &mut Bytes) -> Option<String> {
    let length = bytes.try_get_u8().ok()?.into();
    take_text(bytes, length)
}

pub fn take_sized(bytes: &mut Bytes) -> Option<String> {
    let length = bytes.try_get_u32().ok()? as usize;
    take_text(bytes, length)
}

pub fn take_text(bytes: &mut Bytes, length: usize) -> Option<String> {
    let text = std::str::from_utf8(bytes.get(..length)?).ok()?.to_owned();
    bytes.advance(length);
    Some(text)
}

pub fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}
