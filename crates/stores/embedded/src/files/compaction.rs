//! Merging runs: a full tier to keep them few, or a whole tree once half of it is garbage.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::install;
use super::manifest::{ListedRun, Manifest};
use crate::fault::Result;
use crate::queue::Sieve;
use crate::shared::Shared;
use crate::tables::Tables;
use crate::tree::{self, Caching, Cursor, Effect, Entry, Key, Merge, Run, RunWriter, TreeKind};

const GARBAGE_SAMPLES: u64 = 128;
/// Bounds what sampling costs under a stream of signals.
const SURVEY_GAP: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// After this much input, a merge lets much smaller ones go first.
const SLICE_BYTES: usize = 4 << 20;

pub(crate) fn merge_until_stopped(shared: &Shared) -> Result<()> {
    let mut survey_at = Instant::now();
    loop {
        let surveys = Instant::now() >= survey_at;
        let wake_at = match merge_due(shared, surveys) {
            Ok(()) if surveys => {
                survey_at = Instant::now() + SURVEY_GAP;
                None
            }
            Ok(()) => Some(survey_at),
            Err(fault) if fault.may_pass() => {
                tracing::error!(%fault, "cannot merge runs; trying again");
                Some(Instant::now() + RETRY_AFTER)
            }
            Err(fault) => return Err(fault),
        };
        shared.merge_signal.wait(wake_at);
    }
}

/// Merges every full tier and, with `surveys`, every tree that is half garbage.
pub(crate) fn merge_due(shared: &Shared, surveys: bool) -> Result<()> {
    let _only_merger = shared.files.merging.lock();
    shared.log.check()?;
    while let Some(job) = full_tier(shared, &[], u64::MAX) {
        merge(shared, &job, &[])?;
    }
    for kind in TreeKind::ALL.into_iter().filter(|_| surveys) {
        let job = whole_tree(shared, kind);
        if is_half_garbage(shared, &job)? {
            merge(shared, &job, &[])?;
        }
    }
    Ok(())
}

/// Runs that are neighbours in age, oldest first.
struct Job {
    kind: TreeKind,
    runs: Vec<Arc<Run>>,
    /// No older run exists, so deletes have nothing left to hide.
    is_bottom: bool,
    tier: u32,
}

impl Job {
    fn size(&self) -> u64 {
        self.runs.iter().map(|run| run.size).sum()
    }
}

/// The smallest full tier below `size_limit` that has none of the `busy` runs.
fn full_tier(shared: &Shared, busy: &[u64], size_limit: u64) -> Option<Job> {
    let manifest = shared.files.manifest.lock();
    let tables = &shared.queues.lock().tables;
    let oldest_full = |kind: TreeKind| {
        let listed = &manifest.runs[kind as usize];
        let is_free_tier = |window: &[ListedRun]| {
            window.iter().all(|run| run.tier == window[0].tier && !busy.contains(&run.number))
        };
        let start = listed.windows(kind.fan_in()).position(is_free_tier)?;
        let runs = tables.tree(kind).runs[start..][..kind.fan_in()].to_vec();
        Some(Job { kind, runs, is_bottom: start == 0, tier: listed[start].tier + 1 })
    };
    let jobs = TreeKind::ALL.into_iter().filter_map(oldest_full);
    jobs.filter(|job| job.size() < size_limit).min_by_key(Job::size)
}

fn whole_tree(shared: &Shared, kind: TreeKind) -> Job {
    let manifest = shared.files.manifest.lock();
    let tier = manifest.runs[kind as usize].first().map_or(0, |run| run.tier);
    Job { kind, runs: shared.queues.lock().tables.tree(kind).runs.clone(), is_bottom: true, tier }
}

/// Looks at the entries under evenly spaced bytes, to tell what a merge would give back.
fn is_half_garbage(shared: &Shared, job: &Job) -> Result<bool> {
    let stride = (job.size() / GARBAGE_SAMPLES).max(1);
    let mut sieve = shared.sieve();
    let (mut samples, mut garbage, mut byte) = (0, 0, stride / 2);
    for (index, run) in job.runs.iter().enumerate() {
        let mut cursor = Cursor::new(run, Caching::Bypass);
        while byte < run.size {
            cursor.seek_byte(byte)?;
            if let Some(entry) = cursor.entry() {
                let newer = &job.runs[index + 1..];
                let is_garbage = !entry.effect.after
                    || !sieve.keeps(entry.key, entry.value)?
                    || tree::newest_entry(job.kind, newer, entry.key, |_| ())?.is_some();
                samples += 1;
                garbage += u64::from(is_garbage);
            }
            byte += stride;
        }
        byte -= run.size;
    }
    Ok(garbage * 2 > samples)
}

fn merge(shared: &Shared, job: &Job, busy: &[u64]) -> Result<()> {
    let busy: Vec<u64> =
        job.runs.iter().map(|run| run.number).chain(busy.iter().copied()).collect();
    let mut sieve = shared.sieve();
    // What the sieve drops must stay unwanted after a crash.
    shared.log.confirm_blocking(sieve.as_of)?;
    let new =
        shared.files.write_run(job.kind, |writer| copy(shared, job, &busy, &mut sieve, writer))?;
    let run = new.as_ref().map(|new| new.run.clone());

    let (oldest, count) = (job.runs[0].number, job.runs.len());
    let listed = run.as_ref().map(|run| ListedRun { number: run.number, tier: job.tier });
    let edit_manifest = |manifest: &mut Manifest| {
        let runs = &mut manifest.runs[job.kind as usize];
        let start = runs.iter().take_while(|run| run.number != oldest).count();
        runs.splice(start..start + count, listed);
    };
    let edit_tables = |tables: &mut Tables| {
        let runs = &mut tables.tree_mut(job.kind).runs;
        let start = runs.iter().take_while(|run| run.number != oldest).count();
        runs.splice(start..start + count, run);
    };
    install(shared, new, edit_manifest, edit_tables)?;
    for run in &job.runs {
        run.evict();
        shared.files.discard(&Run::file_name(run.number));
    }
    Ok(())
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
        let effect = Effect {
            before: entry.effect.before && !job.is_bottom,
            after: entry.effect.after && sieve.keeps(entry.key, entry.value)?,
        };
        if !effect.is_nothing() {
            let value = if effect.after { entry.value } else { &[] };
            writer.push(Entry { key: entry.key, effect, value })?;
        }
        slice_bytes += size_of::<Key>() + entry.value.len();
        if slice_bytes >= SLICE_BYTES {
            slice_bytes = 0;
            shared.log.check()?;
            while let Some(smaller) = full_tier(shared, busy, job.size() / 4) {
                merge(shared, &smaller, busy)?;
            }
        }
    }
    Ok(())
}
