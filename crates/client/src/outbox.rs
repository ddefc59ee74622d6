//! Gathering concurrent sends into batches, and repeating them safely.
//!
//! One request per topic is under way at a time. That keeps the order of the sends, and lets a
//! batch grow with the load without a timer.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use laterq_api::Publish;
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use crate::reply::origin;
use crate::retry::{Backoff, persist};
use crate::transport::Route;
use crate::{Error, IfExists, Message, PublishOutcome, Published, Result};

const BATCH_MESSAGES: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;
/// About what a message takes beside its body.
const FIELD_BYTES: usize = 160;

/// The sends of one client.
pub(crate) struct Outbox {
    /// By the topic's path. A topic has an entry for as long as it has a [`Turn`].
    queues: Mutex<HashMap<String, VecDeque<Waiting>>>,
    retry_for: Duration,
    timeout: Duration,
    dedup_prefix: String,
    dedup_count: AtomicU64,
}

impl Outbox {
    pub fn new(retry_for: Duration, timeout: Duration) -> Arc<Self> {
        // Its keys come from the operating system.
        let random = RandomState::new();
        let dedup_prefix = format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1));
        let (queues, dedup_count) = Default::default();
        Arc::new(Self { queues, retry_for, timeout, dedup_prefix, dedup_count })
    }

    pub async fn send(self: &Arc<Self>, topic: &Route, message: Message) -> Result<Published> {
        let (url, mut message) = (topic.url()?, message.0);
        let creates = self.identify(&mut message);
        let body_bytes = message.body.as_ref().map_or(0, |body| body.get().len());
        let mut json = Vec::with_capacity(body_bytes + FIELD_BYTES);
        serde_json::to_writer(&mut json, &message).map_err(Error::invalid)?;
        drop(message);
        let (reply, answer) = oneshot::channel();
        let waiting = Waiting { json, reply, since: Instant::now(), runtime: Handle::current() };
        if self.enqueue(url.path(), waiting) {
            let (path, route) = (url.path().to_owned(), self.route(topic));
            tokio::spawn(Turn::new(self.clone(), path, route, &Handle::current()).take());
        }
        match timeout(self.timeout.saturating_add(self.retry_for), answer).await {
            Ok(Ok(result)) => result.map(|published| own_repeat_as_created(published, creates)),
            Ok(Err(abandoned)) => {
                Err(Error::NoAnswer { url: origin(url), source: abandoned.into() })
            }
            Err(elapsed) => Err(Error::NoAnswer { url: origin(url), source: elapsed.into() }),
        }
    }

    /// The caller's own batch is one request, which stands or falls whole.
    pub async fn send_batch(&self, topic: &Route, messages: &[Message]) -> Result<Vec<Published>> {
        let route = self.route(topic);
        let messages = messages.iter().map(|message| &message.0);
        if self.retry_for.is_zero() {
            let messages: Vec<_> = messages.collect();
            return route.post(&messages).await;
        }
        let mut messages: Vec<_> = messages.cloned().collect();
        let creates: Vec<_> = messages.iter_mut().map(|message| self.identify(message)).collect();
        let published: Vec<Published> =
            persist(self.retry_for, Error::is_retryable, || route.post(&messages)).await?;
        let pairs = published.into_iter().zip(creates);
        Ok(pairs.map(|(published, creates)| own_repeat_as_created(published, creates)).collect())
    }

    fn route(&self, topic: &Route) -> Route {
        topic.join("messages").retried_for(self.retry_for)
    }

    /// Makes a message safe to repeat. True if a `duplicate` can then only mean `created`.
    fn identify(&self, message: &mut Publish) -> bool {
        if self.retry_for.is_zero() || message.dedup_id.is_some() {
            return false;
        }
        let number = self.dedup_count.fetch_add(1, Ordering::Relaxed);
        message.dedup_id = Some(format!("{}{number:x}", self.dedup_prefix));
        matches!(message.if_exists, None | Some(IfExists::Add))
    }

    /// True if the topic was idle, so that the caller must start a turn.
    fn enqueue(&self, path: &str, waiting: Waiting) -> bool {
        let mut queues = self.queues();
        if let Some(queue) = queues.get_mut(path) {
            // While the server is away, callers that gave up would pile up here.
            forget_those_who_left(queue);
            queue.push_back(waiting);
            return false;
        }
        queues.insert(path.to_owned(), [waiting].into());
        true
    }

    fn queues(&self) -> MutexGuard<'_, HashMap<String, VecDeque<Waiting>>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Leaves out the messages.
impl fmt::Debug for Outbox {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Outbox").field("retry_for", &self.retry_for).finish_non_exhaustive()
    }
}

struct Waiting {
    json: Vec<u8>,
    reply: oneshot::Sender<Result<Published>>,
    since: Instant,
    /// The caller's, which runs for as long as the caller waits. Another caller's may not.
    runtime: Handle,
}

