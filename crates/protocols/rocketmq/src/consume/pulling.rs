//! Reading a pull's request, and choosing between leases of the group and a reader of its own.

use std::sync::Arc;
use std::time::Duration;

use laterq_engine::Caller;
use tokio::time::sleep;

use super::group::unknown_subscription;
use super::offsets::{MAX_OFFSET, Offset, has_group};
use super::pull::{Asked, MAX_WAIT, Pull, nothing_new};
use super::queue::GroupQueue;
use super::seek::{Seek, Trail};
use super::selector::Selector;
use super::start::StartAt;
use super::subscription::FromWhere;
use super::window::Window;
use super::{Consumers, Manner};
use crate::answer::Answer;
use crate::queues::QUEUES;
use crate::refusal::{Refusal, Result};
use crate::wire::Request;

/// A waiting pull, apart from its selector.
const PULL_BYTES: usize = 4 << 10;

/// The bits of a pull's `sysFlag`.
const HAS_COMMIT: i32 = 1;
const MAY_WAIT: i32 = 2;
const HAS_SUBSCRIPTION: i32 = 4;
const IS_LITE: i32 = 0x10;

impl Consumers {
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
        let Some(queue) = GroupQueue::of(caller, request)? else { return self.idle(offset, wait) };
        self.registry.dead_topics.note_consumer(caller, &queue.topic);
        let selector = self.selector(request, flags)?;
        let asked = Asked {
            _charge: self
                .registry
                .take(PULL_BYTES + selector.as_ref().map_or(0, Selector::size))?,
            selector,
            topic: request.text("topic")?.to_owned(),
            queue: queue.id,
            offset,
            max: request
                .number::<usize>("maxMsgNums")?
                .clamp(1, self.engine.limits().array_entries),
            wait,
            store_host: self.store_host,
        };
        let group = request.text("consumerGroup")?;
        let broadcaster = self.heartbeat.declared(group).filter(|it| it.is_broadcast);
        if let Some(is_push) = broadcaster.map(|it| it.is_push) {
            // Such a consumer has every queue, and one reader costs a quarter of four.
            // But shards keep no order between queues, so its offsets could not count on one.
            return match (is_push && !self.engine.is_sharded(), queue.id) {
                (true, 1..) => self.idle(offset, wait),
                (is_all, _) => self.read(caller, &queue, asked, is_all),
            };
        }
        if flags & HAS_COMMIT == 0 && Offset::of(offset).is_place(request) {
            if flags & IS_LITE != 0 {
                return self.seek(caller, request, queue, asked);
            }
            match self.heartbeat.declared(group) {
                Some(declared) if declared.is_push => {}
                // Those are a push consumer's marks. If it broadcasts, its offset counts all queues.
                None if flags & MAY_WAIT != 0 && version_of(request)?.is_some() => {
                    return Err(unknown_subscription());
                }
                _ => {
                    self.note_manner(group, Manner::Choosing)?;
                    return self.read(caller, &queue, asked, false);
                }
            }
        }

