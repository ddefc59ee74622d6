//! What requests and background threads share.

use std::sync::{Arc, OnceLock};

use laterq_core::{DataLoss, Error, Millis, Now, Result};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::StoreClock;
use crate::fault::{self, Fault, LastFault};
use crate::files::{self, Files};
use crate::log::{Chain, CommitNumber, Log, LogWriter, Role};
use crate::queue::{Failure, MergeFilter, Outcome, Queues};
use crate::signal::Signal;
use crate::tables::Tables;
use crate::tree::TreeKind;

pub(crate) struct Shared {
    /// Requests work under this lock, on their own thread, in steps of bounded size.
    pub queues: Mutex<Queues>,
    pub log: Arc<Log>,
    writer: Mutex<LogWriter>,
    /// On a node of a set.
    pub chain: Option<Arc<Chain>>,
    pub files: Files,
    pub clock: StoreClock,
    pub flush_signal: Signal,
    pub merge_signal: Signal,
    /// Notified when a flush or a merge has ended, well or not.
    pub room: Notify,
    pub flush_fault: LastFault,
    pub merge_fault: LastFault,
    pub loss: OnceLock<DataLoss>,
}

impl Shared {
    pub fn new(
        queues: Queues,
        log: Arc<Log>,
        writer: LogWriter,
        chain: Option<Arc<Chain>>,
        files: Files,
        clock: StoreClock,
    ) -> Self {
        Self {
            queues: Mutex::new(queues),
            log,
            writer: Mutex::new(writer),
            chain,
            files,
            clock,
            flush_signal: Signal::default(),
            merge_signal: Signal::default(),
            room: Notify::new(),
            flush_fault: LastFault::default(),
            merge_fault: LastFault::default(),
            loss: OnceLock::new(),
        }
    }

    /// Runs one atomic step. Its reply may be given once the returned commit is confirmed.
    pub fn transact<T>(
        &self,
        step: impl FnOnce(&mut Queues, Now) -> Outcome<T>,
    ) -> Result<(T, CommitNumber)> {
        let mut queues = self.queues.lock();
        self.log.check().map_err(Fault::refusal)?;
        if self.chain.as_ref().is_some_and(|chain| !chain.is_in_term()) {
            return Err(Error::unavailable("this node no longer leads its set; try again"));
        }
        let flush_state = |tables: &Tables| (tables.frozen(), tables.active_since);
        let before = flush_state(&queues.tables);
        let reply = match step(&mut queues, self.clock.now()) {
            Ok(reply) => Ok(reply),
            Err(Failure::Refused(error)) => Err(error),
            // The step is half applied in memory, so nothing more may be built on it.
            Err(Failure::Fault(fault)) => return Err(self.fail(fault).into()),
        };
        let commit = queues.tables.commit();
        if flush_state(&queues.tables) != before {
            self.flush_signal.raise();
        }
        Ok((reply?, commit))
    }

    pub async fn confirmed<T>(&self, (reply, commit): (T, CommitNumber)) -> Result<T> {
        self.log.confirm(commit).await?;
        Ok(reply)
    }

    /// Writes the log on this thread, unless that has been done.
    pub fn confirm_blocking(&self, commit: CommitNumber) -> fault::Result<()> {
        if self.log.durable() < commit { self.write_log() } else { Ok(()) }
    }

    pub fn write_log(&self) -> fault::Result<()> {
        let mut writer = self.writer.lock();
        match self.with_reserve(|| self.log.write(&mut writer)) {
            Ok(()) if self.log.is_idle() => writer.seal(),
            Ok(()) => {}
            Err(fault) if fault.is_temporary() => {
                if self.log.check().is_ok() {
                    tracing::error!("{fault}; refusing requests until the log can be written");
                }
                self.log.halt(fault.clone());
                return Err(fault);
            }
            Err(fault) => return Err(self.fail(fault)),
        }
        Ok(())
    }

    /// Tries a write again with the reserve's space if the disk is full.
    pub fn with_reserve(&self, mut write: impl FnMut() -> fault::Result<()>) -> fault::Result<()> {
        match write() {
            Err(fault) if fault.is_disk_full() => {
                if self.files.reserve.release() {
                    self.flush_signal.raise();
                }
                write()
            }
            outcome => outcome,
        }
    }

    /// Gives the reserve up or takes it back as the free space calls for, and says whether it is held.
    pub fn review_space(&self) -> bool {
        let drain_bytes = files::drain_bytes(&self.queues.lock().tables);
        self.files.reserve.review(drain_bytes)
    }

    /// For a merge of this tree.
    pub fn merge_filter(&self, kind: TreeKind) -> fault::Result<MergeFilter> {
        let (now, halvings) = (self.clock.now().millis(), self.files.reserve.halvings());
        let queues = self.queues.lock();
        match self.chain.as_ref().map(|chain| (chain.role(), chain.is_in_term())) {
            None | Some((Role::Leader { .. }, true)) => {
                Ok(MergeFilter::new(&queues, kind, now, halvings))
            }
            // A successor may have lengthened a retention, so nothing is dropped for its age.
            Some((Role::Leader { .. }, false)) => Ok(MergeFilter::new(&queues, kind, 0, halvings)),
            // So may a later frame. A follower has only rows, and goes by their time.
            Some((Role::Follower { as_of }, _)) => {
                let mut snapshot = queues.snapshot_of_state();
                drop(queues);
                snapshot.load_catalog()?;
                Ok(MergeFilter::new(&snapshot, kind, as_of, halvings))
            }
        }
    }

    /// Applies retention, and says when to do so again.
    pub fn upkeep(&self) -> Result<Option<Millis>> {
        Ok(self.transact(|queues, now| Ok(queues.upkeep(now, self.files.reserve.halvings())))?.0)
    }

    /// Fails if the store has stopped, and stops it if its files are gone.
    pub fn check_folder(&self) -> fault::Result<()> {
        self.log.check_running()?;
        self.files.check_in_place().map_err(|fault| self.fail(fault))
    }

    /// Stops the store for good. Its log is whole, so a restart loses nothing confirmed.
    pub fn fail(&self, fault: Fault) -> Fault {
        if let Err(first) = self.log.check_running() {
            return first;
        }
        if fault.is_loss() {
            let noticed_at = self.clock.now().millis();
            self.loss.get_or_init(|| DataLoss { noticed_at, detail: fault.to_string() });
        }
        let fault = fault.into_stop();
        tracing::error!("{fault}");
        self.stop(fault.clone());
        fault
    }

    pub fn stop(&self, reason: Fault) {
        self.log.halt(reason);
        self.flush_signal.stop();
        self.merge_signal.stop();
        self.room.notify_waiters();
    }
}
