//! Merging runs: a full tier to keep them few, or a whole tree once half of it is garbage.

use std::sync::Arc;

use super::{Replaced, install};
use crate::fault::{Fault, OrPassing, Result};
use crate::queue::Sieve;
use crate::shared::Shared;
use crate::tree::{
    self, Caching, Cursor, Effect, Entry, Key, Label, Merge, Run, RunWriter, TreeKind,
};

const GARBAGE_SAMPLES: u64 = 128;
/// After this much input, a merge lets much smaller ones go first.
const SLICE_BYTES: usize = 4 << 20;

/// Merges every full tier and, with `surveys`, what is half garbage.
pub(crate) fn merge_due(shared: &Shared, surveys: bool) -> Result<()> {
    let _only_merger = shared.files.merging.lock();
    shared.log.check_running()?;
    let mut outcome = merge_tiers(shared, &[], u64::MAX);
    // Tiers that lack the space are all the more reason to look for garbage.
    for kind in TreeKind::ALL.into_iter().filter(|_| surveys) {
        outcome = outcome.or_passing()?.and(collect_garbage(shared, kind).or_passing()?);
    }
    outcome
}

/// Runs that are neighbours in age, oldest first.
struct Job {
    runs: Vec<Arc<Run>>,
    /// No older run exists, so deletes have nothing left to hide.
    is_bottom: bool,
    label: Label,
}

impl Job {
    fn new(runs: &[Arc<Run>], is_bottom: bool, tiers_up: u32) -> Option<Self> {
        let (oldest, newest) = (runs.first()?.label, runs.last()?.label);
        Some(Self {
            runs: runs.to_vec(),
            is_bottom,
            label: Label { tier: oldest.tier + tiers_up, ..newest },
        })
    }

    fn size(&self) -> u64 {
        self.runs.iter().map(|run| run.size).sum()
    }
}

/// Merges the full tiers below `size_limit` that have none of the `busy` runs, smallest first.
fn merge_tiers(shared: &Shared, busy: &[u64], size_limit: u64) -> Result<()> {
    let is_free_tier = |runs: &[Arc<Run>]| {
        runs.iter().all(|run| run.label.tier == runs[0].label.tier && !busy.contains(&run.number))
    };
    let oldest_full = |kind: TreeKind| {
        let runs = runs_of(shared, kind);
        let start = runs.windows(kind.fan_in()).position(is_free_tier)?;
        Job::new(&runs[start..][..kind.fan_in()], start == 0, 1)
            .filter(|job| job.size() < size_limit)
    };
    while let Some(job) = TreeKind::ALL.into_iter().filter_map(oldest_full).min_by_key(Job::size) {
        merge(shared, &job, job.size(), busy)?;
    }
    Ok(())
}

fn collect_garbage(shared: &Shared, kind: TreeKind) -> Result<()> {
    let collect = |job: Option<Job>| {
        let Some(job) = job else { return Ok(()) };
        let live_bytes = live_bytes(shared, &job)?;
        if live_bytes * 2 < job.size() { merge(shared, &job, live_bytes, &[]) } else { Ok(()) }
    };
    let outcome = collect(Job::new(&runs_of(shared, kind), true, 0));
    if outcome.as_ref().is_err_and(Fault::is_disk_full) {
        // One run at a time needs less space, and each makes room for the next.
        let mut runs: Vec<_> = runs_of(shared, kind).into_iter().enumerate().collect();
        runs.sort_by_key(|(_, run)| run.size);
        for (age, run) in runs {
            let _ = collect(Job::new(&[run], age == 0, 0)).or_passing()?;
        }
    }
    outcome
}

/// Estimates a merge's output from the entries under evenly spaced bytes of its input.
fn live_bytes(shared: &Shared, job: &Job) -> Result<u64> {
    let stride = (job.size() / GARBAGE_SAMPLES).max(1);
    let mut sieve = shared.sieve();
    let (mut live, mut byte) = (0, stride / 2);
    for (index, run) in job.runs.iter().enumerate() {
        let mut cursor = Cursor::new(run, Caching::Bypass);
        while byte < run.size {
            cursor.seek_byte(byte)?;
            if let Some(entry) = cursor.entry()
                && !sifted(entry, job, &mut sieve)?.is_nothing()
                && tree::newest_entry(&job.runs[index + 1..], entry.key, |_| ())?.is_none()
            {
                live += stride;
            }
            byte += stride;
        }
        byte -= run.size;
    }
    Ok(live)
}

fn merge(shared: &Shared, job: &Job, expected_bytes: u64, busy: &[u64]) -> Result<()> {
    let disk = &shared.files.disk;
    // Finding out by trying would take the last free bytes from the log.
    if disk.free_bytes()? < expected_bytes + expected_bytes / 8 {
        return Err(Fault::io(
            "merge files in",
            disk.path(),
            std::io::ErrorKind::StorageFull.into(),
        ));
    }
    let busy: Vec<u64> =
        job.runs.iter().map(|run| run.number).chain(busy.iter().copied()).collect();
    let mut sieve = shared.sieve();
    // What the sieve drops must stay unwanted after a crash.
    shared.confirm_blocking(sieve.as_of)?;
    let new =
        shared.files.write_run(job.label, |writer| copy(shared, job, &busy, &mut sieve, writer))?;
    install(shared, new.into_iter().collect(), Replaced::Runs(&job.runs))
}

fn copy(
    shared: &Shared,
    job: &Job,
    busy: &[u64],
    sieve: &mut Sieve,
    writer: &mut RunWriter,
) -> Result<()> {
    let mut entries = Merge::default();
    for run in job.runs.iter().rev() {
        entries.add_run(run, Key::default(), Caching::Bypass)?;
    }
    let mut slice_bytes = 0;
    while let Some(entry) = entries.next()? {
        let effect = sifted(entry, job, sieve)?;
        if !effect.is_nothing() {
            let value = if effect.after { entry.value } else { &[] };
            writer.push(Entry { key: entry.key, effect, value })?;
        }
        slice_bytes += size_of::<Key>() + entry.value.len();
        if slice_bytes >= SLICE_BYTES {
            slice_bytes = 0;
            shared.log.check_running()?;
            let _ = merge_tiers(shared, busy, job.size() / 4).or_passing()?;
        }
    }
    Ok(())
}

/// What is left of an entry's effect in a merge's output.
fn sifted(entry: Entry, job: &Job, sieve: &mut Sieve) -> Result<Effect> {
    Ok(Effect {
        before: entry.effect.before && !job.is_bottom,
        after: entry.effect.after && sieve.keeps(entry.key, entry.value)?,
    })
}

fn runs_of(shared: &Shared, kind: TreeKind) -> Vec<Arc<Run>> {
    shared.queues.lock().tables.tree(kind).runs.clone()
}
