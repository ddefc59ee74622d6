//! The store's three threads. Each sleeps until it has work, and outlasts temporary faults.

mod compaction;
mod flush;

use std::time::{Duration, Instant};

pub(crate) use self::compaction::merge_due;
pub(crate) use self::flush::{flush_all, rotate};
use crate::fault::Result;
use crate::shared::Shared;

/// Deletes give space back only once they are in a run, so no memtable gets older than this.
const MEMTABLE_AGE: Duration = Duration::from_secs(15);
const MEMTABLE_AGE_WHEN_FULL: Duration = Duration::from_secs(1);
/// Bounds what sampling for garbage costs under a stream of signals.
const SURVEY_GAP: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(500);

pub(crate) fn write_log(shared: &Shared) -> Result<()> {
    loop {
        shared.log.wait_for_work();
        match shared.write_log() {
            Err(fault) if fault.is_temporary() => std::thread::sleep(RETRY_AFTER),
            outcome => outcome?,
        }
    }
}

pub(crate) fn flush(shared: &Shared) -> Result<()> {
    give_way(5);
    loop {
        let has_failed = shared.flush_fault.note(flush_all(shared))?;
        let is_full = !shared.review_space();
        shared.room.notify_waiters();
        if shared.files.reserve.may_cut_retention() {
            shared.merge_signal.raise();
        }
        let age = if is_full { MEMTABLE_AGE_WHEN_FULL } else { MEMTABLE_AGE };
        let old_at = shared.queues.lock().tables.active_since.map(|since| since + age);
        if !has_failed && old_at.is_some_and(|at| at <= Instant::now()) {
            rotate(shared);
            continue;
        }
        let retry_at = (has_failed || is_full).then(|| Instant::now() + RETRY_AFTER);
        shared.flush_signal.wait(retry_at.or(old_at));
    }
}

pub(crate) fn merge(shared: &Shared) -> Result<()> {
    give_way(10);
    let mut survey_at = Instant::now();
    loop {
        let surveys = Instant::now() >= survey_at;
        let has_failed = shared.merge_fault.note(merge_due(shared, surveys))?;
        shared.room.notify_waiters();
        if surveys {
            survey_at = Instant::now() + SURVEY_GAP;
        }
        shared.merge_signal.wait((has_failed || !surveys).then_some(survey_at));
    }
}

/// Lets requests and the log have a core first. Only Linux has a priority per thread.
fn give_way(niceness: i32) {
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(niceness);
    }
}
