//! Holding a reply back until all that it reports is as safe as the level says.
//!
//! A commit can be seen before it is synced or replicated: if it waited for neither, or if its wait
//! was cancelled. A later commit that does wait covers it. Changes have one of their own, and all
//! other replies share the next that the heartbeat makes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use laterq_core::Millis;
use tokio::sync::{Notify, watch};

/// How far ahead each confirmation puts the horizon. It is also the longest wait after a crash.
pub(crate) const HORIZON: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Confirmations {
    /// How many have been asked for.
    pub asked: AtomicU64,
    pub wanted: Notify,
    /// `None` before the first, and once the store is closed.
    pub latest: watch::Sender<Option<Confirmed>>,
}

/// What a call of `laterq.confirm` has made sure of.
#[derive(Clone)]
pub(crate) struct Confirmed {
    /// `asked` when it began.
    pub answers: u64,
    pub began: Instant,
    pub epoch: i64,
    /// A message up to this time stays due through a crash or a failover.
    pub horizon: Millis,
    /// The transactions that it may have missed, as `laterq.is_recent` takes them.
    pub recent: Arc<str>,
    /// Whether commits wait for a standby.
    pub has_standby: bool,
}
