//! What requests and background threads share, and how a request takes its turn.

use std::sync::Arc;

use laterq_core::{Error, ErrorKind, Now, Result};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::StoreClock;
use crate::fault::Fault;
use crate::files::Files;
use crate::log::{CommitNumber, Log};
use crate::queue::{Failure, Outcome, Queues, Sieve, TopicOp};
use crate::signal::Signal;
use crate::tables::Tables;
use crate::tree::TreeKind;

/// Past these, bulk writes wait for the background, which bounds memory and open files.
const MAX_FROZEN: usize = 2;
const MAX_FULL_TIERS: usize = 6;

pub(crate) struct Shared {
    /// Requests work under this lock, on their own thread, in steps of bounded size.
    pub queues: Mutex<Queues>,
    pub log: Arc<Log>,
    pub files: Files,
    pub clock: StoreClock,
    pub flush_signal: Signal,
    pub merge_signal: Signal,
    /// Notified when a flush or a merge has ended, well or not.
    pub room: Notify,
    /// Why the last flush failed, if it did.
    pub flush_fault: Mutex<Option<Fault>>,
}

/// How a request comes to a topic.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub creates: bool,
    /// Waits while the background is behind. Draining and looking never do.
    pub is_bulk: bool,
}

impl Access {
    pub const EXISTING: Self = Self { creates: false, is_bulk: false };
    pub const CREATING: Self = Self { creates: true, is_bulk: false };
    pub const BULK: Self = Self { creates: false, is_bulk: true };
}

impl Shared {
    pub fn new(queues: Queues, log: Arc<Log>, files: Files, clock: StoreClock) -> Self {
        Self {
            queues: Mutex::new(queues),
            log,
            files,
            clock,
            flush_signal: Signal::default(),
            merge_signal: Signal::default(),
            room: Notify::new(),
            flush_fault: Mutex::default(),
        }
    }

    /// Runs one atomic step. Its reply may be given once the returned commit is confirmed.
    pub fn transact<T>(
        &self,
        step: impl FnOnce(&mut Queues, Now) -> Outcome<T>,
    ) -> Result<(T, CommitNumber)> {
        let mut queues = self.queues.lock();
        self.log.check()?;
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
            let (turn, commit) = self.transact(|queues, now| {
                if access.is_bulk && !has_room(&queues.tables) {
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
                Turn::NoRoom => self.wait_for_room().await?,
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

    pub fn sieve(&self) -> Sieve {
        Sieve::new(&self.queues.lock(), self.clock.now().millis())
    }

    /// Stops the store for good. Its log is whole, so a restart loses nothing confirmed.
    pub fn fail(&self, fault: Fault) -> Fault {
        let fault = Fault::new(format!("the store has stopped: {fault}"));
        if self.log.check().is_ok() {
            tracing::error!("{fault}");
        }
        self.stop(fault.clone());
        fault
    }

    pub fn stop(&self, reason: Fault) {
        self.log.stop(reason);
        self.flush_signal.stop();
        self.merge_signal.stop();
        self.room.notify_waiters();
    }

    async fn wait_for_room(&self) -> Result<()> {
        let changed = self.room.notified();
        self.log.check()?;
        if has_room(&self.queues.lock().tables) {
            return Ok(());
        }
        if let Some(fault) = self.flush_fault.lock().clone() {
            let kind =
                if fault.is_disk_full() { ErrorKind::StorageFull } else { ErrorKind::Unavailable };
            return Err(Error::new(kind, fault.to_string()));
        }
        changed.await;
        Ok(())
    }
}

enum Turn<T> {
    Taken(T),
    Behind,
    NoRoom,
}

fn has_room(tables: &Tables) -> bool {
    let has_few_runs =
        |kind: TreeKind| tables.tree(kind).runs.len() < MAX_FULL_TIERS * kind.fan_in();
    tables.frozen() < MAX_FROZEN && TreeKind::ALL.into_iter().all(has_few_runs)
}
