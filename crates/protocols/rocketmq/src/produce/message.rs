//! A RocketMQ message as a laterq message.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use laterq_core::{Body, BodyKind, Limits, Millis, Now, SECOND_MS, excerpt};
use laterq_engine::{CheckedMessage, Draft, When};

use crate::envelope::Envelope;
use crate::queues;
use crate::refusal::{Refusal, Result};
use crate::unserved::no_light_queues;
use crate::wire::Entry;
use crate::wire::properties::{self, Owner};

/// A delivery adds a few of its own.
const MAX_PROPERTIES_BYTES: usize = properties::MAX_BYTES - 767;
/// Alibaba Cloud's property for a due time.
const START_DELIVER_TIME: &str = "__STARTDELIVERTIME";

type Properties<'a> = BTreeMap<&'a str, &'a str>;

/// When a message was sent, by the client's clock, from where, and to which queue.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Birth {
    pub at: Millis,
    pub host: SocketAddr,
    pub queue: Option<u8>,
}

/// It has no `dedup_id`: nothing tells a client's retry from a message that is sent twice on purpose.
pub(crate) fn to_message(
    entry: Entry,
    birth: Birth,
    limits: &Limits,
    now: Now,
) -> Result<CheckedMessage> {
    for (field, size, limit) in [
        ("body", entry.body.len(), limits.body_bytes),
        ("properties", entry.properties.len(), MAX_PROPERTIES_BYTES),
    ] {
        if size > limit {
            return Err(Refusal::invalid(format!(
                "{field}: has {size} bytes, and the limit is {limit}; keep the data elsewhere and send a reference"
            )));
        }
    }
    let mut given: Properties<'_> = properties::parse(&entry.properties).collect();
    if given.contains_key(properties::LATERQ_ID) {
        given.retain(|name, value| !properties::is_spent_timer(name, value));
    }
    if given.contains_key("INNER_MULTI_DISPATCH") {
        return Err(no_light_queues());
    }
    let keys = given.get(properties::KEYS);
    let key = keys.and_then(|keys| keys.split(' ').find(|key| !key.is_empty()));
    let (mut headers, mut kept) = (Vec::new(), String::new());
    for (&name, &value) in &given {
        let is_in_model =
            name == properties::TAGS || (name == properties::KEYS && Some(value) == key);
        match properties::owner(name) {
            Owner::Application => headers.push((name.to_owned(), value.to_owned())),
            Owner::Client if !is_in_model => properties::push(&mut kept, name, value),
            Owner::Client | Owner::Transient => {}
        }
    }
    let (when, message_group) =
        (timing(&given, limits)?, given.get(properties::SHARDING_KEY).copied());
    if let Some(queue) = birth.queue.filter(|_| when != When::default() || message_group.is_some())
    {
        properties::push(&mut kept, properties::QUEUE, &queue.to_string());
    }
    let envelope =
        Envelope { flag: entry.flag, born_at: birth.at, born_host: birth.host, properties: &kept };
    let kind = if str::from_utf8(&entry.body).is_ok() { BodyKind::Text } else { BodyKind::Binary };
    let mut draft = Draft { when, ..Draft::default() };
    draft.content.key = key.map(str::to_owned);
    draft.content.order_key =
        message_group.or(birth.queue.map(queues::order_key)).map(str::to_owned);
    draft.content.tag = given.get(properties::TAGS).map(|&tag| tag.to_owned());
    draft.content.headers = headers;
    draft.content.body = Body { kind, bytes: entry.body };
    draft.content.envelope = envelope.encode();
    Ok(draft.check(limits, now)?)
}

/// The first of these properties counts, as on a RocketMQ broker.
fn timing(given: &Properties<'_>, limits: &Limits) -> Result<When> {
    let number = |name: &str| {
        let parse = |text: &&str| {
            let detail = || format!("{name}: {} is not a whole number; give one", excerpt(text));
            text.parse::<i64>().map_err(|_| Refusal::invalid(detail()))
        };
        given.get(name).map(parse).transpose()
    };
    let mut when = When::default();
    if let Some(level @ 1..) = number(properties::DELAY_LEVEL)? {
        when.delay_level = Some(level.min(limits.delay_levels_ms.len() as i64));
    } else if let Some(seconds) = number(properties::DELAY_SECONDS)? {
        when.delay_ms = Some(seconds.saturating_mul(SECOND_MS));
    } else if let Some(delay_ms) = number(properties::DELAY_MS)? {
        when.delay_ms = Some(delay_ms);
    } else if let Some(at @ 1..) = number(properties::DELIVER_AT_MS)? {
        when.due_at_ms = Some(at);
    } else if let Some(at @ 1..) = number(START_DELIVER_TIME)? {
        when.due_at_ms = Some(at);
    }
    Ok(when)
}
