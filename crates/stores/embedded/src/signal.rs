//! Waking a background thread.

use std::time::Instant;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Signal {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    #[default]
    Quiet,
    Raised,
    Stopped,
}

impl Signal {
    pub fn raise(&self) {
        self.set(State::Raised);
    }

    /// Ends this wait and all later ones.
    pub fn stop(&self) {
        self.set(State::Stopped);
    }

    /// Sleeps until the signal is raised, and lowers it.
    pub fn wait(&self, deadline: Option<Instant>) {
        let mut state = self.state.lock();
        let is_quiet = |state: &mut State| *state == State::Quiet;
        match deadline {
            Some(deadline) => _ = self.changed.wait_while_until(&mut state, is_quiet, deadline),
            None => self.changed.wait_while(&mut state, is_quiet),
        }
        if *state == State::Raised {
            *state = State::Quiet;
        }
    }

    fn set(&self, new: State) {
        let mut state = self.state.lock();
        *state = new.max(*state);
        self.changed.notify_all();
    }
}
