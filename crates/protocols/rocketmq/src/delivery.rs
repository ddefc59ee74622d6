//! A laterq delivery as a RocketMQ record.

use std::net::SocketAddr;

use laterq_core::{Message, Millis};

use crate::envelope::Envelope;
use crate::routes::CLUSTER;
use crate::wire::Record;
use crate::wire::properties::{self, Owner};

/// Clients close a connection that brings a frame of more than 16 MiB.
pub(crate) const MAX_RECORDS_BYTES: usize = 15 << 20;

/// The delivery id of a message that no consumer holds.
pub(crate) const NOT_LEASED: i64 = 0;

pub(crate) const TOO_MANY_PROPERTIES: &str =
    "its headers, key and tag exceed the 32,767 bytes that a RocketMQ client can read";

/// The error says why no RocketMQ client could read it.
pub(crate) fn to_record(
    message: &Message,
    attempt: u32,
    store_host: SocketAddr,
) -> Result<Record, &'static str> {
    let envelope = Envelope::of(message, store_host);
    let earlier = properties::find(envelope.properties, properties::EARLIER_FAILURES);
    let attempt = attempt.saturating_add(earlier.and_then(|it| it.parse().ok()).unwrap_or(0));
    let record = Record {
        flag: envelope.flag,
        born_at: envelope.born_at,
        born_host: envelope.born_host,
        stored_at: stored_at(message),
        store_host,
        reconsume_times: attempt.saturating_sub(1).try_into().unwrap_or(i32::MAX),
        body: message.content.body.bytes.clone(),
        properties: all_properties(message),
    };
    if record.properties.len() > properties::MAX_BYTES {
        Err(TOO_MANY_PROPERTIES)
    } else if record.size() > MAX_RECORDS_BYTES {
        Err("it exceeds the 15 MiB that a RocketMQ client can read")
    } else {
        Ok(record)
    }
}

/// RocketMQ stores a delayed message anew when it falls due.
pub(crate) fn stored_at(message: &Message) -> Millis {
    message.created_at.max(message.due_at)
}

/// As a consumer sees them.
pub(crate) fn all_properties(message: &Message) -> String {
    let from_envelope = Envelope::decode(&message.content.envelope).map_or("", |it| it.properties);
    let mut text = String::with_capacity(from_envelope.len());
    for (name, value) in
        properties::parse(from_envelope).filter(|(name, _)| *name != properties::QUEUE)
    {
        match properties::is_timer(name) && value.bytes().all(|byte| byte.is_ascii_digit()) {
            true => properties::push(&mut text, name, &format!("0{value}")),
            false => properties::push(&mut text, name, value),
        }
    }
    let id = Some(message.id.as_str());
    for (name, value) in [
        (properties::TAGS, message.content.tag.as_deref()),
        (properties::KEYS, message.content.key.as_deref()),
        (properties::UNIQUE_KEY, id),
        (properties::LATERQ_ID, id),
    ] {
        if let Some(value) = value.filter(|_| properties::find(from_envelope, name).is_none()) {
            properties::push(&mut text, name, value);
        }
    }
    properties::TRACING.iter().for_each(|(name, value)| properties::push(&mut text, name, value));
    let has_header = |wanted| message.content.headers.iter().any(|(name, _)| name == wanted);
    // A client makes the topic of its reply from it.
    if has_header(properties::REPLY_TO) && !has_header(properties::CLUSTER) {
        properties::push(&mut text, properties::CLUSTER, CLUSTER);
    }
    // A header named `TAGS` would make the client drop the message, and commit past it.
    for (name, value) in &message.content.headers {
        if properties::owner(name) == Owner::Application {
            properties::push(&mut text, name, value);
        }
    }
    text
}
