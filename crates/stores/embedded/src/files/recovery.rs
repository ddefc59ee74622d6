//! Opening a data folder, new or used, however its last server ended.

use std::collections::HashSet;
use std::sync::Arc;

use super::manifest::{MANIFEST, Manifest};
use crate::Options;
use crate::disk::Disk;
use crate::fault::{Fault, Result};
use crate::log::{Log, LogFile};
use crate::tables::Tables;
use crate::tree::{Cache, Run, Tree, TreeKind};

pub(crate) struct Recovered {
    pub manifest: Manifest,
    pub tables: Tables,
    pub log_file: LogFile,
}

/// Changes nothing in a used folder until all of it has been found sound.
pub(crate) fn recover(
    disk: &dyn Disk,
    options: &Options,
    log: &Arc<Log>,
    cache: &Arc<Cache>,
) -> Result<Recovered> {
    let names = disk.list()?;
    if !names.iter().any(|name| name == MANIFEST) {
        create(disk, &names, options.test_clock)?;
    }
    let manifest = Manifest::read(disk)?;
    if options.test_clock && !manifest.test_clock {
        return Err(Fault::new(format!(
            "the data folder {} was created without --test-clock, and moving its clock would deliver real messages; use a new folder",
            disk.path().display()
        )));
    }

    let open_tree = |kind: TreeKind| -> Result<Tree> {
        let listed = manifest.runs[kind as usize].iter();
        let runs = listed.map(|run| Run::open(disk, run.number, cache.clone()).map(Arc::new));
        Ok(Tree::new(kind, runs.collect::<Result<_>>()?))
    };
    let [timeline, index, state] = TreeKind::ALL.map(open_tree);
    let mut tables = Tables::new([timeline?, index?, state?], log.clone(), options.memtable_bytes);

    let mut number = manifest.first_log;
    let mut log_file = loop {
        match LogFile::replay(disk, number, |payload| tables.replay(payload))? {
            Some(last) => break last,
            None => tables.freeze(),
        }
        number += 1;
    };
    let leftovers = leftovers(disk, &names, &manifest, number)?;
    // The manifest just read may be one whose rename was never synced.
    disk.sync_names()?;
    leftovers.into_iter().try_for_each(|name| disk.remove(name))?;
    log_file.cut_tail()?;
    Ok(Recovered { manifest, tables, log_file })
}

fn create(disk: &dyn Disk, names: &[String], test_clock: bool) -> Result<()> {
    for name in names {
        let has_log = number_of(name, ".log").is_some() && LogFile::is_used(disk, name)?;
        if has_log || number_of(name, ".run").is_some() {
            let path = disk.path().join(MANIFEST);
            return Err(Fault::new(format!(
                "{} is missing, but {name} holds data",
                path.display()
            )));
        }
    }
    let manifest = Manifest::new(test_clock);
    LogFile::create(disk, manifest.first_log)?;
    manifest.write_draft(disk)?;
    Manifest::adopt_draft(disk)
}

/// The files of flushes, merges and rotations that a crash cut short.
fn leftovers<'a>(
    disk: &dyn Disk,
    names: &'a [String],
    manifest: &Manifest,
    last_log: u64,
) -> Result<Vec<&'a str>> {
    let runs: HashSet<u64> = manifest.runs.iter().flatten().map(|run| run.number).collect();
    let mut leftovers = Vec::new();
    for name in names {
        let log = number_of(name, ".log");
        if log.is_some_and(|log| log > last_log) && LogFile::is_used(disk, name)? {
            let path = disk.path().join(LogFile::file_name(last_log));
            return Err(Fault::damaged(&path, format!("it ends early, before {name} begins")));
        }
        if log.is_some_and(|log| !(manifest.first_log..=last_log).contains(&log))
            || number_of(name, ".run").is_some_and(|run| !runs.contains(&run))
        {
            leftovers.push(name.as_str());
        }
    }
    Ok(leftovers)
}

fn number_of(name: &str, extension: &str) -> Option<u64> {
    name.strip_suffix(extension).filter(|digits| digits.len() >= 10)?.parse().ok()
}
