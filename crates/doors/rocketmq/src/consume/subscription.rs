//! What consumers say that they subscribe to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use laterq_core::{Limits, excerpt};
use laterq_engine::validate;
use serde::Deserialize;

use crate::refusal::{Refusal, Result};
use crate::session::Answer;
use crate::wire::{Reply, Request};

/// The tags of a subscription. With none, it takes every message.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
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
        validate::entries("subscription", tags.len(), limits)?;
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
        self.0.is_empty() || tag.is_some_and(|tag| self.0.contains(tag))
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
    /// By group, the tags of each topic.
    pub(super) groups: HashMap<String, Result<HashMap<String, Result<Tags>>>>,
}

impl Heartbeat {
    pub fn decode(request: &Request, limits: &Limits) -> Result<Self> {
        let HeartbeatBody { client_id, consumers } = request.json_body()?;
        let groups = consumers.into_iter().flatten().map(|consumer| {
            let subscriptions = consumer.subscription_data_set.into_iter().flatten();
            let topics = subscriptions.map(|it| (it.topic.clone(), it.tags(limits))).collect();
            let topics = match consumer.message_model.eq_ignore_ascii_case("BROADCASTING") {
                true => {
                    Err(Refusal::not_served("broadcasting", "give each consumer its own group"))
                }
                false => Ok(topics),
            };
            (consumer.group_name, topics)
        });
        Ok(Self { client_id, groups: groups.collect() })
    }

    /// `None` if it did not mention them.
    pub(super) fn tags(&self, group: &str, topic: &str) -> Result<Option<Tags>> {
        match self.groups.get(group) {
            Some(topics) => {
                topics.as_ref().map_err(Refusal::clone)?.get(topic).cloned().transpose()
            }
            None => Ok(None),
        }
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
    #[serde(default)]
    message_model: String,
    subscription_data_set: Option<Vec<Subscription>>,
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
