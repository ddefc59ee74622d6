//! Sending wakes to the other nodes.
//!
//! NOTIFY holds a server-wide lock through its commit. So wakes are merged, and sent after the
//! change in a transaction of their own. A payload is the sender's name, then a wake a line.

use std::time::Duration;

use laterq_core::{Millis, Wake};
use laterq_remote::{OwnedWake, UnsentWakes};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::link::{Link, Subject};

pub(crate) struct PendingWakes {
    pub sender: String,
    unsent: UnsentWakes,
    filled: Notify,
    urgent: Notify,
}

impl PendingWakes {
    pub fn new() -> Self {
        let (unsent, filled, urgent) = Default::default();
        Self { sender: format!("{:x}", fastrand::u64(..)), unsent, filled, urgent }
    }

    pub fn add_receive(&self, topic: &str, group: Option<&str>, at: Millis, now: Millis) {
        self.add(Wake::Receive { topic, group, at }, now);
    }

    pub fn add_schedule(&self, at: Millis, now: Millis) {
        self.add(Wake::Schedules { at }, now);
    }

    fn add(&self, wake: Wake, now: Millis) {
        let at = self.unsent.add(wake);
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
        for wakes in self.unsent.take().chunks(WAKES_PER_PAYLOAD) {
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
