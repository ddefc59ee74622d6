//! Reading several sorted sources as one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use super::memtable::{Entries, Memtable};
use super::run::{Caching, Cursor, Run};
use super::{Effect, Entry, Key};
use crate::fault::Result;

/// Yields each key once, with its newest value and the combined effect of all its entries.
#[derive(Default)]
pub(crate) struct Merge<'a> {
    /// Newest first.
    sources: Vec<Source<'a>>,
    heads: BinaryHeap<Reverse<(Key, usize)>>,
    /// The source of the entry last given out, which can move on only once that is dropped.
    lent: Option<usize>,
}

impl<'a> Merge<'a> {
    /// Adds a source that is older than all added before.
    pub fn add_memtable(&mut self, memtable: &'a Memtable, range: Range<Key>) {
        let mut entries = memtable.entries(range);
        self.add(Source::Memtable(entries.next(), entries));
    }

    /// Adds a source that is older than all added before.
    pub fn add_run(&mut self, run: &'a Run, start: Key, caching: Caching) -> Result<()> {
        let mut cursor = Cursor::new(run, caching);
        cursor.seek(start)?;
        self.add(Source::Run(cursor));
        Ok(())
    }

    pub fn next(&mut self) -> Result<Option<(Key, Effect)>> {
        let Some((key, newest)) = self.pop_head()? else { return Ok(None) };
        let mut oldest = None;
        while let Some(head) = self.heads.peek_mut().filter(|head| head.0.0 == key) {
            let source = &mut self.sources[head.0.1];
            oldest = source.entry().map(|entry| entry.effect);
            source.advance()?;
            let mut head = head;
            match source.entry() {
                Some(entry) => head.0.0 = entry.key,
                None => drop(PeekMut::pop(head)),
            }
        }
        self.lent = Some(newest);
        let effect = self.sources[newest].entry().map(|entry| entry.effect);
        Ok(effect.map(|effect| (key, oldest.map_or(effect, |oldest| oldest.then(effect)))))
    }

    /// The value of the key that was last given out.
    #[inline]
    pub fn value(&mut self) -> Result<&[u8]> {
        let Some(source) = self.lent.map(|index| &mut self.sources[index]) else { return Ok(&[]) };
        if let Source::Run(cursor) = source {
            cursor.read_value()?;
        }
        Ok(source.entry().map_or(&[], |entry| entry.value))
    }

    /// Takes the lowest head, counting the lent source's next entry, in one pass over the heap.
    fn pop_head(&mut self) -> Result<Option<(Key, usize)>> {
        if let Some(index) = self.lent.take() {
            self.sources[index].advance()?;
            if let Some(entry) = self.sources[index].entry() {
                let head = (entry.key, index);
                return Ok(Some(match self.heads.peek_mut() {
                    Some(mut top) if top.0 < head => std::mem::replace(&mut top.0, head),
                    _ => head,
                }));
            }
        }
        Ok(self.heads.pop().map(|head| head.0))
    }

    fn add(&mut self, source: Source<'a>) {
        if let Some(entry) = source.entry() {
            self.heads.push(Reverse((entry.key, self.sources.len())));
            self.sources.push(source);
        }
    }
}

enum Source<'a> {
    Memtable(Option<Entry<'a>>, Entries<'a>),
    Run(Cursor<'a>),
}

impl Source<'_> {
    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        match self {
            Self::Memtable(entry, _) => *entry,
            Self::Run(cursor) => cursor.entry(),
        }
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        match self {
            Self::Memtable(entry, entries) => *entry = entries.next(),
            Self::Run(cursor) => cursor.advance()?,
        }
        Ok(())
    }
}
