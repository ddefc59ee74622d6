//! The tables, and the keys of their rows. `docs/internals/storage.md` lists them with their values.

use std::ops::Range;

use laterq_core::Millis;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::tables::Tables;
use crate::tree::{Effect, Key, Tree, TreeKind};

/// A key's first word is its owner's number followed by one of these bytes. Owners are never
/// reused, so deleting one makes all its rows garbage at no cost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Table {
    // Owned by a topic.
    Timeline = 0x01,
    Overtaken = 0x02,
    Bodies = 0x03,
    Keys = 0x11,
    Ids = 0x12,
    Dedup = 0x13,
    Progress = 0x21,
    Groups = 0x22,
    Schedules = 0x23,
    Checkpoints = 0x2C,
    DeletedGroups = 0x2D,
    // Owned by a group.
    Dead = 0x24,
    Errors = 0x2F,
    Histories = 0x30,
    Acks = 0x31,
    Stretches = 0x32,
    Unrecorded = 0x33,
    Served = 0x34,
    // Owned by a group's generation, which a seek replaces.
    Leased = 0x25,
    Pending = 0x26,
    Retries = 0x27,
    Locks = 0x28,
    Parked = 0x29,
    LaneTotals = 0x35,
    Lanes = 0x36,
    Sorted = 0x37,
    Fronts = 0x38,
    Lined = 0x39,
    LinedByTime = 0x3A,
    Turns = 0x3B,
    Resting = 0x3C,
    // Owned by a group's leases, until a seek or a restart.
    LeaseEnds = 0x2E,
    // Owned by `STORE`.
    Counters = 0x2A,
    Topics = 0x2B,
}

pub(super) const STORE: u64 = 0;

impl Table {
    pub fn key(self, owner: u64, first: u64, second: u64, third: u64) -> Key {
        Key(owner << 8 | self as u64, first, second, third)
    }

    pub fn at(self, owner: u64, position: Position) -> Key {
        self.key(owner, position.ms as u64, position.seq, 0)
    }

    pub fn between(self, owner: u64, range: Range<Position>) -> Range<Key> {
        self.at(owner, range.start)..self.at(owner, range.end)
    }

    /// For tables whose rows are sorted by some word, then by position.
    pub fn under(self, owner: u64, word: u64, position: Position) -> Key {
        self.key(owner, word, position.ms as u64, position.seq)
    }

    pub fn all(self, owner: u64) -> Range<Key> {
        Key::table(self.key(owner, 0, 0, 0).0)
    }

    pub fn holds(self, key: Key) -> bool {
        key.0 as u8 == self as u8
    }

    pub fn is_of_generation(key: Key) -> bool {
        let is_within =
            |first: Self, last: Self| (first as u8..=last as u8).contains(&(key.0 as u8));
        is_within(Self::Leased, Self::Parked) || is_within(Self::LaneTotals, Self::Resting)
    }

    pub fn owner(key: Key) -> u64 {
        key.0 >> 8
    }
}

/// What orders a topic's messages: when a message joins the timeline, then a sequence number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub ms: Millis,
    pub seq: u64,
}

impl Position {
    pub const START: Self = Self { ms: 0, seq: 0 };
    pub const END: Self = Self { ms: (1 << 48) - 1, seq: 0 };

    /// Before all messages of that millisecond.
    pub fn first_at(ms: Millis) -> Self {
        Self { ms: ms.clamp(0, Self::END.ms), seq: 0 }
    }

    pub fn successor(self) -> Self {
        Self { seq: self.seq + 1, ..self }
    }

    /// Of a key made by [`Table::at`].
    pub fn of(key: Key) -> Self {
        // A key just past a row stands for the next position.
        Self { ms: key.1 as Millis, seq: key.2 + key.3 }
    }

    /// Of a key made by [`Table::under`].
    pub fn under(key: Key) -> Self {
        Self { ms: key.2 as Millis & ((1 << AREA_SHIFT) - 1), seq: key.3 }
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        out.put_int(self.ms);
        out.put_uint(self.seq);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        Ok(Self { ms: reader.int()?, seq: reader.uint()? })
    }

    /// In a list, where it takes few bytes if it is near the one before.
    pub fn encode_after(self, before: Self, out: &mut Vec<u8>) {
        out.put_int(self.ms.wrapping_sub(before.ms));
        out.put_int(self.seq.wrapping_sub(before.seq).cast_signed());
    }

    pub fn decode_after(before: Self, reader: &mut Reader) -> Result<Self> {
        let ms = before.ms.wrapping_add(reader.int()?);
        let position = Self { ms, seq: before.seq.wrapping_add_signed(reader.int()?) };
        position.is_possible().then_some(position).ok_or_else(Fault::malformed)
    }

    pub fn is_possible(self) -> bool {
        (0..=Self::END.ms).contains(&self.ms) && self.seq >> 56 == 0
    }
}

/// Where a message is kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Area {
    #[default]
    Timeline = 0,
    /// Due before the watermark but after the clock, which has been put back.
    Overtaken = 1,
    /// Only in the index: the timeline keeps nothing of a cancelled message.
    Cancelled = 2,
}

impl Area {
    pub const ALL: [Self; 3] = [Self::Timeline, Self::Overtaken, Self::Cancelled];

    pub fn at(self, position: Position) -> Location {
        Location { area: self, position }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Location {
    pub area: Area,
    pub position: Position,
}

const AREA_SHIFT: u32 = 56;

impl Location {
    pub fn message_row(self, topic: u64) -> Key {
        let table = if self.area == Area::Overtaken { Table::Overtaken } else { Table::Timeline };
        table.at(topic, self.position)
    }

    pub fn body_row(self, topic: u64) -> Key {
        Table::Bodies.under(topic, self.area as u64, self.position)
    }

    pub fn of_body_row(key: Key) -> Self {
        Area::ALL[key.1.min(2) as usize].at(Position::under(key))
    }

    pub fn key_row(self, topic: u64, key_hash: u64) -> Key {
        let area_and_ms = (self.area as u64) << AREA_SHIFT | self.position.ms as u64;
        Table::Keys.key(topic, key_hash, area_and_ms, self.position.seq)
    }

    pub fn of_key_row(key: Key) -> Self {
        Area::ALL[(key.2 >> AREA_SHIFT).min(2) as usize].at(Position::under(key))
    }
}

pub(super) fn id_row(topic: u64, id: Position) -> Key {
    Table::Ids.key(topic, id.seq, id.ms as u64, 0)
}

impl Tables {
    pub(super) fn put(&mut self, key: Key, effect: Effect, fill: impl FnOnce(&mut Vec<u8>)) {
        self.write(tree_of(key), key, effect, fill);
    }

    /// Removes a row that exists.
    pub(super) fn remove(&mut self, key: Key) {
        self.put(key, Effect::DELETE, |_| {});
    }

    pub(super) fn put_json(&mut self, key: Key, row: &impl Serialize) {
        self.put(key, Effect::UPDATE, |out| {
            serde_json::to_writer(out, row).expect("settings are plain data")
        });
    }
}

pub(super) fn parse_json<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|_| Fault::malformed())
}

pub(super) fn has_row(tree: &Tree, key: Key) -> Result<bool> {
    Ok(tree.get(key, |_| Ok(()))?.is_some())
}

/// The table's high four bits choose its tree. The last tree has all from 2 on.
pub(super) fn tree_of(key: Key) -> TreeKind {
    TreeKind::ALL[usize::from(key.0 as u8 >> 4).min(2)]
}
