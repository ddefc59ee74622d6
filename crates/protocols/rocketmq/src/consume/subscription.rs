//! What consumers say that they subscribe to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use laterq_core::{Limits, excerpt};
use laterq_engine::Charge;
use serde::{Deserialize, Serialize};

use super::registry::no_room_for_consumer;
use crate::answer::Answer;
use crate::names;
use crate::refusal::{Refusal, Result};
use crate::wire::{Reply, Request};

/// A tag in memory, beside its text.
pub(super) const TAG_BYTES: usize = 64;
/// The same for a group or a topic of a heartbeat.
const ENTRY_BYTES: usize = 384;

/// The tags of a subscription. With none, it takes every message.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeSet<String>", into = "BTreeSet<String>")]
pub(super) struct Tags(pub Arc<BTreeSet<String>>);

impl Tags {
    /// Reads `*` or `A || B` as clients do, since they filter again by what they read.
    pub fn parse(kind: Option<&str>, expression: &str, limits: &Limits) -> Result<Self> {
        check_kind(kind)?;
        if expression == "*" {
            return Ok(Self::default());
        }
        let tags = expression.split("||").map(|tag| tag.trim_matches(|it| it <= ' '));
        let tags: Vec<_> =
            tags.filter(|tag| !tag.is_empty()).take(limits.array_entries + 1).collect();
        if tags.len() > limits.array_entries {
            let most = limits.array_entries;
            let detail =
                format!("subscription: has more than {most} entries; subscribe to fewer tags");
            return Err(Refusal::invalid(detail));
        }
        if let Some(long) = tags.iter().find(|tag| tag.len() > limits.tag_bytes) {
            return Err(Refusal::invalid(format!(
                "subscription: the tag {} is longer than {} bytes; shorten it, or raise max_tag_size",
                excerpt(long),
                limits.tag_bytes
            )));
        }
        Ok(Self(Arc::new(tags.into_iter().map(str::to_owned).collect())))
    }

    pub fn takes(&self, tag: Option<&str>) -> bool {
        self.takes_all() || tag.is_some_and(|tag| self.0.contains(tag))
    }

    pub fn takes_all(&self) -> bool {
        self.0.is_empty()
    }

    /// About what they take in memory.
    pub fn size(&self) -> usize {
        Self::size_of(&self.0)
    }

    pub fn size_of(tags: &BTreeSet<String>) -> usize {
        tags.iter().map(|tag| TAG_BYTES + tag.len()).sum()
    }
}

impl From<BTreeSet<String>> for Tags {
    fn from(tags: BTreeSet<String>) -> Self {
        Self(Arc::new(tags))
    }
}

impl From<Tags> for BTreeSet<String> {
    fn from(tags: Tags) -> Self {
        Arc::unwrap_or_clone(tags.0)
    }
}

pub(super) fn check_kind(kind: Option<&str>) -> Result<()> {
    match kind {
        None | Some("" | "TAG") => Ok(()),
        Some(_) => Err(no_filters()),
    }
}

/// A consumer with an SQL92 filter asks this as it starts, so the refusal stops it there.
pub(crate) fn check_subscription(request: &Request, limits: &Limits) -> Result<Answer> {
    let Check { subscription_data } = request.json_body()?;
    subscription_data.tags(limits).map(|_| Answer::Now(Reply::ok()))
}

/// What a client's latest heartbeat said, under its own spelling of the names.
#[derive(Debug, Default)]
pub(crate) struct Heartbeat {
    pub(super) client_id: String,
    pub(super) groups: HashMap<String, Result<Declared>>,
    _charge: Option<Charge>,
}

/// What it said of one group.
#[derive(Debug)]
pub(super) struct Declared {
    pub from_where: FromWhere,
    pub topics: HashMap<String, Result<Tags>>,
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
        let HeartbeatBody { client_id, consumers } = request.json_body()?;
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
                let tags = subscription.tags(limits);
                count(subscription.topic.len() + tags.as_ref().map_or(0, Tags::size))?;
                topics.insert(subscription.topic, tags);
            }
            let declared = consumer.check().map(|from_where| Declared { from_where, topics });
            groups.insert(consumer.group_name, declared);
        }
        Ok(Self { client_id, groups, _charge: Some(charge) })
    }

    /// `None` if it did not mention them.
    pub(super) fn tags(&self, group: &str, topic: &str) -> Result<Option<Tags>> {
        match self.groups.get(group) {
            Some(declared) => {
                declared.as_ref().map_err(Refusal::clone)?.topics.get(topic).cloned().transpose()
            }
            None => Ok(None),
        }
    }

    pub(super) fn start_of(&self, group: &str) -> FromWhere {
        self.groups
            .get(group)
            .into_iter()
            .flatten()
            .next()
            .map_or(FromWhere::First, |it| it.from_where)
    }
}

fn no_filters() -> Refusal {
    Refusal::not_served("SQL92 and class filters", "subscribe by tag, and filter in the listener")
}

#[derive(Deserialize)]
struct HeartbeatBody {
    #[serde(rename = "clientID")]
    client_id: String,
    #[serde(rename = "consumerDataSet")]
    consumers: Option<Vec<Consumer>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Consumer {
    group_name: String,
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
    fn check(&self) -> Result<FromWhere> {
        names::group(&self.group_name)?;
        let is = |given: &Option<Constant>, name: &str, position: u8| match given {
            Some(Constant::Name(given)) => given.eq_ignore_ascii_case(name),
            Some(Constant::Position(given)) => *given == position,
            None => false,
        };
        if is(&self.message_model, "BROADCASTING", 0) {
            return Err(Refusal::not_served("broadcasting", "give each consumer its own group"));
        }
        Ok(match &self.consume_from_where {
            Some(Constant::Name(name)) if name == "CONSUME_FROM_TIMESTAMP" => FromWhere::Timestamp,
            // The C++ client can ask for a timestamp, but has no way to give one.
            None | Some(Constant::Position(5)) => FromWhere::First,
            given if is(given, "CONSUME_FROM_FIRST_OFFSET", 4) => FromWhere::First,
            Some(_) => FromWhere::Last,
        })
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
    fn tags(&self, limits: &Limits) -> Result<Tags> {
        if self.class_filter_mode {
            return Err(no_filters());
        }
        let expression = self.sub_string.as_deref().unwrap_or_default();
        Tags::parse(self.expression_type.as_deref(), expression, limits)
    }
}
