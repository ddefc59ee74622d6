//! A journal in the place of the log's files: frames that each name the one before.
//!
//! The files still follow each other, empty, since they give each run its age.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use laterq_core::journal::{Frame, Journal, Place};
use laterq_core::{Clock, Millis};
use parking_lot::Mutex;

use crate::codec::mix;
use crate::fault::{Fault, Result};

pub(crate) struct Chain {
    journal: Arc<dyn Journal>,
    steady: Arc<dyn Clock>,
    state: Mutex<State>,
    /// By the steady clock. Until then, no other node can lead.
    term_ends_at: AtomicI64,
}

struct State {
    /// The last frame that has been confirmed, or on a follower applied.
    place: Place,
    /// The last frame that the runs hold.
    saved: Place,
    /// The last frame of each log file that has not become runs yet.
    file_ends: BTreeMap<u64, Place>,
    role: Role,
}

#[derive(Clone, Copy)]
pub(crate) enum Role {
    /// It has all that was confirmed by this time of the store's.
    Follower {
        as_of: Millis,
    },
    Leader {
        epoch: u64,
    },
}

impl Chain {
    pub fn new(journal: Arc<dyn Journal>, steady: Arc<dyn Clock>, saved: Place) -> Self {
        let role = Role::Follower { as_of: 0 };
        let state = Mutex::new(State { place: saved, saved, file_ends: BTreeMap::new(), role });
        Self { journal, steady, state, term_ends_at: AtomicI64::new(Millis::MIN) }
    }

    pub fn place(&self) -> Place {
        self.state.lock().place
    }

    pub fn saved(&self) -> Place {
        self.state.lock().saved
    }

    pub fn role(&self) -> Role {
        self.state.lock().role
    }

    pub fn set_role(&self, role: Role) {
        self.state.lock().role = role;
    }

    pub fn end_term_at(&self, steady_ms: Millis) {
        self.term_ends_at.store(steady_ms, Ordering::Release);
    }

    pub fn is_in_term(&self) -> bool {
        self.steady.now().millis() < self.term_ends_at.load(Ordering::Acquire)
    }

    /// After a fault the same payload must be given again, as the journal may have it.
    pub(super) fn append(&self, payload: &[u8]) -> Result<()> {
        let State { place: previous, role, .. } = *self.state.lock();
        let Role::Leader { epoch } = role else { unreachable!("a follower writes no rows") };
        let frame = Frame { place: next(previous, payload), payload: payload.to_vec() };
        if !self.journal.append(epoch, previous, &frame).map_err(Fault::temporary)? {
            // Whether it was deposed or the journal was put back is for the member to find out.
            return Err(Fault::temporary("the journal has refused this node's write"));
        }
        self.state.lock().place = frame.place;
        Ok(())
    }

    pub fn is_next(&self, frame: &Frame) -> bool {
        frame.place == next(self.place(), &frame.payload)
    }

    pub fn note_applied(&self, frame: &Frame) {
        self.state.lock().place = frame.place;
    }

    pub(super) fn note_end_of_file(&self, log: u64) {
        let state = &mut *self.state.lock();
        state.file_ends.insert(log, state.place);
    }

    /// A file from before the start has no frame, and ends where the runs do.
    pub fn end_of_file(&self, log: u64) -> Place {
        let state = self.state.lock();
        state.file_ends.get(&log).copied().unwrap_or(state.saved)
    }

    pub fn note_flushed(&self, log: u64) {
        let state = &mut *self.state.lock();
        state.saved = state.file_ends.remove(&log).unwrap_or(state.saved);
    }
}

fn next(previous: Place, payload: &[u8]) -> Place {
    let frame = previous.frame + 1;
    let words = [frame, payload.len() as u64, crc32fast::hash(payload).into()];
    Place { frame, checksum: words.into_iter().fold(previous.checksum, mix) }
}
