//! Hearing the wakes of the other nodes.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use laterq_core::{Error, Result, Wake};
use tokio::time::{sleep, timeout};
use tokio_postgres::{AsyncMessage, Client, Config};

use crate::node::Node;

impl Node {
    /// While the connection is down, receives poll.
    pub async fn keep_listening(self: Arc<Self>, config: Config) {
        let mut has_warned = false;
        loop {
            let Err(error) = self.listen(&config).await;
            let was_listening = self.set_listening(false);
            if was_listening || !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(%error, "cannot LISTEN; polling until that works again");
            }
            sleep(if was_listening { QUICK_RETRY } else { HEARTBEAT }).await;
        }
    }

    async fn listen(&self, config: &Config) -> Result<std::convert::Infallible> {
        let link = &self.link;
        let connected = timeout(PATIENCE, config.connect(link.settings.tls.clone())).await;
        let connected = connected.map_err(|_| link.silence(PATIENCE))?;
        let (client, mut connection) = connected.map_err(|cause| link.failure(&cause))?;
        let hear = async {
            while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message? {
                    self.hear(notification.payload());
                }
            }
            Ok(())
        };
        tokio::select! {
            ended = hear => Err(match ended {
                Ok(()) => Error::unavailable("the connection ended"),
                Err(cause) => link.failure(&cause),
            }),
            failed = self.subscribe(&client) => failed,
        }
    }

    /// Repeats the LISTEN as a heartbeat, as a connection that is cut off is merely silent.
    async fn subscribe(&self, client: &Client) -> Result<std::convert::Infallible> {
        let sql = format!("LISTEN \"{}\"", self.link.settings.schema);
        loop {
            let answer = timeout(PATIENCE, client.batch_execute(&sql)).await;
            answer
                .map_err(|_| self.link.silence(PATIENCE))?
                .map_err(|it| self.link.failure(&it))?;
            self.set_listening(true);
            sleep(HEARTBEAT).await;
        }
    }

    fn hear(&self, payload: &str) {
        let Some((sender, wakes)) = payload.split_once('\n') else { return };
        if sender != self.outbox.sender {
            if wakes == "*" {
                // The test clock has moved.
                self.pulse_wanted.notify_one();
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

const HEARTBEAT: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(5);
const QUICK_RETRY: Duration = Duration::from_millis(100);
