//! The consumers of one connection.
//!
//! Every request changes the ledgers before the next is read, so a commit counts before the
//! close that follows it.

mod delivery;
mod group;
mod ledger;
mod place;
mod pull;
mod registry;
mod retry;
mod subscription;
mod window;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use laterq_engine::{Caller, Engine, Role, Scope};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

#[cfg(test)]
pub(crate) use delivery::to_record;
use group::{Group, Needs};
use place::{Lock, Place};
use pull::{MAX_WAIT, Pull, nothing_new};
pub(crate) use registry::Registry;
pub(crate) use subscription::{Heartbeat, check_subscription};
use subscription::{Tags, check_kind};
use window::Window;

use crate::names;
use crate::outgoing::PLACES;
use crate::refusal::{Refusal, Result};
use crate::session::Answer;
use crate::wire::{Reply, Request, status};

/// With their retry topics, that is room for 512 subscriptions.
const MAX_WINDOWS: usize = PLACES / 4;
/// In the Java client 5, the request to unregister can overtake the last commit.
const LAST_COMMIT_WAIT: Duration = Duration::from_millis(500);
const MAX_OFFSET: i64 = i64::MAX / 2;

/// The bits of a pull's `sysFlag`.
const HAS_COMMIT: i32 = 1;
const MAY_WAIT: i32 = 2;
const HAS_SUBSCRIPTION: i32 = 4;

pub(crate) struct Consumers {
    engine: Engine,
    registry: Arc<Registry>,
    store_host: SocketAddr,
    heartbeat: Heartbeat,
    windows: HashMap<Place, Arc<Window>>,
    keepers: JoinSet<()>,
    left: CancellationToken,
}

impl Consumers {
    pub fn new(engine: Engine, registry: Arc<Registry>, store_host: SocketAddr) -> Self {
        let (heartbeat, windows, keepers, left) = Default::default();
        Self { engine, registry, store_host, heartbeat, windows, keepers, left }
    }

    pub fn is_active(&self) -> bool {
        self.windows.values().any(|window| !window.closed.is_cancelled())
    }

    /// Gives back all that they hold.
    pub async fn leave(mut self) {
        self.left.cancel();
        while self.keepers.join_next().await.is_some() {}
    }

    /// What is not served is refused, but the client's other consumers are registered all the same.
    pub fn heartbeat(&mut self, request: &Request) -> Result<Answer> {
        let latest = Heartbeat::decode(request, self.engine.limits())?;
        let earlier = std::mem::replace(&mut self.heartbeat, latest);
        self.windows.retain(|_, window| !window.closed.is_cancelled());
        let groups = &self.heartbeat.groups;
        if let Some(refusal) = groups.values().find_map(|topics| topics.as_ref().err()) {
            return Err(refusal.clone());
        }
        // One notice makes a client look at all of its groups.
        let joined = groups.keys().find(|&group| !earlier.groups.contains_key(group));
        Ok(joined.cloned().map_or(Answer::Now(Reply::ok()), Answer::Rebalance))
    }

    pub fn unregister(&mut self, request: &Request) -> Result<Answer> {
        let spelled = request.optional_text("consumerGroup").unwrap_or_default();
        self.heartbeat.groups.remove(spelled);
        let group = names::group(spelled).ok();
        let of_group =
            self.windows.iter().filter(|(place, _)| Some(&place.group) == group.as_ref());
        let windows: Vec<_> = of_group.map(|(_, window)| window.clone()).collect();
        let mut holds_leases = false;
        for window in &windows {
            let state = window.state.lock();
            state.pull.cancel();
            holds_leases |= state.ledger.len() > 0;
        }
        let left = self.left.clone();
        Ok(Answer::later(async move {
            if holds_leases {
                left.run_until_cancelled(sleep(LAST_COMMIT_WAIT)).await;
            }
            windows.iter().for_each(|window| window.closed.cancel());
            Ok(Reply::ok())
        }))
    }

    /// Names only the client that asks, which then takes every queue.
    pub fn members(&self, request: &Request) -> Result<Answer> {
        if !self.heartbeat.groups.contains_key(request.text("consumerGroup")?) {
            // The client then keeps the queues that it has.
            let detail = "consumerGroup: is not known until the client's next heartbeat";
            return Err(Refusal::new(status::NO_SUBSCRIPTION, detail));
        }
        Ok(Answer::Now(Reply::json(&json!({"consumerIdList": [self.heartbeat.client_id]}))))
    }

    /// Only orderly consumers lock. Each gets every lock, and the group keeps the order.
    pub fn lock(&mut self, caller: &Caller, request: &Request) -> Result<Answer> {
        let Lock { consumer_group, mq_set } = request.json_body()?;
        for queue in &mq_set {
            if let Some(place) = Place::new(caller, &consumer_group, &queue.topic, queue.queue_id)?
            {
                let window = self.window(place, 0)?;
                let mut state = window.state.lock();
                (state.is_orderly, state.heard_at) = (true, Instant::now());
            }
        }
        Ok(Answer::Now(Reply::json(&json!({"lockOKMQSet": mq_set}))))
    }

