//! The write-ahead log: commits gather in memory while the previous ones sync.

mod chain;
mod file;
mod writer;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

pub(crate) use self::chain::{Chain, Role};
use self::file::FRAME_HEADER_BYTES;
pub(crate) use self::file::{LogFile, Replayed};
pub(crate) use self::writer::LogWriter;
use crate::fault::{Fault, OrTemporary, Result};

/// Counts commits since the store was opened.
pub(crate) type CommitNumber = u64;

/// How long commits that nobody waits for, such as leases, may wait to share another's sync.
const LINGER: Duration = Duration::from_millis(5);

/// The commits that are not yet durable, and those who wait for them.
#[derive(Default)]
pub(crate) struct Log {
    pending: Mutex<Pending>,
    work: Condvar,
    durable: AtomicU64,
    /// A flushed log file that the next one may overwrite.
    spare: Mutex<Option<u64>>,
    /// How many writes were synced, and how long they took together.
    pub syncs: Mutex<(u64, Duration)>,
}

impl Log {
    /// Queues one atomic commit. `ends_file` makes the next one start a new file.
    pub fn append(&self, number: CommitNumber, payload: &[u8], ends_file: bool) {
        let mut pending = self.pending.lock();
        let was_idle = pending.appended == self.durable();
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
        let (sender, receiver) = oneshot::channel();
        {
            let mut pending = self.pending.lock();
            if self.durable() >= number {
                return Ok(());
            }
            pending.check()?;
            pending.waiters.push((number, sender));
        }
        self.work.notify_one();
        receiver.await.unwrap_or_else(|_| Err(Fault::new("the store is closed")))
    }

    /// Fails while the log cannot be written, and for good once it has stopped.
    pub fn check(&self) -> Result<()> {
        self.pending.lock().check()
    }

    pub fn check_running(&self) -> Result<()> {
        self.check().or_temporary().map(drop)
    }

    /// Confirms nothing more: until the next good write if the fault is temporary, or else for good.
    pub fn halt(&self, fault: Fault) {
        let mut pending = self.pending.lock();
        if !pending.has_stopped() {
            for (_, waiter) in pending.waiters.drain(..) {
                let _ = waiter.send(Err(fault.clone()));
            }
            pending.halted = Some(fault);
        }
        self.work.notify_one();
    }

    /// Returns the spare that this one takes the place of.
    pub fn replace_spare(&self, spare: Option<u64>) -> Option<u64> {
        std::mem::replace(&mut self.spare.lock(), spare)
    }

    /// The size of the commits that the writer has not taken yet.
    pub fn waiting_bytes(&self) -> usize {
        let pending = self.pending.lock();
        pending.closing_frames.iter().chain([&pending.frame]).map(Vec::len).sum()
    }

    pub fn is_idle(&self) -> bool {
        self.pending.lock().appended == self.durable()
    }

    /// Sleeps until there are commits worth a sync, or the log has stopped.
    pub fn wait_for_work(&self) {
        let mut pending = self.pending.lock();
        self.work.wait_while(&mut pending, |it| it.appended == self.durable() && !it.has_stopped());
        self.work.wait_while_for(
            &mut pending,
            |it| it.waiters.is_empty() && !it.has_stopped(),
            LINGER,
        );
    }

    /// Writes and syncs all commits so far, and confirms them. After a temporary fault, the
    /// same call goes on where this one stopped.
    pub fn write(&self, writer: &mut LogWriter) -> Result<()> {
        self.check_running()?;
        let began = Instant::now();
        writer.write_taken(&self.spare)?;
        let number = {
            let pending = &mut *self.pending.lock();
            writer.take(&mut pending.closing_frames, &mut pending.frame);
            pending.appended
        };
        writer.write_taken(&self.spare)?;

        let mut pending = self.pending.lock();
        pending.halted.take_if(|fault| fault.is_temporary());
        self.durable.store(number, Ordering::Release);
        let served: Vec<_> = pending.waiters.extract_if(.., |waiter| waiter.0 <= number).collect();
        drop(pending);
        for (_, waiter) in served {
            // Its caller may have gone.
            let _ = waiter.send(Ok(()));
        }
        let (count, time) = &mut *self.syncs.lock();
        (*count, *time) = (*count + 1, *time + began.elapsed());
        Ok(())
    }
}

#[derive(Default)]
struct Pending {
    /// Frames that each end a file, and come before `frame`.
    closing_frames: Vec<Vec<u8>>,
    frame: Vec<u8>,
    appended: CommitNumber,
    waiters: Vec<(CommitNumber, oneshot::Sender<Result<()>>)>,
    halted: Option<Fault>,
}

impl Pending {
    fn check(&self) -> Result<()> {
        self.halted.clone().map_or(Ok(()), Err)
    }

    fn has_stopped(&self) -> bool {
        self.halted.as_ref().is_some_and(|fault| !fault.is_temporary())
    }
}
