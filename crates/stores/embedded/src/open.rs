//! Opening the store, and the threads that live as long as it does.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use laterq_core::Now;
use parking_lot::Mutex;

use crate::clock::StoreClock;
use crate::disk::{Disk, Folder};
use crate::fault::{Fault, OpenError, Result};
use crate::files::{self, Recovered};
use crate::log::{Chain, LogWriter};
use crate::memory::Shares;
use crate::options::Options;
use crate::queue::Queues;
use crate::shared::Shared;
use crate::{background, member};

/// A store in one folder. Dropping it without closing it is as safe as a crash.
pub struct EmbeddedStore {
    pub(crate) shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// The folder, unless its lock outlives this store.
    lock: Option<Arc<Folder>>,
}

impl EmbeddedStore {
    /// Locks the folder, creating it if need be, and recovers what it holds.
    pub fn open(options: Options) -> Result<Self, OpenError> {
        let open = || {
            let folder = Arc::new(Folder::create(&options.folder)?);
            let mut store = Self::recover(folder.clone(), &options, random_hash_key())?;
            store.lock = Some(folder);
            // After this wait, no cancel is too late for a message that is not due by the clock.
            let now = store.shared.clock.now().millis();
            let wait_ms = store.shared.queues.lock().wait_for_horizons_ms(now)?;
            thread::sleep(Duration::from_millis(wait_ms));
            store.start_threads().map(|()| store)
        };
        open().map_err(OpenError)
    }

    /// Does now what the background would soon: applies retention, flushes, and merges.
    pub fn settle_files(&self) -> laterq_core::Result<()> {
        self.shared.upkeep()?;
        background::rotate(&self.shared);
        background::flush_all(&self.shared)?;
        Ok(background::merge_due(&self.shared, true)?)
    }

    /// Opens a store without its threads. `new_hash_key` is used if the folder is new.
    pub(crate) fn recover(
        disk: Arc<dyn Disk>,
        options: &Options,
        new_hash_key: [u64; 2],
    ) -> Result<Self> {
        if let Some(membership) = member::membership_of(&*disk)? {
            return Err(member::needs_journal(&*disk, membership));
        }
        let store = Self::recover_with(disk, options, new_hash_key, None, Queues::load)?;
        store.shared.with_reserve(|| store.shared.files.forget_origin()).map(|()| store)
    }

    /// The folder is changed only once `prepare` has passed.
    pub(crate) fn recover_with(
        disk: Arc<dyn Disk>,
        options: &Options,
        new_hash_key: [u64; 2],
        chain: Option<Arc<Chain>>,
        prepare: impl FnOnce(&mut Queues, Now) -> Result<()>,
    ) -> Result<Self> {
        let log = Arc::default();
        let shares = Shares::new(options, disk.used_bytes()? + disk.free_bytes()?);
        let Recovered { files, hash_key, tables, cleanup } =
            files::recover(&disk, options, shares, new_hash_key, &log)?;
        let clock = StoreClock::new(options.clock.clone(), options.test_clock);
        clock.load_offset(&tables)?;
        let mut queues = Queues::new(tables, hash_key, options.quotas, shares);
        prepare(&mut queues, clock.now())?;
        queues.tables.commit();

        let file = cleanup.run(&*disk)?;
        let writer = LogWriter::new(disk.clone(), file, chain.clone(), shares.memtable_bytes);
        let shared = Arc::new(Shared::new(queues, log, writer, chain, files, clock));
        shared.review_space();
        shared.with_reserve(|| shared.files.raise_format())?;
        Ok(Self { shared, threads: Mutex::default(), lock: None })
    }

    pub(crate) fn start_threads(&self) -> Result<()> {
        self.spawn("laterq-log", background::write_log)?;
        self.spawn("laterq-flush", background::flush)?;
        self.spawn("laterq-merge", background::merge)
    }

    /// Abandons a merge in progress. Nothing writes to the folder afterwards.
    pub(crate) fn stop(&self) {
        self.shared.stop(Fault::new("the store is closed"));
        for thread in self.threads.lock().drain(..) {
            // A panic has been reported by its own thread.
            let _ = thread.join();
        }
        // A backup flushes on a thread of its own.
        drop(self.shared.files.flushing.lock());
        self.lock.iter().for_each(|folder| folder.unlock());
    }

    fn spawn(&self, name: &str, work: fn(&Shared) -> Result<()>) -> Result<()> {
        let shared = self.shared.clone();
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            if let Err(fault) = work(&shared) {
                shared.fail(fault);
            }
        });
        let thread = thread.map_err(|error| Fault::new(format!("cannot start {name}: {error}")))?;
        self.threads.lock().push(thread);
        Ok(())
    }
}

impl Drop for EmbeddedStore {
    fn drop(&mut self) {
        self.stop();
    }
}

pub(crate) fn random_hash_key() -> [u64; 2] {
    let random = RandomState::new();
    [random.hash_one(0), random.hash_one(1)]
}
