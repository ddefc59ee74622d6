//! The parts of runs that are kept in memory, within a fixed budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::Weighter;

use super::{Block, Partition};

/// What an item costs beside its contents.
const OVERHEAD_BYTES: u64 = 128;

/// Checked sections of all runs, by run number and offset.
pub(crate) struct Cache {
    pub(super) partitions: quick_cache::sync::Cache<(u64, u64), Arc<Partition>, BySize>,
    pub(super) blocks: quick_cache::sync::Cache<(u64, u64), Block, BySize>,
    /// Partitions of the index that their runs hold themselves. Every look-up asks each run's
    /// filter, and going through a shared map for that would cost more than the filter.
    pinned_bytes: AtomicU64,
    most_pinned_bytes: u64,
}

impl Cache {
    pub fn new(bytes: usize) -> Self {
        let eighth = bytes as u64 / 8;
        Self {
            partitions: quick_cache::sync::Cache::with_weighter(2048, 3 * eighth, BySize),
            blocks: quick_cache::sync::Cache::with_weighter(1024, eighth, BySize),
            pinned_bytes: AtomicU64::new(0),
            most_pinned_bytes: 4 * eighth,
        }
    }

    /// Whether the budget has room for this partition, which then counts against it.
    pub(super) fn pin(&self, partition: &Partition) -> bool {
        let add =
            |bytes| Some(bytes + partition.bytes()).filter(|sum| *sum <= self.most_pinned_bytes);
        self.pinned_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }

    pub(super) fn unpin(&self, partition: &Partition) {
        self.pinned_bytes.fetch_sub(partition.bytes(), Ordering::Relaxed);
    }
}

impl Partition {
    fn bytes(&self) -> u64 {
        (size_of_val(&*self.blocks) + self.filter.bytes()) as u64 + OVERHEAD_BYTES
    }
}

#[derive(Clone)]
pub(super) struct BySize;

impl Weighter<(u64, u64), Block> for BySize {
    fn weight(&self, _: &(u64, u64), block: &Block) -> u64 {
        block.len() as u64 + OVERHEAD_BYTES
    }
}

impl Weighter<(u64, u64), Arc<Partition>> for BySize {
    fn weight(&self, _: &(u64, u64), partition: &Arc<Partition>) -> u64 {
        partition.bytes()
    }
}
