//! The store's time: a wall clock plus the test clock's offset.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::SystemTime;

use laterq_core::{Clock, ClockMove, Error, Millis, Now};

/// From 1970 to the year 9000, which leaves room for due times that can still be written down.
const TEST_CLOCK_RANGE: std::ops::Range<Millis> = 0..221_845_392_000_000;

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Now {
        Now { micros: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64 }
    }
}

pub(crate) struct StoreClock {
    source: Arc<dyn Clock>,
    /// `None` without a test clock.
    offset_micros: Option<AtomicI64>,
}

impl StoreClock {
    pub fn new(source: Arc<dyn Clock>, offset_micros: Option<i64>) -> Self {
        Self { source, offset_micros: offset_micros.map(AtomicI64::new) }
    }

    pub fn now(&self) -> Now {
        let offset = self.offset_micros.as_ref().map_or(0, |offset| offset.load(Ordering::Relaxed));
        Now { micros: self.source.now().micros + offset }
    }

    /// Returns where the clock has landed, and its new offset.
    pub fn shift(&self, change: ClockMove, now: Now) -> Result<(Now, i64), Error> {
        let offset = self.offset_micros.as_ref().ok_or_else(Error::no_test_clock)?;
        let target_ms = match change {
            ClockMove::Advance { by_ms } => now.after(by_ms),
            ClockMove::Set(at) => at,
        };
        if !TEST_CLOCK_RANGE.contains(&target_ms) {
            return Err(Error::invalid("the test clock runs only between the years 1970 and 9000"));
        }
        let target = change.target(now);
        let step = target.micros - now.micros;
        Ok((target, offset.fetch_add(step, Ordering::Relaxed) + step))
    }
}
