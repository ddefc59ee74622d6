//! Instants and the source they come from.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Milliseconds since the Unix epoch. Durations are plain `i64`s whose names end in `_ms`.
pub type Millis = i64;

/// Once the clock is further than this behind a time it has shown, every lease and every wait for a
/// retry that began after the present starts again, with its length.
pub const CLOCK_SLACK_MS: i64 = 60_000;

/// A clock reading, finer than the model's milliseconds so that rounding never makes a message early.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Now {
    /// Microseconds since the Unix epoch.
    pub micros: i64,
}

impl Now {
    pub fn from_millis(millis: Millis) -> Self {
        Self { micros: millis * 1000 }
    }

    /// The latest due time that has been reached.
    pub fn millis(self) -> Millis {
        self.micros.div_euclid(1000)
    }

    /// The first millisecond that is at least `delay_ms` away; the current one for no delay.
    pub fn after(self, delay_ms: i64) -> Millis {
        if delay_ms <= 0 {
            return self.millis();
        }
        (self.micros + 999).div_euclid(1000).saturating_add(delay_ms)
    }
}

/// A wall clock. It may jump in either direction.
pub trait Clock: Send + Sync + 'static {
    fn now(&self) -> Now;
}

/// A change to the test clock, which keeps running afterwards.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClockMove {
    Advance { by_ms: i64 },
    Set(Millis),
}

impl ClockMove {
    /// Where the clock lands. An advance rounds as a delay does, so it reaches an equal delay.
    pub fn target(self, now: Now) -> Now {
        match self {
            Self::Advance { by_ms } => now.max(Now::from_millis(now.after(by_ms))),
            Self::Set(at) => Now::from_millis(at),
        }
    }

    /// What to add to the clock's offset. The bound leaves room for due times that can be written.
    pub fn step_micros(self, now: Now) -> Result<i64> {
        const YEAR_9000: Millis = 221_845_392_000_000;
        let target_ms = match self {
            Self::Advance { by_ms } => now.after(by_ms),
            Self::Set(at) => at,
        };
        if !(0..YEAR_9000).contains(&target_ms) {
            return Err(Error::invalid("the test clock runs only between the years 1970 and 9000"));
        }
        Ok(self.target(now).micros - now.micros)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_rounds_up_and_no_delay_is_due_at_once() {
        let now = Now { micros: 5_001 };
        assert_eq!(now.after(10), 16);
        assert_eq!(now.after(0), 5);
        assert_eq!(now.after(i64::MIN), 5);
        assert_eq!(Now { micros: 5_000 }.after(10), 15);
    }

    #[test]
    fn an_advance_reaches_an_equal_delay() {
        let now = Now { micros: 5_001 };
        let target = ClockMove::Advance { by_ms: 10 }.target(now);
        assert_eq!(target.millis(), now.after(10));
    }

    #[test]
    fn a_move_stays_within_the_calendar() {
        let step = |change: ClockMove| change.step_micros(Now::from_millis(5));
        assert_eq!(step(ClockMove::Advance { by_ms: 2 }), Ok(2_000));
        assert!(step(ClockMove::Advance { by_ms: i64::MAX }).is_err());
        assert!(step(ClockMove::Set(-1)).is_err());
    }
}
