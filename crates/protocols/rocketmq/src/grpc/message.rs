//! A message of this protocol as one of the remoting protocol, and back. That one maps it to laterq.

use data_encoding::HEXUPPER;
use laterq_core::{Millis, excerpt};
use sha1::{Digest, Sha1};

use super::call::Nesting;
use super::failure::{Result, code, no_lite_topics};
use super::proto::{self, Message, Name, Status, System, Time};
use crate::refusal::Refusal;
use crate::transactions::FIRST_CHECK_SECONDS;
use crate::wire::properties::{self, Owner};
use crate::wire::{Entry, Record};

/// The messages of a send, and the system properties of each.
pub(super) const SEND_NESTING: Nesting = &[&[1], &[3]];

const NORMAL: i32 = 1;
const FIFO: i32 = 2;
const DELAYED: i32 = 3;
pub(super) const TRANSACTIONAL: i32 = 4;
/// Older clients cannot read a route that lists a later kind.
pub(super) const KINDS: [i32; 4] = [NORMAL, FIFO, DELAYED, TRANSACTIONAL];

const PLAIN: i32 = 1;
pub(super) const PACKED: i32 = 2;
/// The clients disagree on how to write a CRC.
const SHA1: i32 = 3;
const TRACE_CONTEXT: &str = "TRACE_CONTEXT";

/// Its body is as it was sent, which may be packed.
pub(super) fn to_entry(Message { properties: given, system, body, .. }: &Message) -> Result<Entry> {
    if system.lite_topic.is_some() {
        return Err(no_lite_topics());
    } else if system.priority.is_some() {
        let instead = "publish them over HTTP, which takes a `priority`";
        return Err(Refusal::not_served("priority messages over gRPC", instead).into());
    } else if system.id.is_empty() {
        return Err(Status::invalid("message_id: is empty; give each message one"));
    }
    // A consumer may send on all the properties that it got.
    let given = given.iter().filter(|(name, _)| *name != properties::LATERQ_ID);
    let given = given.map(|(name, value)| (name.as_str(), value.as_str()));
    if let Some((name, _)) = given.clone().find(|(name, _)| !is_users(name)) {
        let detail = format!("property: RocketMQ keeps the name {}; rename it", excerpt(name));
        return Err(Status::new(code::BAD_PROPERTY, detail));
    }
    let keys = system.keys.join(" ");
    let due_at = system.due_at.map(|it| it.millis().to_string());
    let first_check = system.first_check.map(|it| it.seconds.to_string());
    let own = [
        (properties::UNIQUE_KEY, Some(&system.id)),
        (properties::TAGS, system.tag.as_ref()),
        (properties::KEYS, Some(&keys)),
        (properties::BORN_HOST, Some(&system.born_host)),
        (properties::DELIVER_AT_MS, due_at.as_ref()),
        (properties::SHARDING_KEY, system.message_group.as_ref()),
        (TRACE_CONTEXT, system.trace_context.as_ref()),
        (FIRST_CHECK_SECONDS, first_check.as_ref()),
    ];
    let own = own.into_iter().filter_map(|(name, value)| Some((name, value?.as_str())));
    let mut text = String::new();
    for (name, value) in given.chain(own) {
        if name.contains(properties::SEPARATORS) || value.contains(properties::SEPARATORS) {
            let detail = format!("property: {} has a byte 1 or 2; remove it", excerpt(name));
            return Err(Status::new(code::BAD_PROPERTY, detail));
        }
        properties::push(&mut text, name, value);
    }
    Ok(Entry { flag: 0, body: body.clone(), properties: text })
}

/// `due_at` is given for a message that was delayed.
pub(super) fn from_record(topic: &Name, record: Record, due_at: Option<Millis>) -> Message {
    let find = |name| properties::find(&record.properties, name);
    let owned = |name| find(name).map(str::to_owned);
    let asked_at = find(properties::DELIVER_AT_MS).and_then(|at| at.parse().ok());
    let (due_at, message_group) = (due_at.or(asked_at), owned(properties::SHARDING_KEY));
    let system = System {
        tag: owned(properties::TAGS),
        keys: find(properties::KEYS).iter().flat_map(|it| it.split(' ')).map(Into::into).collect(),
        id: owned(properties::UNIQUE_KEY).unwrap_or_default(),
        digest: Some(proto::Digest {
            kind: SHA1,
            hex: HEXUPPER.encode(&Sha1::digest(&record.body)),
        }),
        encoding: PLAIN,
        kind: match (due_at, &message_group) {
            (Some(_), _) => DELAYED,
            (None, Some(_)) => FIFO,
            (None, None) => NORMAL,
        },
        born_at: Some(Time::from_millis(record.born_at)),
        born_host: owned(properties::BORN_HOST)
            .unwrap_or_else(|| record.born_host.ip().to_string()),
        stored_at: Some(Time::from_millis(record.stored_at)),
        store_host: record.store_host.to_string(),
        due_at: due_at.map(Time::from_millis),
        attempt: Some(record.reconsume_times.saturating_add(1)),
        message_group,
        trace_context: owned(TRACE_CONTEXT),
        ..System::default()
    };
    let shown = properties::parse(&record.properties)
        .filter(|(name, _)| is_users(name) || *name == properties::LATERQ_ID)
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let properties = shown.collect();
    Message { topic: topic.clone(), properties, system: Box::new(system), body: record.body }
}

fn is_users(name: &str) -> bool {
    properties::owner(name) == Owner::Application
        && !matches!(name, properties::SHARDING_KEY | TRACE_CONTEXT)
}
