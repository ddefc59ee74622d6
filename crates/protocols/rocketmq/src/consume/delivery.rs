//! A laterq delivery as a RocketMQ record.

use std::net::SocketAddr;

use laterq_core::{Delivery, Message, Millis};

use crate::envelope::Envelope;
use crate::wire::Record;
use crate::wire::properties::{self, Owner};

/// Clients close a connection that brings a frame of more than 16 MiB.
pub(crate) const MAX_RECORDS_BYTES: usize = 15 << 20;

/// The error says why no RocketMQ client could read it.
pub(crate) fn to_record(
    delivery: &Delivery,
    store_host: SocketAddr,
) -> Result<Record, &'static str> {
    let message = &delivery.message;
    let envelope = Envelope::decode(&message.content.envelope).unwrap_or(Envelope {
        flag: 0,
        born_at: message.created_at,
        born_host: store_host,
        properties: "",
    });
    let record = Record {
        flag: envelope.flag,
        born_at: envelope.born_at,
        born_host: envelope.born_host,
        stored_at: stored_at(message),
        store_host,
        reconsume_times: delivery.attempt.saturating_sub(1).try_into().unwrap_or(i32::MAX),
        body: message.content.body.bytes.clone(),
        properties: all_properties(message, envelope.properties),
    };
    if record.properties.len() > properties::MAX_BYTES {
        Err("its headers, key and tag exceed the 32,767 bytes that a RocketMQ client can read")
    } else if record.size() > MAX_RECORDS_BYTES {
        Err("it exceeds the 15 MiB that a RocketMQ client can read")
    } else {
        Ok(record)
    }
}

/// RocketMQ stores a delayed message anew when it falls due.
pub(super) fn stored_at(message: &Message) -> Millis {
    message.created_at.max(message.due_at)
}

fn all_properties(message: &Message, from_envelope: &str) -> String {
    let mut text = String::with_capacity(from_envelope.len());
    for (name, value) in properties::parse(from_envelope) {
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
        (properties::TRACE_ON, Some("false")),
    ] {
        if let Some(value) = value.filter(|_| properties::find(from_envelope, name).is_none()) {
            properties::push(&mut text, name, value);
        }
    }
    // A header named `TAGS` would make the client drop the message, and commit past it.
    for (name, value) in &message.content.headers {
        if properties::owner(name) == Owner::Application {
            properties::push(&mut text, name, value);
        }
    }
    text
}
