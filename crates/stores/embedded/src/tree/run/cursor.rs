//! Reading a run forwards.

use std::ops::Range;
use std::sync::Arc;

use super::section::HEADER_BYTES;
use super::{Block, Handle, Partition, Run};
use crate::codec::Reader;
use crate::fault::Result;
use crate::tree::{Effect, Entry, Key};

/// Whether what a cursor reads is likely to be wanted again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caching {
    Keep,
    KeepPartitions,
    Bypass,
}

pub(crate) struct Cursor<'a> {
    run: &'a Run,
    caching: Caching,
    /// `None` before the first seek and after the last entry.
    place: Option<Place>,
}

impl<'a> Cursor<'a> {
    pub fn new(run: &'a Run, caching: Caching) -> Self {
        Self { run, caching, place: None }
    }

    /// Moves to the first entry from `start` on. Successive seeks must not go backwards.
    pub fn seek(&mut self, start: Key) -> Result<()> {
        if self.place.as_ref().is_none_or(|place| place.handle().last < start) {
            let partition = Handle::find(&self.run.partitions, start);
            let span = self.run.span(partition).unwrap_or_default();
            self.enter(partition, |blocks| Handle::find_near(blocks, start, span.clone()))?;
        }
        match &mut self.place {
            Some(place) if place.key < start => place.step_to(start),
            _ => Ok(()),
        }
    }

    /// Moves to the entry that takes up this byte of the file, or to one near it.
    pub fn seek_byte(&mut self, byte: u64) -> Result<()> {
        let find = |handles: &[Handle]| {
            handles.partition_point(|it| it.offset + it.len <= byte).min(handles.len() - 1)
        };
        self.enter(find(&self.run.partitions), find)?;
        if let Some(place) = &mut self.place {
            while !place.ends_block() && place.handle().offset + (place.value.end as u64) <= byte {
                place.step()?;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn entry(&self) -> Option<Entry<'_>> {
        let place = self.place.as_ref()?;
        Some(Entry {
            key: place.key,
            effect: place.effect,
            value: &place.block[place.value.clone()],
        })
    }

    /// The weight of the entries before the current one.
    pub fn weight_before(&self) -> i64 {
        self.place.as_ref().map_or(self.run.weight, |place| place.weight_before)
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let Some(place) = &mut self.place else { return Ok(()) };
        if !place.ends_block() {
            return place.step();
        }
        let (partition, next_block) = (place.partition_index, place.block_index + 1);
        if next_block < place.partition.blocks.len() {
            self.enter(partition, |_| next_block)
        } else {
            self.enter(partition + 1, |_| 0)
        }
    }

    fn enter(&mut self, partition_index: usize, choose: impl Fn(&[Handle]) -> usize) -> Result<()> {
        let left = self.place.take();
        if partition_index >= self.run.partitions.len() {
            return Ok(());
        }
        let partition = match left {
            Some(left) if left.partition_index == partition_index => left.partition,
            _ => self.run.partition(partition_index, self.caching)?,
        };
        let block_index = choose(&partition.blocks);
        let handle = partition.blocks[block_index];
        let mut place = Place {
            block: self.run.block(&handle, self.caching)?,
            partition,
            partition_index,
            block_index,
            key: Key::default(),
            effect: Effect::default(),
            value: HEADER_BYTES..HEADER_BYTES,
            weight_before: handle.weight_before,
        };
        place.step()?;
        self.place = Some(place);
        Ok(())
    }
}

struct Place {
    partition: Arc<Partition>,
    partition_index: usize,
    block: Block,
    block_index: usize,
    key: Key,
    effect: Effect,
    value: Range<usize>,
    weight_before: i64,
}

impl Place {
    fn handle(&self) -> &Handle {
        &self.partition.blocks[self.block_index]
    }

    fn ends_block(&self) -> bool {
        self.value.end == self.block.len()
    }

    #[inline]
    fn step(&mut self) -> Result<()> {
        self.step_to(Key::default())
    }

    /// Steps at least once, and on to the first key from `start` on, which the block must have.
    #[inline]
    fn step_to(&mut self, start: Key) -> Result<()> {
        let mut reader = Reader(&self.block[self.value.end..]);
        let (mut entry, mut weight) = (Entry::decode(self.key, &mut reader)?, self.effect.weight());
        while entry.key < start {
            weight += entry.effect.weight();
            entry = Entry::decode(entry.key, &mut reader)?;
        }
        let end = self.block.len() - reader.0.len();
        self.weight_before += weight;
        (self.key, self.effect, self.value) =
            (entry.key, entry.effect, end - entry.value.len()..end);
        Ok(())
    }
}
