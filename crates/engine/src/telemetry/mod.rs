//! What this node has seen happen, for the metrics and the console.
//!
//! Nothing ticks: figures move when a request does, so an idle node stays idle.

mod bridge;
mod exposition;
mod history;
mod lateness;
mod scrape;
mod traffic;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use laterq_core::{Delivery, Now, Settlement};
use parking_lot::Mutex;

pub use bridge::{BridgeCounts, BridgeEvent, BridgeMeter, BridgeReport, LinkState, Side};
pub use history::{HISTORY_SECONDS, Sample};
pub use lateness::Lateness;
pub(crate) use scrape::{Backlog, Scrape, StoreFigures};
pub use traffic::Flow;

use history::History;
use traffic::{Traffic, bounded_entry};

/// Later topics share the label `(other)`, and have no history of their own.
const METERED_TOPICS: usize = 500;

#[derive(Default)]
pub struct Telemetry {
    meters: Mutex<Meters>,
    bridges: Mutex<Vec<Weak<BridgeMeter>>>,
}

impl Telemetry {
    /// Shows a bridge for as long as the meter is held.
    pub fn bridge(&self, name: &str, kind: &'static str, topic: &str) -> Arc<BridgeMeter> {
        let meter = Arc::new(BridgeMeter::new(name, kind, topic));
        let mut bridges = self.bridges.lock();
        bridges.retain(|bridge| bridge.strong_count() > 0);
        bridges.push(Arc::downgrade(&meter));
        meter
    }

    /// In the order in which they were started.
    pub fn bridges(&self) -> Vec<BridgeReport> {
        self.bridges.lock().iter().filter_map(|bridge| Some(bridge.upgrade()?.report())).collect()
    }

    /// One sample for each of the last [`HISTORY_SECONDS`] whole seconds before `now`, oldest first,
    /// of one topic or (`None`) of all.
    pub fn history(&self, topic: Option<&str>, now: Now) -> Vec<Sample> {
        let meters = self.meters.lock();
        let history = match topic {
            None => Some(&meters.all),
            Some(topic) => meters.topics.get(topic).map(|meter| &meter.history),
        };
        history.unwrap_or(&History::default()).samples(now)
    }

    pub(crate) fn traffic(&self) -> Vec<(String, Traffic)> {
        let topics = &self.meters.lock().topics;
        topics.iter().map(|(name, meter)| (name.clone(), meter.traffic.clone())).collect()
    }

    pub(crate) fn published(&self, topic: &str, messages: u64, now: Now) {
        self.record(topic, None, Flow { published: messages, ..Flow::default() }, &[], now);
    }

    pub(crate) fn cancelled(&self, topic: &str, messages: u64, now: Now) {
        self.record(topic, None, Flow { cancelled: messages, ..Flow::default() }, &[], now);
    }

    pub(crate) fn delivered(&self, topic: &str, group: &str, deliveries: &[Delivery], now: Now) {
        let retried = deliveries.iter().filter(|delivery| delivery.attempt > 1).count() as u64;
        let flow = Flow { delivered: deliveries.len() as u64, retried, ..Flow::default() };
        self.record(topic, Some(group), flow, deliveries, now);
    }

    pub(crate) fn settled(&self, topic: &str, group: &str, how: &Settlement, done: u64, now: Now) {
        let flow = match how {
            Settlement::Ack => Flow { acked: done, ..Flow::default() },
            Settlement::Nack { .. } => Flow { nacked: done, ..Flow::default() },
            Settlement::Snooze { .. } | Settlement::Extend { .. } => return,
        };
        self.record(topic, Some(group), flow, &[], now);
    }

    /// Frees a deleted topic's meter.
    pub(crate) fn forget(&self, topic: &str) {
        self.meters.lock().topics.remove(topic);
    }

    fn record(&self, topic: &str, group: Option<&str>, flow: Flow, out: &[Delivery], now: Now) {
        if flow == Flow::default() {
            return;
        }
        let Meters { all, topics } = &mut *self.meters.lock();
        let meter = bounded_entry(topics, topic, METERED_TOPICS);
        let delays = lateness::of_first_attempts(out, now);
        meter.traffic.add(group, flow, delays.clone());
        meter.history.add(now, flow, delays.clone());
        all.add(now, flow, delays);
    }
}

#[derive(Default)]
struct Meters {
    all: History,
    topics: BTreeMap<String, TopicMeter>,
}

#[derive(Default)]
struct TopicMeter {
    traffic: Traffic,
    history: History,
}
