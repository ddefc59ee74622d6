//! How long a bridge waits for a broker.
//!
//! A broker can keep a connection alive and still never answer, as when a queue has lost its leader.
//! The node would then keep its leases and do nothing, so every call has a limit.

use std::time::Duration;

use tokio::time::timeout;

use crate::Outage;

/// A call gets the limit once more for this many bytes, so that a large batch passes a slow link.
const BYTES_PER_LIMIT: f64 = 2e6;

#[derive(Clone, Copy)]
pub(crate) struct TimeLimit(pub Duration);

impl TimeLimit {
    pub const DEFAULT: Self = Self(Duration::from_secs(30));

    /// It is at least doubled, as a client gives up on a message sooner, and says why.
    pub fn for_sending(self, bytes: usize) -> Self {
        Self(self.0.mul_f64(2.0 + bytes as f64 / BYTES_PER_LIMIT))
    }

    /// `what` completes "the broker does not answer ...".
    pub async fn bound<T>(
        self,
        what: &str,
        call: impl Future<Output = Result<T, Outage>>,
    ) -> Result<T, Outage> {
        let silence = |_| Err(Outage(format!("the broker does not answer {what}")));
        timeout(self.0, call).await.unwrap_or_else(silence)
    }
}
