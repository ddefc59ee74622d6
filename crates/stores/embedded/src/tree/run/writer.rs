//! Writing a run.

use super::section::{self, HEADER_BYTES, SectionKind};
use super::{Handle, KIND, Label};
use crate::codec::{self, Put};
use crate::disk::DiskFile;
use crate::fault::Result;
use crate::packing::Packer;
use crate::tree::{Entry, Key, bloom};

const BLOCKS_PER_PARTITION: usize = 256;
/// A look-up needs one filter of every run in the cache. With tiny entries, such as deletes, those
/// of full partitions would not fit.
const KEYS_PER_PARTITION: usize = 16 << 10;
/// The disk gets a run in pieces of this size, two at a time, so that the log's syncs slip in
/// between them. Behind megabytes, every request would stall.
const WRITE_BYTES: usize = 256 << 10;
/// Bounds what a disk with its own cache holds when the log next syncs.
const SYNC_BYTES: u64 = 8 << 20;

pub(crate) struct RunWriter {
    file: Box<dyn DiskFile>,
    label: Label,
    buffer: Vec<u8>,
    packer: Packer,
    written: u64,
    synced: u64,
    /// Where the open section starts in `buffer`, with room left for its header.
    section_start: usize,
    block_weight: i64,
    weight: i64,
    first: Option<Key>,
    last: Key,
    hashes: Vec<u64>,
    blocks: Vec<Handle>,
    partitions: Vec<Handle>,
}

impl RunWriter {
    pub fn new(file: Box<dyn DiskFile>, label: Label) -> Self {
        let mut buffer = codec::stamp(KIND);
        let section_start = buffer.len();
        buffer.extend_from_slice(&[0; HEADER_BYTES]);
        label.encode(&mut buffer);
        let mut writer = Self {
            file,
            label,
            section_start,
            buffer,
            packer: Packer::new(0),
            written: 0,
            synced: 0,
            block_weight: 0,
            weight: 0,
            first: None,
            last: Key::default(),
            hashes: Vec::new(),
            blocks: Vec::new(),
            partitions: Vec::new(),
        };
        writer.end_section(SectionKind::Label, 0);
        writer
    }

    /// Keys must ascend.
    pub fn push(&mut self, entry: Entry) -> Result<()> {
        // A large value gets a block of its own, so that its neighbours are read without it.
        if entry.value.len() >= self.label.kind.block_bytes() {
            self.end_block()?;
        }
        let opens_block = self.section_bytes() == 0;
        entry.encode(if opens_block { Key::default() } else { self.last }, &mut self.buffer);
        self.first.get_or_insert(entry.key);
        self.last = entry.key;
        self.block_weight += entry.effect.weight();
        let hash = self.label.kind.filter_hash(entry.key);
        if self.hashes.last() != Some(&hash) {
            self.hashes.push(hash);
        }
        if self.section_bytes() >= self.label.kind.block_bytes() {
            self.end_block()?;
        }
        Ok(())
    }

    /// Completes and syncs the file. Returns false, and does neither, if it has no entries.
    pub fn finish(mut self) -> Result<bool> {
        let Some(first) = self.first else { return Ok(false) };
        self.end_block()?;
        self.end_partition();
        self.label.encode(&mut self.buffer);
        first.encode(Key::default(), &mut self.buffer);
        self.buffer.put_int(self.weight);
        Handle::encode_all(&self.partitions, &mut self.buffer);
        let top = self.end_section(SectionKind::Label, 0);
        self.buffer.extend_from_slice(&top.offset.to_le_bytes());
        self.end_section(SectionKind::Footer, 0);
        self.file.write(self.written, &self.buffer[..self.section_start])?;
        self.file.sync()?;
        Ok(true)
    }

    fn end_block(&mut self) -> Result<()> {
        if self.section_bytes() == 0 {
            return Ok(());
        }
        if self.label.kind.packs(self.section_bytes()) {
            self.packer.pack(&mut self.buffer, self.section_start + HEADER_BYTES);
        }
        let handle = self.end_section(SectionKind::Block, self.weight);
        self.blocks.push(handle);
        self.weight += std::mem::take(&mut self.block_weight);
        if self.blocks.len() == BLOCKS_PER_PARTITION || self.hashes.len() >= KEYS_PER_PARTITION {
            self.end_partition();
        }
        if self.section_start >= WRITE_BYTES {
            self.write_pieces()?;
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
        let handle = self.end_section(SectionKind::Partition, weight_before);
        self.partitions.push(handle);
        self.blocks.clear();
        self.hashes.clear();
    }

    fn end_section(&mut self, kind: SectionKind, weight_before: i64) -> Handle {
        let (start, offset) = (self.section_start, self.written + self.section_start as u64);
        section::complete(&mut self.buffer, start, offset, kind);
        self.section_start = self.buffer.len();
        self.buffer.extend_from_slice(&[0; HEADER_BYTES]);
        Handle { last: self.last, offset, len: (self.section_start - start) as u64, weight_before }
    }

    fn section_bytes(&self) -> usize {
        self.buffer.len() - self.section_start - HEADER_BYTES
    }

    /// Writes whole pieces only: a page that is written twice would have to wait for the disk.
    fn write_pieces(&mut self) -> Result<()> {
        let len = self.section_start / WRITE_BYTES * WRITE_BYTES;
        self.file.write(self.written, &self.buffer[..len])?;
        self.file.write_behind(self.written)?;
        self.written += len as u64;
        self.buffer.drain(..len);
        self.section_start -= len;
        Ok(())
    }
}
