//! A follower's side of its one connection to the leader, which all its calls share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use laterq_core::{Error, Result, Wake};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;

use crate::handshake::Stream;
use crate::node::Node;
use crate::wire::{self, Reader, ToFollower, ToLeader};

pub(crate) const PING_EVERY: Duration = Duration::from_millis(250);
/// A link on which nothing arrives for so long is given up.
pub(crate) const SILENCE: Duration = Duration::from_secs(10);

pub(crate) struct Link {
    requests: mpsc::UnboundedSender<ToLeader>,
    /// `None` once the link has ended.
    waiting: Mutex<Option<HashMap<u64, Waiting>>>,
    next_id: AtomicU64,
    /// The leader has begun the last call that it answered.
    is_served: AtomicBool,
    /// The leader's clock may have been moved.
    ping_now: Notify,
}

struct Waiting {
    sent: Instant,
    caller: oneshot::Sender<Option<Result<Bytes>>>,
}

impl Link {
    /// The link lives for as long as the future runs.
    pub fn open(stream: Stream, node: &Node) -> (Arc<Self>, impl Future<Output = ()>) {
        let (requests, mut unsent) = mpsc::unbounded_channel();
        let (next_id, is_served, ping_now) = Default::default();
        let waiting = Mutex::new(Some(HashMap::new()));
        let link = Arc::new(Self { requests, waiting, next_id, is_served, ping_now });
        let (running, (reader, mut writer)) = (Running(link.clone()), wire::split(stream));
        let run = async move {
            let mut batch = Vec::new();
            let send = async {
                while unsent.recv_many(&mut batch, 1024).await > 0
                    && writer.send(batch.drain(..)).await
                {}
            };
            let Running(link) = &running;
            tokio::select! {
                () = link.listen(reader, node) => {}
                // Replies may still be on their way.
                () = async { send.await; std::future::pending().await } => {}
                () = link.ping() => {}
            }
        };
        (link, run)
    }

    pub fn is_usable(&self) -> bool {
        self.is_served.load(Ordering::Acquire)
    }

    /// `None` if the leader has certainly not begun the call.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        arguments: &impl Serialize,
    ) -> Result<Option<T>> {
        let (id, (caller, reply)) =
            (self.next_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        let request =
            ToLeader::Call { id, method: method.into(), arguments: wire::encode(arguments) };
        match &mut *self.waiting.lock() {
            Some(waiting) => waiting.insert(id, Waiting { sent: Instant::now(), caller }),
            None => return Ok(None),
        };
        let _abandons = Pending { link: self, id };
        _ = self.requests.send(request);
        let lost =
            |_| Error::unavailable("the leader of the set was lost during the call; try again");
        reply.await.map_err(lost)?.map(|reply| wire::decode(&reply?)).transpose()
    }

    async fn listen(&self, mut reader: Reader, node: &Node) {
        while let Ok(Some(message)) = timeout(SILENCE, reader.next()).await {
            match message {
                ToFollower::Wakes(lines) => {
                    if lines.lines().any(|line| line == "*") {
                        self.ping_now.notify_one();
                    }
                    node.watcher.wake_lines(&lines);
                }
                ToFollower::Reply { id, now, reply } => {
                    let Some(Waiting { sent, caller }) = self.take(id) else { continue };
                    let has_jumped = node.clock.observe(sent, now, 0);
                    let was_served = self.is_served.swap(reply.is_some(), Ordering::AcqRel);
                    let is_back = reply.is_some() && !was_served;
                    if is_back {
                        node.route.send_modify(|_| {});
                    }
                    if is_back || has_jumped {
                        node.watcher.wake(Wake::Everything);
                    }
                    _ = caller.send(reply);
                }
            }
        }
    }

    /// Each reply brings the leader's time, and says whether it serves.
    async fn ping(&self) {
        loop {
            _ = self.call::<()>("ping", &()).await;
            let pause = if self.is_usable() { PING_EVERY } else { PING_EVERY / 10 };
            _ = timeout(pause, self.ping_now.notified()).await;
        }
    }

    fn take(&self, id: u64) -> Option<Waiting> {
        self.waiting.lock().as_mut()?.remove(&id)
    }
}

/// Fails the calls under way when the link ends.
struct Running(Arc<Link>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.is_served.store(false, Ordering::Release);
        self.0.waiting.lock().take();
    }
}

/// Tells the leader of a call that is dropped before its reply.
struct Pending<'a> {
    link: &'a Link,
    id: u64,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.link.take(self.id).is_some() {
            _ = self.link.requests.send(ToLeader::Abandon { id: self.id });
        }
    }
}
