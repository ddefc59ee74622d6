//! The three kinds of offset, and the requests for them.
//!
//! A small offset counts a queue's retained messages. One in the middle numbers a lease, starting
//! from the microsecond at which its queue was taken up. A large one is a position in the timeline.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use laterq_core::{Checkpoint, EARLIEST_DUE_AT, ErrorKind, Millis};
use laterq_engine::{Caller, Changes, Engine, Role, Scope, if_found};
use tokio::time::{Instant, sleep};

use super::ledger::Ledger;
use super::queue::GroupQueue;
use super::reader::{position_at, time_of};
use super::start::is_young;
use super::subscription::FromWhere;
use super::window::Window;
use super::{Consumers, Manner};
use crate::answer::Answer;
use crate::refusal::{Refusal, Result};
use crate::wire::{Reply, Request, code};
use crate::{names, status};

pub(super) const MAX_OFFSET: i64 = i64::MAX / 2;
const LEASES_PER_MS: i64 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Offset {
    Count(u64),
    /// With the time that a search for a new group's start has asked for.
    Lease(Millis),
    Position(Millis),
}

impl Offset {
    pub fn of(offset: i64) -> Self {
        if time_of(offset) >= EARLIEST_DUE_AT {
            Self::Position(time_of(offset))
        } else if offset / LEASES_PER_MS >= EARLIEST_DUE_AT {
            Self::Lease(offset / LEASES_PER_MS)
        } else {
            Self::Count(offset.unsigned_abs())
        }
    }

    /// Whether it says where to read. RocketMQ's own clients state their version, and only their
    /// counts do that: any other may number its leases from 0.
    pub fn is_place(self, request: &Request) -> bool {
        match self {
            Self::Count(_) => request.head.version != 0,
            Self::Lease(_) => false,
            Self::Position(_) => true,
        }
    }
}

impl Consumers {
    /// A client asks for the stored offset when it takes up a queue, having dropped what it held.
    pub fn start(&mut self, caller: &Caller, request: &Request) -> Result<Answer> {
        let Some(queue) = GroupQueue::of(caller, request)? else {
            return Ok(Answer::Now(offset_reply(0)));
        };
        let (window, first) = self.take_up(queue.clone())?;
        let group = request.text("consumerGroup")?;
        let is_from_time = self.heartbeat.start_of(group) == FromWhere::Timestamp;
        let is_sharing =
            self.is_sharing(group) || !self.registry.may_change_groups(caller, &queue.topic);
        if is_sharing && !is_from_time {
            return Ok(Answer::Now(offset_reply(first)));
        }
        let engine = self.engine.clone();
        Ok(Answer::later(async move {
            let offset = if has_group(&engine, &queue).await? {
                Some(first)
            } else if is_sharing {
                // Only a client that finds no offset tells its timestamp, by a search.
                window.state.lock().awaits_search = true;
                None
            } else {
                stored_offset(&engine, &queue, is_from_time).await?
            };
            Ok(offset.map_or(Reply { status: status::NOT_FOUND, ..Reply::ok() }, offset_reply))
        }))
    }

    /// For the first offset, the end, or a time.
    pub fn search(&self, caller: &Caller, request: &Request) -> Result<Answer> {
        let spelled = request.text("topic")?;
        if names::retry_group(spelled).is_some() {
            return Ok(Answer::Now(offset_reply(0)));
        }
        let (topic, now) = (names::topic(spelled)?, self.engine.now().millis());
        caller.require(Role::Consume, Scope::Topic(&topic))?;
        let asked = match request.head.code {
            code::SEARCH_OFFSET => request.number::<i64>("timestamp")?.max(EARLIEST_DUE_AT),
            _ => Millis::MAX,
        };
        let id = request.optional_number::<u8>("queueId")?;
        let mut at_queue =
            self.windows.iter().filter(|(it, _)| it.topic == topic && Some(it.id) == id);
        if request.head.code == code::SEARCH_OFFSET
            && at_queue.any(|(_, window)| std::mem::take(&mut window.state.lock().awaits_search))
        {
            return Ok(Answer::Now(offset_reply(asked.min(now) * LEASES_PER_MS)));
        }
        self.check_may_read(caller, &topic)?;
        if request.head.code == code::MIN_OFFSET {
            return Ok(Answer::Now(offset_reply(0)));
        }
        Ok(Answer::later(async move {
            // What is sent after the answer then comes at or after the end that it names.
            sleep(Duration::from_millis(2)).await;
            Ok(offset_reply(position_at(asked.min(now + 1))))
        }))
    }

