//! Disk space held back, so that consumers can go on draining when the disk fills up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use laterq_core::{Error, ErrorKind};
use parking_lot::Mutex;

use crate::disk::Disk;
use crate::fault::Result;

const RESERVE: &str = "RESERVE";

pub(crate) struct Reserve {
    disk: Arc<dyn Disk>,
    bytes: u64,
    is_held: AtomicBool,
    changing: Mutex<()>,
}

impl Reserve {
    pub fn new(disk: Arc<dyn Disk>, bytes: u64) -> Self {
        let reserve = Self { disk, bytes, is_held: false.into(), changing: Mutex::default() };
        reserve.is_held.store(reserve.allocate().is_ok(), Ordering::Relaxed);
        reserve
    }

    /// Refuses what would make the data grow, while the reserve is being used up.
    pub fn admit(&self) -> Result<(), Error> {
        if self.is_held.load(Ordering::Relaxed) {
            return Ok(());
        }
        let detail = format!(
            "the disk is full, and nothing was stored; receive, ack and cancel go on, and publishing resumes once {} MiB are free",
            (2 * self.bytes).div_ceil(1 << 20)
        );
        Err(Error::new(ErrorKind::StorageFull, detail))
    }

    /// Frees the space, and says whether it was still held.
    pub fn release(&self) -> bool {
        let _only_one = self.changing.lock();
        let was_held = self.is_held.swap(false, Ordering::Relaxed);
        if was_held {
            tracing::error!(folder = %self.disk.path().display(), "the disk is full: refusing new messages");
            let _ = self.disk.remove(RESERVE);
        }
        was_held
    }

    /// Takes the space back once as much again is free, and says whether it is held.
    pub fn refill(&self) -> bool {
        let _only_one = self.changing.lock();
        if !self.is_held.load(Ordering::Relaxed)
            && self.disk.free_bytes().is_ok_and(|free| free >= 2 * self.bytes)
            && self.allocate().is_ok()
        {
            tracing::info!("the disk has room again: accepting new messages");
            self.is_held.store(true, Ordering::Relaxed);
        }
        self.is_held.load(Ordering::Relaxed)
    }

    fn allocate(&self) -> Result<()> {
        let allocated = self.disk.allocate(RESERVE, self.bytes);
        allocated.inspect_err(|_| drop(self.disk.remove(RESERVE)))
    }
}
