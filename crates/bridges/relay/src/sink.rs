//! Where a relay takes messages.

use async_trait::async_trait;
use laterq_core::{Delivery, Settlement};

#[async_trait]
pub trait Sink: Send + Sync + 'static {
    /// Makes one attempt, within a time limit of its own: the lease is kept for as long as it takes.
    /// Calls run side by side, and are dropped if the relay is abandoned.
    async fn deliver(&self, delivery: &Delivery) -> Outcome;
}

/// An `error` is kept with the message and shown to users, so it must hold no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Delivered,
    Retry {
        error: String,
        /// Instead of the group's backoff.
        delay_ms: Option<i64>,
        /// `false` if the failure says nothing about this message, which then cannot die of it.
        spends_attempt: bool,
    },
    /// No attempt can succeed: the message becomes a dead letter.
    Reject {
        error: String,
    },
}

impl Outcome {
    /// A retry after the group's backoff.
    pub fn retry(error: impl Into<String>) -> Self {
        Self::Retry { error: error.into(), delay_ms: None, spends_attempt: true }
    }

    /// A retry after `delay_ms` that spends no attempt.
    pub fn postpone(error: impl Into<String>, delay_ms: i64) -> Self {
        Self::Retry { error: error.into(), delay_ms: Some(delay_ms), spends_attempt: false }
    }

    pub(crate) fn into_settlement(self) -> Settlement {
        match self {
            Self::Delivered => Settlement::Ack,
            Self::Retry { delay_ms, spends_attempt: false, .. } => {
                Settlement::Snooze { delay_ms: delay_ms.unwrap_or(0) }
            }
            Self::Retry { error, delay_ms, spends_attempt: true } => {
                Settlement::Nack { error: Some(error), delay_ms, dead: false }
            }
            Self::Reject { error } => {
                Settlement::Nack { error: Some(error), delay_ms: None, dead: true }
            }
        }
    }
}
