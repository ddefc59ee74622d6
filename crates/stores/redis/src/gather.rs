//! Gathering concurrent publishes to one shard into one script. A lone publish never waits.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use laterq_core::{ErrorKind, Now, Published, Result};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, oneshot};

use crate::backend::Backend;
use crate::layout::Shard;
use crate::publish::Draft;
use crate::servers::{Effect, closed};
use crate::shard::{BATCH, Target};

/// With two under way, Redis has the next batch at hand when it finishes one.
const SENDERS_PER_LANE: usize = 2;
/// A batch takes no further publish once it holds this much.
const BATCH_BYTES: usize = 1 << 20;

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

impl Backend {
    /// The drafts are stored even if the result is dropped.
    pub fn submit(
        self: &Arc<Self>,
        topic: &str,
        shard: Shard,
        create: bool,
        now: Now,
        drafts: Vec<Draft>,
    ) -> Result<impl Future<Output = Result<Vec<Published>>> + use<>> {
        let busy = self.lanes.busy.clone().try_read_owned().map_err(|_| closed())?;
        let name = LaneName { topic: topic.to_owned(), shard, create };
        let (reply, replied) = oneshot::channel();
        let bytes = drafts.iter().map(Draft::bytes).sum();
        let mut lanes = self.lanes.lanes.lock();
        let lane = lanes.entry(name.clone()).or_default();
        lane.queue.push_back(Waiting { drafts, bytes, now, reply });
        if lane.senders < SENDERS_PER_LANE {
            lane.senders += 1;
            drop(lanes);
            tokio::spawn(self.clone().send_batches(name, busy));
        }
        Ok(async { replied.await.unwrap_or_else(|_| Err(closed())) })
    }

    async fn send_batches(self: Arc<Self>, name: LaneName, _busy: OwnedRwLockReadGuard<()>) {
        let mut outage = None;
        loop {
            // Those that queued up behind a timeout must not each wait for their own.
            let mut batch = self.lanes.take(&name, outage.is_some());
            let Some(now) = batch.iter().map(|waiting| waiting.now).max() else { return };
            let counts: Vec<_> = batch.iter().map(|waiting| waiting.drafts.len()).collect();
            let drafts: Vec<_> = batch.iter_mut().flat_map(|it| it.drafts.drain(..)).collect();
            let topic = Target::topic(&name.topic, Effect::Changes).on(name.shard);
            let target = Target { create: name.create, now: Some(now), ..topic };
            let answers = match outage.take() {
                Some(error) => Err(error),
                None => self.publish_on(target, &drafts).await.inspect_err(|error| {
                    outage = (error.kind == ErrorKind::Unavailable).then(|| error.clone());
                }),
            };
            let mut answers = answers.map(Vec::into_iter);
            for (waiting, count) in batch.into_iter().zip(counts) {
                let own = answers.as_mut().map(|answers| answers.take(count).collect());
                _ = waiting.reply.send(own.map_err(|error| error.clone()));
            }
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct LaneName {
    topic: String,
    shard: Shard,
    create: bool,
}

#[derive(Default)]
struct Lane {
    queue: VecDeque<Waiting>,
    senders: usize,
}

struct Waiting {
    drafts: Vec<Draft>,
    bytes: usize,
    now: Now,
    reply: oneshot::Sender<Result<Vec<Published>>>,
}
