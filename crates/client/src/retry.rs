//! Repeating a call that may succeed later.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use tokio::time::{Instant, sleep};

use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Repeats `call` after each failure that may pass, until `patience` is over.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    may_pass: fn(&Error) -> bool,
    mut call: impl FnMut() -> F,
) -> Result<T> {
    let (started, mut backoff) = (Instant::now(), Backoff::new());
    let left = || patience.saturating_sub(started.elapsed());
    loop {
        match call().await {
            Err(error) if may_pass(&error) && error.retry_after() < left() => {
                backoff.pause(error.retry_after(), left()).await;
            }
            result => return result,
        }
    }
}

/// Reads a `Retry-After`, which is seconds or a date. Anything else asks for no wait.
pub(crate) fn retry_after(header: &str) -> Duration {
    let wait = if !header.is_empty() && header.bytes().all(|byte| byte.is_ascii_digit()) {
        Some(header.parse().map_or(Duration::MAX, Duration::from_secs))
    } else {
        let date = DateTimeParser::new().parse_timestamp(header).ok();
        date.and_then(|date| date.duration_since(Timestamp::now()).try_into().ok())
    };
    wait.unwrap_or_default().min(LONGEST_RETRY_AFTER)
}

/// Pauses that double, and that differ between clients which failed together.
pub(crate) struct Backoff(Duration);

impl Backoff {
    pub fn new() -> Self {
        Self(FIRST_PAUSE)
    }

    pub async fn pause(&mut self, retry_after: Duration, at_most: Duration) {
        let pause = retry_after + self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
        sleep(pause.min(at_most)).await;
    }
}
