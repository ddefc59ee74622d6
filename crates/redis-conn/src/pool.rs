//! Connections that serve one caller at a time.
//!
//! A caller that gives up closes its connection, so nothing that it has sent stays in memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Node;
use crate::dial::Connection;

/// Load balancers drop a connection that is idle for longer, and some do so without a sign.
const LONGEST_IDLE: Duration = Duration::from_secs(50);
/// A connection's buffers never shrink, so this bounds those of the idle ones together.
const IDLE_BYTES: usize = 12 << 20;

pub struct Pool {
    size: usize,
    permits: Mutex<HashMap<Node, Arc<Semaphore>>>,
    idle: Mutex<Vec<(Instant, Pooled)>>,
}

pub struct Pooled {
    pub connection: Connection,
    /// The most that it has carried for one caller.
    pub peak_bytes: usize,
}

impl Pool {
    /// `size` is the most connections to each node.
    pub fn new(size: usize) -> Self {
        Self { size, permits: Mutex::default(), idle: Mutex::default() }
    }

    /// Waits for the right to use or make one connection.
    pub async fn enter(&self, node: &Node) -> Option<OwnedSemaphorePermit> {
        let new = || Arc::new(Semaphore::new(self.size));
        let permits = self.permits.lock().entry(node.clone()).or_insert_with(new).clone();
        permits.acquire_owned().await.ok()
    }

    pub fn take(&self, node: &Node) -> Option<Pooled> {
        let mut idle = self.idle.lock();
        idle.retain(|(since, it)| it.connection.is_open() && since.elapsed() < LONGEST_IDLE);
        let latest = idle.iter().rposition(|(_, it)| it.connection.node == *node)?;
        Some(idle.remove(latest).1)
    }

    pub fn put_back(&self, pooled: Pooled) {
        let mut idle = self.idle.lock();
        let kept_bytes: usize = idle.iter().map(|(_, it)| it.peak_bytes).sum();
        if kept_bytes + pooled.peak_bytes <= IDLE_BYTES {
            idle.push((Instant::now(), pooled));
        }
    }

    pub fn close_idle(&self, node: &Node) {
        self.idle.lock().retain(|(_, it)| it.connection.node != *node);
    }
}