/// The right to send a topic's next batch. It is passed on when dropped, also by a runtime that ends.
struct Turn {
    outbox: Arc<Outbox>,
    path: String,
    route: Route,
    /// The runtime that this turn was given to, until it has been seen to work.
    untried: Option<runtime::Id>,
}

impl Turn {
    fn new(outbox: Arc<Outbox>, path: String, route: Route, runtime: &Handle) -> Self {
        Self { outbox, path, route, untried: Some(runtime.id()) }
    }

    async fn take(mut self) {
        self.untried = None;
        // The callers that the last batch answered get to join this one.
        tokio::task::yield_now().await;
        let (mut parts, mut backoff) = (vec![self.next_batch()], Backoff::new());
        while let Some(mut part) = parts.pop() {
            part.retain(|waiting| !waiting.reply.is_closed());
            match self.post(&mut part).await {
                None => {}
                Some(Ok(published)) => {
                    for (waiting, published) in part.into_iter().zip(published) {
                        _ = waiting.reply.send(Ok(published));
                    }
                }
                // Nothing was stored, and the fault may be one message's.
                Some(Err(error)) if part.len() > 1 && matches!(error.status(), Some(400 | 413)) => {
                    parts.push(part.split_off(part.len() / 2));
                    parts.push(part);
                }
                Some(Err(error)) => {
                    let patience =
                        if error.is_retryable() { self.outbox.retry_for } else { Duration::ZERO };
                    let left = |waiting: &Waiting| patience.saturating_sub(waiting.since.elapsed());
                    let retry_after = error.retry_after();
                    let (failed, again): (Vec<_>, Vec<_>) =
                        part.into_iter().partition(|waiting| left(waiting) <= retry_after);
                    fail(failed, error);
                    if let Some(oldest) = again.first() {
                        backoff.pause(retry_after, left(oldest)).await;
                        parts.push(again);
                    }
                }
            }
        }
    }

    fn next_batch(&self) -> Vec<Waiting> {
        let mut queues = self.outbox.queues();
        let Some(queue) = queues.get_mut(&self.path) else { return Vec::new() };
        let mut bytes = 0;
        let fitting = queue.iter().take(BATCH_MESSAGES).take_while(|waiting| {
            bytes += waiting.json.len() + 1;
            bytes < BATCH_BYTES
        });
        let count = fitting.count().max(1).min(queue.len());
        queue.drain(..count).collect()
    }

    /// `None` once nobody waits for the answer: a dead connection must not hold up later sends.
    async fn post(&self, part: &mut [Waiting]) -> Option<Result<Vec<Published>>> {
        let is_one = part.len() == 1;
        let json = if is_one { part[0].json.clone() } else { array(part) };
        let request = async {
            if is_one {
                // As an object, so that a refusal names no index.
                Ok(vec![self.route.post_json(json).await?])
            } else {
                self.route.post_json(json).await
            }
        };
        let all_left = async {
            for waiting in part {
                waiting.reply.closed().await;
            }
        };
        tokio::select! {
            biased;
            () = all_left => None,
            result = request => Some(result),
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut queues = self.outbox.queues();
        let Some(queue) = queues.get_mut(&self.path) else { return };
        // A runtime that is ending drops each new turn unstarted, so its callers cannot have one.
        if let Some(ending) = self.untried {
            queue.retain(|waiting| waiting.runtime.id() != ending);
        }
        forget_those_who_left(queue);
        let Some(runtime) = queue.front().map(|next| next.runtime.clone()) else {
            queues.remove(&self.path);
            return;
        };
        drop(queues);
        let path = std::mem::take(&mut self.path);
        runtime.spawn(Self::new(self.outbox.clone(), path, self.route.clone(), &runtime).take());
    }
}

fn forget_those_who_left(queue: &mut VecDeque<Waiting>) {
    while queue.pop_front_if(|first| first.reply.is_closed()).is_some() {}
}

fn array(part: &[Waiting]) -> Vec<u8> {
    let mut json = Vec::with_capacity(part.iter().map(|one| one.json.len() + 1).sum::<usize>() + 1);
    for waiting in part {
        json.push(if json.is_empty() { b'[' } else { b',' });
        json.extend_from_slice(&waiting.json);
    }
    json.push(b']');
    json
}

fn fail(mut failed: Vec<Waiting>, error: Error) {
    let Some(last) = failed.pop() else { return };
    for waiting in failed {
        _ = waiting.reply.send(Err(error.copy()));
    }
    _ = last.reply.send(Err(error));
}

fn own_repeat_as_created(mut published: Published, creates: bool) -> Published {
    if creates && published.outcome == PublishOutcome::Duplicate {
        published.outcome = PublishOutcome::Created;
    }
    published
}
