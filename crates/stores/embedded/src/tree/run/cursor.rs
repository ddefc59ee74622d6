//! Reading a run forwards.
//!
//! A large value has a block of its own, whose handle tells its key and effect. That block is read
//! only on demand, so that a cursor in each of many runs takes little memory and time.

use std::ops::Range;
use std::sync::Arc;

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
    current: Option<Current>,
}

impl<'a> Cursor<'a> {
    pub fn new(run: &'a Run, caching: Caching) -> Self {
        Self { run, caching, current: None }
    }

    /// Moves to the first entry from `start` on. Successive seeks must not go backwards.
    pub fn seek(&mut self, start: Key) -> Result<()> {
        if self.current.as_ref().is_none_or(|current| current.handle().last < start) {
            let partition = Handle::find(&self.run.partitions, start);
            let span = self.run.span(partition).unwrap_or_default();
            self.enter(partition, |blocks| Handle::find_near(blocks, start, span.clone()))?;
        }
        match &mut self.current {
            Some(current) if current.key < start => current.step_to(start),
            _ => Ok(()),
        }
    }

    /// Moves to the entry that takes up this byte of the file, or to one near it.
    pub fn seek_byte(&mut self, byte: u64) -> Result<()> {
        let find = |handles: &[Handle]| {
            handles.partition_point(|it| it.offset + it.len <= byte).min(handles.len() - 1)
        };
        self.enter(find(&self.run.partitions), find)?;
        if let Some(current) = &mut self.current {
            // A packed block's entries take up its bytes in proportion.
            let Handle { offset, len, .. } = *current.handle();
            let within = byte.saturating_sub(offset) * current.bytes().len() as u64 / len.max(1);
            while !current.ends_block() && current.value.end as u64 <= within {
                current.step()?;
            }
        }
        Ok(())
    }

    /// Whether the value of [`Cursor::entry`] is left out until [`Cursor::read_value`].
    #[inline]
    pub fn lacks_value(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.block.is_none())
    }

    #[inline]
    pub fn read_value(&mut self) -> Result<()> {
        match &mut self.current {
            Some(current) if current.block.is_none() => current.read_block(self.run, self.caching),
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn entry(&self) -> Option<Entry<'_>> {
        let current = self.current.as_ref()?;
        Some(Entry {
            key: current.key,
            effect: current.effect,
            value: &current.bytes()[current.value.clone()],
        })
    }

    /// The weight of the entries before the current one.
    pub fn weight_before(&self) -> i64 {
        self.current.as_ref().map_or(self.run.weight, |current| current.weight_before)
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let Some(current) = &mut self.current else { return Ok(()) };
        if !current.ends_block() {
            return current.step();
        }
        let (partition, next_block) = (current.partition_index, current.block_index + 1);
        if next_block < current.partition.blocks.len() {
            self.enter(partition, |_| next_block)
        } else {
            self.enter(partition + 1, |_| 0)
        }
    }

    fn enter(&mut self, partition_index: usize, choose: impl Fn(&[Handle]) -> usize) -> Result<()> {
        let left = self.current.take();
        if partition_index >= self.run.partitions.len() {
            return Ok(());
        }
        let partition = match left {
            Some(left) if left.partition_index == partition_index => left.partition,
            _ => self.run.partition(partition_index, self.caching)?,
        };
        let block_index = choose(&partition.blocks);
        let handle = partition.blocks[block_index];
        let mut current = Current {
            block: None,
            partition,
            partition_index,
            block_index,
            key: handle.last,
            effect: Effect::default(),
            value: 0..0,
            weight_before: handle.weight_before,
        };
        if self.run.label.kind.is_one_large_value(handle.len as usize) {
            let next = current
                .partition
                .blocks
                .get(block_index + 1)
                .or(self.run.partitions.get(partition_index + 1));
            let weight_after = next.map_or(self.run.weight, |next| next.weight_before);
            current.effect = Effect::put(weight_after == handle.weight_before);
        } else {
            current.read_block(self.run, self.caching)?;
        }
        self.current = Some(current);
        Ok(())
    }
}

struct Current {
    partition: Arc<Partition>,
    partition_index: usize,
    /// `None` until it has been read.
    block: Option<Block>,
    block_index: usize,
    key: Key,
    effect: Effect,
    value: Range<usize>,
    weight_before: i64,
}

impl Current {
    fn handle(&self) -> &Handle {
        &self.partition.blocks[self.block_index]
    }

    fn read_block(&mut self, run: &Run, caching: Caching) -> Result<()> {
        self.block = Some(run.block(self.handle(), caching)?);
        (self.key, self.effect) = Default::default();
        self.value = 0..0;
        self.step()
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        self.block.as_ref().map_or(&[], |block| block)
    }

    fn ends_block(&self) -> bool {
        self.value.end == self.bytes().len()
    }

    #[inline]
    fn step(&mut self) -> Result<()> {
        self.step_to(Key::default())
    }

    /// Steps at least once, and on to the first key from `start` on, which the block must have.
    #[inline]
    fn step_to(&mut self, start: Key) -> Result<()> {
        let block = self.block.as_ref().map_or(&[][..], |block| block);
        let mut reader = Reader(&block[self.value.end..]);
        let (mut entry, mut weight) = (Entry::decode(self.key, &mut reader)?, self.effect.weight());
        while entry.key < start {
            weight += entry.effect.weight();
            entry = Entry::decode(entry.key, &mut reader)?;
        }
        let end = block.len() - reader.0.len();
        self.weight_before += weight;
        (self.key, self.effect, self.value) =
            (entry.key, entry.effect, end - entry.value.len()..end);
        Ok(())
    }
}
