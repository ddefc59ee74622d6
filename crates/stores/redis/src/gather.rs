//! Gathering concurrent publishes to one shard into one script. A lone publish never waits.
//!
//! A publish whose caller has given up is dropped, so that a Redis that hangs fills no queue.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use laterq_core::{Error, ErrorKind, Now, Published, Result};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, oneshot};

use crate::draft::Draft;
use crate::layout::Shard;
use crate::scripts::BATCH;

/// With two under way, Redis has the next batch at hand when it finishes one.
const SENDERS_PER_LANE: usize = 2;
/// A batch takes no further publish once it holds this much.
const BATCH_BYTES: usize = 1 << 20;

/// Publishes with the same name share a *lane*: a queue, and the tasks that send it in batches.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LaneName {
    pub topic: String,
    pub shard: Shard,
    pub create: bool,
}

/// Holds a lane only while it has a sender.
#[derive(Default)]
pub struct Lanes {
    lanes: Mutex<HashMap<LaneName, Lane>>,
    /// Each sender holds it for reading.
    busy: Arc<RwLock<()>>,
}

impl Lanes {
    /// Waits for the senders, and lets no publish in while the result is held.
    pub async fn finish(&self) -> impl Sized {
        self.busy.write().await
    }

    /// Queues a publish. `send` stores a batch at a time, and answers for each of its drafts.
    pub fn submit<Sent: Future<Output = Result<Vec<Published>>> + Send + 'static>(
        self: &Arc<Self>,
        name: LaneName,
        now: Now,
        drafts: Vec<Draft>,
        send: impl Fn(LaneName, Now, Vec<Draft>) -> Sent + Send + 'static,
    ) -> Result<Caller> {
        let busy = self.busy.clone().try_read_owned().map_err(|_| Error::closed())?;
        let (reply, replied) = oneshot::channel();
        let bytes = drafts.iter().map(Draft::bytes).sum();
        let mut lanes = self.lanes.lock();
        let lane = lanes.entry(name.clone()).or_default();
        lane.queue.push_back(Waiting { drafts, bytes, now, reply });
        if lane.senders < SENDERS_PER_LANE {
            lane.senders += 1;
            drop(lanes);
            tokio::spawn(self.clone().send_batches(name.clone(), send, busy));
        }
        Ok(Caller { lanes: self.clone(), name, replied })
    }

    async fn send_batches<Sent: Future<Output = Result<Vec<Published>>>>(
        self: Arc<Self>,
        name: LaneName,
        send: impl Fn(LaneName, Now, Vec<Draft>) -> Sent,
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
    fn take(&self, name: &LaneName, whole_queue: bool) -> Vec<Waiting> {
        let mut lanes = self.lanes.lock();
        let Some(lane) = lanes.get_mut(name) else { return Vec::new() };
        let (mut messages, mut bytes) = (0, 0);
        let fitting = lane.queue.iter().take_while(|waiting| {
            let fits = messages == 0 || messages + waiting.drafts.len() <= BATCH;
            let has_room = bytes < BATCH_BYTES;
            messages += waiting.drafts.len();
            bytes += waiting.bytes;
            whole_queue || fits && has_room
        });
        let count = fitting.count();
        let batch = lane.queue.drain(..count).collect();
        lane.senders -= usize::from(count == 0);
        if lane.senders == 0 {
            lanes.remove(name);
        }
        batch
    }
}

#[derive(Default)]
struct Lane {
    queue: VecDeque<Waiting>,
    senders: usize,
}

/// A publish that waits for its answers.
pub struct Caller {
    lanes: Arc<Lanes>,
    name: LaneName,
    replied: oneshot::Receiver<Result<Vec<Published>>>,
}

impl Caller {
    pub async fn wait(mut self) -> Result<Vec<Published>> {
        (&mut self.replied).await.unwrap_or_else(|_| Err(Error::closed()))
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        if self.replied.is_terminated() {
            return;
        }
        self.replied.close();
        if let Some(lane) = self.lanes.lanes.lock().get_mut(&self.name) {
            lane.queue.retain(|waiting| !waiting.reply.is_closed());
        }
    }
}

struct Waiting {
    drafts: Vec<Draft>,
    bytes: usize,
    now: Now,
    reply: oneshot::Sender<Result<Vec<Published>>>,
}

async fn all_gone(batch: &mut [Waiting]) {
    for waiting in batch {
        waiting.reply.closed().await;
    }
}
