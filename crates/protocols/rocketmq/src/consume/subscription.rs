//! What consumers say that they subscribe to.

use std::collections::HashMap;

use laterq_core::Limits;
use laterq_engine::Charge;
use serde::Deserialize;

use super::registry::no_room_for_consumer;
use super::selector::Selector;
use crate::answer::Answer;
use crate::names;
use crate::refusal::{Refusal, Result};
use crate::wire::{Reply, Request};

/// A group or a topic of a heartbeat in memory, beside its text.
const ENTRY_BYTES: usize = 384;

/// A consumer with an SQL92 filter asks this as it starts, so a refusal stops it there.
pub(crate) fn check_subscription(request: &Request, limits: &Limits) -> Result<Answer> {
    let Check { subscription_data } = request.json_body()?;
    subscription_data.selector(limits).map(|_| Answer::Now(Reply::ok()))
}

/// What a client's latest heartbeat said, under its own spelling of the names.
#[derive(Debug, Default)]
pub(crate) struct Heartbeat {
    pub(super) client_id: String,
    pub(super) groups: HashMap<String, Result<Declared>>,
    pub(super) producer_groups: Vec<String>,
    _charge: Option<Charge>,
}

/// What it said of one group.
#[derive(Debug)]
pub(super) struct Declared {
    pub from_where: FromWhere,
    pub is_broadcast: bool,
    /// Whether the client pulls for the application, which then sees no queues or offsets.
    pub is_push: bool,
    pub topics: HashMap<String, Result<Selector>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FromWhere {
    First,
    Last,
    Timestamp,
}

impl Heartbeat {
    /// `charge` grows with what is kept.
    pub fn decode(request: &Request, limits: &Limits, mut charge: Charge) -> Result<Self> {
        let HeartbeatBody { client_id, consumers, producers } = request.json_body()?;
        let (mut groups, mut size) = (HashMap::new(), 0);
        let mut count = |bytes: usize| {
            size += ENTRY_BYTES + bytes;
            charge.grow_to(size).then_some(()).ok_or_else(no_room_for_consumer)
        };
        count(client_id.len())?;
        for mut consumer in consumers.into_iter().flatten() {
            count(consumer.group_name.len())?;
            let mut topics = HashMap::new();
            for subscription in consumer.subscription_data_set.take().into_iter().flatten() {
                let selector = subscription.selector(limits);
                count(subscription.topic.len() + selector.as_ref().map_or(0, Selector::size))?;
                topics.insert(subscription.topic, selector);
            }
            let declared = consumer.declared(topics);
            groups.insert(consumer.group_name, declared);
        }
        let producer_groups: Vec<_> =
            producers.into_iter().flatten().map(|it| it.group_name).collect();
        producer_groups.iter().try_for_each(|name| count(name.len()))?;
        Ok(Self { client_id, groups, producer_groups, _charge: Some(charge) })
    }

    /// `None` if it did not mention them.
    pub(super) fn selector(&self, group: &str, topic: &str) -> Result<Option<Selector>> {
        match self.groups.get(group) {
            Some(declared) => {
                declared.as_ref().map_err(Refusal::clone)?.topics.get(topic).cloned().transpose()
            }
            None => Ok(None),
        }
    }

    pub(super) fn declared(&self, group: &str) -> Option<&Declared> {
        self.groups.get(group)?.as_ref().ok()
    }

    pub(super) fn start_of(&self, group: &str) -> FromWhere {
        self.declared(group).map_or(FromWhere::First, |it| it.from_where)
    }
}

#[derive(Deserialize)]
struct HeartbeatBody {
    #[serde(rename = "clientID")]
    client_id: String,
    #[serde(rename = "consumerDataSet")]
    consumers: Option<Vec<Consumer>>,
    #[serde(rename = "producerDataSet")]
    producers: Option<Vec<Producer>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Producer {
    group_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Consumer {
    group_name: String,
    consume_type: Option<Constant>,
    message_model: Option<Constant>,
    consume_from_where: Option<Constant>,
    subscription_data_set: Option<Vec<Subscription>>,
}

/// Of a Java enum. The C++ client gives its position instead of its name.
#[derive(Deserialize)]
#[serde(untagged)]
enum Constant {
    Name(String),
    Position(u8),
}

impl Consumer {
    fn declared(&self, topics: HashMap<String, Result<Selector>>) -> Result<Declared> {
        names::group(&self.group_name)?;
        let is = |given: &Option<Constant>, name: &str, position: u8| match given {
            Some(Constant::Name(given)) => given.eq_ignore_ascii_case(name),
            Some(Constant::Position(given)) => *given == position,
            None => false,
        };
        let from_where = match &self.consume_from_where {
            Some(Constant::Name(name)) if name == "CONSUME_FROM_TIMESTAMP" => FromWhere::Timestamp,
            // The C++ client can ask for a timestamp, but has no way to give one.
            None | Some(Constant::Position(5)) => FromWhere::First,
            given if is(given, "CONSUME_FROM_FIRST_OFFSET", 4) => FromWhere::First,
            Some(_) => FromWhere::Last,
        };
        let is_broadcast = is(&self.message_model, "BROADCASTING", 0);
        let is_push = !is(&self.consume_type, "CONSUME_ACTIVELY", 0);
        Ok(Declared { from_where, is_broadcast, is_push, topics })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    subscription_data: Subscription,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Subscription {
    topic: String,
    sub_string: Option<String>,
    expression_type: Option<String>,
    #[serde(default)]
    class_filter_mode: bool,
}

impl Subscription {
    fn selector(&self, limits: &Limits) -> Result<Selector> {
        if self.class_filter_mode {
            return Err(Refusal::not_served("class filters", "subscribe by tag or with SQL92"));
        }
        let expression = self.sub_string.as_deref().unwrap_or_default();
        Selector::parse(self.expression_type.as_deref(), expression, limits)
    }
}
