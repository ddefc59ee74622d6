//! Opening a data folder, new or used, however its last server ended.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::Files;

use super::manifest::{MANIFEST, Manifest};
use crate::disk::Disk;
use crate::fault::{Fault, OrTemporary, Result};
use crate::log::{Log, LogFile, Replayed};
use crate::memory::Shares;
use crate::options::Options;
use crate::tables::Tables;
use crate::tree::{Cache, Run, Tree, TreeKind};

pub(crate) struct Recovered {
    pub files: Files,
    pub hash_key: [u64; 2],
    pub tables: Tables,
    pub cleanup: Cleanup,
}

/// What a crash left half done.
pub(crate) struct Cleanup {
    leftovers: Vec<String>,
    earlier_logs: Vec<Replayed>,
    last_log: Replayed,
}

impl Cleanup {
    /// Makes what was read durable, removes the rest, and returns the log file to append to.
    pub fn run(self, disk: &dyn Disk) -> Result<LogFile> {
        // The manifest that was read may be one whose rename was never synced.
        disk.sync_names()?;
        self.leftovers.iter().try_for_each(|name| disk.remove(name))?;
        self.earlier_logs.into_iter().try_for_each(|log| log.settle().map(drop))?;
        self.last_log.settle()
    }
}

/// Changes nothing in a used folder, so that one that is refused stays as it was, unless its log is
/// too long to be held in memory.
pub(crate) fn recover(
    folder: &Arc<dyn Disk>,
    options: &Options,
    shares: Shares,
    new_hash_key: [u64; 2],
    log: &Arc<Log>,
) -> Result<Recovered> {
    let disk = &**folder;
    let names = disk.list()?;
    if !names.iter().any(|name| name == MANIFEST) {
        let (test_clock, hash_key) = (options.test_clock, new_hash_key);
        create(
            disk,
            &names,
            &Manifest {
                test_clock,
                hash_key,
                first_log: 1,
                runs: BTreeSet::new(),
                membership: None,
                origin: None,
                is_outdated: false,
            },
        )?;
    }
    let manifest = Manifest::read(disk)?;
    if options.test_clock && !manifest.test_clock {
        return Err(Fault::new(format!(
            "the data folder {} was created without --test-clock, and moving its clock would deliver real messages; use a new folder",
            disk.path().display()
        )));
    }

    let cache = Arc::new(Cache::new(shares.cache_bytes));
    let runs =
        manifest.runs.iter().map(|number| Run::open(disk, *number, cache.clone()).map(Arc::new));
    let runs: Vec<_> = runs.collect::<Result<_>>()?;
    let trees = TreeKind::ALL.map(|kind| Tree::new(kind, &runs));
    let mut tables = Tables::new(trees, log.clone(), shares.memtable_bytes);
    let (hash_key, first_log) = (manifest.hash_key, manifest.first_log);
    let files = Files::new(folder.clone(), cache, manifest, shares.memtable_bytes);

    let mut frozen_bytes = 0;
    let (mut earlier_logs, last_log) = replay_logs(disk, first_log, |event| {
        if let Some(payload) = event {
            return tables.replay(payload);
        }
        frozen_bytes += tables.active_bytes();
        tables.freeze();
        // On a full disk they must stay in memory.
        if frozen_bytes > 2 * shares.memtable_bytes
            && files.flush_replayed(&mut tables).or_temporary()?.is_ok()
        {
            frozen_bytes = 0;
        }
        Ok(())
    })?;
    let Manifest { first_log, runs, .. } = files.manifest.lock().clone();
    earlier_logs.retain(|log| log.file.number >= first_log);
    let leftovers = leftovers(disk, &disk.list()?, &runs, first_log..=last_log.file.number)?;
    Ok(Recovered {
        files,
        hash_key,
        tables,
        cleanup: Cleanup { leftovers, earlier_logs, last_log },
    })
}

/// Passes each payload to `apply`, and `None` between two files. Returns the earlier files and the last.
pub(super) fn replay_logs(
    disk: &dyn Disk,
    mut number: u64,
    mut apply: impl FnMut(Option<&[u8]>) -> Result<()>,
) -> Result<(Vec<Replayed>, Replayed)> {
    let mut earlier = Vec::new();
    loop {
        let replayed = LogFile::replay(disk, number, |payload| apply(Some(payload)))?;
        if !replayed.is_continued {
            return Ok((earlier, replayed));
        }
        apply(None)?;
        earlier.push(replayed);
        number += 1;
    }
}

fn create(disk: &dyn Disk, names: &[String], manifest: &Manifest) -> Result<()> {
    for name in names {
        let has_log =
            number_of(name, ".log").map_or(Ok(false), |log| LogFile::is_used(disk, log))?;
        if has_log || number_of(name, ".run").is_some() {
            let path = disk.path().join(MANIFEST);
            return Err(Fault::new(format!(
                "{} is missing, but {name} holds data",
                path.display()
            )));
        }
    }

    LogFile::create(disk, manifest.first_log, None)?;
    manifest.write(disk)
}

/// The files of flushes, merges and rotations that a crash cut short.
pub(super) fn leftovers(
    disk: &dyn Disk,
    names: &[String],
    runs: &BTreeSet<u64>,
    logs: RangeInclusive<u64>,
) -> Result<Vec<String>> {
    let last_log = *logs.end();
    let mut leftovers = Vec::new();
    for name in names {
        let log = number_of(name, ".log");
        if let Some(later) = log.filter(|log| *log > last_log)
            && LogFile::is_used(disk, later)?
        {
            let path = disk.path().join(LogFile::file_name(last_log));
            return Err(Fault::damaged(&path, format!("it ends early, before {name} begins")));
        }
        if log.is_some_and(|log| !logs.contains(&log))
            || number_of(name, ".run").is_some_and(|run| !runs.contains(&run))
        {
            leftovers.push(name.clone());
        }
    }
    Ok(leftovers)
}

pub(crate) fn number_of(name: &str, extension: &str) -> Option<u64> {
    name.strip_suffix(extension).filter(|digits| digits.len() >= 10)?.parse().ok()
}
