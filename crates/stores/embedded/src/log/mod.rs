//! The write-ahead log: commits gather in memory while the previous ones sync.

mod file;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::oneshot;

use self::file::FRAME_HEADER_BYTES;
pub(crate) use self::file::LogFile;
use crate::disk::Disk;
use crate::fault::{Fault, Result};

/// Counts commits since the store was opened.
pub(crate) type CommitNumber = u64;

/// How long commits that nobody waits for, such as leases, may wait to share another's sync.
const LINGER: Duration = Duration::from_millis(5);
const KEPT_BUFFER_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(crate) struct Log {
    pending: Mutex<Pending>,
    work: Condvar,
    synced: Condvar,
    durable: AtomicU64,
}

impl Log {
    /// Queues one atomic commit. `ends_file` makes the next one start a new file.
    pub fn append(&self, number: CommitNumber, payload: &[u8], ends_file: bool) {
        let mut pending = self.pending.lock();
        let was_idle = pending.is_idle();
        pending.appended = number;
        if pending.frame.is_empty() {
            pending.frame.resize(FRAME_HEADER_BYTES, 0);
        }
        pending.frame.extend_from_slice(payload);
        if ends_file {
            let frame = std::mem::take(&mut pending.frame);
            pending.closing_frames.push(frame);
        }
        drop(pending);
        if was_idle {
            self.work.notify_one();
        }
    }

    pub fn durable(&self) -> CommitNumber {
        self.durable.load(Ordering::Acquire)
    }

    pub async fn confirm(&self, number: CommitNumber) -> Result<()> {
        let synced = {
            let mut pending = self.pending.lock();
            if self.durable() >= number {
                return Ok(());
            }
            pending.check()?;
            let (sender, receiver) = oneshot::channel();
            pending.waiters.push((number, sender));
            pending.is_urgent = true;
            receiver
        };
        self.work.notify_one();
        // The sender is dropped only after the log has stopped.
        synced.await.or_else(|_| self.check())
    }

    pub fn confirm_blocking(&self, number: CommitNumber) -> Result<()> {
        let mut pending = self.pending.lock();
        while self.durable() < number {
            pending.check()?;
            pending.is_urgent = true;
            self.work.notify_one();
            self.synced.wait(&mut pending);
        }
        Ok(())
    }

    /// Fails once the log has stopped.
    pub fn check(&self) -> Result<()> {
        self.pending.lock().check()
    }

    /// Confirms nothing more. The first reason is kept.
    pub fn stop(&self, reason: Fault) {
        let mut pending = self.pending.lock();
        pending.stopped.get_or_insert(reason);
        pending.waiters.clear();
        self.work.notify_one();
        self.synced.notify_all();
    }

    /// Writes commits until the log stops. After a failed write or sync the file's state is
    /// unknown, so the caller must stop the store instead of trying again.
    pub fn write_until_stopped(&self, disk: &dyn Disk, mut file: LogFile) -> Result<()> {
        let mut frame = Vec::new();
        let mut is_sealed = true;
        loop {
            let mut pending = self.pending.lock();
            if pending.is_idle() && !is_sealed {
                MutexGuard::unlocked(&mut pending, || file.seal())?;
            }
            self.work.wait_while(&mut pending, |it| it.is_idle() && it.stopped.is_none());
            self.work.wait_while_for(
                &mut pending,
                |it| !it.is_urgent && it.stopped.is_none(),
                LINGER,
            );
            if pending.stopped.is_some() {
                return Ok(());
            }
            std::mem::swap(&mut frame, &mut pending.frame);
            let closing_frames = std::mem::take(&mut pending.closing_frames);
            let number = pending.appended;
            drop(pending);

            for mut closing in closing_frames {
                file.append(&mut closing)?;
                file.rotate(disk)?;
            }
            if !frame.is_empty() {
                file.append(&mut frame)?;
            }
            is_sealed = false;
            self.announce(number);
            frame.clear();
            frame.shrink_to(KEPT_BUFFER_BYTES);
        }
    }

    fn announce(&self, number: CommitNumber) {
        let mut pending = self.pending.lock();
        self.durable.store(number, Ordering::Release);
        let served: Vec<_> = pending.waiters.extract_if(.., |waiter| waiter.0 <= number).collect();
        pending.is_urgent = !pending.waiters.is_empty();
        drop(pending);
        self.synced.notify_all();
        for (_, waiter) in served {
            // Its caller may have gone.
            let _ = waiter.send(());
        }
    }
}

#[derive(Default)]
struct Pending {
    /// Frames that each end a file, and come before `frame`.
    closing_frames: Vec<Vec<u8>>,
    frame: Vec<u8>,
    appended: CommitNumber,
    waiters: Vec<(CommitNumber, oneshot::Sender<()>)>,
    is_urgent: bool,
    stopped: Option<Fault>,
}

impl Pending {
    fn is_idle(&self) -> bool {
        self.frame.is_empty() && self.closing_frames.is_empty()
    }

    fn check(&self) -> Result<()> {
        self.stopped.clone().map_or(Ok(()), Err)
    }
}
