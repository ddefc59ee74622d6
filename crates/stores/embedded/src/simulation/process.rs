//! One life of the store. Its threads' work is done in steps, on the simulation's one thread.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use laterq_core::Store;
use laterq_testkit::history::Event;
use parking_lot::Mutex;

use super::clients::Clients;
use super::disk::SimulatedDisk;
use crate::fault::{OrTemporary, Result};
use crate::{EmbeddedStore, Options, background};

/// A call that takes more rounds of all background work than this would wait for ever.
const MOST_ROUNDS: usize = 200;

pub(super) struct Process {
    pub store: Arc<dyn Store>,
    embedded: Arc<EmbeddedStore>,
    disk: SimulatedDisk,
    clients: Arc<Mutex<Clients>>,
    /// The steps in progress, outermost first.
    busy: Mutex<Vec<Work>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    Log,
    Flush,
    Merge,
}

impl Work {
    fn deaths(self) -> &'static str {
        match self {
            Self::Log => "deaths in a log write",
            Self::Flush => "deaths in a flush",
            Self::Merge => "deaths in a merge",
        }
    }
}

impl Process {
    pub fn start(
        disk: &SimulatedDisk,
        options: &Options,
        clients: &Arc<Mutex<Clients>>,
    ) -> Result<Arc<Self>> {
        let hash_key = [fastrand::u64(..), fastrand::u64(..)];
        let embedded = EmbeddedStore::recover(Arc::new(disk.clone()), options, hash_key)?;
        Ok(Self::of(Arc::new(embedded), disk, clients))
    }

    pub fn of(
        embedded: Arc<EmbeddedStore>,
        disk: &SimulatedDisk,
        clients: &Arc<Mutex<Clients>>,
    ) -> Arc<Self> {
        let (disk, clients, busy) = (disk.clone(), clients.clone(), Mutex::default());
        Arc::new(Self { store: embedded.clone(), embedded, disk, clients, busy })
    }

    /// From now on, clients and the other threads may get on while a file syncs.
    pub fn overlap_work(self: &Arc<Self>) {
        let process = Arc::downgrade(self);
        self.disk.state().meanwhile = Some(Arc::new(move |path| {
            if let Some(process) = process.upgrade() {
                process.meanwhile(path);
            }
        }));
    }

    /// Starts a random call, and lets the calls in flight go on.
    pub fn serve(&self) {
        if !self.disk.state().is_dead {
            let mut clients = self.clients.lock();
            clients.start_random_call(&self.store);
            clients.poll();
        }
    }

    pub fn work(&self, work: Work) {
        let shared = &self.embedded.shared;
        let was_dead = self.disk.state().is_dead;
        self.busy.lock().push(work);
        let outcome = match work {
            Work::Log => shared.write_log().or_temporary().map(drop),
            Work::Flush => shared.flush_fault.note(background::flush_all(shared)).map(|_| {
                shared.review_space();
            }),
            Work::Merge => shared
                .merge_fault
                .note(background::merge_due(shared, fastrand::u8(..3) == 0))
                .map(drop),
        };
        shared.room.notify_waiters();
        if let Err(fault) = outcome {
            shared.fail(fault);
        }
        self.busy.lock().pop();
        let mut disk = self.disk.state();
        if disk.is_dead && !was_dead {
            disk.totals.add(work.deaths(), 1);
        }
    }

    pub fn work_all(&self) {
        [Work::Log, Work::Flush, Work::Merge].into_iter().for_each(|work| self.work(work));
    }

    pub fn has_unsynced_commits(&self) -> bool {
        !self.embedded.shared.log.is_idle()
    }

    pub fn is_locked(&self) -> bool {
        self.embedded.shared.queues.is_locked()
    }

    /// About how much has been written and not yet flushed.
    pub fn written_bytes(&self) -> usize {
        let tables = &self.embedded.shared.queues.lock().tables;
        tables.frozen() * tables.memtable_bytes() + tables.active_bytes()
    }

    /// Freezes the memtables, as their age would.
    pub fn rotate(&self) {
        self.embedded.shared.queues.lock().tables.rotate();
    }

    /// Whether the store has stopped for good.
    ///
    /// # Panics
    ///
    /// If it has without a cause, or has not though a sync has failed.
    pub fn has_stopped(&self) -> bool {
        let running = self.embedded.shared.log.check_running();
        let (is_dead, has_failed_sync) = {
            let disk = self.disk.state();
            (disk.is_dead, disk.has_failed_sync)
        };
        match running {
            Err(fault) => assert!(is_dead || has_failed_sync, "without a cause, {fault}"),
            Ok(()) => assert!(is_dead || !has_failed_sync, "the store goes on after a failed sync"),
        }
        is_dead || has_failed_sync
    }

    /// Runs a call that the history need not know of, with the background work it waits for.
    pub fn wait_for<T>(&self, call: impl Future<Output = T>) -> T {
        let mut call = pin!(call);
        self.work_until(|| match call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(reply) => Some(reply),
            Poll::Pending => None,
        })
    }

    /// Makes a logged call once all others have ended, and returns it with its outcome.
    pub fn call(&self, call: Event) -> Event {
        self.finish_calls();
        self.clients.lock().start(&self.store, call);
        self.work_until(|| self.clients.lock().poll().pop())
    }

    pub fn finish_calls(&self) {
        self.work_until(|| {
            let mut clients = self.clients.lock();
            clients.poll();
            clients.is_idle().then_some(())
        });
    }

    fn work_until<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> T {
        for round in 0..MOST_ROUNDS {
            if let Some(result) = attempt() {
                return result;
            }
            if round % 4 < 3 { self.work(Work::Log) } else { self.work_all() }
        }
        panic!("a call never ends");
    }

    /// Only work that would not wait for a lock that the syncing step holds.
    fn meanwhile(&self, path: &Path) {
        let busy = self.busy.lock().clone();
        let extension = path.extension().unwrap_or_default();
        while fastrand::u8(..3) == 0 && !self.disk.state().has_failed_sync {
            self.disk.state().totals.add("steps that overlap a sync", 1);
            self.serve();
            if extension != "log" && fastrand::bool() {
                self.work(Work::Log);
            }
            if extension == "run" && busy.len() == 1 && fastrand::bool() {
                self.work(if busy == [Work::Merge] { Work::Flush } else { Work::Merge });
            }
        }
    }
}
