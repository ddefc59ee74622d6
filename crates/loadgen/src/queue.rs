//! What the generator needs from a system under test.

// The generator runs on one thread, so these futures need not be `Send`.
#![allow(async_fn_in_trait)]

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, anyhow};

use crate::{Key, QueryTime};

/// How long a consumer holds what it receives: so long that no stall causes a repeat.
pub const LEASE_MS: i64 = 600_000;

/// A server that holds delayed messages in named topics.
pub trait Queue {
    type Connection: Connection;

    /// Makes a topic ready for publishing and for one group of consumers.
    async fn create(&self, topic: &str) -> Result<()>;

    async fn connect(&self, topic: &str) -> Result<Self::Connection>;

    /// The `senders` and then the `consumers` of `checkout`, who share the system's ordinary client.
    ///
    /// They send each message by itself, with [its headers](crate::order_headers), [the
    /// tag](crate::ORDER_TAG), and an id of their own by which the server drops a repeat for an
    /// hour. They receive a message that is not [intact](crate::is_order_intact) with an empty body.
    async fn callers(
        &self,
        _topic: &str,
        _senders: usize,
        _consumers: usize,
    ) -> Result<Vec<impl Connection>> {
        Err::<Vec<Self::Connection>, _>(anyhow!("this system has no client for checkout"))
    }

    /// The server's own count of the messages that wait for their due time.
    async fn scheduled(&self, topic: &str) -> Result<u64>;

    async fn delete(&self, topic: &str) -> Result<()>;

    /// How far the server's clock is ahead of this machine's.
    async fn clock_offset_us(&self) -> Result<i64> {
        Ok(0)
    }

    /// `lateness` rounds its delays to a multiple of this, for a system that offers no finer ones.
    fn delay_step_ms(&self) -> i64 {
        1
    }

    /// Times the look-ups that the system offers. It may cancel `keys`, which are all scheduled.
    async fn time_queries(&self, _topic: &str, _keys: &[Key]) -> Result<Vec<QueryTime>> {
        Ok(Vec::new())
    }
}

/// One connection to one topic. Every change is durable when its call returns.
pub trait Connection {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()>;

    /// Cancels by business key, and returns how many messages that removed.
    async fn cancel(&mut self, keys: &[Key]) -> Result<u64>;

    /// Leases up to `max` messages as soon as any is due, or none after `wait`.
    /// Calls `each` with the key, the body and the receipt of every one.
    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()>;

    /// Finishes messages, which another connection may have received. Returns how many it did.
    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64>;
}

#[derive(Debug, Clone, Copy)]
pub struct Outgoing<'a> {
    pub key: Key,
    /// A JSON object.
    pub body: &'a [u8],
    /// Since the Unix epoch, on the server's clock.
    pub due_ms: i64,
}

/// Receipts that wait for their ack, in one reused buffer.
#[derive(Debug, Default)]
pub(crate) struct Receipts {
    bytes: Vec<u8>,
    spans: Vec<std::ops::Range<usize>>,
}

impl Receipts {
    pub fn push(&mut self, receipt: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(receipt);
        self.spans.push(start..self.bytes.len());
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Acks them all, `batch` to a request, and returns how many acks counted.
    pub async fn ack(&mut self, connection: &mut impl Connection, batch: usize) -> Result<u64> {
        let mut done = 0;
        for spans in self.spans.chunks(batch) {
            let receipts: Vec<_> = spans.iter().map(|span| &self.bytes[span.clone()]).collect();
            done += connection.ack(&receipts).await?;
        }
        self.bytes.clear();
        self.spans.clear();
        Ok(done)
    }
}

/// This machine's wall clock, in microseconds since the Unix epoch.
pub fn unix_micros() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64
}
