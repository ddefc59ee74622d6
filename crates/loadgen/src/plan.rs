//! The workloads and their sizes.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Workload {
    /// Publish in batches, with delays from 10 minutes to 30 days
    Publish,
    /// Publish one message per request, on 64 connections
    Single,
    /// Receive and ack messages that all fall due in the same millisecond
    Burst,
    /// Publish with one delay, cancel 80% by key, receive and ack the rest
    Orders,
    /// The same as a shop does it: single calls through the Rust client, on top of a backlog
    Checkout,
    /// Measure how late 2,000 messages a second arrive, on top of a backlog
    Lateness,
    /// Fill a topic with scheduled messages, then time look-ups in it
    Backlog,
}

/// One run of one workload.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Plan {
    pub workload: Workload,
    /// `checkout` goes by time, so there it is only a guess at the number of orders.
    pub messages: u64,
    /// Far-off messages that `lateness` and `checkout` schedule first.
    pub backlog: u64,
    /// In `checkout`, the callers that share one client.
    pub connections: usize,
    /// Messages, keys or receipts per request.
    pub batch: usize,
    pub body_bytes: usize,
    /// How long nothing may arrive, once all is due, before the rest counts as lost.
    pub patience: Duration,
    /// From a send of `checkout` to its due time. All its other times are in proportion to this.
    pub order_delay: Duration,
}

impl Plan {
    /// For a backlog that would take too long to fill with the standard bodies.
    pub const SMALL_BODY_BYTES: usize = 64;

    /// The workload at its standard size.
    pub fn standard(workload: Workload) -> Self {
        let (messages, connections, batch) = match workload {
            Workload::Publish => (2_000_000, 4, 100),
            Workload::Single => (500_000, 64, 1),
            Workload::Checkout => (1_000_000, 256, 100),
            Workload::Lateness => (40_000, 4, 100),
            Workload::Burst | Workload::Orders | Workload::Backlog => (1_000_000, 4, 100),
        };
        let patience = Duration::from_secs(10);
        Self {
            workload,
            messages,
            backlog: if workload == Workload::Checkout { 10_000_000 } else { 1_000_000 },
            connections,
            batch,
            body_bytes: 256,
            patience,
            order_delay: Duration::from_secs(6),
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
