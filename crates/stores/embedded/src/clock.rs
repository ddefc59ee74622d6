//! The store's time, which is a wall clock plus the test clock's offset, and its sources.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Instant, SystemTime};

use laterq_core::{Clock, ClockMove, Error, Now};

use crate::fault;
use crate::queue::clock_offset;
use crate::tables::Tables;

/// The time since its start, which never jumps.
pub(crate) struct SteadyClock(pub Instant);

impl Clock for SteadyClock {
    fn now(&self) -> Now {
        Now { micros: self.0.elapsed().as_micros() as i64 }
    }
}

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
    pub fn new(source: Arc<dyn Clock>, is_test_clock: bool) -> Self {
        Self { source, offset_micros: is_test_clock.then(AtomicI64::default) }
    }

    pub fn now(&self) -> Now {
        let offset = self.offset_micros.as_ref().map_or(0, |offset| offset.load(Ordering::Relaxed));
        Now { micros: self.source.now().micros + offset }
    }

    /// Takes the offset that the tables hold, which on a follower the leader has written.
    pub fn load_offset(&self, tables: &Tables) -> fault::Result<()> {
        if let Some(offset) = &self.offset_micros {
            offset.store(clock_offset(tables)?, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Returns where the clock has landed, and its new offset.
    pub fn shift(&self, change: ClockMove, now: Now) -> Result<(Now, i64), Error> {
        let offset = self.offset_micros.as_ref().ok_or_else(Error::no_test_clock)?;
        let step = change.step_micros(now)?;
        Ok((change.target(now), offset.fetch_add(step, Ordering::Relaxed) + step))
    }
}
