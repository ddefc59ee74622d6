//! Opening the store, and the threads that live as long as it does.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use laterq_core::{Clock, Quotas};
use parking_lot::Mutex;

use crate::background;
use crate::clock::{StoreClock, SystemClock};
use crate::disk::{Disk, Folder};
use crate::fault::{Fault, OpenError, Result};
use crate::files::{self, Files, Recovered};
use crate::log::LogWriter;
use crate::queue::{self, Queues};
use crate::shared::Shared;

#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    pub folder: PathBuf,
    /// Lets the clock be moved. Refused on a folder that was created without it.
    pub test_clock: bool,
    pub clock: Arc<dyn Clock>,
    /// How much is gathered in memory before it is sorted into files. Up to three times this is
    /// held at once and replayed after a crash, and as much disk space is kept in reserve.
    pub memtable_bytes: usize,
    pub quotas: Quotas,
}

impl Options {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            test_clock: false,
            clock: Arc::new(SystemClock),
            memtable_bytes: 32 << 20,
            quotas: Quotas::default(),
        }
    }
}

/// A store in one folder. Dropping it without closing it is as safe as a crash.
pub struct EmbeddedStore {
    pub(crate) shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl EmbeddedStore {
    /// Locks the folder, creating it if need be, and recovers what it holds.
    pub fn open(options: Options) -> Result<Self, OpenError> {
        let open = || {
            let folder = Arc::new(Folder::create(&options.folder)?);
            let store = Self::recover(folder, &options, random_hash_key())?;
            store.spawn("laterq-log", background::write_log)?;
            store.spawn("laterq-flush", background::flush)?;
            store.spawn("laterq-merge", background::merge)?;
            Ok(store)
        };
        open().map_err(OpenError)
    }

    /// Does now what the background would soon: applies retention, flushes, and merges.
    pub fn settle_files(&self) -> laterq_core::Result<()> {
        self.shared.transact(|queues, now| Ok(queues.upkeep(now)))?;
        files::rotate(&self.shared);
        files::flush_all(&self.shared)?;
        Ok(files::merge_due(&self.shared, true)?)
    }

    /// Opens a store without its threads. `new_hash_key` is used if the folder is new.
    pub(crate) fn recover(
        disk: Arc<dyn Disk>,
        options: &Options,
        new_hash_key: [u64; 2],
    ) -> Result<Self> {
        let (log, cache) = (Arc::default(), Arc::default());
        let Recovered { manifest, tables, untidy } =
            files::recover(&*disk, options, new_hash_key, &log, &cache)?;
        let offset = options.test_clock.then(|| queue::clock_offset(&tables)).transpose()?;
        let clock = StoreClock::new(options.clock.clone(), offset);
        let mut queues = Queues::load(tables, manifest.hash_key, options.quotas, clock.now())?;
        queues.tables.commit();

        let writer = LogWriter::new(disk.clone(), untidy.tidy(&*disk)?);
        // Enough to flush one memtable, which frees its log file for the next.
        let files = Files::new(disk, cache, manifest, options.memtable_bytes as u64);
        let shared = Arc::new(Shared::new(queues, log, writer, files, clock));
        Ok(Self { shared, threads: Mutex::default() })
    }

    /// Abandons a merge in progress, and frees the folder.
    pub(crate) fn stop(&self) {
        self.shared.stop(Fault::new("the store is closed"));
        for thread in self.threads.lock().drain(..) {
            // A panic has been reported by its own thread.
            let _ = thread.join();
        }
        self.shared.files.disk.unlock();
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
