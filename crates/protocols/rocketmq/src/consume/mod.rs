//! The consumers of one connection.
//!
//! Every request changes the ledgers before the next is read, so a commit counts before the
//! close that follows it.

mod delivery;
mod group;
mod ledger;
mod pull;
mod queue;
mod registry;
mod replay;
mod retry;
mod settings;
mod start;
mod subscribers;
mod subscription;
mod window;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use laterq_engine::{Caller, Engine, Priority, Role, Scope, if_found};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

#[cfg(test)]
pub(crate) use delivery::to_record;
use group::Group;
use pull::{MAX_WAIT, Pull, nothing_new};
use queue::{GroupQueue, Lock};
pub(crate) use registry::Registry;
use start::StartAt;
use subscription::{FromWhere, TAG_BYTES, Tags, check_kind};
pub(crate) use subscription::{Heartbeat, check_subscription};
use window::{WINDOW_BYTES, Window};

use crate::answer::Answer;
use crate::names;
use crate::outgoing::MAX_IN_FLIGHT;
use crate::refusal::{Refusal, Result};
use crate::status;
use crate::unserved::not_served;
use crate::wire::{Reply, Request};

/// With their retry topics, that is room for 512 subscriptions.
const MAX_WINDOWS: usize = MAX_IN_FLIGHT / 4;
/// In the Java client 5, the request to unregister can overtake the last commit.
const LAST_COMMIT_WAIT: Duration = Duration::from_millis(500);
const MAX_OFFSET: i64 = i64::MAX / 2;
/// A queue starts at the microsecond at which it is taken up, or that a search has asked for.
const OFFSETS_PER_MS: i64 = 1000;
/// A waiting pull, apart from the tags that it carries.
const PULL_BYTES: usize = 4 << 10;

/// The bits of a pull's `sysFlag`.
const HAS_COMMIT: i32 = 1;
const MAY_WAIT: i32 = 2;
const HAS_SUBSCRIPTION: i32 = 4;

pub(crate) struct Consumers {
    engine: Engine,
    registry: Arc<Registry>,
    store_host: SocketAddr,
    heartbeat: Heartbeat,
    windows: HashMap<GroupQueue, Arc<Window>>,
    keepers: JoinSet<()>,
    left: CancellationToken,
}

impl Consumers {
    pub fn new(registry: Arc<Registry>, store_host: SocketAddr) -> Self {
        let engine = registry.engine.clone();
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
        let charge = self.registry.budget.open(request.body.len(), Priority::Ordinary);
        let latest = Heartbeat::decode(request, self.engine.limits(), charge)?;
        let earlier = std::mem::replace(&mut self.heartbeat, latest);
        self.windows.retain(|_, window| !window.closed.is_cancelled());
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
        let group = names::group(spelled).ok();
        let of_group =
            self.windows.iter().filter(|(queue, _)| Some(&queue.group) == group.as_ref());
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
        for named in &mq_set {
            if let Some(queue) =
                GroupQueue::new(caller, &consumer_group, &named.topic, named.queue_id)?
            {
                let window = self.window(queue, 0)?;
                let mut state = window.state.lock();
                (state.is_orderly, state.heard_at) = (true, Instant::now());
            }
        }
        Ok(Answer::Now(Reply::json(&json!({"lockOKMQSet": mq_set}))))
    }

    /// A client asks for the stored offset when it takes up a queue, having dropped what it held.
    pub fn start(&mut self, caller: &Caller, request: &Request) -> Result<Answer> {
        let Some(queue) = GroupQueue::of(caller, request)? else {
            return Ok(Answer::Now(Reply::ok().with("offset", 0)));
        };
        // Beyond every offset that the client has seen, so that no late commit reaches the new ones.
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (mut first, mut is_orderly) = (since_epoch.as_micros() as i64, false);
        if let Some(earlier) = self.windows.remove(&queue) {
            earlier.closed.cancel();
            let state = earlier.state.lock();
            (first, is_orderly) = (first.max(state.ledger.next()), state.is_orderly);
        }
        let window = self.window(queue, first)?;
        window.state.lock().is_orderly = is_orderly;
        let reply = Reply::ok().with("offset", first);
        if self.heartbeat.start_of(request.text("consumerGroup")?) != FromWhere::Timestamp {
            return Ok(Answer::Now(reply));
        }
        // Only a client that finds no offset tells its timestamp, by a search.
        Ok(Answer::later(async move {
            Ok(match if_found(window.group.main()?.info().await)? {
                Some(_) => reply,
                None => Reply { status: status::NO_OFFSET, ..Reply::ok() },
            })
        }))
    }

