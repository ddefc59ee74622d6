//! Opening the store, and the threads that live as long as it does.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use laterq_core::Clock;
use parking_lot::Mutex;

use crate::clock::{StoreClock, SystemClock};
use crate::disk::{Disk, Folder};
use crate::fault::{Fault, OpenError, Result};
use crate::files::{self, Files, Recovered};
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
    /// held at once, and replayed after a crash.
    pub memtable_bytes: usize,
}

impl Options {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            test_clock: false,
            clock: Arc::new(SystemClock),
            memtable_bytes: 32 << 20,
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
        let folder = Folder::lock(&options.folder).map_err(OpenError)?;
        Self::open_on(Arc::new(folder), &options).map_err(OpenError)
    }

    /// Does now what the background would soon: applies retention, flushes, and merges.
    pub fn settle_files(&self) -> laterq_core::Result<()> {
        self.shared.transact(|queues, now| {
            queues.upkeep(now);
            queues.tables.rotate();
            Ok(())
        })?;
        files::flush_all(&self.shared)?;
        Ok(files::merge_due(&self.shared, true)?)
    }

    pub(crate) fn open_on(disk: Arc<dyn Disk>, options: &Options) -> Result<Self> {
        let (log, cache) = (Arc::default(), Arc::default());
        let Recovered { manifest, tables, log_file } =
            files::recover(&*disk, options, &log, &cache)?;
        let offset = options.test_clock.then(|| queue::clock_offset(&tables)).transpose()?;
        let clock = StoreClock::new(options.clock.clone(), offset);
        let mut queues = Queues::load(tables, manifest.hash_key, clock.now())?;
        queues.tables.commit();

        let shared = Arc::new(Shared::new(queues, log, Files::new(disk, cache, manifest), clock));
        let store = Self { shared, threads: Mutex::default() };
        store.spawn("laterq-log", |it| it.log.write_until_stopped(&*it.files.disk, log_file))?;
        store.spawn("laterq-flush", files::flush_until_stopped)?;
        store.spawn("laterq-merge", files::merge_until_stopped)?;
        Ok(store)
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

    fn spawn(
        &self,
        name: &str,
        work: impl FnOnce(&Shared) -> Result<()> + Send + 'static,
    ) -> Result<()> {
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
