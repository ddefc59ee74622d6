//! Writing a run.

use super::{Handle, KIND};
use crate::codec::{self, Put};
use crate::disk::DiskFile;
use crate::fault::Result;
use crate::tree::{Entry, Key, TreeKind, bloom};

const BLOCKS_PER_PARTITION: usize = 128;
const WRITE_BYTES: usize = 512 << 10;
/// A long tail of unsynced pages would hold up the log's next sync.
const SYNC_BYTES: u64 = 8 << 20;

pub(crate) struct RunWriter {
    file: Box<dyn DiskFile>,
    kind: TreeKind,
    buffer: Vec<u8>,
    written: u64,
    synced: u64,
    /// Where the open block starts in `buffer`.
    block_start: usize,
    block_weight: i64,
    weight: i64,
    first: Option<Key>,
    last: Key,
    hashes: Vec<u64>,
    blocks: Vec<Handle>,
    partitions: Vec<Handle>,
}

impl RunWriter {
    pub fn new(file: Box<dyn DiskFile>, kind: TreeKind) -> Self {
        let buffer = codec::stamp(KIND);
        Self {
            file,
            kind,
            block_start: buffer.len(),
            buffer,
            written: 0,
            synced: 0,
            block_weight: 0,
            weight: 0,
            first: None,
            last: Key::default(),
            hashes: Vec::new(),
            blocks: Vec::new(),
            partitions: Vec::new(),
        }
    }

    /// Keys must ascend.
    pub fn push(&mut self, entry: Entry) -> Result<()> {
        // A large value gets a block of its own, so that its neighbours are read without it.
        if entry.value.len() >= self.kind.block_bytes() {
            self.end_block()?;
        }
        let opens_block = self.buffer.len() == self.block_start;
        entry.encode(if opens_block { Key::default() } else { self.last }, &mut self.buffer);
        self.first.get_or_insert(entry.key);
        self.last = entry.key;
        self.block_weight += entry.effect.weight();
        let hash = self.kind.filter_hash(entry.key);
        if self.hashes.last() != Some(&hash) {
            self.hashes.push(hash);
        }
        if self.buffer.len() - self.block_start >= self.kind.block_bytes() {
            self.end_block()?;
        }
        Ok(())
    }

    /// Completes and syncs the file. Returns false, and does neither, if it has no entries.
    pub fn finish(mut self) -> Result<bool> {
        let Some(first) = self.first else { return Ok(false) };
        self.end_block()?;
        self.end_partition();
        first.encode(Key::default(), &mut self.buffer);
        self.buffer.put_int(self.weight);
        Handle::encode_all(&self.partitions, &mut self.buffer);
        let top = self.end_section(0);
        self.buffer.extend_from_slice(&top.offset.to_le_bytes());
        self.end_section(0);
        self.file.write(self.written, &self.buffer)?;
        self.file.sync()?;
        Ok(true)
    }

    fn end_block(&mut self) -> Result<()> {
        if self.buffer.len() == self.block_start {
            return Ok(());
        }
        let handle = self.end_section(self.weight);
        self.blocks.push(handle);
        self.weight += std::mem::take(&mut self.block_weight);
        if self.blocks.len() == BLOCKS_PER_PARTITION {
            self.end_partition();
        }
        if self.buffer.len() >= WRITE_BYTES {
            self.file.write(self.written, &self.buffer)?;
            self.written += self.buffer.len() as u64;
            self.buffer.clear();
            self.block_start = 0;
        }
        if self.written - self.synced >= SYNC_BYTES {
            self.file.sync()?;
            self.synced = self.written;
        }
        Ok(())
    }

    fn end_partition(&mut self) {
        let Some(&Handle { weight_before, .. }) = self.blocks.first() else { return };
        Handle::encode_all(&self.blocks, &mut self.buffer);
        bloom::append(&self.hashes, &mut self.buffer);
        let handle = self.end_section(weight_before);
        self.partitions.push(handle);
        self.blocks.clear();
        self.hashes.clear();
    }

    fn end_section(&mut self, weight_before: i64) -> Handle {
        self.buffer.put_checksum(self.block_start);
        let start = std::mem::replace(&mut self.block_start, self.buffer.len());
        let (offset, len) = (self.written + start as u64, (self.buffer.len() - start) as u64);
        Handle { last: self.last, offset, len, weight_before }
    }
}
