//! Which ticks have had their message, so that a clock that steps back does not repeat them.

use laterq_core::{HOUR_MS, Millis};
use serde::{Deserialize, Serialize};

const MAX_RUNS: usize = 8;

/// How long a schedule waits, at most, for a clock that was put back to pass what it has sent.
const MAX_STANDSTILL_MS: i64 = HOUR_MS;

/// The latest runs of adjoining ticks, each as its first and last, in the order they were sent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Sent(Vec<(Millis, Millis)>);

impl Sent {
    pub fn latest(&self) -> Option<Millis> {
        self.0.last().map(|&(_, last)| last)
    }

    pub fn times(&self) -> impl Iterator<Item = Millis> {
        self.0.iter().flat_map(|&(first, last)| [first, last])
    }

    pub fn record(&mut self, tick: Millis, adjoins_latest: bool) {
        match self.0.last_mut() {
            Some((_, last)) if adjoins_latest => *last = tick,
            _ => self.0.push((tick, tick)),
        }
        if self.0.len() > MAX_RUNS {
            self.0.remove(0);
        }
    }

    /// The last tick of a run that holds `tick`.
    pub fn run_end(&self, tick: Millis) -> Option<Millis> {
        self.0.iter().find(|&&(first, last)| (first..=last).contains(&tick)).map(|&(_, last)| last)
    }

    /// Forgets what was sent by a clock that, seen from `now`, was plainly wrong.
    pub fn forget_far_ahead(&mut self, now: Millis) {
        self.0.retain(|&(_, last)| last <= now + MAX_STANDSTILL_MS);
    }
}
