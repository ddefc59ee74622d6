//! The ids of messages, and the names by which scripts find them.
//!
//! A message that was published here has an [`Id`], which tells its shard. One that was restored
//! keeps its *foreign* id, for which every shard has to be asked.

use bytes::{Buf, Bytes};
use data_encoding::HEXLOWER;
use laterq_core::{Code, MAX_ID_BYTES, PublishOutcome, Published};

use crate::layout::Shard;
use crate::record::{SERIAL_BYTES, Serial, from_hex, take_short};

/// As text, 16 hexadecimal digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Id {
    pub shard: Shard,
    pub serial: Serial,
}

impl Id {
    pub fn parse(text: &str) -> Option<Self> {
        let [shard, serial @ ..] = from_hex::<{ 1 + SERIAL_BYTES }>(text)?;
        Some(Self { shard, serial })
    }

    pub fn text(self) -> String {
        let mut bytes = [self.shard; 1 + SERIAL_BYTES];
        bytes[1..].copy_from_slice(&self.serial);
        HEXLOWER.encode(&bytes)
    }

    pub fn name(self) -> Name {
        Name([&[0], &self.serial[..]].concat())
    }
}

/// A zero and a serial, or a foreign id.
#[derive(Clone)]
pub struct Name(pub Vec<u8>);

impl Name {
    /// Gives `None` for a text that no store gives out as an id.
    pub fn foreign(id: &str) -> Option<Self> {
        let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
        let is_id = (1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(is_safe);
        is_id.then(|| Self(id.into()))
    }
}

/// Reads what `pack_answer` of `lua/lib/dedup.lua` gives.
pub fn take_answer(shard: Shard, packed: &mut Bytes) -> Option<Published> {
    let outcome = PublishOutcome::from_number(packed.try_get_u8().ok()?)?;
    let mut own = Id { shard, serial: [0; SERIAL_BYTES] };
    packed.try_copy_to_slice(&mut own.serial).ok()?;
    let (due_at, other) = (packed.try_get_i64().ok()?, take_short(packed)?);
    Some(Published { id: if other.is_empty() { own.text() } else { other }, due_at, outcome })
}
