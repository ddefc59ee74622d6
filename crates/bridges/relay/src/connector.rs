//! What a bridge needs from one kind of broker.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::time::timeout;

use crate::{Arrival, Outgoing};

/// The most messages in a batch, in either direction.
pub const BATCH_MESSAGES: usize = 2_000;
/// A source ends a batch once it holds this many bytes, and prefetches about as many more.
pub const INTAKE_BYTES: usize = 4 << 20;

/// The next message of a batch, if it is at hand. A source's first batch waits a moment for each,
/// so that it holds the cancels of a backlog together with their messages.
pub async fn at_hand<T>(next: impl Future<Output = T>, is_first_batch: bool) -> Option<T> {
    if is_first_batch {
        return timeout(Duration::from_millis(50), next).await.ok();
    }
    next.now_or_never()
}

/// Opens connections. After an [`Outage`] the bridge drops that connection and asks for another.
/// It also does that when a call takes too long, so no call needs a time limit of its own.
#[async_trait]
pub trait Connector: Send + Sync + 'static {
    /// Called only if the bridge has an intake, on the node whose turn it is. `position` is the
    /// last [`Source::position`] that was stored, or empty.
    ///
    /// The reader before may be frozen with its connection open. The source must not give what
    /// comes after the messages that such a connection holds.
    async fn source(&self, position: &str) -> Result<Box<dyn Source>, Outage>;

    /// Called only if the bridge has targets.
    async fn target(&self) -> Result<Box<dyn Target>, Outage>;

    /// Why the broker could have no target of this name, or it would lead back to the intake.
    /// Such as `is too long; shorten it to 255 bytes`.
    fn check_target(&self, name: &str) -> Result<(), String>;

    /// The [`Recurring::name`](crate::Recurring::name) that a cancel of `key` deletes too.
    fn schedule_of(&self, _key: &str) -> Option<String> {
        None
    }
}

/// A connection to the intake. `fetch` and `acknowledge` alternate, so the client should prefetch
/// the next batch meanwhile. What is unacknowledged when it is dropped must arrive again, unless it
/// lies before the stored position.
#[async_trait]
pub trait Source: Send {
    /// Waits for one message, and adds those that are at hand, in the broker's order. An entry is
    /// `Err` with the reason if it cannot be read. After a few seconds without a message the batch
    /// is empty, which tells an idle intake from a stuck one.
    ///
    /// The call is dropped only before [`close`](Self::close), or with the source.
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage>;

    /// What the next reader needs to go on after the first `taken` entries of the last batch. It is
    /// stored in one write with them.
    fn position(&self, _taken: usize) -> String {
        String::new()
    }

    /// Puts entries of the last batch among the dead letters, and waits for the broker to confirm.
    async fn refuse(&mut self, refusals: &[Refusal]) -> Result<(), Outage>;

    /// Each entry of the last batch is durable in laterq, or has been refused.
    async fn acknowledge(&mut self) -> Result<(), Outage>;

    /// Says goodbye at a shutdown, so that the last acknowledgement arrives.
    async fn close(&mut self) {}
}

/// A connection for due messages. One batch is under way at a time, which keeps their order.
#[async_trait]
pub trait Target: Send {
    /// Sends the batch in order, waits for the broker's confirmations, and sets each
    /// [`Outgoing::outcome`].
    ///
    /// A message left without an outcome is sent again and spends no attempt. So one that itself
    /// causes the outage must get an outcome, or it would hold up the rest for ever.
    async fn send(&mut self, batch: &mut [Outgoing]) -> Result<(), Outage>;

    /// Returns if the connection dies while it is idle. Must be cancel-safe.
    async fn lost(&mut self) -> Outage;
}

/// Why a connection is of no more use. It is logged and shown, so it must hold no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outage(pub String);

impl Outage {
    pub fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }
}

impl<E: std::error::Error> From<E> for Outage {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

/// A message of a batch that laterq did not take.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// Its index in the batch.
    pub index: usize,
    /// For the header [`ERROR`](crate::header::ERROR).
    pub reason: String,
}
