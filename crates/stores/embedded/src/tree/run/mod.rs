//! Runs: immutable files of entries in key order.
//!
//! Entries lie in blocks. After every so many blocks comes a partition, with their handles and a
//! Bloom filter. The file ends with the handles of the partitions, and only those stay in memory.

mod cache;
mod cursor;
mod rescue;
mod section;
mod writer;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub(crate) use self::cache::Cache;
pub(crate) use self::cursor::{Caching, Cursor};
pub(crate) use self::writer::RunWriter;
use super::bloom::{Bloom, Probe};
use super::{Key, TreeKind};
use crate::codec::{self, Put, Reader, STAMP_BYTES};
use crate::disk::{Disk, DiskFile};
use crate::fault::{Fault, Result};
use crate::packing::unpack;

const KIND: &[u8; 8] = b"laterq-r";
/// A section with the offset of the top section.
const FOOTER_BYTES: u64 = 20;

/// Where a run belongs among the others.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    pub kind: TreeKind,
    /// 0 for a flushed memtable; a merge of a full tier makes a run of the next.
    pub tier: u32,
    /// The newest log file whose entries it holds, which sorts a tree's runs by age.
    pub last_log: u64,
}

impl Label {
    fn encode(self, out: &mut Vec<u8>) {
        out.push(self.kind as u8);
        out.put_uint(self.tier.into());
        out.put_uint(self.last_log);
    }

    fn decode(reader: &mut Reader) -> Result<Self> {
        Ok(Self {
            kind: TreeKind::decode(reader)?,
            tier: reader.uint()? as u32,
            last_log: reader.uint()?,
        })
    }
}

pub(crate) struct Run {
    pub number: u64,
    pub size: u64,
    pub label: Label,
    pub file: Box<dyn DiskFile>,
    first: Key,
    partitions: Vec<Handle>,
    pinned: Vec<OnceLock<Arc<Partition>>>,
    weight: i64,
    cache: Arc<Cache>,
}

impl Run {
    pub fn file_name(number: u64) -> String {
        format!("{number:010}.run")
    }

    pub fn open(disk: &dyn Disk, number: u64, cache: Arc<Cache>) -> Result<Self> {
        let file = disk.open(&Self::file_name(number))?;
        let size = file.size()?;
        if size < STAMP_BYTES as u64 + FOOTER_BYTES {
            return Err(Fault::damaged(file.path(), "it is cut short"));
        }
        codec::check_stamp(file.path(), &file.read(0, STAMP_BYTES)?, KIND)?;
        let footer_at = size - FOOTER_BYTES;
        let footer = section::read(&*file, footer_at, FOOTER_BYTES)?;
        let top_at = u64::from_le_bytes(*footer.last_chunk().ok_or_else(Fault::malformed)?);
        let top = section::read(&*file, top_at, footer_at.saturating_sub(top_at))?;
        let reader = &mut Reader(&top);
        let label = Label::decode(reader)?;
        let (first, weight) = (Key::decode(Key::default(), reader)?, reader.int()?);
        let partitions = Handle::decode_all(reader)?;
        let pinned = partitions.iter().map(|_| OnceLock::new()).collect();
        Ok(Self { number, size, label, file, first, partitions, pinned, weight, cache })
    }

    /// False if no key from `start` on has the probe's hash, given that such keys are adjacent.
    pub fn may_hold(&self, start: Key, probe: &Probe) -> Result<bool> {
        let index = Handle::find(&self.partitions, start);
        Ok(index < self.partitions.len()
            && self.partition(index, Caching::Keep)?.filter.may_hold(probe))
    }

    /// Answers [`Run::may_hold`] for each of the ascending `starts`, up to the run's last key.
    pub fn may_hold_each(&self, starts: &[Key], probes: &[Probe]) -> Result<Vec<bool>> {
        let (mut answers, mut index) = (Vec::with_capacity(starts.len()), 0);
        while let rest @ [first, ..] = &starts[answers.len()..] {
            index += Handle::find(&self.partitions[index..], *first);
            let Some(handle) = self.partitions.get(index) else { break };
            let count = rest.iter().take_while(|start| **start <= handle.last).count();
            let probes = probes[answers.len()..][..count].iter();
            let ask =
                |it: &Partition| answers.extend(probes.map(|probe| it.filter.may_hold(probe)));
            match self.pinned[index].get() {
                Some(pinned) => ask(pinned),
                None => ask(&*self.partition(index, Caching::Keep)?),
            }
        }
        Ok(answers)
    }

    /// The rows that it creates, less those that it deletes.
    pub fn weight(&self) -> i64 {
        self.weight
    }

    pub fn starts_before(&self, end: Key) -> bool {
        self.first < end
    }

    /// From the last key before a partition to its own last.
    fn span(&self, partition: usize) -> Option<Range<Key>> {
        let before =
            partition.checked_sub(1).map_or(self.first, |before| self.partitions[before].last);
        Some(before..self.partitions.get(partition)?.last)
    }

