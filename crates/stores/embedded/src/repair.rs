//! Checking a data folder, and saving what is intact of a damaged one.

use std::path::Path;
use std::sync::Arc;

use crate::disk::{Disk, Folder};
use crate::fault::{Fault, OpenError, Result};
use crate::files::{self, Inspection};
use crate::log::LogFile;
use crate::queue::{Rebuilt, rebuild};
use crate::tables::Tables;
use crate::tree::{Cache, Run, Tree, TreeKind};
use crate::{EmbeddedStore, Options, background};

const SALVAGE_CACHE_BYTES: usize = 64 << 20;

#[derive(Debug)]
#[non_exhaustive]
pub struct Checked {
    /// How many runs and log files were read.
    pub files: usize,
    /// Each names a file. None means that the folder is sound.
    pub problems: Vec<String>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Salvaged {
    /// What was wrong with the old folder.
    pub checked: Checked,
    pub topics: u64,
    pub messages: u64,
}

/// Verifies every checksum in a folder that no server is using, and changes nothing.
pub fn check(folder: &Path) -> Result<Checked, OpenError> {
    let inspection = Folder::lock(folder).and_then(|folder| files::inspect(&folder));
    Ok(summary(&inspection.map_err(OpenError)?))
}

/// Builds a sound store in the new folder `into` from all that is intact in `folder`, which is not changed.
///
/// What the damaged parts said is lost: messages, and also cancellations and acks.
pub fn salvage(folder: &Path, into: &Path) -> Result<Salvaged, OpenError> {
    let old = Folder::lock(folder).map_err(OpenError)?;
    let new = Folder::create(into).map_err(OpenError)?;
    salvage_on(&old, Arc::new(new)).map_err(OpenError)
}

fn salvage_on(old: &dyn Disk, new: Arc<dyn Disk>) -> Result<Salvaged> {
    if !new.list()?.is_empty() {
        let path = new.path().display();
        return Err(Fault::new(format!("{path} is not empty; salvage into a new folder")));
    }
    let inspection = files::inspect(old)?;
    let options = Options { test_clock: inspection.test_clock, ..Options::new(new.path()) };
    let hash_key = inspection.hash_key.unwrap_or_else(crate::open::random_hash_key);
    let store = EmbeddedStore::recover(new, &options, hash_key)?;

    // Damaged runs are read through clean copies, which go when this function ends.
    let (cache, mut runs, mut copies) =
        (Arc::new(Cache::new(SALVAGE_CACHE_BYTES)), Vec::new(), Vec::new());
    let mut harmless_to_topics = 0;
    for &(number, is_sound) in &inspection.runs {
        if is_sound {
            runs.push(Arc::new(Run::open(old, number, cache.clone())?));
        } else if let Some(label) = Run::rescue_label(old, number)? {
            harmless_to_topics += usize::from(label.kind != TreeKind::State);
            copies.extend(
                store.shared.files.write_run(label, |it| Run::rescue_entries(old, number, it))?,
            );
        }
    }
    runs.extend(copies.iter().map(|copy| copy.run.clone()));
    let trees = TreeKind::ALL.map(|kind| Tree::new(kind, &runs));
    let mut intact = Tables::new(trees, Arc::default(), 0);
    for &number in &inspection.logs {
        LogFile::rescue(old, number, |payload| intact.replay(payload))?;
    }

    let shared = &*store.shared;
    let flush =
        || background::flush_all(shared).and_then(|()| background::merge_due(shared, false));
    let adopts_orphans = inspection.problems.len() > harmless_to_topics;
    let Rebuilt { topics, messages } =
        rebuild(&intact, &shared.queues, &flush, shared.clock.now(), adopts_orphans)?;
    Ok(Salvaged { checked: summary(&inspection), topics, messages })
}

fn summary(inspection: &Inspection) -> Checked {
    let problems = inspection.problems.iter().map(Fault::to_string).collect();
    Checked { files: inspection.runs.len() + inspection.logs.len(), problems }
}
