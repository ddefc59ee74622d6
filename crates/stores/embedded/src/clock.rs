//! The store's time: a wall clock plus the test clock's offset.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::SystemTime;

use laterq_core::{Clock, ClockMove, Error, Now};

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
        let step = change.step_micros(now)?;
        Ok((change.target(now), offset.fetch_add(step, Ordering::Relaxed) + step))
    }
}