        let window = self.window(queue.clone(), 0)?;
        let mut state = window.state.lock();
        let mut seeks = Vec::new();
        if flags & IS_LITE != 0 {
            let is_back = offset < state.ledger.committed();
            let trail = state.trail.get_or_insert_with(Trail::default);
            seeks.extend(is_back.then(|| trail.take_since(offset)).into_iter().flatten());
        }
        // After a reconnect the client goes on from its old offsets, and a new ledger follows it.
        let mut lost = state.ledger.pull_from(offset);
        lost.extend(state.ledger.pull_from(offset.max(commit)));
        let finished = state.commit(commit);
        drop(state);
        let pull = self.leasing(caller, request, &queue, window, asked, seeks)?;
        Ok(Answer::Later(Box::pin(pull.run(finished, lost))))
    }

    /// A lite pull consumer at a place of its choice. If its progress is that of a laterq group,
    /// the queue is replayed there, and the reply leads it back to the offsets of leases.
    fn seek(
        &mut self,
        caller: &Caller,
        request: &Request,
        queue: GroupQueue,
        asked: Asked,
    ) -> Result<Answer> {
        self.check_may_read(caller, &queue.topic)?;
        let reader = self.reader(&queue)?;
        if reader.has_begun() {
            return self.read(caller, &queue, asked, false);
        }
        let is_sharing = self.is_sharing(request.text("consumerGroup")?);
        let (offset, (window, first)) = (asked.offset, self.take_up(queue.clone())?);
        window.state.lock().trail = Some(Trail::default());
        let seeks = vec![Seek { queue: queue.id, to: Offset::of(offset), is_back: false }];
        let mut pull = self.leasing(caller, request, &queue, window, asked, seeks)?;
        let (engine, abandoned) = (self.engine.clone(), reader.next_pull());
        Ok(Answer::Later(Box::pin(async move {
            if is_sharing || has_group(&engine, &queue).await? {
                pull.asked.offset = first;
                return pull.run(Vec::new(), Vec::new()).await;
            }
            reader.read(pull.asked, false, abandoned).await
        })))
    }

    fn read(
        &mut self,
        caller: &Caller,
        queue: &GroupQueue,
        asked: Asked,
        is_all: bool,
    ) -> Result<Answer> {
        self.check_may_read(caller, &queue.topic)?;
        asked.selector.as_ref().ok_or_else(unknown_subscription)?;
        let reader = self.reader(queue)?;
        let abandoned = reader.next_pull();
        Ok(Answer::Later(Box::pin(async move { reader.read(asked, is_all, abandoned).await })))
    }

    fn leasing(
        &self,
        caller: &Caller,
        request: &Request,
        queue: &GroupQueue,
        window: Arc<Window>,
        asked: Asked,
        seeks: Vec<Seek>,
    ) -> Result<Pull> {
        let start = match (
            self.heartbeat.start_of(request.text("consumerGroup")?),
            Offset::of(asked.offset),
        ) {
            (FromWhere::Last, _) => StartAt::Last,
            (FromWhere::Timestamp, Offset::Lease(time)) => StartAt::Time(time),
            _ => StartAt::First,
        };
        let abandoned = window.closed.child_token();
        let mut state = window.state.lock();
        std::mem::replace(&mut state.pull, abandoned.clone()).cancel();
        let others = (0..QUEUES).filter(|&id| state.is_orderly && id != queue.id);
        let sibling =
            |id| Some((id, self.windows.get(&GroupQueue { id, ..queue.clone() })?.clone()));
        let siblings = others.filter_map(sibling).collect();
        drop(state);
        let version = version_of(request)?;
        let may_change_group = self.registry.may_change_groups(caller, &queue.topic);
        Ok(Pull { asked, window, siblings, version, may_change_group, start, seeks, abandoned })
    }

    /// For a queue that stays empty.
    fn idle(&self, offset: i64, wait: Duration) -> Result<Answer> {
        let (left, charge) = (self.left.clone(), self.registry.take(PULL_BYTES)?);
        Ok(Answer::later(async move {
            left.run_until_cancelled(sleep(wait)).await;
            drop(charge);
            Ok(nothing_new(offset))
        }))
    }

    fn selector(&self, request: &Request, flags: i32) -> Result<Option<Selector>> {
        let declared =
            self.heartbeat.selector(request.text("consumerGroup")?, request.text("topic")?)?;
        if flags & HAS_SUBSCRIPTION == 0 {
            return Ok(declared);
        }
        let expression = request.optional_text("subscription").unwrap_or_default();
        Selector::parse(request.optional_text("expressionType"), expression, self.engine.limits())
            .map(Some)
    }
}

fn version_of(request: &Request) -> Result<Option<i64>> {
    Ok(request.optional_number("subVersion")?.filter(|&version| version != 0))
}
