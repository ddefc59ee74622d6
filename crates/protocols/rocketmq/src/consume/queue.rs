//! The queues that consumers' requests name.

use laterq_engine::{Caller, Role, Scope};
use serde::{Deserialize, Serialize};

use crate::names;
use crate::queues::QUEUES;
use crate::refusal::{Refusal, Result};
use crate::wire::Request;

/// A queue of a group, under laterq's names.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct GroupQueue {
    pub topic: String,
    pub group: String,
    pub id: u8,
}

impl GroupQueue {
    pub fn of(caller: &Caller, request: &Request) -> Result<Option<Self>> {
        let (group, topic) = (request.text("consumerGroup")?, request.text("topic")?);
        Self::new(caller, group, topic, request.number("queueId")?)
    }

    /// Refuses a caller who may not consume there. `None` for a retry topic.
    pub fn new(caller: &Caller, group: &str, topic: &str, queue: u8) -> Result<Option<Self>> {
        if names::retry_group(topic).is_some() {
            return Ok(caller.require(Role::Consume, Scope::SomeTopic).map(|()| None)?);
        }
        let (topic, group) = (names::topic(topic)?, names::group(group)?);
        caller.require(Role::Consume, Scope::Topic(&topic))?;
        if queue >= QUEUES {
            return Err(Refusal::invalid(format!(
                "queueId: is {queue}; a topic has {QUEUES} queues"
            )));
        }
        Ok(Some(Self { topic, group, id: queue }))
    }
}

/// The body of a request for locks.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Lock {
    pub consumer_group: String,
    pub mq_set: Vec<Queue>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Queue {
    pub topic: String,
    pub broker_name: String,
    pub queue_id: u8,
}
