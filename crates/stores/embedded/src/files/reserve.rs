//! Disk space held back, so that consumers can go on draining when the disk fills up.
//!
//! Space comes back only by writing: first the deletes, then runs without their garbage. So the disk
//! counts as full while it still has room for both. The `RESERVE` file keeps a part of that room
//! from other programs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use laterq_core::{Error, ErrorKind};
use parking_lot::Mutex;

use crate::disk::Disk;
use crate::fault::Result;

use crate::tables::Tables;
use crate::tree::TreeKind;

const RESERVE: &str = "RESERVE";
/// The most that the delete of a row takes in a run.
const DELETE_BYTES: [(TreeKind, u64); 2] = [(TreeKind::Messages, 16), (TreeKind::Index, 32)];
/// Each time, retention is cut to a quarter. In the end nothing is left of any.
const HALVINGS_PER_CUT: u32 = 2;
const MOST_HALVINGS: u32 = 62;

pub(crate) struct Reserve {
    disk: Arc<dyn Disk>,
    memtable_bytes: u64,
    is_full: AtomicBool,
    drain_bytes: AtomicU64,
    halvings: AtomicU32,
    /// Whether the file has been allocated since the start, and is still there.
    is_held: Mutex<bool>,
}

impl Reserve {
    pub fn new(disk: Arc<dyn Disk>, memtable_bytes: u64) -> Self {
        let (is_full, drain_bytes, halvings, is_held) = Default::default();
        Self { disk, memtable_bytes, is_full, drain_bytes, halvings, is_held }
    }

    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// Refuses what would make the data grow by `bytes`.
    pub fn admit_growth(&self, bytes: u64) -> Result<(), Error> {
        let is_large = bytes > self.memtable_bytes / 2;
        let needed = if self.is_full() {
            self.resuming_bytes()
        } else if is_large && !self.has_free(3 * bytes) {
            // The log and a run hold it at once, and the next request may be as large.
            3 * bytes
        } else {
            return Ok(());
        };
        let detail = format!(
            "the disk is full, and nothing was stored; receive, ack and cancel go on, and publishing resumes once {} MiB are free",
            needed.div_ceil(1 << 20)
        );
        Err(Error::new(ErrorKind::StorageFull, detail))
    }

    /// Keeps the last bytes for the log, without which not even a topic could be deleted.
    pub fn admit_draining(&self, unwritten_bytes: u64) -> Result<(), Error> {
        if self.has_free(unwritten_bytes + self.memtable_bytes / 2) {
            return Ok(());
        }
        let detail =
            "the disk is full, and its reserve is used up; free some space, or delete a topic";
        Err(Error::new(ErrorKind::StorageFull, detail))
    }

    /// Whether a merge can write this much without taking what requests need meanwhile.
    pub fn admits_merge(&self, bytes: u64) -> bool {
        let kept = if self.is_full() { bytes.min(self.memtable_bytes) } else { self.full_bytes() };
        bytes == 0 || self.has_free(bytes + bytes / 8 + kept)
    }

    /// Frees the space, and says whether the disk had not counted as full yet.
    pub fn release(&self) -> bool {
        self.give_up(&mut self.is_held.lock())
    }

    /// How often every topic's retention is halved for want of space.
    pub fn halvings(&self) -> u32 {
        self.halvings.load(Relaxed)
    }

    pub fn may_cut_retention(&self) -> bool {
        self.is_full() && self.halvings() < MOST_HALVINGS
    }

    pub fn cut_retention(&self) {
        let _only_one = self.is_held.lock();
        if self.may_cut_retention() && self.halvings.fetch_add(HALVINGS_PER_CUT, Relaxed) == 0 {
            tracing::warn!(
                "the disk is full: finished and cancelled messages are removed before their retention ends, oldest first"
            );
        }
    }

    pub fn review(&self, drain_bytes: u64) -> bool {
        let mut is_held = self.is_held.lock();
        self.drain_bytes.store(drain_bytes, Relaxed);
        if !*is_held && (!self.is_full() || self.has_free(self.resuming_bytes())) {
            *is_held = self.disk.allocate(RESERVE, self.file_bytes()).is_ok();
            if !*is_held {
                // A failed allocation may have taken a part.
                let _ = self.disk.remove(RESERVE);
            }
        }
        if !*is_held || !self.has_free(self.full_bytes()) {
            self.give_up(&mut is_held);
        } else if self.is_full.swap(false, Relaxed) {
            self.halvings.store(0, Relaxed);
            tracing::info!("the disk has room again: accepting new messages");
        }
        *is_held
    }

    fn give_up(&self, is_held: &mut bool) -> bool {
        let is_news = !self.is_full.swap(true, Relaxed);
        if is_news {
            tracing::error!(folder = %self.disk.path().display(), "the disk is full: refusing new messages");
        }
        if std::mem::take(is_held) {
            let _ = self.disk.remove(RESERVE);
        }
        is_news
    }

    /// Enough to flush one memtable while the log takes the next.
    fn file_bytes(&self) -> u64 {
        2 * self.memtable_bytes
    }

    /// With less than this free beside the file, the disk is full.
    fn full_bytes(&self) -> u64 {
        self.drain_bytes.load(Relaxed) + self.file_bytes()
    }

    fn resuming_bytes(&self) -> u64 {
        self.full_bytes() + 2 * self.file_bytes()
    }

    /// If the disk cannot say, the write itself will.
    fn has_free(&self, bytes: u64) -> bool {
        self.disk.free_bytes().ok().is_none_or(|free| free >= bytes)
    }
}

/// What it takes to delete every message, and to rewrite any run that is half garbage.
pub(crate) fn drain_bytes(tables: &Tables) -> u64 {
    let runs = |kind| tables.tree(kind).runs.iter();
    let rows = |kind| runs(kind).map(|run| run.weight()).sum::<i64>().max(0) as u64;
    let largest_run = TreeKind::ALL.into_iter().flat_map(runs).map(|run| run.size).max();
    let deletes: u64 = DELETE_BYTES.into_iter().map(|(kind, bytes)| rows(kind) * bytes).sum();
    deletes + largest_run.unwrap_or(0) / 2
}
