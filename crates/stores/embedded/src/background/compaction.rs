//! Merging runs: a full tier to keep them few, or a whole tree once half of it is garbage.

use std::sync::Arc;

use super::flush::install;
use crate::fault::{Fault, OrTemporary, Result};
use crate::files::Replaced;
use crate::queue::MergeFilter;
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
        outcome = outcome.or_temporary()?.and(collect_garbage(shared, kind).or_temporary()?);
    }
    if surveys && !shared.review_space() {
        shared.files.reserve.cut_retention();
        // A log that cannot be written says so itself.
        let _ = shared.upkeep();
    }
    outcome
}

/// Runs that are neighbours in age, oldest first.
struct Job {
    runs: Vec<Arc<Run>>,
    /// No older run exists, so deletes have nothing left to hide.
    is_bottom: bool,
    label: Label,
    /// Later runs. An entry that one of them hides keeps its weight, and loses its value.
    hiding: Vec<Arc<Run>>,
}

impl Job {
    fn new(runs: &[Arc<Run>], is_bottom: bool, tiers_up: u32) -> Option<Self> {
        let (oldest, newest) = (runs.first()?.label, runs.last()?.label);
        Some(Self {
            runs: runs.to_vec(),
            is_bottom,
            label: Label { tier: oldest.tier + tiers_up, ..newest },
            hiding: Vec::new(),
        })
    }

    fn hides(&self, key: Key) -> Result<bool> {
        Ok(tree::find_newest(&self.hiding, key)?.is_some())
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
    let smallest_full = |kind: TreeKind| {
        let runs = runs_of(shared, kind);
        let starts_tier = |start: usize| start == 0 || !is_free_tier(&runs[start - 1..=start]);
        let windows = runs.windows(kind.fan_in()).enumerate();
        let full = windows.filter(|(start, runs)| starts_tier(*start) && is_free_tier(runs));
        let jobs = full.filter_map(|(start, runs)| Job::new(runs, start == 0, 1));
        jobs.min_by_key(Job::size).filter(|job| job.size() < size_limit)
    };
    while let Some(job) = TreeKind::ALL.into_iter().filter_map(smallest_full).min_by_key(Job::size)
    {
        merge(shared, &job, job.size(), busy)?;
    }
    Ok(())
}

fn collect_garbage(shared: &Shared, kind: TreeKind) -> Result<()> {
    let (is_full, mut filter) = (shared.files.reserve.is_full(), shared.merge_filter(kind)?);
    let live_eighths = if is_full { 7 } else { 4 };
    let Some(whole) = Job::new(&runs_of(shared, kind), true, 0) else { return Ok(()) };
    let mut outcome = Ok(());
    let live_bytes = live_bytes(&whole, &mut filter)?;
    drop(filter);
    if live_bytes * 8 < whole.size() * live_eighths {
        outcome = merge(shared, &whole, live_bytes, &[]);
        if !outcome.as_ref().is_err_and(Fault::is_disk_full) {
            return outcome;
        }
    } else if !is_full {
        return Ok(());
    }
    drop(whole);
    collect_run_by_run(shared, kind, live_eighths)?;
    outcome
}

/// One run at a time needs less space, and each makes room for the next.
fn collect_run_by_run(shared: &Shared, kind: TreeKind, live_eighths: u64) -> Result<()> {
    let job_for = |number: u64| {
        let runs = runs_of(shared, kind);
        let age = runs.iter().position(|run| run.number == number)?;
        // In the other trees a merge needs every value, to judge whether to keep its row.
        let hiding = if kind == TreeKind::Messages { runs[age + 1..].to_vec() } else { Vec::new() };
        Some(Job { hiding, ..Job::new(&runs[age..=age], age == 0, 0)? })
    };
    // Only numbers are kept, since a run that is held open keeps its space.
    let numbers: Vec<u64> = runs_of(shared, kind).iter().map(|run| run.number).collect();
    let (mut filter, mut worthwhile) = (shared.merge_filter(kind)?, Vec::new());
    for job in numbers.into_iter().filter_map(job_for) {
        let live_bytes = live_bytes(&job, &mut filter)?;
        if live_bytes * 8 < job.size() * live_eighths {
            worthwhile.push((live_bytes, job.runs[0].number));
        }
    }
    drop(filter);
    worthwhile.sort_unstable();
    for (live_bytes, number) in worthwhile {
        if let Some(job) = job_for(number) {
            let _ = merge(shared, &job, live_bytes, &[]).or_temporary()?;
        }
    }
    Ok(())
}

/// Estimates a merge's output from the entries under evenly spaced bytes of its input.
fn live_bytes(job: &Job, filter: &mut MergeFilter) -> Result<u64> {
    let stride = (job.size() / GARBAGE_SAMPLES).max(1);
    let (mut live, mut byte) = (0, stride / 2);
    for (index, run) in job.runs.iter().enumerate() {
        let mut cursor = Cursor::new(run, Caching::Bypass);
        while byte < run.size {
            cursor.seek_byte(byte)?;
            // The filter judges a message by its position alone.
            if job.label.kind != TreeKind::Messages {
                cursor.read_value()?;
            }
            if let Some(entry) = cursor.entry()
                && !filtered(entry, job, filter)?.is_nothing()
                && tree::find_newest(&job.runs[index + 1..], entry.key)?.is_none()
                && (entry.value.is_empty() && !cursor.lacks_value() || !job.hides(entry.key)?)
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
    if !shared.files.reserve.admits_merge(expected_bytes) {
        return Err(Fault::io(
            "merge files in",
            disk.path(),
            std::io::ErrorKind::StorageFull.into(),
        ));
    }
    let busy: Vec<u64> =
        job.runs.iter().map(|run| run.number).chain(busy.iter().copied()).collect();
    let mut filter = shared.merge_filter(job.label.kind)?;
    // What the filter drops must stay unwanted after a crash.
    shared.confirm_blocking(filter.as_of)?;
    let new = shared
        .files
        .write_run(job.label, |writer| copy(shared, job, &busy, &mut filter, writer))?;
    install(shared, new.into_iter().collect(), Replaced::Runs(&job.runs))
}

fn copy(
    shared: &Shared,
    job: &Job,
    busy: &[u64],
    filter: &mut MergeFilter,
    writer: &mut RunWriter,
) -> Result<()> {
    let mut entries = Merge::default();
    for run in job.runs.iter().rev() {
        entries.add_run(run, Key::default(), Caching::Bypass)?;
    }
    let mut slice_bytes = 0;
    while let Some((key, effect)) = entries.next()? {
        let value = if job.hides(key)? { &[] } else { entries.value()? };
        let effect = filtered(Entry { key, effect, value }, job, filter)?;
        if !effect.is_nothing() {
            writer.push(Entry { key, effect, value: if effect.after { value } else { &[] } })?;
        }
        slice_bytes += size_of::<Key>() + value.len();
        if slice_bytes >= SLICE_BYTES {
            slice_bytes = 0;
            shared.log.check_running()?;
            let _ = merge_tiers(shared, busy, job.size() / 4).or_temporary()?;
        }
    }
    Ok(())
}

/// What is left of an entry's effect in a merge's output.
fn filtered(entry: Entry, job: &Job, filter: &mut MergeFilter) -> Result<Effect> {
    Ok(Effect {
        before: entry.effect.before && !job.is_bottom,
        after: entry.effect.after && filter.keeps(entry.key, entry.value)?,
    })
}

fn runs_of(shared: &Shared, kind: TreeKind) -> Vec<Arc<Run>> {
    shared.queues.lock().tables.tree(kind).runs.clone()
}
