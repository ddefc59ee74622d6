//! Applying the journal's frames, and seeing when the lead is free.

use laterq_core::Millis;
use laterq_core::journal::{Frame, Lead};

use super::{Activity, Member, TAKEOVER_MS};
use crate::admission::Load;
use crate::fault::{Fault, Result};
use crate::log::Role;
use crate::packing::unpack;

const READ_BYTES: usize = 2 << 20;
/// Longer pauses make fewer and larger reads.
const PAUSE_MS: i64 = 50;
/// Time makes garbage too, and a follower has no upkeep to say when.
const GARBAGE_EVERY_MS: i64 = 30_000;

#[derive(Default)]
pub(super) struct Following {
    /// With the steady time since which it has been seen unchanged.
    lead: Option<(Lead, Millis)>,
    goal: Option<Goal>,
    /// By the steady clock: the survey whose goal it has last reached, and the next look for garbage.
    pub caught_up_at: Option<Millis>,
    garbage_at: Millis,
    /// `None` until it has caught up for the first time.
    pub lag_ms: Option<i64>,
}

/// The journal's last frame at some survey.
#[derive(Clone, Copy)]
struct Goal {
    frame: u64,
    as_of: Millis,
    steady_ms: Millis,
}

/// What a read has come to.
pub(super) enum Read {
    Applied {
        bytes: usize,
    },
    NoRoom,
    /// The next frame has been trimmed.
    Gap,
}

impl Following {
    pub fn note(&mut self, lead: Lead, last: u64, as_of: Millis, steady_ms: Millis) {
        if self.lead.as_ref().is_none_or(|(known, _)| *known != lead) {
            self.lead = Some((lead, steady_ms));
        }
        let is_behind = self.goal.is_some();
        self.lag_ms = self.caught_up_at.map(|at| if is_behind { steady_ms - at } else { 0 });
        self.goal.get_or_insert(Goal { frame: last, as_of, steady_ms });
    }

    /// A journal that has failed may have forgotten renewals, and has kept the leader from making them.
    pub fn forget_lead(&mut self) {
        self.lead = None;
    }

    fn free_lead(&self, steady_ms: Millis) -> Option<Lead> {
        let (lead, since) = self.lead.as_ref().filter(|_| self.goal.is_none())?;
        (lead.url.is_none() || steady_ms - since >= TAKEOVER_MS).then(|| lead.clone())
    }
}

impl Member {
    pub(super) fn follow(&mut self) -> Result<i64> {
        let bytes = match self.read()? {
            Read::Applied { bytes } => bytes,
            Read::NoRoom => return Ok(PAUSE_MS),
            Read::Gap => return Ok(self.begin_copy()),
        };
        let (now, shared) = (self.steady_ms(), &self.store.shared);
        let Activity::Following(following) = &mut self.activity else { return Ok(0) };
        if let Some(goal) = following.goal.take_if(|goal| goal.frame <= self.chain.place().frame) {
            following.caught_up_at = Some(goal.steady_ms);
            let as_of = goal.as_of.min(shared.clock.now().millis());
            self.chain.set_role(Role::Follower { as_of });
        }
        if now >= following.garbage_at {
            following.garbage_at = now + GARBAGE_EVERY_MS;
            shared.merge_signal.raise();
        }
        match following.free_lead(now) {
            Some(lead) => {
                following.forget_lead();
                self.take_lead(&lead).map(|()| 0)
            }
            None => Ok(if bytes < READ_BYTES { PAUSE_MS } else { 0 }),
        }
    }

    pub(super) fn read(&mut self) -> Result<Read> {
        let after = self.chain.place().frame;
        if after < self.charter.origin.frame {
            return Ok(Read::Gap);
        }
        if !self.has_room() {
            return Ok(Read::NoRoom);
        }
        let frames = self.setting.journal.read(after, READ_BYTES).map_err(Fault::temporary)?;
        for frame in &frames {
            let number = frame.place.frame;
            if number > self.chain.place().frame + 1 {
                return Ok(Read::Gap);
            }
            if !self.chain.is_next(frame) || number == self.seen.frame && frame.place != self.seen {
                return Err(self.strand(&format!("has a frame {number} of another history")));
            }
            self.apply(frame)?;
        }
        self.progress_at = self.steady_ms();
        Ok(Read::Applied { bytes: frames.iter().map(|frame| frame.payload.len()).sum() })
    }

    /// On a full disk it goes on while it can, since only further frames make garbage.
    fn has_room(&self) -> bool {
        let shared = &self.store.shared;
        let has_room = |load| shared.has_room(&shared.queues.lock(), "", load);
        has_room(Load::Growing(0)).or_else(|_| has_room(Load::Consuming)).unwrap_or(false)
    }

    fn apply(&self, frame: &Frame) -> Result<()> {
        let (shared, entries) = (&self.store.shared, unpack(&frame.payload)?);
        let mut queues = shared.queues.lock();
        // A file that has just ended must be noted with its own last frame.
        while !shared.log.is_idle() {
            drop(queues);
            shared.write_log()?;
            queues = shared.queues.lock();
        }
        let tables = &mut queues.tables;
        let was_empty = tables.active_since.is_none();
        tables.replay(&entries)?;
        self.chain.note_applied(frame);
        shared.clock.load_offset(tables)?;
        let is_full = tables.active_bytes() >= tables.memtable_bytes();
        if is_full {
            tables.rotate();
        }
        if is_full || was_empty {
            shared.flush_signal.raise();
        }
        Ok(())
    }
}
