//! What a node's calls and its background tasks share.

use std::sync::atomic::{AtomicBool, Ordering};

use laterq_core::{Millis, Wake};
use laterq_remote::Watcher;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::link::Link;
use crate::notify::Outbox;
use crate::upkeep::Round;

pub(crate) struct Node {
    pub link: Link,
    pub watcher: Watcher,
    pub outbox: Outbox,
    pub round: Mutex<Round>,
    /// Whether the wakes of other nodes arrive.
    pub is_listening: AtomicBool,
    /// Asks for a pulse at once.
    pub pulse_wanted: Notify,
    pub inbox_filled: Notify,
}

impl Node {
    pub fn new(link: Link) -> Self {
        let (watcher, round, is_listening, pulse_wanted, inbox_filled) = Default::default();
        Self {
            link,
            watcher,
            outbox: Outbox::new(),
            round,
            is_listening,
            pulse_wanted,
            inbox_filled,
        }
    }

    pub fn now(&self) -> Millis {
        self.link.clock.now().millis()
    }

    /// How long an empty receive may sleep.
    pub fn horizon_ms(&self) -> i64 {
        if self.is_listening.load(Ordering::SeqCst) { HORIZON_MS } else { POLL_MS }
    }

    /// Has the receives of all nodes ask again by `at`. Beyond the horizon they do so anyway.
    pub fn wake_receives(&self, topic: &str, group: Option<&str>, at: Millis) {
        let now = self.now();
        if at <= now + HORIZON_MS + CLOCK_MARGIN_MS {
            self.watcher.wake(Wake::Receive { topic, group, at });
            self.outbox.add_receive(topic, group, at, now);
        }
    }
}

/// How often a node looks for what no wake tells it.
pub(crate) const POLL_MS: i64 = 100;

/// No receive sleeps longer, so most messages need no wake, and a lost wake costs at most this.
const HORIZON_MS: i64 = 5_000;
const CLOCK_MARGIN_MS: i64 = 1_000;
