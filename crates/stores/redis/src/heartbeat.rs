//! The tasks that keep a node in step: following the store's clock, and hearing its wakes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use laterq_core::{Result, Wake};
use laterq_redis_conn::Node;
use redis::Value;
use redis::aio::{PubSub, PubSubSink, PubSubStream};
use tokio::time::{sleep, timeout};

use crate::backend::Backend;
use crate::errors::to_error;

const BEAT: Duration = Duration::from_secs(1);
/// Asking who the primaries are takes a new connection, so it is not done on every beat.
const BEATS_PER_REFRESH: u64 = 3;
const RESUBSCRIBE_PAUSE: Duration = Duration::from_millis(200);

pub struct Subscription {
    node: Node,
    connection: PubSub,
}

impl Backend {
    pub async fn beat(self: Arc<Self>) {
        let mut is_away = false;
        for beat in 1_u64.. {
            sleep(BEAT).await;
            if beat.is_multiple_of(BEATS_PER_REFRESH) {
                // If nobody answers, the primaries that are known may still serve.
                _ = self.servers.link.refresh().await;
            }
            let followed = self.follow_clock().await;
            let was_away = std::mem::replace(&mut is_away, followed.is_err());
            match followed {
                Err(error) if !was_away => tracing::warn!(%error, "the store is away"),
                Ok(_) if was_away => {
                    tracing::info!("the store is back");
                    self.watcher.wake(Wake::Everything);
                }
                Ok(true) => self.watcher.wake(Wake::Everything),
                Ok(false) | Err(_) => {}
            }
        }
    }

    /// On a cluster every node hears every channel, so one subscription is enough.
    pub async fn subscribe(&self) -> Result<Subscription> {
        let link = &self.servers.link;
        let node = link.primary(self.servers.catalog_key()).await.map_err(to_error)?;
        let connection = link.subscribe(&node, &self.servers.channel).await.map_err(to_error)?;
        Ok(Subscription { node, connection })
    }

    pub async fn listen(self: Arc<Self>, mut subscription: Subscription) {
        loop {
            let (sink, stream) = subscription.connection.split();
            tokio::select! {
                () = self.pass_on(stream) => {}
                () = self.while_sound(&subscription.node, sink) => {}
            }
            subscription = loop {
                sleep(RESUBSCRIBE_PAUSE).await;
                if let Ok(subscription) = self.subscribe().await {
                    break subscription;
                }
            };
            self.watcher.wake(Wake::Everything);
        }
    }

    async fn pass_on(&self, mut stream: PubSubStream) {
        while let Some(message) = stream.next().await {
            let lines = String::from_utf8_lossy(message.get_payload_bytes());
            if lines == "*" {
                // The test clock may have been moved. If this fails, the next beat sees the jump.
                _ = self.follow_clock().await;
            }
            self.watcher.wake_lines(&lines);
        }
    }

    /// Ends when the node has gone silent or been replaced.
    async fn while_sound(&self, node: &Node, mut sink: PubSubSink) {
        let link = &self.servers.link;
        loop {
            sleep(BEAT).await;
            let pinged = timeout(link.address().timeout(), sink.ping::<Value>()).await;
            let primary = link.primary(self.servers.catalog_key()).await;
            if !matches!(pinged, Ok(Ok(_))) || primary.is_ok_and(|primary| primary != *node) {
                return;
            }
        }
    }
}
