//! Messages that a listener failed: RocketMQ's ladder of retries, and then the dead letters.

use std::sync::Arc;

use laterq_core::Settlement;
use laterq_engine::{Caller, Role, Scope};

use super::Consumers;
use super::ledger::Found;
use super::queue::GroupQueue;
use super::settings::{DEFAULT_ATTEMPTS, FIRST_RETRY_LEVEL};
use super::window::{Lease, Window};
use crate::answer::Answer;
use crate::delivery::NOT_LEASED;
use crate::refusal::{Refusal, Result};
use crate::wire::{Reply, Request, properties};
use crate::{look_up, names};

const INSTEAD: &str = "return RECONSUME_LATER from the listener, or send a new message";

impl Consumers {
    /// What `RECONSUME_LATER` sends. The client commits past the message once this is answered.
    pub fn send_back(&self, caller: &Caller, request: &Request) -> Result<Answer> {
        caller.require(Role::Consume, Scope::SomeTopic)?;
        let (group, delivery_id) =
            (names::group(request.text("group")?)?, request.number("offset")?);
        let failure = Failure::new(request, request.number("delayLevel")?)?;
        if delivery_id == NOT_LEASED {
            return Err(not_held());
        }
        let window = self.registry.windows.get(&Window::id_in(delivery_id));
        // A lease that is no longer held was given back or has ended, so its message comes again.
        let Some(window) = window.filter(|window| window.group.name == group) else {
            return Ok(Answer::Now(Reply::ok()));
        };
        caller.require(Role::Consume, Scope::Topic(&window.group.topic))?;
        let mut state = window.state.lock();
        let offset = state.offset_of(delivery_id);
        match state.ledger.take(offset) {
            Found::Held(lease) => Ok(self.nack(caller, window.clone(), lease, failure)),
            Found::Unknown => Ok(Answer::Now(Reply::ok())),
            Found::Committed => Err(not_held()),
        }
    }

    /// How the Java client sends back an orderly message that is out of retries, and any other
    /// message if its send-back failed.
    pub fn send_to_retry_topic(&self, caller: &Caller, request: &Request) -> Result<Answer> {
        caller.require(Role::Consume, Scope::SomeTopic)?;
        let group = names::group(names::retry_group(request.text("topic")?).unwrap_or_default())?;
        // An application would take the reply to mean that its message is stored.
        if !request
            .optional_text("producerGroup")
            .is_some_and(|it| it.ends_with(names::INNER_PRODUCER))
        {
            return Err(Refusal::not_served("sends to %RETRY% topics", INSTEAD));
        }
        let given = request.optional_text("properties").unwrap_or_default();
        let id = properties::find(given, properties::LATERQ_ID).ok_or_else(not_held)?;
        let may_settle = |GroupQueue { topic, group: of_group, .. }: &GroupQueue| {
            *of_group == group && caller.may(Role::Consume, Scope::Topic(topic))
        };
        let mut is_any_orderly = false;
        for (_, window) in self.windows.iter().filter(|(queue, _)| may_settle(queue)) {
            let mut state = window.state.lock();
            is_any_orderly |= state.is_orderly;
            let failure = Failure::new(request, if state.is_orderly { -1 } else { 0 })?;
            if let Some(lease) = state.ledger.take_if(|lease| lease.message_id == id) {
                return Ok(self.nack(caller, window.clone(), lease, failure));
            }
        }
        // After a refusal a concurrent consumer tries again by itself. An orderly one would never
        // get past the message, which comes again anyway.
        if is_any_orderly { Ok(Answer::Now(confirmation())) } else { Err(not_held()) }
    }

    /// A look-up by the offset id of a delivery.
    pub fn view(&self, caller: &Caller, request: &Request) -> Result<Answer> {
        let delivery_id = request.number("offset")?;
        let held = self.registry.windows.get(&Window::id_in(delivery_id)).and_then(|window| {
            let state = window.state.lock();
            let id = state.ledger.get(state.offset_of(delivery_id))?.message_id.clone();
            Some((window.group.topic.clone(), id))
        });
        let instead = "give the id from getMsgId(), or the offset id of the SendResult";
        let (topic, id) =
            held.ok_or_else(|| Refusal::not_served("look-ups by this offset", instead))?;
        Ok(look_up::view(self.engine.topic(caller, topic)?, id, self.store_host))
    }

    fn nack(&self, caller: &Caller, window: Arc<Window>, lease: Lease, failure: Failure) -> Answer {
        let may_change_group = self.registry.may_change_groups(caller, &window.group.topic);
        Answer::later(async move {
            let (group, attempt) = (&window.group, lease.attempt);
            let is_last = failure.level < 0 || attempt >= failure.max_attempts;
            if !is_last && attempt == DEFAULT_ATTEMPTS && may_change_group {
                let name = lease.receipt.replay.as_deref().unwrap_or(&group.name);
                group.raise_attempts(name, failure.max_attempts).await?;
            }
            let level = match usize::try_from(failure.level) {
                Ok(level @ 1..) => level,
                _ => FIRST_RETRY_LEVEL + attempt.saturating_sub(1) as usize,
            };
            let levels = &group.engine.limits().delay_levels_ms;
            let delay_ms = levels.get(level - 1).or(levels.last()).copied();
            let nack = failed(delay_ms, is_last);
            group.settle(vec![lease.receipt.clone()], &nack).await;
            drop(lease);
            if is_last {
                group.registry.dead_topics.note_death(&group.name);
            }
            Ok(confirmation())
        })
    }
}

#[derive(Clone, Copy)]
struct Failure {
    /// Of the delay. Zero takes the ladder's, and less than zero means no retry.
    level: i32,
    max_attempts: u32,
}

impl Failure {
    fn new(request: &Request, level: i32) -> Result<Self> {
        let retries = request.optional_number::<i32>("maxReconsumeTimes")?;
        let retries = retries.and_then(|retries| u32::try_from(retries).ok());
        Ok(Self { level, max_attempts: retries.map_or(DEFAULT_ATTEMPTS, |retries| retries + 1) })
    }
}

/// Without a delay, the message waits for its group's backoff.
pub(crate) fn failed(delay_ms: Option<i64>, is_last: bool) -> Settlement {
    let error = match is_last {
        true => "the RocketMQ consumer failed it, and wants no more retries",
        false => "the RocketMQ consumer asked to consume it later",
    };
    Settlement::Nack {
        error: Some(error.into()),
        delay_ms: delay_ms.filter(|_| !is_last),
        dead: is_last,
    }
}

fn confirmation() -> Reply {
    Reply::sent("0".into(), 0, 0)
}

fn not_held() -> Refusal {
    Refusal::not_served("a retry of a message that the consumer no longer holds", INSTEAD)
}
