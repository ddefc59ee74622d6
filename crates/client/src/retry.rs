//! Repeating a call that may succeed later.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::Result;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Repeats `call` after each retryable failure, until `patience` has passed.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    mut call: impl FnMut() -> F,
) -> Result<T> {
    let (started, mut backoff) = (Instant::now(), Backoff::new());
    loop {
        match call().await {
            Err(error) if error.is_retryable() && started.elapsed() < patience => {
                backoff.pause(patience.saturating_sub(started.elapsed())).await;
            }
            result => return result,
        }
    }
}

/// Pauses that double, and that differ between clients which failed together.
pub(crate) struct Backoff(Duration);

impl Backoff {
    pub fn new() -> Self {
        Self(FIRST_PAUSE)
    }

    pub async fn pause(&mut self, at_most: Duration) {
        let pause = self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
        sleep(pause.min(at_most)).await;
    }
}
