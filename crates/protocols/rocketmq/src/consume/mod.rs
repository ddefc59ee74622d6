//! The consumers of one connection.
//!
//! Every request changes the ledgers before the next is read, so a commit counts before the
//! close that follows it.

mod group;
mod ledger;
mod offsets;
mod pop;
mod popping;
mod pull;
mod pulling;
mod queue;
mod reader;
mod registry;
mod replay;
mod retry;
mod seek;
mod selector;
mod settings;
mod start;
mod subscribers;
mod subscription;
mod take;
mod window;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use laterq_engine::{Caller, Charge, Engine, Priority};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub(crate) use pop::{Pop, Popped, Popper};
use queue::{GroupQueue, Lock};
use reader::Reader;
pub(crate) use registry::Registry;
pub(crate) use replay::replayed_group;
pub(crate) use retry::failed;
pub(crate) use selector::Selector;
pub(crate) use settings::DEFAULT_ATTEMPTS;
pub(crate) use start::StartAt;
pub(crate) use subscription::{Heartbeat, check_subscription};
pub(crate) use window::{LEASE_BYTES, LEASE_MS, MAX_SILENCE, RENEW_EVERY};
use window::{WINDOW_BYTES, Window};

use crate::answer::Answer;
use crate::names;
use crate::outgoing::MAX_IN_FLIGHT;
use crate::queues::QUEUES;
use crate::refusal::{Refusal, Result};
use crate::status;
use crate::wire::{Reply, Request};

/// With their retry topics, that is room for 512 subscriptions.
const MAX_WINDOWS: usize = MAX_IN_FLIGHT / 4;
/// In the Java client 5, the request to unregister can overtake the last commit.
const LAST_COMMIT_WAIT: Duration = Duration::from_millis(500);
/// A name in a set, beside its text.
const NAME_BYTES: usize = 128;

/// How a client has shown that it consumes in a group.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Manner {
    /// It has asked for its share of the queues.
    Sharing,
    /// It has pulled from an offset of its own choice. Such a client asks for its share all the same.
    Choosing,
}

pub(crate) struct Consumers {
    engine: Engine,
    registry: Arc<Registry>,
    store_host: SocketAddr,
    heartbeat: Heartbeat,
    /// By group, as the client spells it.
    manners: HashMap<String, (Manner, Charge)>,
    windows: HashMap<GroupQueue, Arc<Window>>,
    readers: HashMap<GroupQueue, Arc<Reader>>,
    /// By group and topic. Holding them saves each pop a look at its group.
    poppers: HashMap<(String, String), Popper>,
    /// It ends with the latest saving of an offset.
    saved: Option<oneshot::Receiver<()>>,
    keepers: JoinSet<()>,
    left: CancellationToken,
}

impl Consumers {
    pub fn new(registry: Arc<Registry>, store_host: SocketAddr) -> Self {
        let engine = registry.engine.clone();
        let (heartbeat, manners, windows, readers, poppers, saved, keepers, left) =
            Default::default();
        Self {
            engine,
            registry,
            store_host,
            heartbeat,
            manners,
            windows,
            readers,
            poppers,
            saved,
            keepers,
            left,
        }
    }

    pub fn is_active(&self) -> bool {
        self.windows.values().any(|window| !window.closed.is_cancelled())
    }

    /// Those that the client's latest heartbeat named.
    pub fn producer_groups(&self) -> &[String] {
        &self.heartbeat.producer_groups
    }

    /// Gives back all that they hold.
    pub async fn leave(mut self) {
        self.left.cancel();
        while self.keepers.join_next().await.is_some() {}
    }

    /// What is not served is refused, but the client's other consumers are registered all the same.
    pub fn heartbeat(&mut self, request: &Request) -> Result<Answer> {
        let charge = self.registry.budget.open(request.body.len(), Priority::Ordinary);
        let latest = Heartbeat::decode(request, self.engine.limits(), charge)?;
        let earlier = std::mem::replace(&mut self.heartbeat, latest);
        self.windows.retain(|_, window| !window.closed.is_cancelled());
        self.readers.retain(|_, reader| !reader.closed.is_cancelled());
        let groups = &self.heartbeat.groups;
        if let Some(refusal) = groups.values().find_map(|declared| declared.as_ref().err()) {
            return Err(refusal.clone());
        }
        // One notice makes a client look at all of its groups.
        let joined = groups.keys().find(|&group| !earlier.groups.contains_key(group));
        Ok(joined.cloned().map_or(Answer::Now(Reply::ok()), Answer::Rebalance))
    }

