//! Hearing the wakes of the other nodes.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use laterq_core::Wake;
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;

use crate::connection::Failure;
use crate::hosts::Hosts;
use crate::node::Node;

impl Node {
    /// While the connection is down, receives poll.
    pub async fn keep_listening(self: Arc<Self>) {
        let Some(hosts) = &self.link.settings.listen else { return };
        let mut has_warned = false;
        loop {
            let Err(cause) = self.listen(hosts).await;
            let was_listening = self.set_listening(false);
            if was_listening || !std::mem::replace(&mut has_warned, true) {
                let error = self.link.failure(&cause);
                tracing::warn!(%error, "cannot LISTEN; polling until that works again");
            }
            sleep(if was_listening { QUICK_RETRY } else { REPEAT_EVERY }).await;
        }
    }

    async fn listen(&self, hosts: &Hosts) -> Result<Infallible, Failure> {
        let mut connection = hosts.connect().await?;
        let hear = async {
            while let Some(payload) = connection.notifications.recv().await {
                self.hear(&payload);
            }
        };
        tokio::select! {
            () = hear => Err(Failure::Unreachable("the connection ended".into())),
            failed = self.subscribe(&connection.client) => failed,
        }
    }

    /// Repeats the LISTEN as a heartbeat, as a connection that is cut off is merely silent.
    async fn subscribe(&self, client: &Client) -> Result<Infallible, Failure> {
        let sql = format!("LISTEN \"{}\"", self.link.settings.schema);
        loop {
            let answer = timeout(PATIENCE, client.batch_execute(&sql)).await;
            answer.map_err(|_| Failure::Silence(PATIENCE))??;
            self.set_listening(true);
            sleep(REPEAT_EVERY).await;
        }
    }

    fn hear(&self, payload: &str) {
        let Some((sender, wakes)) = payload.split_once('\n') else { return };
        if sender != self.pending_wakes.sender {
            if wakes == "*" {
                // The test clock has moved.
                self.heartbeat_wanted.notify_one();
            }
            self.watcher.wake_lines(wakes);
        }
    }

    /// Returns the state before. After a change, wakes may have been missed.
    fn set_listening(&self, is_listening: bool) -> bool {
        let was_listening = self.is_listening.swap(is_listening, Ordering::SeqCst);
        if was_listening != is_listening {
            self.watcher.wake(Wake::Everything);
        }
        was_listening
    }
}

const REPEAT_EVERY: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(5);
const QUICK_RETRY: Duration = Duration::from_millis(100);
