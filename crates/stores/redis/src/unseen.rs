//! The receives that failed or were dropped, whose leases no consumer has seen.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;

use crate::layout::Shard;
use crate::record::Serial;

/// The first receives of an outage are the ones that may have reached Redis. The leases of any
/// beyond this many run out as usual.
const MOST_DOUBTS: usize = 4096;

pub struct Unseen {
    /// It begins at random, so that no two nodes name a lease alike.
    next_lease: AtomicU64,
    pub doubts: Mutex<VecDeque<Doubt>>,
}

impl Default for Unseen {
    fn default() -> Self {
        let next_lease = fastrand::u64(..).into();
        Self { next_lease, doubts: Mutex::default() }
    }
}

impl Unseen {
    pub fn claim<'a>(&'a self, topic: &'a str, group: &'a str, shard: Shard) -> Claim<'a> {
        let [_, lease @ ..] = self.next_lease.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        Claim { unseen: Some(self), topic, group, shard, lease }
    }
}

/// What one script may lease. It is taken back if this is dropped without being kept.
pub struct Claim<'a> {
    pub lease: Serial,
    unseen: Option<&'a Unseen>,
    topic: &'a str,
    group: &'a str,
    shard: Shard,
}

impl Claim<'_> {
    pub fn keep(mut self) {
        self.unseen = None;
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Some(mut doubts) = self.unseen.map(|unseen| unseen.doubts.lock()) else { return };
        if doubts.len() < MOST_DOUBTS {
            let (topic, group) = (self.topic.to_owned(), self.group.to_owned());
            let (shard, lease) = (self.shard, self.lease);
            doubts.push_back(Doubt { topic, group, shard, lease, first_look: None });
        }
    }
}

/// A receive that may have taken leases.
pub struct Doubt {
    pub topic: String,
    pub group: String,
    pub shard: Shard,
    pub lease: Serial,
    pub first_look: Option<Instant>,
}
