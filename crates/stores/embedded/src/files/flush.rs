//! Turning frozen memtables into runs, which frees their log file.

use std::time::{Duration, Instant};

use laterq_core::Wake;

use super::install;
use super::manifest::{ListedRun, Manifest};
use crate::fault::Result;
use crate::log::LogFile;
use crate::shared::Shared;
use crate::tables::Tables;
use crate::tree::{Key, RunWriter, TreeKind};

/// Deletes give space back only once they are in a run, so no memtable gets older than this.
const MEMTABLE_AGE: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(crate) fn flush_until_stopped(shared: &Shared) -> Result<()> {
    loop {
        let outcome = flush_all(shared);
        *shared.flush_fault.lock() = outcome.clone().err();
        shared.room.notify_waiters();
        let wake_at = match outcome {
            Ok(()) => {
                let tables = &mut shared.queues.lock().tables;
                if tables.active_since.is_some_and(|since| since.elapsed() >= MEMTABLE_AGE) {
                    tables.rotate();
                    continue;
                }
                tables.active_since.map(|since| since + MEMTABLE_AGE)
            }
            Err(fault) if fault.may_pass() => {
                tracing::error!(%fault, "cannot move the log into runs; trying again");
                Some(Instant::now() + RETRY_AFTER)
            }
            Err(fault) => return Err(fault),
        };
        shared.flush_signal.wait(wake_at);
    }
}

pub(crate) fn flush_all(shared: &Shared) -> Result<()> {
    let _only_flusher = shared.files.flushing.lock();
    shared.log.check()?;
    while shared.queues.lock().tables.frozen() > 0 {
        flush_oldest(shared)?;
        shared.merge_signal.raise();
        // Every write is flushed sooner or later, so this spares each write a thought of upkeep.
        shared.queues.lock().wake(Wake::Upkeep { at: shared.clock.now().millis() });
    }
    Ok(())
}

fn flush_oldest(shared: &Shared) -> Result<()> {
    let (memtables, committed) = {
        let tables = &shared.queues.lock().tables;
        (TreeKind::ALL.map(|kind| (kind, tables.tree(kind).frozen[0].clone())), tables.committed())
    };
    let (mut files, mut runs) = (Vec::new(), Vec::new());
    for (kind, memtable) in memtables.iter().filter(|(_, memtable)| !memtable.is_empty()) {
        let mut entries = memtable.entries_from(Key::default());
        let fill = |writer: &mut RunWriter| entries.try_for_each(|it| writer.push(it));
        if let Some(new) = shared.files.write_run(*kind, fill)? {
            runs.push((*kind, new.run.clone()));
            files.push(new);
        }
    }
    // The manifest will name the next log file, which exists once the rotation is confirmed.
    shared.log.confirm_blocking(committed)?;

    let mut flushed_log = 0;
    let edit_manifest = |manifest: &mut Manifest| {
        flushed_log = manifest.first_log;
        manifest.first_log += 1;
        for (kind, run) in &runs {
            manifest.runs[*kind as usize].push(ListedRun { number: run.number, tier: 0 });
        }
    };
    let edit_tables = |tables: &mut Tables| {
        for kind in TreeKind::ALL {
            tables.tree_mut(kind).frozen.pop_front();
        }
        for (kind, run) in &runs {
            tables.tree_mut(*kind).runs.push(run.clone());
        }
    };
    install(shared, files, edit_manifest, edit_tables)?;
    shared.files.discard(&LogFile::file_name(flushed_log));
    Ok(())
}
