//! Reading every byte of a folder without changing it, and going on past what is damaged.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::manifest::{MANIFEST, Manifest};
use super::recovery::{leftovers, number_of, replay_logs};
use crate::disk::Disk;
use crate::fault::{Fault, Result};
use crate::tree::{Cache, Run};

pub(crate) struct Inspection {
    pub problems: Vec<Fault>,
    pub test_clock: bool,
    pub hash_key: Option<[u64; 2]>,
    /// The runs that belong to the store and exist, each with whether it is sound.
    pub runs: Vec<(u64, bool)>,
    /// The log files that belong to the store and exist, oldest first.
    pub logs: Vec<u64>,
}

pub(crate) fn inspect(disk: &dyn Disk) -> Result<Inspection> {
    let names = disk.list()?;
    let numbers = |extension| -> BTreeSet<u64> {
        names.iter().filter_map(|name| number_of(name, extension)).collect()
    };
    let (present_runs, present_logs) = (numbers(".run"), numbers(".log"));
    if present_runs.is_empty() && present_logs.is_empty() && !names.iter().any(|it| it == MANIFEST)
    {
        return Err(Fault::new(format!("{} holds no laterq data", disk.path().display())));
    }

    let mut problems = Vec::new();
    let manifest = match Manifest::read(disk) {
        Err(fault) if fault.is_newer_format() => return Err(fault),
        outcome => outcome.map_err(|fault| problems.push(fault)).ok(),
    };
    // Without a manifest every run counts: those that it had dropped only repeat the others.
    let guess_first_log = || {
        let runs =
            present_runs.iter().filter_map(|it| Run::open(disk, *it, Arc::new(Cache::new(0))).ok());
        runs.map(|run| run.label.last_log + 1)
            .chain(present_logs.first().copied())
            .max()
            .unwrap_or(1)
    };
    let first_log = manifest.as_ref().map_or_else(guess_first_log, |manifest| manifest.first_log);
    let listed = manifest.as_ref().map_or(&present_runs, |manifest| &manifest.runs);
    let mut runs = Vec::new();
    for &number in listed {
        let is_sound = Run::verify(disk, number).map_err(|fault| problems.push(fault)).is_ok();
        runs.extend(present_runs.contains(&number).then_some((number, is_sound)));
    }
    let last_log = replay_logs(disk, first_log, |_| Ok(()));
    problems.extend(
        last_log
            .and_then(|(_, last)| leftovers(disk, &names, listed, first_log..=last.file.number))
            .err(),
    );

    Ok(Inspection {
        problems,
        test_clock: manifest.as_ref().is_some_and(|manifest| manifest.test_clock),
        hash_key: manifest.as_ref().map(|manifest| manifest.hash_key),
        runs,
        logs: present_logs.range(first_log..).copied().collect(),
    })
}
