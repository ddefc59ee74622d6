//! Dividing the store's memory, and counting what leases, topics, groups and schedules take of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use laterq_core::{Error, ErrorKind};

use crate::options::Options;

const MOST_CACHE_BYTES: usize = 64 << 20;
const MOST_LEASE_BYTES: usize = 64 << 20;
/// With less, a store would do little but flush, or would have no topics.
const LEAST_BYTES: usize = 1 << 20;
/// The reserve and the logs take a few memtables of disk space, which must be a small part of it.
const MEMTABLES_PER_DISK: u64 = 32;

/// What is left over is for the log's copy of the memtables, and for merges.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shares {
    /// Of each of the three.
    pub memtable_bytes: usize,
    pub cache_bytes: usize,
    pub lease_bytes: usize,
    /// For topics, groups and schedules.
    pub catalog_bytes: usize,
}

impl Shares {
    /// `disk_bytes` is the size of the data and of the room left for it.
    pub fn new(options: &Options, disk_bytes: u64) -> Self {
        let memory = options.memory_bytes;
        let memtable_bytes = (memory / 10).min((disk_bytes / MEMTABLES_PER_DISK) as usize);
        Self {
            memtable_bytes: memtable_bytes.max(LEAST_BYTES).min(options.memtable_bytes),
            cache_bytes: (memory / 5).clamp(LEAST_BYTES, MOST_CACHE_BYTES),
            lease_bytes: (memory / 16).min(MOST_LEASE_BYTES),
            catalog_bytes: (memory / 4).max(LEAST_BYTES),
        }
    }
}

/// A number of bytes, of which each [`Portion`] takes some for as long as it lives.
#[derive(Clone)]
pub(crate) struct Allowance {
    limit: usize,
    used: Arc<AtomicUsize>,
}

impl Allowance {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: Arc::default() }
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        self.used.load(Ordering::Relaxed) + bytes <= self.limit
    }

    /// Refuses to let a topic, a group or a schedule take `bytes` more.
    pub fn admit(&self, noun: &str, bytes: usize) -> Result<(), Error> {
        if bytes == 0 || self.has_room(bytes) {
            return Ok(());
        }
        let detail = format!(
            "{noun}: cannot be stored, as topics, groups and schedules take all of their {} MiB of memory; delete some, or raise max_memory",
            self.limit >> 20
        );
        Err(Error::new(ErrorKind::Overloaded, detail))
    }

    /// Takes the bytes also beyond the limit, since what is stored already must be loaded.
    pub fn take(&self, bytes: usize) -> Portion {
        let mut portion = Portion { used: self.used.clone(), bytes: 0 };
        portion.grow(bytes);
        portion
    }
}

pub(crate) struct Portion {
    used: Arc<AtomicUsize>,
    bytes: usize,
}

impl Portion {
    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.used.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn shrink(&mut self, bytes: usize) {
        self.bytes -= bytes;
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }
}

impl Drop for Portion {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}
