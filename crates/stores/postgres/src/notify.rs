//! Sending wakes to the other nodes.
//!
//! NOTIFY holds a server-wide lock through its commit. So wakes are merged, and sent after the
//! change in a transaction of their own. A payload is the sender's name, then a wake a line.

use std::collections::HashMap;
use std::time::Duration;

use laterq_core::Millis;
use laterq_remote::OwnedWake;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::link::{Link, Subject};

pub(crate) struct PendingWakes {
    pub sender: String,
    waiting: Mutex<Waiting>,
    filled: Notify,
    urgent: Notify,
}

impl PendingWakes {
    pub fn new() -> Self {
        let (waiting, filled, urgent) = Default::default();
        Self { sender: format!("{:x}", fastrand::u64(..)), waiting, filled, urgent }
    }

    pub fn add_receive(&self, topic: &str, group: Option<&str>, at: Millis, now: Millis) {
        let receivers = (topic.to_owned(), group.map(str::to_owned));
        let mut waiting = self.waiting.lock();
        waiting.receives.entry(receivers).and_modify(|old| *old = at.min(*old)).or_insert(at);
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

    pub async fn keep_sending(&self, link: &Link) {
        loop {
            self.filled.notified().await;
            _ = timeout(GATHERING, self.urgent.notified()).await;
            self.send_all(link).await;
            sleep(LEAST_GAP).await;
        }
    }

    pub async fn send_all(&self, link: &Link) {
        let Waiting { receives, schedule } = std::mem::take(&mut *self.waiting.lock());
        let receives = receives.into_iter();
        let wakes: Vec<_> = receives
            .map(|((topic, group), at)| OwnedWake::Receive { topic, group, at })
            .chain(schedule.map(|at| OwnedWake::Schedules { at }))
            .collect();
        for wakes in wakes.chunks(WAKES_PER_PAYLOAD) {
            self.send(link, wakes).await;
        }
    }

    /// A failure is no loss: sleepers ask again within seconds.
    pub async fn send(&self, link: &Link, wakes: &[OwnedWake]) {
        let lines = wakes.iter().map(|wake| format!("\n{wake}"));
        let payload = self.sender.clone() + &lines.collect::<String>();
        let sql = "SELECT pg_notify('laterq', $2)";
        _ = link.query(Subject::default(), sql, &[&payload.as_str()]).await;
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