    pub fn unregister(&mut self, request: &Request) -> Result<Answer> {
        let spelled = request.optional_text("consumerGroup").unwrap_or_default();
        self.heartbeat.groups.remove(spelled);
        self.manners.remove(spelled);
        self.poppers.extract_if(|(group, _), _| group == spelled).for_each(|(_, it)| it.close());
        let group = names::group(spelled).ok();
        let readers = self.readers.extract_if(|queue, _| Some(&queue.group) == group.as_ref());
        readers.for_each(|(_, reader)| reader.closed.cancel());
        let of_group =
            self.windows.iter().filter(|(queue, _)| Some(&queue.group) == group.as_ref());
        let windows: Vec<_> = of_group.map(|(_, window)| window.clone()).collect();
        let mut holds_leases = false;
        for window in &windows {
            let state = window.state.lock();
            state.pull.cancel();
            holds_leases |= state.ledger.len() > 0;
        }
        let (left, saved) = (self.left.clone(), self.after_saving());
        Ok(Answer::later(async move {
            // The group's next consumer may start as soon as this is answered.
            drop(saved.await);
            if holds_leases {
                left.run_until_cancelled(sleep(LAST_COMMIT_WAIT)).await;
            }
            windows.iter().for_each(|window| window.closed.cancel());
            Ok(Reply::ok())
        }))
    }

    /// Names only the client that asks, which then takes every queue.
    pub fn members(&mut self, request: &Request) -> Result<Answer> {
        let group = request.text("consumerGroup")?;
        if !self.heartbeat.groups.contains_key(group) {
            // The client then keeps the queues that it has.
            let detail = "consumerGroup: is not known until the client's next heartbeat";
            return Err(Refusal::new(status::NO_SUBSCRIPTION, detail));
        }
        self.note_manner(group, Manner::Sharing)?;
        Ok(Answer::Now(Reply::json(&json!({"consumerIdList": [self.heartbeat.client_id]}))))
    }

    /// Only orderly consumers lock. Each gets every lock, and the group keeps the order.
    pub fn lock(&mut self, caller: &Caller, request: &Request) -> Result<Answer> {
        let Lock { consumer_group, mq_set } = request.json_body()?;
        for named in &mq_set {
            if let Some(queue) =
                GroupQueue::new(caller, &consumer_group, &named.topic, named.queue_id)?
            {
                // A client may pull before it has locked the others. Their messages then wait for it.
                let is_first = !self.windows.contains_key(&queue);
                for id in (0..QUEUES).filter(|&id| is_first || id == queue.id) {
                    let window = self.window(GroupQueue { id, ..queue.clone() }, 0)?;
                    let mut state = window.state.lock();
                    (state.is_orderly, state.heard_at) = (true, Instant::now());
                }
            }
        }
        Ok(Answer::Now(Reply::json(&json!({"lockOKMQSet": mq_set}))))
    }

    fn note_manner(&mut self, group: &str, manner: Manner) -> Result<()> {
        if self.manners.get(group).is_none_or(|(known, _)| *known < manner) {
            let charge = self.registry.take(NAME_BYTES + group.len())?;
            self.manners.insert(group.to_owned(), (manner, charge));
        }
        Ok(())
    }

    /// Waits for the offsets that are being saved. Later ones wait until its outcome is dropped.
    fn after_saving(&mut self) -> impl Future<Output = oneshot::Sender<()>> + use<> {
        let (done, saved) = oneshot::channel();
        let earlier = self.saved.replace(saved);
        async move {
            if let Some(earlier) = earlier {
                _ = earlier.await;
            }
            done
        }
    }

    /// The open reader at `queue`, or a new one.
    fn reader(&mut self, queue: &GroupQueue) -> Result<Arc<Reader>> {
        if let Some(open) = self.readers.get(queue).filter(|it| !it.closed.is_cancelled()) {
            return Ok(open.clone());
        }
        let (charge, closed) = (self.room_for_queue()?, self.left.child_token());
        let reader = Arc::new(Reader::new(self.registry.clone(), queue.clone(), closed, charge));
        self.keepers.spawn(reader.clone().keep());
        self.readers.insert(queue.clone(), reader.clone());
        Ok(reader)
    }

    fn room_for_queue(&mut self) -> Result<Charge> {
        while self.keepers.try_join_next().is_some() {}
        if self.windows.len() + self.readers.len() >= MAX_WINDOWS {
            self.windows.retain(|_, window| !window.closed.is_cancelled());
            self.readers.retain(|_, reader| !reader.closed.is_cancelled());
        }
        if self.keepers.len() + self.poppers.len() >= MAX_WINDOWS {
            let detail =
                format!("consumer: reads {MAX_WINDOWS} queues already; use several clients");
            return Err(Refusal::new(status::BUSY, detail));
        }
        self.registry.take(WINDOW_BYTES)
    }

    /// The open window at `queue`, or a new one.
    fn window(&mut self, queue: GroupQueue, first_offset: i64) -> Result<Arc<Window>> {
        if let Some(open) = self.windows.get(&queue).filter(|it| !it.closed.is_cancelled()) {
            return Ok(open.clone());
        }
        let mut charge = Some(self.room_for_queue()?);
        let group = self.registry.group(&queue.topic, &queue.group);
        let window = loop {
            let id = fastrand::u32(1..1 << 31);
            let make = || {
                let charge = charge.take().expect("only one window is made");
                Window::new(id, group.clone(), first_offset, self.left.child_token(), charge)
            };
            if let Ok(window) = self.registry.windows.try_insert(id, make) {
                break window;
            }
        };
        self.keepers.spawn(window.clone().keep());
        self.windows.insert(queue, window.clone());
        Ok(window)
    }
}
