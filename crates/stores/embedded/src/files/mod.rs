//! The life of files: memtables become runs, runs merge, and the manifest says which count.

mod backup;
mod compaction;
mod flush;
mod inspection;
mod manifest;
mod recovery;
mod reserve;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

pub(crate) use self::backup::backup;
pub(crate) use self::compaction::merge_due;
pub(crate) use self::flush::flush_all;
pub(crate) use self::inspection::{Inspection, inspect};
use self::manifest::Manifest;
pub(crate) use self::recovery::{Recovered, recover};
use self::reserve::Reserve;
use crate::disk::Disk;
use crate::fault::Result;
use crate::log::LogFile;
use crate::shared::Shared;
use crate::tree::{Cache, Label, Run, RunWriter, TreeKind};

pub(crate) struct Files {
    pub disk: Arc<dyn Disk>,
    pub reserve: Reserve,
    cache: Arc<Cache>,
    /// Held across a change to the trees' runs, so that both always list the same.
    manifest: Mutex<Manifest>,
    next_run: AtomicU64,
    flushing: Mutex<()>,
    merging: Mutex<()>,
}

impl Files {
    pub fn new(
        disk: Arc<dyn Disk>,
        cache: Arc<Cache>,
        manifest: Manifest,
        reserve_bytes: u64,
    ) -> Self {
        Self {
            reserve: Reserve::new(disk.clone(), reserve_bytes),
            disk,
            cache,
            next_run: AtomicU64::new(manifest.runs.last().unwrap_or(&0) + 1),
            manifest: Mutex::new(manifest),
            flushing: Mutex::default(),
            merging: Mutex::default(),
        }
    }

    /// Writes what `fill` pushes as a synced run, unless that is nothing.
    pub fn write_run(
        &self,
        label: Label,
        fill: impl FnOnce(&mut RunWriter) -> Result<()>,
    ) -> Result<Option<NewRun<'_>>> {
        let number = self.next_run.fetch_add(1, Ordering::Relaxed);
        let mut writer = RunWriter::new(self.disk.create(&Run::file_name(number))?, label);
        let file = Unlisted { files: self, number };
        fill(&mut writer)?;
        if !writer.finish()? {
            return Ok(None);
        }
        let run = Arc::new(Run::open(&*self.disk, number, self.cache.clone())?);
        Ok(Some(NewRun { run, file }))
    }

    /// A file that cannot be removed now is removed when the folder is next opened.
    fn discard(&self, name: &str) {
        if let Err(fault) = self.disk.remove(name) {
            tracing::warn!(%fault, "a file that is no longer needed stays");
        }
    }
}

pub(crate) struct NewRun<'a> {
    pub run: Arc<Run>,
    file: Unlisted<'a>,
}

/// What new runs take the place of.
enum Replaced<'a> {
    OldestLog,
    Runs(&'a [Arc<Run>]),
}

/// Freezes the memtables however small they are. The store is quiet, so it needs no spare log file.
pub(crate) fn rotate(shared: &Shared) {
    if let Some(spare) = shared.log.replace_spare(None) {
        shared.files.discard(&LogFile::file_name(spare));
    }
    shared.queues.lock().tables.rotate();
}

/// Makes a change to the set of files durable, then visible, and removes what it replaces.
fn install(shared: &Shared, new_runs: Vec<NewRun>, replaced: Replaced) -> Result<()> {
    let files = &shared.files;
    let mut current = files.manifest.lock();
    let mut next = current.clone();
    let (old_runs, old_log) = match replaced {
        Replaced::OldestLog => ([].as_slice(), Some(current.first_log)),
        Replaced::Runs(runs) => (runs, None),
    };
    next.first_log += u64::from(old_log.is_some());
    next.runs.retain(|number| old_runs.iter().all(|old| old.number != *number));
    next.runs.extend(new_runs.iter().map(|new| new.run.number));
    next.write_draft(&*files.disk)?;

    // From here on the new manifest may be the one in force, whatever is reported.
    let keep = |NewRun { run, file }| {
        std::mem::forget::<Unlisted>(file);
        run
    };
    let new_runs: Vec<Arc<Run>> = new_runs.into_iter().map(keep).collect();
    Manifest::adopt_draft(&*files.disk).map_err(|fault| shared.fail(fault))?;
    let mut queues = shared.queues.lock();
    for kind in TreeKind::ALL {
        let tree = queues.tables.tree_mut(kind);
        tree.runs.retain(|run| next.runs.contains(&run.number));
        tree.add_runs(&new_runs);
        if old_log.is_some() {
            tree.frozen.pop_front();
        }
    }
    *current = next;
    let spare = old_log.filter(|_| queues.tables.is_busy);
    drop((queues, current));
    shared.room.notify_waiters();

    let old_names = old_runs.iter().map(|run| Run::file_name(run.number));
    let old_log = if spare.is_some() { shared.log.replace_spare(spare) } else { old_log };
    old_names.chain(old_log.map(LogFile::file_name)).for_each(|name| files.discard(&name));
    Ok(())
}

/// Removes a run's file unless it gets into the manifest.
struct Unlisted<'a> {
    files: &'a Files,
    number: u64,
}

impl Drop for Unlisted<'_> {
    fn drop(&mut self) {
        self.files.discard(&Run::file_name(self.number));
    }
}