    pub fn commit(&mut self, caller: &Caller, request: &Request) -> Result<Answer> {
        let (queue, offset) = (GroupQueue::of(caller, request)?, request.number("commitOffset")?);
        let Some(queue) = queue.filter(|_| (0..MAX_OFFSET).contains(&offset)) else {
            return Ok(Answer::Now(Reply::ok()));
        };
        let window = self.windows.get(&queue).cloned();
        let finished = window.map(|window| {
            let finished = window.state.lock().commit(offset);
            (window, finished)
        });
        let is_to_save = Offset::of(offset).is_place(request)
            && !self.is_sharing(request.text("consumerGroup")?)
            && self.registry.may_change_groups(caller, &queue.topic);
        let (engine, saving) = (self.engine.clone(), is_to_save.then(|| self.after_saving()));
        Ok(Answer::later(async move {
            if let Some((window, finished)) = finished {
                window.ack(finished).await;
            }
            if let Some(earlier) = saving {
                let _saving = earlier.await;
                if_found(save_offset(&engine, &queue, offset).await)?;
            }
            Ok(Reply::ok())
        }))
    }

    /// Whether the client divides the work with its group, instead of choosing its queues.
    pub(super) fn is_sharing(&self, group: &str) -> bool {
        let declared = self.heartbeat.declared(group);
        self.manners.get(group).is_some_and(|(manner, _)| *manner == Manner::Sharing)
            || declared.is_some_and(|it| it.is_push && !it.is_broadcast)
    }

    /// Reading by offset, and a seek, take a group of their own.
    pub(super) fn check_may_read(&self, caller: &Caller, topic: &str) -> Result<()> {
        let detail = "offset: broadcasting and seeking make temporary groups, which takes the role `admin` while auto_create is off";
        let may = self.registry.may_change_groups(caller, topic);
        may.then_some(()).ok_or_else(|| Refusal::new(status::NO_PERMISSION, detail))
    }

    /// Replaces the window, and gives its first offset. That is beyond every offset that the client
    /// has seen, so that no late commit reaches the new ones.
    pub(super) fn take_up(&mut self, queue: GroupQueue) -> Result<(Arc<Window>, i64)> {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (mut first, mut is_orderly) = (since_epoch.as_micros() as i64, false);
        if let Some(earlier) = self.windows.get(&queue) {
            let mut state = earlier.state.lock();
            is_orderly = state.is_orderly;
            if matches!(Offset::of(state.ledger.next()), Offset::Lease(_)) {
                first = first.max(state.ledger.next());
            }
            // An orderly client asks again just before its first pull here. By then, the pulls of
            // its other queues are passing messages to this window.
            if is_orderly && state.ledger.len() == 0 && !earlier.closed.is_cancelled() {
                state.pull.cancel();
                (state.ledger, state.heard_at) = (Ledger::starting_at(first), Instant::now());
                return Ok((earlier.clone(), first));
            }
            earlier.closed.cancel();
        }
        let window = self.window(queue, first)?;
        window.state.lock().is_orderly = is_orderly;
        Ok((window, first))
    }
}

/// A group that laterq has keeps its progress there, also for consumers that choose their queues.
pub(super) async fn has_group(engine: &Engine, queue: &GroupQueue) -> Result<bool> {
    Ok(if_found(engine.own_group(&queue.topic, &queue.group)?.info().await)?.is_some())
}

/// Without one, a young topic is read from its beginning, as on RocketMQ.
async fn stored_offset(
    engine: &Engine,
    queue: &GroupQueue,
    is_from_time: bool,
) -> Result<Option<i64>> {
    let topic = engine.own_topic(&queue.topic)?;
    let stored = if_found(topic.checkpoint(&checkpoint_name(queue)).await)?.unwrap_or_default();
    if let Some(bytes) = stored.state.first_chunk() {
        return Ok(Some(i64::from_be_bytes(*bytes)));
    }
    let is_young = if_found(is_young(&topic, engine.now().millis()).await)?.unwrap_or(true);
    Ok((is_young && !is_from_time).then_some(0))
}

async fn save_offset(engine: &Engine, queue: &GroupQueue, offset: i64) -> laterq_core::Result<()> {
    let (topic, name) = (engine.own_topic(&queue.topic)?, checkpoint_name(queue));
    let (stored, state) = (topic.checkpoint(&name).await?, offset.to_be_bytes().to_vec());
    if stored.state == state {
        return Ok(());
    }
    let new = Checkpoint { state: state.into(), ..stored };
    match topic.save_checkpoint(&name, new, Changes::default()).await {
        // Another consumer has committed the same queue, and either may win.
        Err(error) if error.kind == ErrorKind::Stale => Ok(()),
        saved => saved,
    }
}

fn checkpoint_name(GroupQueue { group, id, .. }: &GroupQueue) -> String {
    format!("rocketmq-offset.{group}.{id}")
}

fn offset_reply(offset: i64) -> Reply {
    Reply::ok().with("offset", offset)
}
