//! What a bridge tells the log and the metrics.

use laterq_engine::Engine;
use parking_lot::Mutex;

use crate::{BridgeSettings, Outcome, Refusal};

/// The parts of a bridge, each of which can fail alone.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Intake,
    Target,
    Writing,
    Reading,
}

const SIDES: [&str; 4] = ["intake", "target", "writing to the store", "reading from the store"];

pub(crate) struct Status {
    name: String,
    /// By [`Side`].
    states: Mutex<[State; 4]>,
}

#[derive(PartialEq)]
enum State {
    Connecting,
    Working,
    Failing(String),
}

impl Status {
    pub fn new(_engine: &Engine, settings: &BridgeSettings) -> Self {
        let first = |is_used| if is_used { State::Connecting } else { State::Working };
        let states = [settings.intake.is_some(), settings.has_targets(), false, false].map(first);
        Self { name: settings.name.clone(), states: Mutex::new(states) }
    }

    pub fn working(&self, side: Side) {
        if self.change(side, State::Working) {
            tracing::info!(
                bridge = self.name,
                side = SIDES[side as usize],
                "a bridge is connected"
            );
        }
    }

    /// A cause that persists is logged once.
    pub fn failing(&self, side: Side, cause: &str) {
        if self.change(side, State::Failing(cause.to_owned())) {
            let side = SIDES[side as usize];
            tracing::warn!(bridge = self.name, side, cause, "a bridge is interrupted; retrying");
        }
    }

    pub fn is_failing(&self, side: Side) -> bool {
        matches!(self.states.lock()[side as usize], State::Failing(_))
    }

    /// A batch of `size` messages was acknowledged at the intake.
    pub fn taken(&self, _size: usize, refusals: &[Refusal]) {
        if let Some(Refusal { reason, .. }) = refusals.first() {
            let count = refusals.len();
            tracing::warn!(bridge = self.name, count, reason, "a bridge refused messages");
        }
    }

    pub fn answered<'a>(&self, _outcomes: impl IntoIterator<Item = &'a Outcome>) {}

    /// Whether the state is a new one.
    fn change(&self, side: Side, state: State) -> bool {
        let mut states = self.states.lock();
        if states[side as usize] == state {
            return false;
        }
        states[side as usize] = state;
        true
    }
}
