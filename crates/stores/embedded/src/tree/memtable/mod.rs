//! The newest entries of a tree, in memory, laid out for the way that the tree is used.

mod hashed;
mod leaves;
mod sorted;
#[cfg(test)]
mod tests;
mod values;

use std::ops::Range;
use std::vec;

use self::hashed::Hashed;
use self::leaves::Leaves;
use self::sorted::Sorted;
use self::values::{Slot, Values};
use super::{Entry, Key, TreeKind};
use crate::cpu_cache;
use crate::fault::Result;

/// How many values are fetched from memory side by side.
const WARMED_ENTRIES: usize = 32;

#[derive(Clone)]
pub(crate) struct Memtable {
    rows: Rows,
    values: Values,
}

#[derive(Clone)]
enum Rows {
    Messages(Leaves),
    Index(Hashed),
    State(Sorted),
}

impl Memtable {
    pub fn new(kind: TreeKind, expected_rows: usize) -> Self {
        Self::of(match kind {
            TreeKind::Messages => Rows::Messages(Leaves::new()),
            TreeKind::Index => Rows::Index(Hashed::new(expected_rows)),
            TreeKind::State => Rows::State(Sorted::default()),
        })
    }

    pub fn emptied(&self) -> Self {
        Self::of(match &self.rows {
            Rows::Messages(_) => Rows::Messages(Leaves::new()),
            Rows::Index(rows) => Rows::Index(rows.emptied()),
            Rows::State(_) => Rows::State(Sorted::default()),
        })
    }

    pub fn apply(&mut self, entry: Entry) {
        let slot = self.values.store(entry);
        match &mut self.rows {
            Rows::Messages(rows) => rows.push(entry.key, slot),
            Rows::Index(rows) => rows.push(entry.key, slot),
            Rows::State(rows) => rows.push(entry.key, slot),
        }
    }

    pub fn is_unwritten(&self) -> bool {
        self.values.is_empty()
    }

    pub fn get(&self, key: Key) -> Option<Entry<'_>> {
        let slot = match &self.rows {
            Rows::Messages(rows) => rows.get(key),
            Rows::Index(rows) => rows.get(key),
            Rows::State(rows) => rows.get(key),
        };
        slot.filter(|slot| !slot.is_vacant()).map(|slot| self.values.entry(key, slot))
    }

    /// In key order. Some may have no effect.
    pub fn entries(&self, range: Range<Key>) -> Entries<'_> {
        let rows = match &self.rows {
            Rows::Messages(rows) => RowsInOrder::Leaves(rows.range(range)),
            Rows::Index(rows) => rows.range(range),
            Rows::State(rows) => RowsInOrder::Sorted(rows.range(range)),
        };
        Entries { values: &self.values, rows }
    }

    /// Shows `visitor` every entry that has an effect, in key order.
    pub fn visit_all(&self, mut visitor: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let mut entries = self.entries(Key::ALL).filter(|entry| !entry.effect.is_nothing());
        let mut next = Vec::new();
        loop {
            next.extend(entries.by_ref().take(WARMED_ENTRIES));
            if next.is_empty() {
                return Ok(());
            }
            // Values lie in order of arrival, so each is a cache miss. This way they overlap.
            next.iter().for_each(|entry| cpu_cache::fetch(entry.value));
            next.drain(..).try_for_each(&mut visitor)?;
        }
    }

    pub fn weight(&self, range: Range<Key>) -> i64 {
        match &self.rows {
            Rows::Messages(rows) => rows.weight(range),
            _ => self.entries(range).rows.map(|(_, slot)| slot.effect.weight()).sum(),
        }
    }

    fn of(rows: Rows) -> Self {
        Self { rows, values: Values::default() }
    }
}

pub(crate) struct Entries<'a> {
    values: &'a Values,
    rows: RowsInOrder<'a>,
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        self.rows.next().map(|(key, slot)| self.values.entry(key, slot))
    }
}

enum RowsInOrder<'a> {
    Leaves(leaves::Rows<'a>),
    Sorted(sorted::Rows<'a>),
    Gathered(vec::IntoIter<(Key, Slot)>),
}

impl Iterator for RowsInOrder<'_> {
    type Item = (Key, Slot);

    #[inline]
    fn next(&mut self) -> Option<(Key, Slot)> {
        match self {
            Self::Leaves(rows) => rows.next(),
            Self::Sorted(rows) => rows.next().map(|(key, slot)| (*key, *slot)),
            Self::Gathered(rows) => rows.next(),
        }
    }
}
