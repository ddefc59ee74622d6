//! The newest entries of a tree, in memory.

use std::collections::btree_map::{self, BTreeMap};
use std::ops::Range;
use std::vec;

use super::{Effect, Entry, Key};
use crate::codec::mix;

const CHUNK_BYTES: usize = 256 << 10;

/// One sorted map or, for a tree that is read by the first two words of its keys, many small ones.
/// Finding a key in those touches far less memory, and they are sorted together only to be flushed.
#[derive(Clone)]
pub(crate) struct Memtable {
    /// A power of two, allocated on the first write.
    shard_count: usize,
    shards: Vec<BTreeMap<Key, Slot>>,
    /// Values lie end to end in chunks, which spares an allocation per entry.
    chunks: Vec<Vec<u8>>,
}

impl Memtable {
    pub fn new(shard_count: usize) -> Self {
        Self { shard_count, shards: Vec::new(), chunks: Vec::new() }
    }

    pub fn emptied(&self) -> Self {
        Self::new(self.shard_count)
    }

    pub fn apply(&mut self, entry: Entry) {
        self.shards.resize_with(self.shard_count, BTreeMap::new);
        let shard = self.shard_index(entry.key);
        match self.shards[shard].entry(entry.key) {
            btree_map::Entry::Vacant(vacant) => {
                vacant.insert(Slot::store(&mut self.chunks, entry.effect, entry.value));
            }
            btree_map::Entry::Occupied(mut occupied) => {
                let effect = occupied.get().effect.then(entry.effect);
                if effect.is_nothing() {
                    occupied.remove();
                } else {
                    occupied.insert(Slot::store(&mut self.chunks, effect, entry.value));
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shards.iter().all(BTreeMap::is_empty)
    }

    pub fn get(&self, key: Key) -> Option<Entry<'_>> {
        let slot = self.shards.get(self.shard_index(key))?.get(&key)?;
        Some(self.entry(key, *slot))
    }

    /// Touches the shards of `keys` in one tight loop, so that their cache misses overlap.
    pub fn warm(&self, keys: &[Key]) {
        for shard in keys.iter().filter_map(|key| self.shards.get(self.shard_index(*key))) {
            let ends = [shard.first_key_value(), shard.last_key_value()];
            std::hint::black_box(ends.map(|end| end.map(|(key, slot)| (key.1, slot.len))));
        }
    }

    /// In key order.
    pub fn entries(&self, range: Range<Key>) -> Entries<'_> {
        let is_one_shard = self.shard_count == 1 || range.start.shares_prefix(range.end);
        let slots = match self.shards.get(self.shard_index(range.start)) {
            Some(shard) if is_one_shard => Slots::OneShard(shard.range(range)),
            _ => {
                let slots = self.shards.iter().flat_map(|shard| shard.range(range.clone()));
                let mut slots: Vec<_> = slots.map(|(key, slot)| (*key, *slot)).collect();
                slots.sort_unstable_by_key(|(key, _)| *key);
                Slots::Gathered(slots.into_iter())
            }
        };
        Entries { memtable: self, slots }
    }

    pub fn weight(&self, range: Range<Key>) -> i64 {
        let slots = self.shards.iter().flat_map(|shard| shard.range(range.clone()));
        slots.map(|(_, slot)| slot.effect.weight()).sum()
    }

    fn shard_index(&self, key: Key) -> usize {
        // Ids that follow each other share a shard.
        mix(key.0, key.1 >> 3) as usize & (self.shard_count - 1)
    }

    fn entry(&self, key: Key, slot: Slot) -> Entry<'_> {
        let value = &self.chunks[slot.chunk as usize][slot.offset as usize..][..slot.len as usize];
        Entry { key, effect: slot.effect, value }
    }
}

pub(crate) struct Entries<'a> {
    memtable: &'a Memtable,
    slots: Slots<'a>,
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    fn next(&mut self) -> Option<Entry<'a>> {
        let (key, slot) = match &mut self.slots {
            Slots::OneShard(slots) => slots.next().map(|(key, slot)| (*key, *slot))?,
            Slots::Gathered(slots) => slots.next()?,
        };
        Some(self.memtable.entry(key, slot))
    }
}

enum Slots<'a> {
    OneShard(btree_map::Range<'a, Key, Slot>),
    Gathered(vec::IntoIter<(Key, Slot)>),
}

#[derive(Clone, Copy)]
struct Slot {
    effect: Effect,
    chunk: u32,
    offset: u32,
    len: u32,
}

impl Slot {
    fn store(chunks: &mut Vec<Vec<u8>>, effect: Effect, value: &[u8]) -> Self {
        if chunks.last().is_none_or(|chunk| chunk.capacity() - chunk.len() < value.len()) {
            chunks.push(Vec::with_capacity(CHUNK_BYTES.max(value.len())));
        }
        let chunk = chunks.len() - 1;
        let offset = chunks[chunk].len();
        chunks[chunk].extend_from_slice(value);
        Self { effect, chunk: chunk as u32, offset: offset as u32, len: value.len() as u32 }
    }
}
