//! The requests of push consumers that leave it to the broker whether they pull or pop.

use std::time::Duration;

use laterq_core::{Checkpoint, ErrorKind, Settlement, excerpt};
use laterq_engine::{Caller, Changes, Role, Scope, if_found};
use serde::Deserialize;
use serde_json::json;

use super::pop::{Pop, Popped, Popper};
use super::pull::MAX_WAIT;
use super::queue::GroupQueue;
use super::retry::failed;
use super::selector::Selector;
use super::start::StartAt;
use super::{Consumers, Manner};
use crate::answer::Answer;
use crate::delivery::NOT_LEASED;
use crate::queues::{QUEUES, queue_of};
use crate::refusal::{Refusal, Result};
use crate::wire::{Reply, Request, code, properties};
use crate::{names, status};

const POP: &str = "POP";
const PULL: &str = "PULL";
const ALL_QUEUES: i16 = -1;
/// The `initMode` that starts a new group at the end.
const FROM_LAST: u8 = 1;
/// A client reads so many fields of the property, and sends back ours after them too.
const CLIENT_FIELDS: usize = 8;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Subject {
    topic: String,
    consumer_group: String,
    mode: Option<String>,
}

impl Consumers {
    pub fn set_mode(&self, caller: &Caller, request: &Request) -> Result<Answer> {
        let Subject { topic, consumer_group, mode } = request.json_body()?;
        let name = checkpoint_name(&names::group(&consumer_group)?);
        let topic = self.engine.topic(caller, names::topic(&topic)?)?;
        let mode = mode.unwrap_or_default();
        if mode != POP && mode != PULL {
            return Err(Refusal::invalid(format!("mode: is {}; give POP or PULL", excerpt(&mode))));
        }
        Ok(Answer::later(async move {
            let stored = match if_found(topic.checkpoint(&name).await)? {
                Some(stored) => stored,
                None => match topic.create().await {
                    Err(error) if error.kind != ErrorKind::Stale => return Err(error.into()),
                    _ => Checkpoint::default(),
                },
            };
            let new = Checkpoint { state: mode.into(), ..stored };
            topic.save_checkpoint(&name, new, Changes::default()).await?;
            Ok(Reply::ok())
        }))
    }

    /// Every consumer gets all queues.
    pub fn assign(&mut self, caller: &Caller, request: &Request, broker: &str) -> Result<Answer> {
        let Subject { topic, consumer_group, .. } = request.json_body()?;
        let queue = GroupQueue::new(caller, &consumer_group, &topic, 0)?;
        self.note_manner(&consumer_group, Manner::Sharing)?;
        let (engine, broker) = (self.engine.clone(), broker.to_owned());
        Ok(Answer::later(async move {
            let (mode, ids) = match queue {
                None => (PULL, 0..1),
                Some(GroupQueue { topic, group, .. }) => {
                    let stored =
                        engine.own_topic(&topic)?.checkpoint(&checkpoint_name(&group)).await;
                    match if_found(stored)?.is_some_and(|it| it.state == POP) {
                        true => (POP, ALL_QUEUES..0),
                        false => (PULL, 0..QUEUES.into()),
                    }
                }
            };
            let assignments = ids.map(|id| {
                json!({"mode": mode, "messageQueue": {"topic": topic, "brokerName": broker, "queueId": id}})
            });
            Ok(Reply::json(&json!({"messageQueueAssignments": Vec::from_iter(assignments)})))
        }))
    }

    pub fn pop(&mut self, caller: &Caller, request: &Request, broker: &str) -> Result<Answer> {
        let popper = self.popper(caller, request)?;
        let expression = request.optional_text("exp").unwrap_or_default();
        let selector =
            Selector::parse(request.optional_text("expType"), expression, self.engine.limits())?;
        let (charge, invisible_ms) =
            (self.registry.take(selector.size())?, request.number("invisibleTime")?);
        let is_from_last = request.optional_number("initMode")? == Some(FROM_LAST);
        let pop = Pop {
            selector,
            start: if is_from_last { StartAt::Last } else { StartAt::First },
            is_orderly: request.optional_text("order") == Some("true"),
            max: request.number("maxMsgNums")?,
            invisible_ms,
            wait: Duration::from_millis(request.number("pollTime")?).min(MAX_WAIT),
            store_host: self.store_host,
        };
        let (topic, broker) = (request.text("topic")?.to_owned(), broker.to_owned());
        let engine = self.engine.clone();
        Ok(Answer::Later(Box::pin(async move {
            let ((popped, reserved), _charge) = (popper.pop(pop).await?, charge);
            let now = engine.now().millis();
            let reply = timing(now, invisible_ms).with("restNum", 0);
            if popped.is_empty() {
                return Ok((Reply { status: status::NOTHING_NEW, ..reply }, None));
            }
            let mut body = Vec::new();
            for (offset, Popped { handle, delivery, mut record }) in (0..).zip(popped) {
                let queue = queue_of(&delivery.message);
                let text = format!("0 {now} {invisible_ms} 0 0 {broker} {queue} {offset} {handle}");
                properties::push(&mut record.properties, properties::POP_HANDLE, &text);
                record.encode(&topic, queue, offset, NOT_LEASED, &mut body);
            }
            // Without this field, the client would replace the property with one of its own.
            Ok((Reply { body: body.into(), ..reply.with("startOffsetInfo", "0 0 0") }, reserved))
        })))
    }

    /// A push consumer changes the invisible time only for a message that its listener failed.
    pub fn settle_popped(&mut self, caller: &Caller, request: &Request) -> Result<Answer> {
        let popper = self.popper(caller, request)?;
        let handle =
            request.text("extraInfo")?.split(' ').nth(CLIENT_FIELDS).unwrap_or_default().to_owned();
        let (how, reply) = if request.head.code == code::ACK {
            (Settlement::Ack, Reply::ok())
        } else {
            let delay_ms = request.number("invisibleTime")?;
            (failed(Some(delay_ms), false), timing(self.engine.now().millis(), delay_ms))
        };
        Ok(Answer::later(async move { popper.settle(&handle, how).await.map(|()| reply) }))
    }

    /// A new one for each request, since each may be signed by another token.
    fn popper(&mut self, caller: &Caller, request: &Request) -> Result<Popper> {
        caller.require(Role::Consume, Scope::SomeTopic)?;
        let (group, topic) = (request.text("consumerGroup")?, request.text("topic")?);
        let key = (group.to_owned(), topic.to_owned());
        let closed = match self.poppers.get(&key) {
            Some(earlier) => earlier.closed().clone(),
            None => self.room_for_queue().map(|_| self.left.child_token())?,
        };
        let popper = Popper::new(&self.registry, caller, (group, topic), closed)?;
        self.poppers.insert(key, popper.clone());
        Ok(popper)
    }
}

fn timing(now: i64, invisible_ms: i64) -> Reply {
    Reply::ok().with("popTime", now).with("invisibleTime", invisible_ms).with("reviveQid", 0)
}

fn checkpoint_name(group: &str) -> String {
    format!("rocketmq-mode.{group}")
}
