//! Gathering concurrent publishes to one shard into one script. A lone publish never waits.
//!
//! A publish whose caller has given up is dropped, so that a Redis that hangs fills no queue.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use laterq_core::{Error, ErrorKind, Now, Result};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, oneshot};

use crate::draft::{Answer, Draft};
use crate::layout::Shard;
use crate::scripts::BATCH;

/// With two under way, Redis has the next batch at hand when it finishes one.
const SENDERS_PER_QUEUE: usize = 2;
/// A batch takes no further publish once it holds this much.
const BATCH_BYTES: usize = 1 << 20;

/// Publishes with the same name share a queue, which a few tasks send in batches.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct QueueName {
    pub topic: String,
    pub shard: Shard,
    pub create: bool,
    pub scattering: u64,
}

/// Holds a queue only while it has a sender.
#[derive(Default)]
pub struct Gatherer {
    queues: Mutex<HashMap<QueueName, Queue>>,
    /// Each sender holds it for reading.
    busy: Arc<RwLock<()>>,
}

impl Gatherer {
    /// Waits for the senders, and lets no publish in while the result is held.
    pub async fn finish(&self) -> impl Sized {
        self.busy.write().await
    }

    /// Queues a publish. `send` stores a batch at a time, and answers for each of its drafts.
    pub fn submit<Sent: Future<Output = Result<Vec<Answer>>> + Send + 'static>(
        self: &Arc<Self>,
        name: QueueName,
        now: Now,
        drafts: Vec<Draft>,
        send: impl Fn(QueueName, Now, Vec<Draft>) -> Sent + Send + 'static,
    ) -> Result<Caller> {
        let busy = self.busy.clone().try_read_owned().map_err(|_| Error::closed())?;
        let (reply, replied) = oneshot::channel();
        let bytes = drafts.iter().map(Draft::bytes).sum();
        let mut queues = self.queues.lock();
        let queue = queues.entry(name.clone()).or_default();
        queue.waiting.push_back(Waiting { drafts, bytes, now, reply });
        if queue.senders < SENDERS_PER_QUEUE {
            queue.senders += 1;
            drop(queues);
            tokio::spawn(self.clone().send_batches(name.clone(), send, busy));
        }
        Ok(Caller { gatherer: self.clone(), name, replied })
    }

    async fn send_batches<Sent: Future<Output = Result<Vec<Answer>>>>(
        self: Arc<Self>,
        name: QueueName,
        send: impl Fn(QueueName, Now, Vec<Draft>) -> Sent,
        _busy: OwnedRwLockReadGuard<()>,
    ) {
        let mut outage = None;
        loop {
            // Those that queued up behind a timeout must not each wait for their own.
            let mut batch = self.take(&name, outage.is_some());
            let Some(now) = batch.iter().map(|waiting| waiting.now).max() else { return };
            let counts: Vec<_> = batch.iter().map(|waiting| waiting.drafts.len()).collect();
            let drafts: Vec<_> = batch.iter_mut().flat_map(|it| it.drafts.drain(..)).collect();
            let answers = match outage.take() {
                Some(error) => Err(error),
                None => tokio::select! {
                    biased;
                    answers = send(name.clone(), now, drafts) => answers.inspect_err(|error| {
                        outage = (error.kind == ErrorKind::Unavailable).then(|| error.clone());
                    }),
                    () = all_gone(&mut batch) => continue,
                },
            };
            let mut answers = answers.map(Vec::into_iter);
            for (waiting, count) in batch.into_iter().zip(counts) {
                let own = answers.as_mut().map(|answers| answers.take(count).collect());
                _ = waiting.reply.send(own.map_err(|error| error.clone()));
            }
        }
    }

    /// Takes the next batch. An empty one ends the sender.
    fn take(&self, name: &QueueName, whole_queue: bool) -> Vec<Waiting> {
        let mut queues = self.queues.lock();
        let Some(queue) = queues.get_mut(name) else { return Vec::new() };
        let (mut messages, mut bytes) = (0, 0);
        let fitting = queue.waiting.iter().take_while(|waiting| {
            let fits = messages == 0 || messages + waiting.drafts.len() <= BATCH;
            let has_room = bytes < BATCH_BYTES;
            messages += waiting.drafts.len();
            bytes += waiting.bytes;
            whole_queue || fits && has_room
        });
        let count = fitting.count();
        let batch = queue.waiting.drain(..count).collect();
        queue.senders -= usize::from(count == 0);
        if queue.senders == 0 {
            queues.remove(name);
        }
        batch
    }
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Waiting>,
    senders: usize,
}

/// A publish that waits for its answers.
pub struct Caller {
    gatherer: Arc<Gatherer>,
    name: QueueName,
    replied: oneshot::Receiver<Result<Vec<Answer>>>,
}

impl Caller {
    pub async fn wait(mut self) -> Result<Vec<Answer>> {
        (&mut self.replied).await.unwrap_or_else(|_| Err(Error::closed()))
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        if self.replied.is_terminated() {
            return;
        }
        self.replied.close();
        if let Some(queue) = self.gatherer.queues.lock().get_mut(&self.name) {
            queue.waiting.retain(|waiting| !waiting.reply.is_closed());
        }
    }
}

struct Waiting {
    drafts: Vec<Draft>,
    bytes: usize,
    now: Now,
    reply: oneshot::Sender<Result<Vec<Answer>>>,
}

async fn all_gone(batch: &mut [Waiting]) {
    for waiting in batch {
        waiting.reply.closed().await;
    }
}