    /// The weight of all entries below each of the ascending `bounds`.
    pub fn weights_below(&self, bounds: &[Key]) -> Result<Vec<i64>> {
        // Many bounds would only push the blocks that consumers need out of the cache.
        let caching = if bounds.len() > 2 { Caching::KeepPartitions } else { Caching::Keep };
        let mut cursor = Cursor::new(self, caching);
        let weight_below = |bound: &Key| {
            if !self.starts_before(*bound) {
                return Ok(0);
            }
            cursor.seek(*bound)?;
            Ok(cursor.weight_before())
        };
        bounds.iter().map(weight_below).collect()
    }

    fn partition(&self, index: usize, caching: Caching) -> Result<Arc<Partition>> {
        if let Some(pinned) = self.pinned[index].get() {
            return Ok(pinned.clone());
        }
        let handle = &self.partitions[index];
        let id = (self.number, handle.offset);
        if let Some(partition) = self.cache.partitions.get(&id) {
            return Ok(partition);
        }
        let bytes = section::read(&*self.file, handle.offset, handle.len)?;
        let reader = &mut Reader(&bytes);
        let blocks = Handle::decode_all(reader)?;
        let partition = Arc::new(Partition { blocks, filter: Bloom::new(reader.0) });
        if caching == Caching::Bypass {
            return Ok(partition);
        }
        if self.label.kind != TreeKind::Index || !self.cache.pin(&partition) {
            self.cache.partitions.insert(id, partition.clone());
        } else if self.pinned[index].set(partition.clone()).is_err() {
            self.cache.unpin(&partition);
        }
        Ok(partition)
    }

    fn block(&self, handle: &Handle, caching: Caching) -> Result<Block> {
        let read = || {
            let stored = section::read(&*self.file, handle.offset, handle.len)?;
            Ok(Arc::new(if let Cow::Owned(plain) = unpack(&stored)? { plain } else { stored }))
        };
        // The index is read at random, so a block of it is hardly ever wanted twice.
        if caching != Caching::Keep || self.label.kind == TreeKind::Index {
            return read();
        }
        let id = (self.number, handle.offset);
        if let Some(block) = self.cache.blocks.get(&id) {
            return Ok(block);
        }
        let block = read()?;
        self.cache.blocks.insert(id, block.clone());
        Ok(block)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        for (handle, pinned) in self.partitions.iter().zip(&self.pinned) {
            match pinned.get() {
                Some(partition) => self.cache.unpin(partition),
                None => drop(self.cache.partitions.remove(&(self.number, handle.offset))),
            }
        }
    }
}

type Block = Arc<Vec<u8>>;

struct Partition {
    blocks: Vec<Handle>,
    filter: Bloom,
}

/// Where a block or a partition lies, and what it covers.
#[derive(Clone, Copy)]
struct Handle {
    last: Key,
    offset: u64,
    len: u64,
    /// Of all earlier entries in the run.
    weight_before: i64,
}

impl Handle {
    /// The index of the only handle that can hold the first key from `start` on.
    fn find(handles: &[Handle], start: Key) -> usize {
        handles.partition_point(|handle| handle.last < start)
    }

    /// Like [`Handle::find`], and quicker where second words are evenly spread, as hashes are.
    fn find_near(
        handles: &[Handle],
        start: Key,
        Range { start: low, end: high }: Range<Key>,
    ) -> usize {
        if low.0 == high.0 && (low.1..high.1).contains(&start.1) {
            let share = (start.1 - low.1) as f64 / (high.1 - low.1) as f64;
            let from = ((share * handles.len() as f64) as usize).saturating_sub(2);
            let near = &handles[from..handles.len().min(from + 5)];
            let below = near.iter().filter(|handle| handle.last < start).count();
            if (below > 0 || from == 0) && below < near.len() {
                return from + below;
            }
        }
        Self::find(handles, start)
    }

    fn encode_all(handles: &[Handle], out: &mut Vec<u8>) {
        out.put_uint(handles.len() as u64);
        let mut base = Key::default();
        for handle in handles {
            handle.last.encode(base, out);
            out.put_uint(handle.offset);
            out.put_uint(handle.len);
            out.put_int(handle.weight_before);
            base = handle.last;
        }
    }

    fn decode_all(reader: &mut Reader) -> Result<Vec<Handle>> {
        let count = reader.uint()? as usize;
        let mut handles = Vec::with_capacity(count.min(reader.0.len()));
        let mut last = Key::default();
        for _ in 0..count {
            last = Key::decode(last, reader)?;
            let (offset, len, weight_before) = (reader.uint()?, reader.uint()?, reader.int()?);
            handles.push(Handle { last, offset, len, weight_before });
        }
        Ok(handles)
    }
}
