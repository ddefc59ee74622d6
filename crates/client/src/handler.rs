//! How a worker's handler says that its message is not finished.

use std::time::Duration;

use crate::error::with_causes;
use crate::retry::persist;
use crate::{Error, Group, Nack, Result, Settled, Span};

/// Well within the 32 KiB that the server keeps.
const ERROR_CHARS: usize = 4000;

/// Why a [`Worker`](crate::Worker)'s handler did not finish its message.
///
/// Any error or text converts into one that nacks, so `?` works in a handler.
#[derive(Debug)]
pub struct HandlerError(Kind);

#[derive(Debug)]
enum Kind {
    Fail(String),
    Reject(String),
    Snooze(Span),
}

impl HandlerError {
    /// The message comes back after `delay`, and no attempt is spent.
    pub fn snooze(delay: impl Into<Span>) -> Self {
        Self(Kind::Snooze(delay.into()))
    }

    /// The message becomes a dead letter at once, with `error` as its reason.
    pub fn reject(error: impl Into<String>) -> Self {
        Self(Kind::Reject(error.into()))
    }

    pub(crate) async fn report(
        self,
        group: &Group,
        receipt: &str,
        patience: Duration,
    ) -> Result<Settled> {
        let (error, dead) = match self.0 {
            Kind::Fail(error) => (error, false),
            Kind::Reject(error) => (error, true),
            Kind::Snooze(delay) => {
                match persist(patience, Error::may_pass, || group.snooze([receipt], delay.clone()))
                    .await
                {
                    // The refusal of a bad delay is best seen on the message.
                    Err(error) if error.status() == Some(400) => (error.to_string(), false),
                    result => return result,
                }
            }
        };
        let error: String = error.chars().take(ERROR_CHARS).collect();
        tracing::warn!(%error, "a handler failed");
        let nack = Nack::new().error(error).dead(dead);
        persist(patience, Error::may_pass, || group.nack([receipt], nack.clone())).await
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        Self(Kind::Fail(with_causes(&*error.into())))
    }
}
