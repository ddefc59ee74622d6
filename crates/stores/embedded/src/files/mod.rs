//! The files of a data folder: writing runs, and the manifest that says which files count.

mod flush;
mod inspection;
mod manifest;
mod recovery;
mod reserve;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use laterq_core::journal::Place;
use parking_lot::Mutex;

pub(crate) use self::flush::oldest_frozen;
pub(crate) use self::inspection::{Inspection, inspect};
pub(crate) use self::manifest::{MANIFEST, Manifest, Membership};
pub(crate) use self::recovery::{Recovered, number_of, recover};
use self::reserve::Reserve;
pub(crate) use self::reserve::drain_bytes;
use crate::disk::Disk;
use crate::fault::{Fault, Result};
use crate::log::LogFile;

use crate::tables::Tables;
use crate::tree::{Cache, Label, Run, RunWriter, TreeKind};

pub(crate) struct Files {
    pub disk: Arc<dyn Disk>,
    pub reserve: Reserve,
    cache: Arc<Cache>,
    /// Held across a change to the trees' runs, so that both always list the same.
    pub manifest: Mutex<Manifest>,
    next_run: AtomicU64,
    pub flushing: Mutex<()>,
    pub merging: Mutex<()>,
}

impl Files {
    fn new(
        disk: Arc<dyn Disk>,
        cache: Arc<Cache>,
        manifest: Manifest,
        memtable_bytes: usize,
    ) -> Self {
        Self {
            reserve: Reserve::new(disk.clone(), memtable_bytes as u64),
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

    /// Fails if the folder is not as the store has left it. One that cannot be read proves nothing.
    pub fn check_in_place(&self) -> Result<()> {
        let Some(manifest) = self.manifest.try_lock() else { return Ok(()) };
        let names = match self.disk.list() {
            Err(fault) if fault.is_temporary() => return Ok(()),
            names => names?,
        };
        let is_other = match Manifest::read(&*self.disk) {
            Ok(read) => read != *manifest,
            Err(fault) => !fault.is_temporary(),
        };
        let runs = manifest.runs.iter().map(|number| Run::file_name(*number));
        let mut needed = runs.chain([LogFile::file_name(manifest.first_log), MANIFEST.to_owned()]);
        let lost = needed.find(|name| !names.contains(name)).or(is_other.then(|| MANIFEST.into()));
        lost.map_or(Ok(()), |name| Err(Fault::lost(&self.disk.path().join(name))))
    }

    /// Makes a change to the set of files durable. After a temporary fault, nothing has changed.
    pub fn replace(
        &self,
        manifest: &mut Manifest,
        new_runs: Vec<NewRun>,
        replaced: Replaced,
    ) -> Result<Vec<Arc<Run>>> {
        let mut next = manifest.clone();
        match replaced {
            Replaced::OldestLog(end) => {
                next.first_log += 1;
                if let Some((membership, end)) = next.membership.as_mut().zip(end) {
                    membership.place = end;
                }
            }
            Replaced::Runs(old) => next.runs.retain(|it| old.iter().all(|old| old.number != *it)),
        }
        next.runs.extend(new_runs.iter().map(|new| new.run.number));
        next.write_draft(&*self.disk)?;

        // From here on the new manifest may be the one in force, whatever is reported.
        let new_runs = new_runs.into_iter().map(NewRun::keep).collect();
        Manifest::adopt_draft(&*self.disk).map_err(Fault::lasting)?;
        *manifest = next;
        Ok(new_runs)
    }

    /// Makes an earlier release refuse the folder, before the log holds a row that it would misread.
    pub fn raise_format(&self) -> Result<()> {
        let mut manifest = self.manifest.lock();
        if manifest.is_outdated {
            manifest.write(&*self.disk)?;
            manifest.is_outdated = false;
        }
        Ok(())
    }

    /// Before a single server changes what a set was about to be founded on.
    pub fn forget_origin(&self) -> Result<()> {
        let mut manifest = self.manifest.lock();
        if manifest.origin.is_some() {
            Manifest { origin: None, ..manifest.clone() }.write(&*self.disk)?;
            manifest.origin = None;
        }
        Ok(())
    }

    /// A file that cannot be removed now is removed when the folder is next opened.
    pub fn discard(&self, name: &str) {
        if let Err(fault) = self.disk.remove(name) {
            tracing::warn!(%fault, "a file that is no longer needed stays");
        }
    }
}

pub(crate) struct NewRun<'a> {
    pub run: Arc<Run>,
    file: Unlisted<'a>,
}

impl NewRun<'_> {
    /// Leaves its file in the folder, for a manifest to name.
    pub fn keep(self) -> Arc<Run> {
        std::mem::forget(self.file);
        self.run
    }
}

/// What new runs take the place of.
#[derive(Clone, Copy)]
pub(crate) enum Replaced<'a> {
    /// With its last frame in a journal.
    OldestLog(Option<Place>),
    Runs(&'a [Arc<Run>]),
}

impl Replaced<'_> {
    /// Lets readers see the new runs instead.
    pub fn apply(self, tables: &mut Tables, new_runs: &[Arc<Run>]) {
        for kind in TreeKind::ALL {
            let tree = tables.tree_mut(kind);
            match self {
                Self::OldestLog(_) => drop(tree.frozen.pop_front()),
                Self::Runs(old) => {
                    tree.runs.retain(|it| old.iter().all(|old| old.number != it.number))
                }
            }
            tree.add_runs(new_runs);
        }
    }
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
