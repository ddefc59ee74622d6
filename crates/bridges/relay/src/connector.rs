//! What a bridge needs from one kind of broker.

use async_trait::async_trait;

use crate::{Arrival, Outgoing};

/// The most messages in a batch, in either direction.
pub const BATCH_MESSAGES: usize = 2_000;
/// A source ends a batch once it holds this many bytes.
pub const BATCH_BYTES: usize = 16 << 20;

/// Opens connections. After an [`Outage`] the bridge drops that connection and asks for another.
#[async_trait]
pub trait Connector: Send + Sync + 'static {
    /// Called only if the bridge has an intake. The bridge limits how long it may take.
    async fn source(&self) -> Result<Box<dyn Source>, Outage>;

    /// Called only if the bridge has targets. The bridge limits how long it may take.
    async fn target(&self) -> Result<Box<dyn Target>, Outage>;

    /// Why the broker could have no target of this name, or it would lead back to the intake.
    /// Such as `is too long; shorten it to 255 bytes`.
    fn check_target(&self, name: &str) -> Result<(), String>;

    /// The [`Recurring::name`](crate::Recurring::name) that a cancel of `key` deletes too.
    fn schedule_of(&self, _key: &str) -> Option<String> {
        None
    }
}

/// A connection to the intake. `fetch` and `settle` alternate, so the client should prefetch the
/// next batch meanwhile. What is unsettled when it is dropped must arrive again.
#[async_trait]
pub trait Source: Send {
    /// Waits for one message, and adds those that are at hand, in the broker's order. An entry is
    /// `Err` with the reason if it cannot be read. The batch may be empty.
    ///
    /// The call is dropped only before [`close`](Self::close).
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage>;

    /// The last batch is durable in laterq, but for `refusals`, which are in order. Puts those in the
    /// dead-letter place, waits for the broker to confirm that, and then acknowledges the batch.
    async fn settle(&mut self, refusals: &[Refusal]) -> Result<(), Outage>;

    /// Called every second while a batch waits for the store. It must not wait long.
    async fn keep_alive(&mut self) -> Result<(), Outage> {
        Ok(())
    }

    /// Says goodbye at a shutdown, so that the last acknowledgement arrives.
    async fn close(&mut self) {}
}

/// A connection for due messages. One batch is under way at a time, which keeps their order.
#[async_trait]
pub trait Target: Send {
    /// Sends the batch in order, waits for the broker's confirmations, and sets each
    /// [`Outgoing::outcome`]. It must end when the connection dies, by heartbeat or time limit.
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
    /// Its place in the batch.
    pub index: usize,
    /// For the header [`ERROR`](crate::header::ERROR).
    pub reason: String,
}
