//! Taking the lead, keeping it, and handing it over.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use laterq_core::Millis;
use laterq_core::journal::Lead;

use super::following::Read;
use super::{Activity, BEAT_MS, Member, TERM_MS, watching};
use crate::fault::{Fault, Result};
use crate::log::Role;

const NO_ROOM_PAUSE_MS: i64 = 10;
/// A leader that has stored nothing for so long, though it has tried, lets its term run out.
const STUCK_MS: i64 = 8_000;

impl Member {
    /// If the answer is lost, the lead is free again after a term.
    pub(super) fn take_lead(&mut self, seen: &Lead) -> Result<()> {
        let (epoch, journal) = (fastrand::u64(..), &self.setting.journal);
        if journal.take_lead(seen, epoch, &self.setting.url).map_err(Fault::temporary)? {
            self.activity = Activity::TakingOver { epoch };
        }
        Ok(())
    }

    /// The last leader can append no more, so an empty read is the journal's end.
    pub(super) fn take_over(&mut self, epoch: u64) -> Result<i64> {
        match self.read()? {
            Read::Applied { bytes: 0 } => {}
            Read::Applied { .. } => return Ok(0),
            Read::NoRoom => return Ok(NO_ROOM_PAUSE_MS),
            Read::Gap => return Ok(self.begin_copy()),
        }
        let shared = self.store.shared.clone();
        let mut queues = shared.queues.lock();
        self.chain.set_role(Role::Leader { epoch });
        self.renewing(epoch, || queues.load(shared.clock.now())).map_err(Fault::lasting)?;
        queues.tables.commit();
        drop(queues);
        shared.flush_signal.raise();
        tracing::info!(frame = self.chain.place().frame, "this node leads its set");
        self.activity = Activity::Leading { epoch };
        self.beat().map(|()| 0)
    }

    pub(super) fn renew(&mut self) -> Result<()> {
        let (Activity::TakingOver { epoch } | Activity::Leading { epoch }) = self.activity else {
            return Ok(());
        };
        let began_at = self.steady_ms();
        if self.is_stuck(began_at) && self.has_successor() {
            return Ok(());
        }
        let is_renewed = self.setting.journal.renew_lead(epoch).map_err(Fault::temporary)?;
        let serves = is_renewed && matches!(self.activity, Activity::Leading { .. });
        self.chain.end_term_at(if serves { began_at + TERM_MS } else { Millis::MIN });
        Ok(())
    }

    fn is_stuck(&mut self, now: Millis) -> bool {
        let shared = &self.store.shared;
        // A full disk is drained where it is, since the followers' are likely as full.
        let flushes = shared.flush_fault.check().err().is_none_or(|fault| fault.is_disk_full());
        let durable = shared.log.durable();
        let has_moved = std::mem::replace(&mut self.durable, durable) != durable;
        if flushes && (has_moved || shared.log.is_idle()) {
            self.progress_at = now;
        }
        now - self.progress_at > STUCK_MS
    }

    fn has_successor(&self) -> bool {
        let mut nodes = self.survey.iter().flat_map(|survey| watching::describe(survey).nodes);
        nodes.any(|node| !node.is_leader && node.lag_ms == 0)
    }

    /// Keeps the lead through `work`, which may take longer than a term.
    fn renewing<T>(&self, epoch: u64, work: impl FnOnce() -> T) -> T {
        let (journal, (working, done)) = (&self.setting.journal, mpsc::channel::<()>());
        let beat = Duration::from_millis(BEAT_MS as u64);
        thread::scope(|scope| {
            if self.setting.folder.is_some() {
                scope.spawn(move || {
                    while done.recv_timeout(beat) == Err(RecvTimeoutError::Timeout) {
                        _ = journal.renew_lead(epoch);
                    }
                });
            }
            let _working = working;
            work()
        })
    }

    /// A successor need not wait for a horizon, as the last commit takes it back.
    pub(super) fn hand_over(&mut self) -> Result<()> {
        let Activity::Leading { epoch } = self.activity else { return Ok(()) };
        let shared = &self.store.shared;
        let mut queues = shared.queues.lock();
        self.chain.end_term_at(Millis::MIN);
        // A commit that the journal cannot confirm would keep the earlier ones from being flushed.
        if self.survey.is_none() {
            return Ok(());
        }
        queues.save_progress();
        let commit = queues.tables.commit();
        drop(queues);
        shared.confirm_blocking(commit)?;
        self.setting.journal.resign(epoch).map_err(Fault::temporary)
    }
}
