//! The newest entries of a tree, sorted in memory.

use std::collections::btree_map::{self, BTreeMap};
use std::ops::Range;

use super::{Effect, Entry, Key};

const CHUNK_BYTES: usize = 256 << 10;

#[derive(Default, Clone)]
pub(crate) struct Memtable {
    slots: BTreeMap<Key, Slot>,
    /// Values lie end to end in chunks, which spares an allocation per entry.
    chunks: Vec<Vec<u8>>,
}

impl Memtable {
    pub fn apply(&mut self, entry: Entry) {
        match self.slots.entry(entry.key) {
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
        self.slots.is_empty()
    }

    pub fn get(&self, key: Key) -> Option<Entry<'_>> {
        self.slots.get(&key).map(|slot| self.entry(key, slot))
    }

    pub fn entries_from(&self, start: Key) -> Entries<'_> {
        Entries { memtable: self, slots: self.slots.range(start..) }
    }

    pub fn weight(&self, range: Range<Key>) -> i64 {
        self.slots.range(range).map(|(_, slot)| slot.effect.weight()).sum()
    }

    fn entry(&self, key: Key, slot: &Slot) -> Entry<'_> {
        let value = &self.chunks[slot.chunk as usize][slot.offset as usize..][..slot.len as usize];
        Entry { key, effect: slot.effect, value }
    }
}

pub(crate) struct Entries<'a> {
    memtable: &'a Memtable,
    slots: btree_map::Range<'a, Key, Slot>,
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    fn next(&mut self) -> Option<Entry<'a>> {
        self.slots.next().map(|(key, slot)| self.memtable.entry(*key, slot))
    }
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