    /// A client asks for the stored offset when it takes up a queue, having dropped what it held.
    pub fn start(&mut self, caller: &Caller, request: &Request) -> Result<Answer> {
        let Some(place) = Place::of(caller, request)? else {
            return Ok(Answer::Now(Reply::ok().with("offset", 0)));
        };
        // Beyond every offset that the client has seen, so that no late commit reaches the new ones.
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (mut first, mut is_orderly) = (since_epoch.as_micros() as i64, false);
        if let Some(earlier) = self.windows.remove(&place) {
            earlier.closed.cancel();
            let state = earlier.state.lock();
            (first, is_orderly) = (first.max(state.ledger.next()), state.is_orderly);
        }
        self.window(place, first)?.state.lock().is_orderly = is_orderly;
        Ok(Answer::Now(Reply::ok().with("offset", first)))
    }

    pub fn commit(&mut self, caller: &Caller, request: &Request) -> Result<Answer> {
        let (place, offset) = (Place::of(caller, request)?, request.number("commitOffset")?);
        let Some(window) = place.and_then(|place| self.windows.get(&place)).cloned() else {
            return Ok(Answer::Now(Reply::ok()));
        };
        let finished = window.state.lock().commit(offset);
        Ok(Answer::later(async move {
            window.ack(finished).await;
            Ok(Reply::ok())
        }))
    }

    pub fn pull(&mut self, caller: &Caller, request: &Request) -> Result<Answer> {
        let flags: i32 = request.number("sysFlag")?;
        let optional = |flag, name| match flags & flag {
            0 => Ok(0),
            _ => request.number::<i64>(name),
        };
        let (offset, commit) =
            (request.number("queueOffset")?, optional(HAS_COMMIT, "commitOffset")?);
        if !(0..MAX_OFFSET).contains(&offset) || commit >= MAX_OFFSET {
            return Err(Refusal::invalid("queueOffset, commitOffset: one is out of range"));
        }
        let wait_ms = optional(MAY_WAIT, "suspendTimeoutMillis")?;
        let wait = Duration::from_millis(wait_ms.try_into().unwrap_or(0)).min(MAX_WAIT);
        let Some(place) = Place::of(caller, request)? else {
            let left = self.left.clone();
            return Ok(Answer::later(async move {
                left.run_until_cancelled(sleep(wait)).await;
                Ok(nothing_new(offset))
            }));
        };
        let tags = self.subscription(request, flags)?;
        let max =
            request.number::<usize>("maxMsgNums")?.clamp(1, self.engine.limits().array_entries);
        let (topic, queue) = (request.text("topic")?.to_owned(), place.queue);
        let may_change_group = self.may_change_group(caller, &place.topic);
        let window = self.window(place, 0)?;
        tags.iter().try_for_each(|tags| window.group.note_subscription(tags))?;

        let abandoned = window.closed.child_token();
        let mut state = window.state.lock();
        std::mem::replace(&mut state.pull, abandoned.clone()).cancel();
        // After a reconnect the client goes on from its old offsets, and a new ledger follows it.
        let mut lost = state.ledger.pull_from(offset);
        lost.extend(state.ledger.pull_from(offset.max(commit)));
        let finished = state.commit(commit);
        let needs = Needs { tags, is_orderly: state.is_orderly, may_change_group };
        drop(state);
        let store_host = self.store_host;
        let pull = Pull { window, needs, topic, queue, offset, max, wait, store_host, abandoned };
        Ok(Answer::Later(Box::pin(pull.run(finished, lost))))
    }

    fn subscription(&self, request: &Request, flags: i32) -> Result<Option<Tags>> {
        let kind = request.optional_text("expressionType");
        check_kind(kind)?;
        let declared =
            self.heartbeat.tags(request.text("consumerGroup")?, request.text("topic")?)?;
        if flags & HAS_SUBSCRIPTION == 0 {
            return Ok(declared);
        }
        let expression = request.optional_text("subscription").unwrap_or_default();
        Tags::parse(kind, expression, self.engine.limits()).map(Some)
    }

    /// Where only admins create groups, only they change them.
    fn may_change_group(&self, caller: &Caller, topic: &str) -> bool {
        self.engine.auto_create() || caller.may(Role::Admin, Scope::Topic(topic))
    }

    /// The open window at `place`, or a new one.
    fn window(&mut self, place: Place, first_offset: i64) -> Result<Arc<Window>> {
        if let Some(open) = self.windows.get(&place).filter(|it| !it.closed.is_cancelled()) {
            return Ok(open.clone());
        }
        while self.keepers.try_join_next().is_some() {}
        if self.windows.len() >= MAX_WINDOWS {
            self.windows.retain(|_, window| !window.closed.is_cancelled());
        }
        if self.keepers.len() >= MAX_WINDOWS {
            let detail =
                format!("consumer: reads {MAX_WINDOWS} queues already; use several clients");
            return Err(Refusal::new(status::BUSY, detail));
        }
        let (topic, name) = (place.topic.clone(), place.group.clone());
        let make = || Group::new(self.engine.clone(), topic.clone(), name.clone());
        let (Ok(group) | Err(group)) =
            self.registry.groups.try_insert((topic.clone(), name.clone()), make);
        let window = loop {
            let id = fastrand::u32(1..1 << 31);
            let make = || Window::new(id, group.clone(), first_offset, self.left.child_token());
            if let Ok(window) = self.registry.windows.try_insert(id, make) {
                break window;
            }
        };
        self.keepers.spawn(window.clone().keep());
        self.windows.insert(place, window.clone());
        Ok(window)
    }
}
