//! Sending wakes to the other nodes.
//!
//! NOTIFY holds a server-wide lock through its commit. So wakes are merged, and sent after the
//! change in a transaction of their own. A payload is the sender's name, then a wake a line.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::Millis;
use laterq_remote::OwnedWake;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::link::About;
use crate::node::Node;

pub(crate) struct Outbox {
    pub sender: String,
    waiting: Mutex<Waiting>,
    filled: Notify,
    urgent: Notify,
}

impl Outbox {
    pub fn new() -> Self {
        let (waiting, filled, urgent) = Default::default();
        Self { sender: format!("{:x}", fastrand::u64(..)), waiting, filled, urgent }
    }

    pub fn add_receive(&self, topic: &str, group: Option<&str>, at: Millis, now: Millis) {
        let subject = (topic.to_owned(), group.map(str::to_owned));
        let mut waiting = self.waiting.lock();
        waiting.receives.entry(subject).and_modify(|old| *old = at.min(*old)).or_insert(at);
        self.announce(at, now);
    }

    pub fn add_schedule(&self, at: Millis, now: Millis) {
        let mut waiting = self.waiting.lock();
        waiting.schedule = Some(waiting.schedule.map_or(at, |old| old.min(at)));
        self.announce(at, now);
    }

    fn announce(&self, at: Millis, now: Millis) {
        self.filled.notify_one();
        if at < now + 2 * GATHERING.as_millis() as i64 {
            self.urgent.notify_one();
        }
    }
}

impl Node {
    pub async fn keep_notifying(self: Arc<Self>) {
        loop {
            self.outbox.filled.notified().await;
            _ = timeout(GATHERING, self.outbox.urgent.notified()).await;
            self.send_outbox().await;
            sleep(LEAST_GAP).await;
        }
    }

    pub async fn send_outbox(&self) {
        let Waiting { receives, schedule } = std::mem::take(&mut *self.outbox.waiting.lock());
        let receives = receives.into_iter();
        let wakes: Vec<_> = receives
            .map(|((topic, group), at)| OwnedWake::Receive { topic, group, at })
            .chain(schedule.map(|at| OwnedWake::Schedules { at }))
            .collect();
        for wakes in wakes.chunks(WAKES_PER_PAYLOAD) {
            self.notify(wakes).await;
        }
    }

    /// A failure is no loss: sleepers ask again at their horizon.
    pub async fn notify(&self, wakes: &[OwnedWake]) {
        let lines = wakes.iter().map(|wake| format!("\n{wake}"));
        let payload = self.outbox.sender.clone() + &lines.collect::<String>();
        let sql = "SELECT pg_notify('laterq', $2)";
        _ = self.link.query(About::default(), sql, &[&payload.as_str()]).await;
    }
}

/// How long a wake that is not needed yet waits for others.
const GATHERING: Duration = Duration::from_millis(25);
const LEAST_GAP: Duration = Duration::from_millis(1);
/// So many with the longest names stay under the server's 8,000 bytes.
const WAKES_PER_PAYLOAD: usize = 18;

#[derive(Default)]
struct Waiting {
    receives: HashMap<(String, Option<String>), Millis>,
    schedule: Option<Millis>,
}