    /// For a new group's `consumeTimestamp`. The offset brings it back with the first pull.
    pub fn search(&self, caller: &Caller, request: &Request) -> Result<Answer> {
        let topic = request.text("topic")?;
        let mut declared = self.heartbeat.groups.values().flatten();
        if !declared
            .any(|it| it.from_where == FromWhere::Timestamp && it.topics.contains_key(topic))
        {
            return Err(not_served(request.head.code));
        }
        caller.require(Role::Consume, Scope::Topic(&names::topic(topic)?))?;
        let at = request.number::<i64>("timestamp")?.clamp(0, self.engine.now().millis());
        Ok(Answer::Now(Reply::ok().with("offset", at * OFFSETS_PER_MS)))
    }

    pub fn commit(&mut self, caller: &Caller, request: &Request) -> Result<Answer> {
        let (queue, offset) = (GroupQueue::of(caller, request)?, request.number("commitOffset")?);
        let Some(window) = queue.and_then(|queue| self.windows.get(&queue)).cloned() else {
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
        let expression = request.optional_text("subscription").unwrap_or_default();
        let tags_bytes = expression.len() + expression.matches("||").count() * TAG_BYTES;
        let _charge = self.registry.take(PULL_BYTES + tags_bytes)?;
        let Some(queue) = GroupQueue::of(caller, request)? else {
            let left = self.left.clone();
            return Ok(Answer::later(async move {
                left.run_until_cancelled(sleep(wait)).await;
                drop(_charge);
                Ok(nothing_new(offset))
            }));
        };
        let tags = self.subscription(request, flags)?;
        let max =
            request.number::<usize>("maxMsgNums")?.clamp(1, self.engine.limits().array_entries);
        let (topic, queue_id) = (request.text("topic")?.to_owned(), queue.id);
        let may_change_group = self.may_change_group(caller, &queue.topic);
        let version = request.optional_number("subVersion")?.filter(|&version| version != 0);
        let start = match self.heartbeat.start_of(request.text("consumerGroup")?) {
            FromWhere::First => StartAt::First,
            FromWhere::Last => StartAt::Last,
            FromWhere::Timestamp => StartAt::Time(offset / OFFSETS_PER_MS),
        };
        let window = self.window(queue, 0)?;

        let abandoned = window.closed.child_token();
        let mut state = window.state.lock();
        std::mem::replace(&mut state.pull, abandoned.clone()).cancel();
        // After a reconnect the client goes on from its old offsets, and a new ledger follows it.
        let mut lost = state.ledger.pull_from(offset);
        lost.extend(state.ledger.pull_from(offset.max(commit)));
        let finished = state.commit(commit);
        drop(state);
        let store_host = self.store_host;
        let pull = Pull {
            window,
            tags,
            version,
            may_change_group,
            start,
            topic,
            queue: queue_id,
            offset,
            max,
            wait,
            store_host,
            abandoned,
            _charge,
        };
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

    /// The open window at `queue`, or a new one.
    fn window(&mut self, queue: GroupQueue, first_offset: i64) -> Result<Arc<Window>> {
        if let Some(open) = self.windows.get(&queue).filter(|it| !it.closed.is_cancelled()) {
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
        let mut charge = Some(self.registry.take(WINDOW_BYTES)?);
        let (topic, name) = (queue.topic.clone(), queue.group.clone());
        let make = || Group::new(self.registry.clone(), topic.clone(), name.clone());
        let (Ok(group) | Err(group)) =
            self.registry.groups.try_insert((topic.clone(), name.clone()), make);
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
