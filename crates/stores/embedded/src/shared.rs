//! What requests and background threads share, and how a request takes its turn.

use std::sync::Arc;

use laterq_core::{Now, Result};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::StoreClock;
use crate::fault::{self, Fault, Trouble};
use crate::files::Files;
use crate::log::{CommitNumber, Log, LogWriter};
use crate::queue::{Failure, Outcome, Queues, Sieve, TopicOp};
use crate::signal::Signal;
use crate::tables::Tables;
use crate::tree::TreeKind;

/// Past these, bulk writes wait for the background, which bounds memory and open files.
const MAX_FROZEN: usize = 2;
const MAX_FULL_TIERS: usize = 5;

pub(crate) struct Shared {
    /// Requests work under this lock, on their own thread, in steps of bounded size.
    pub queues: Mutex<Queues>,
    pub log: Arc<Log>,
    writer: Mutex<LogWriter>,
    pub files: Files,
    pub clock: StoreClock,
    pub flush_signal: Signal,
    pub merge_signal: Signal,
    /// Notified when a flush or a merge has ended, well or not.
    pub room: Notify,
    pub flush_trouble: Trouble,
    pub merge_trouble: Trouble,
}

/// How a request comes to a topic.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub creates: bool,
    pub load: Load,
}

impl Access {
    pub const EXISTING: Self = Self { creates: false, load: Load::Light };
    pub const CREATING: Self = Self { creates: true, load: Load::Light };

    pub fn with(self, load: Load) -> Self {
        Self { load, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Load {
    /// Never waits for the background.
    Light,
    /// Writes much, but to get rid of messages: it waits only for flushes.
    Draining,
    /// Also waits for merges, and is refused on a full disk.
    Growing,
}

impl Shared {
    pub fn new(
        queues: Queues,
        log: Arc<Log>,
        writer: LogWriter,
        files: Files,
        clock: StoreClock,
    ) -> Self {
        Self {
            queues: Mutex::new(queues),
            log,
            writer: Mutex::new(writer),
            files,
            clock,
            flush_signal: Signal::default(),
            merge_signal: Signal::default(),
            room: Notify::new(),
            flush_trouble: Trouble::default(),
            merge_trouble: Trouble::default(),
        }
    }

    /// Runs one atomic step. Its reply may be given once the returned commit is confirmed.
    pub fn transact<T>(
        &self,
        step: impl FnOnce(&mut Queues, Now) -> Outcome<T>,
    ) -> Result<(T, CommitNumber)> {
        let mut queues = self.queues.lock();
        self.log.check().map_err(Fault::refusal)?;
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

    /// Runs one atomic step on a topic that has caught up with the clock.
    pub async fn step<T>(
        &self,
        topic: &str,
        access: Access,
        step: impl FnOnce(&mut TopicOp) -> Outcome<T>,
    ) -> Result<(T, CommitNumber)> {
        let mut step = Some(step);
        loop {
            // Made before the look, so that a flush or merge that ends after it is not missed.
            let room_changed = self.room.notified();
            let (turn, commit) = self.transact(|queues, now| {
                if !self.has_room(&queues.tables, access.load)? {
                    return Ok(Turn::NoRoom);
                }
                let mut op = queues.enter(topic, access.creates, now)?;
                let is_current = op.catch_up()?;
                let reply = step.take_if(|_| is_current).map(|step| step(&mut op));
                op.leave();
                Ok(reply.transpose()?.map_or(Turn::Behind, Turn::Taken))
            })?;
            match turn {
                Turn::Taken(reply) => return Ok((reply, commit)),
                Turn::Behind => tokio::task::yield_now().await,
                Turn::NoRoom => room_changed.await,
            }
        }
    }

    /// Like [`Shared::step`], and returns once it is durable.
    pub async fn run<T>(
        &self,
        topic: &str,
        access: Access,
        step: impl FnOnce(&mut TopicOp) -> Outcome<T>,
    ) -> Result<T> {
        self.confirmed(self.step(topic, access, step).await?).await
    }

    /// Repeats a step until it returns true, letting other requests in between.
    pub async fn run_steps(
        &self,
        topic: &str,
        access: Access,
        mut step: impl FnMut(&mut TopicOp) -> Outcome<bool>,
    ) -> Result<()> {
        loop {
            match self.step(topic, access, &mut step).await? {
                (true, commit) => return self.confirmed(((), commit)).await,
                (false, _) => tokio::task::yield_now().await,
            }
        }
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
            Err(fault) if fault.may_pass() => {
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

    pub fn sieve(&self) -> Sieve {
        Sieve::new(&self.queues.lock(), self.clock.now().millis())
    }

    /// Stops the store for good. Its log is whole, so a restart loses nothing confirmed.
    pub fn fail(&self, fault: Fault) -> Fault {
        if let Err(first) = self.log.check_running() {
            return first;
        }
        let fault = Fault::new(format!("the store has stopped: {fault}"));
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

    /// Whether a request can start now. It is refused if waiting would not help.
    fn has_room(&self, tables: &Tables, load: Load) -> Result<bool> {
        if load == Load::Growing {
            self.files.reserve.admit()?;
            let is_crowded =
                |kind: TreeKind| tables.tree(kind).runs.len() >= MAX_FULL_TIERS * kind.fan_in();
            if TreeKind::ALL.into_iter().any(is_crowded) {
                return self.merge_trouble.check().map(|()| false).map_err(Fault::refusal);
            }
        }
        if load != Load::Light && tables.frozen() >= MAX_FROZEN {
            // On a full disk, the space that is left for the log bounds the memtables instead.
            return match self.flush_trouble.check() {
                Err(fault) if load == Load::Draining && fault.is_disk_full() => Ok(true),
                outcome => outcome.map(|()| false).map_err(Fault::refusal),
            };
        }
        Ok(true)
    }
}

enum Turn<T> {
    Taken(T),
    Behind,
    NoRoom,
}
