//! How a consumer waits where the server cannot wake it.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use laterq_loadgen::unix_micros;

use crate::options::Options;

/// Nothing tells a consumer of a newly published earlier message, so it looks again this often.
/// No workload's delay is nearly so short, so this adds no lateness.
const LONGEST_SLEEP_US: i64 = 50_000;

#[derive(Clone, Copy)]
pub struct Polling {
    ahead_us: i64,
}

impl Polling {
    /// Where lateness is not the point, a consumer leaves the CPU to the server.
    pub const THRIFTY: Self = Self { ahead_us: 0 };

    pub fn new(options: &Options) -> Self {
        Self { ahead_us: options.redis_poll_ahead.into() }
    }

    /// Sleeps until it is time to ask again, or says that the deadline has passed.
    pub async fn sleep(self, next_due_ms: Option<i64>, deadline_us: i64) -> Result<bool> {
        let now_us = unix_micros();
        let ask_again_us = next_due_ms.map_or(deadline_us, |due_ms| due_ms * 1000 - self.ahead_us);
        let sleep_us = (ask_again_us.min(deadline_us) - now_us).min(LONGEST_SLEEP_US);
        if sleep_us > 0 {
            // Tokio's sleep rounds up to a millisecond, which would count as the peer's lateness.
            let sleep = Duration::from_micros(sleep_us as u64);
            tokio::task::spawn_blocking(move || std::thread::sleep(sleep)).await?;
        }
        Ok(now_us < deadline_us)
    }
}

impl fmt::Display for Polling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "consumers poll from {} µs before a due time", self.ahead_us)
    }
}
