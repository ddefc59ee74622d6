//! Flushing memtables, which frees their log file, and putting new runs into service.

use laterq_core::Wake;

use crate::fault::Result;
use crate::files::{NewRun, Replaced, oldest_frozen};
use crate::log::LogFile;
use crate::shared::Shared;
use crate::tree::Run;

/// Freezes the memtables however small they are. The store is quiet, so it needs no spare log file.
pub(crate) fn rotate(shared: &Shared) {
    if let Some(spare) = shared.log.replace_spare(None) {
        shared.files.discard(&LogFile::file_name(spare));
    }
    shared.queues.lock().tables.rotate();
}

/// Flushes the memtables that are frozen now.
pub(crate) fn flush_all(shared: &Shared) -> Result<()> {
    let _only_flusher = shared.files.flushing.lock();
    shared.log.check_running()?;
    let frozen = shared.queues.lock().tables.frozen();
    for _ in 0..frozen {
        shared.with_reserve(|| flush_oldest(shared))?;
        shared.merge_signal.raise();
        // Every write is flushed sooner or later, so this spares each write a thought of upkeep.
        shared.queues.lock().wake(Wake::Upkeep { at: shared.clock.now().millis() });
    }
    Ok(())
}

fn flush_oldest(shared: &Shared) -> Result<()> {
    let last_log = shared.files.manifest.lock().first_log;
    let (memtables, committed) = {
        let tables = &shared.queues.lock().tables;
        (oldest_frozen(tables), tables.committed())
    };
    let runs = shared.files.write_memtables(&memtables, last_log)?;
    // The manifest will name the next log file, which exists once the rotation is confirmed.
    shared.confirm_blocking(committed)?;
    let end = shared.chain.as_ref().map(|chain| chain.end_of_file(last_log));
    install(shared, runs, Replaced::OldestLog(end))?;
    shared.chain.iter().for_each(|chain| chain.note_flushed(last_log));
    Ok(())
}

/// Makes a change to the set of files durable, then visible, and removes what it replaces.
pub(super) fn install(shared: &Shared, new_runs: Vec<NewRun>, replaced: Replaced) -> Result<()> {
    let files = &shared.files;
    let mut current = files.manifest.lock();

    let (old_runs, old_log) = match replaced {
        Replaced::OldestLog(_) => ([].as_slice(), Some(current.first_log)),
        Replaced::Runs(runs) => (runs, None),
    };
    let new_runs = files.replace(&mut current, new_runs, replaced);
    let new_runs = new_runs.map_err(|it| if it.is_temporary() { it } else { shared.fail(it) })?;

    let mut queues = shared.queues.lock();
    replaced.apply(&mut queues.tables, &new_runs);
    let spare = old_log.filter(|_| queues.tables.is_busy);
    drop((queues, current));
    shared.room.notify_waiters();

    let old_names = old_runs.iter().map(|run| Run::file_name(run.number));
    let old_log = if spare.is_some() { shared.log.replace_spare(spare) } else { old_log };
    old_names.chain(old_log.map(LogFile::file_name)).for_each(|name| files.discard(&name));
    Ok(())
}
