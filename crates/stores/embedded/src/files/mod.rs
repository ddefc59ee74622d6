//! The life of files: memtables become runs, runs merge, and the manifest says which count.

mod compaction;
mod flush;
mod manifest;
mod recovery;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

pub(crate) use self::compaction::{merge_due, merge_until_stopped};
pub(crate) use self::flush::{flush_all, flush_until_stopped};
use self::manifest::Manifest;
pub(crate) use self::recovery::{Recovered, recover};
use crate::disk::Disk;
use crate::fault::Result;
use crate::shared::Shared;
use crate::tables::Tables;
use crate::tree::{Cache, Run, RunWriter, TreeKind};

pub(crate) struct Files {
    pub disk: Arc<dyn Disk>,
    cache: Arc<Cache>,
    /// Held across a change to the trees' runs, so that both always list the same.
    manifest: Mutex<Manifest>,
    next_run: AtomicU64,
    flushing: Mutex<()>,
    merging: Mutex<()>,
}

impl Files {
    pub fn new(disk: Arc<dyn Disk>, cache: Arc<Cache>, manifest: Manifest) -> Self {
        let last_run = manifest.runs.iter().flatten().map(|run| run.number).max();
        Self {
            disk,
            cache,
            manifest: Mutex::new(manifest),
            next_run: AtomicU64::new(last_run.unwrap_or(0) + 1),
            flushing: Mutex::default(),
            merging: Mutex::default(),
        }
    }

    /// Writes what `fill` pushes as a synced run, unless that is nothing.
    fn write_run(
        &self,
        kind: TreeKind,
        fill: impl FnOnce(&mut RunWriter) -> Result<()>,
    ) -> Result<Option<NewRun<'_>>> {
        let number = self.next_run.fetch_add(1, Ordering::Relaxed);
        let mut writer = RunWriter::new(self.disk.create(&Run::file_name(number))?, kind);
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

/// Makes a change to the set of files durable, and then visible.
fn install<'a>(
    shared: &Shared,
    new_runs: impl IntoIterator<Item = NewRun<'a>>,
    edit_manifest: impl FnOnce(&mut Manifest),
    edit_tables: impl FnOnce(&mut Tables),
) -> Result<()> {
    let disk = &*shared.files.disk;
    let mut current = shared.files.manifest.lock();
    let mut next = current.clone();
    edit_manifest(&mut next);
    next.write_draft(disk)?;
    // From here on the new manifest may be the one in force, whatever is reported.
    new_runs.into_iter().for_each(|new| std::mem::forget(new.file));
    Manifest::adopt_draft(disk).map_err(|fault| shared.fail(fault))?;
    *current = next;
    edit_tables(&mut shared.queues.lock().tables);
    shared.room.notify_waiters();
    Ok(())
}

struct NewRun<'a> {
    run: Arc<Run>,
    file: Unlisted<'a>,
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
