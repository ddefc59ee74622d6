//! Taking the lead, keeping it, and handing it over.

use laterq_core::Millis;
use laterq_core::journal::Lead;

use super::following::Read;
use super::{Activity, Member, TERM_MS};
use crate::fault::{Fault, Result};
use crate::log::Role;

const NO_ROOM_PAUSE_MS: i64 = 10;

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
        queues.load(shared.clock.now()).map_err(Fault::lasting)?;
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
        let is_renewed = self.setting.journal.renew_lead(epoch).map_err(Fault::temporary)?;
        let serves = is_renewed && matches!(self.activity, Activity::Leading { .. });
        self.chain.end_term_at(if serves { began_at + TERM_MS } else { Millis::MIN });
        Ok(())
    }

    /// A successor need not wait for a horizon, as the last commit takes it back.
    pub(super) fn hand_over(&mut self) -> Result<()> {
        let Activity::Leading { epoch } = self.activity else { return Ok(()) };
        let shared = &self.store.shared;
        let mut queues = shared.queues.lock();
        self.chain.end_term_at(Millis::MIN);
        queues.save_progress();
        let commit = queues.tables.commit();
        drop(queues);
        shared.confirm_blocking(commit)?;
        self.setting.journal.resign(epoch).map_err(Fault::temporary)
    }
}
