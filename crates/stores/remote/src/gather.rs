//! Gathering concurrent calls of one kind into one call to the server. A lone call never waits.
//!
//! A call whose caller has given up is dropped, so that a server that hangs fills no queue.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;

use laterq_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, oneshot};

/// With two under way, the server has the next batch at hand when it finishes one.
const SENDERS_PER_QUEUE: usize = 2;
/// A batch takes no further call once it holds this much.
const BATCH_BYTES: usize = 1 << 20;

/// Calls with the same name share a queue, which a few tasks send in batches. A batch fails as a
/// whole, so the name holds all for which the server could refuse one call and not another.
pub trait QueueName: Clone + Eq + Hash + Send + Sync + 'static {
    type Entry: Send + 'static;
    type Answer: Send + 'static;

    /// Only a call that has more by itself makes a larger batch.
    const BATCH_ENTRIES: usize;
    /// Whether a batch that is `Unavailable` fails the calls behind it too, so that they do not each
    /// wait for a timeout of their own.
    const SHARES_OUTAGE: bool = false;

    fn bytes(entry: &Self::Entry) -> usize;
}

/// Holds a queue only while it has a sender.
pub struct Gatherer<Name: QueueName> {
    queues: Mutex<HashMap<Name, Queue<Name>>>,
    /// Each sender holds it for reading.
    busy: Arc<RwLock<()>>,
}

impl<Name: QueueName> Default for Gatherer<Name> {
    fn default() -> Self {
        Self { queues: Mutex::default(), busy: Arc::default() }
    }
}

impl<Name: QueueName> Gatherer<Name> {
    /// Waits for the senders, and lets no call in while the result is held.
    pub async fn finish(&self) -> impl Sized {
        self.busy.write().await
    }

    /// Queues a call. `send` takes a batch at a time, and answers for each of its entries.
    pub fn submit<Sent: Future<Output = Result<Vec<Name::Answer>>> + Send + 'static>(
        self: &Arc<Self>,
        name: Name,
        entries: Vec<Name::Entry>,
        send: impl Fn(Name, Vec<Name::Entry>) -> Sent + Send + 'static,
    ) -> Result<Caller<Name>> {
        let busy = self.busy.clone().try_read_owned().map_err(|_| Error::closed())?;
        let (reply, replied) = oneshot::channel();
        let bytes = entries.iter().map(Name::bytes).sum();
        let mut queues = self.queues.lock();
        let queue =
            queues.entry(name.clone()).or_insert(Queue { waiting: VecDeque::new(), senders: 0 });
        queue.waiting.push_back(Waiting { entries, bytes, reply });
        if queue.senders < SENDERS_PER_QUEUE {
            queue.senders += 1;
            drop(queues);
            tokio::spawn(self.clone().send_batches(name.clone(), send, busy));
        }
        Ok(Caller { gatherer: self.clone(), name, replied })
    }

    async fn send_batches<Sent: Future<Output = Result<Vec<Name::Answer>>>>(
        self: Arc<Self>,
        name: Name,
        send: impl Fn(Name, Vec<Name::Entry>) -> Sent,
        _busy: OwnedRwLockReadGuard<()>,
    ) {
        let mut outage = None;
        loop {
            let mut batch = self.take(&name, outage.is_some());
            if batch.is_empty() {
                return;
            }
            let counts: Vec<_> = batch.iter().map(|waiting| waiting.entries.len()).collect();
            let entries: Vec<_> = batch.iter_mut().flat_map(|it| it.entries.drain(..)).collect();
            let answers = match outage.take() {
                Some(error) => Err(error),
                None => tokio::select! {
                    biased;
                    answers = send(name.clone(), entries) => answers.inspect_err(|error| {
                        let is_shared = Name::SHARES_OUTAGE && error.kind == ErrorKind::Unavailable;
                        outage = is_shared.then(|| error.clone());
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
    fn take(&self, name: &Name, whole_queue: bool) -> Vec<Waiting<Name>> {
        let mut queues = self.queues.lock();
        let Some(queue) = queues.get_mut(name) else { return Vec::new() };
        let (mut entries, mut bytes) = (0, 0);
        let fitting = queue.waiting.iter().take_while(|waiting| {
            let fits = entries == 0 || entries + waiting.entries.len() <= Name::BATCH_ENTRIES;
            let has_room = bytes < BATCH_BYTES;
            entries += waiting.entries.len();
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

struct Queue<Name: QueueName> {
    waiting: VecDeque<Waiting<Name>>,
    senders: usize,
}

/// A call that waits for its answers.
pub struct Caller<Name: QueueName> {
    gatherer: Arc<Gatherer<Name>>,
    name: Name,
    replied: oneshot::Receiver<Result<Vec<Name::Answer>>>,
}

impl<Name: QueueName> Caller<Name> {
    pub async fn wait(mut self) -> Result<Vec<Name::Answer>> {
        (&mut self.replied).await.unwrap_or_else(|_| Err(Error::closed()))
    }
}

impl<Name: QueueName> Drop for Caller<Name> {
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

struct Waiting<Name: QueueName> {
    entries: Vec<Name::Entry>,
    bytes: usize,
    reply: oneshot::Sender<Result<Vec<Name::Answer>>>,
}

async fn all_gone<Name: QueueName>(batch: &mut [Waiting<Name>]) {
    for waiting in batch {
        waiting.reply.closed().await;
    }
}
