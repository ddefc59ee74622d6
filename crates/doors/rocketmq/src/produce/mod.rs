//! What producers ask for: sends, recalls and new topics.

mod message;
mod publisher;

use std::net::SocketAddr;

use data_encoding::BASE64URL;
use laterq_api as api;
use laterq_core::{ChangeOutcome, ErrorKind, NewMessage, Published};
use laterq_engine::{Caller, Charge, Engine, Priority, Role, Scope};

pub(crate) use message::{Birth, to_message};
pub(crate) use publisher::Publisher;

use crate::names;
use crate::refusal::{Refusal, Result};
use crate::session::Answer;
use crate::wire::{Entry, Reply, Request, code, decompress, properties, split_batch};

/// The fields that matter here, as [`code::SEND_SHORT`] and [`code::SEND`] name them.
const FIELD_NAMES: [(&str, &str); 8] = [
    ("b", "topic"),
    ("e", "queueId"),
    ("f", "sysFlag"),
    ("g", "bornTimestamp"),
    ("h", "flag"),
    ("i", "properties"),
    ("l", "maxReconsumeTimes"),
    ("m", "batch"),
];
const TRANSACTION_BITS: i32 = 0xc;
/// About what a message takes in memory beside its bytes.
const MESSAGE_OVERHEAD_BYTES: usize = 512;

pub(crate) fn is_send(code: i32) -> bool {
    matches!(code, code::SEND | code::SEND_SHORT | code::SEND_BATCH)
}

pub(crate) fn spell_out_fields(request: &mut Request) {
    for (short, long) in FIELD_NAMES {
        if let Some(value) = request.fields.remove(short) {
            request.fields.insert(long.to_owned(), value);
        }
    }
}

/// A send that has been checked.
pub(crate) struct Sending {
    topic: String,
    messages: Vec<NewMessage>,
    queue: i32,
    /// The topic as the client spells it, if this is one message that is not yet due.
    recallable_from: Option<String>,
    _charge: Charge,
}

impl Sending {
    /// One invalid message refuses a whole batch.
    pub fn new(
        engine: &Engine,
        caller: &Caller,
        request: &Request,
        born_host: SocketAddr,
        as_read: Charge,
    ) -> Result<Self> {
        let (limits, now) = (engine.limits(), engine.now());
        let spelled = request.text("topic")?;
        let topic = names::topic(spelled)?;
        caller.require(Role::Publish, Scope::Topic(&topic))?;
        let sys_flag = request.optional_number("sysFlag")?.unwrap_or(0);
        if sys_flag & TRANSACTION_BITS != 0 {
            return Err(no_transactions());
        }
        let is_batch =
            request.head.code == code::SEND_BATCH || request.optional_text("batch") == Some("true");
        let limit = if is_batch { limits.request_bytes } else { limits.body_bytes };
        let body = decompress(request.body.clone(), sys_flag, limit)?;
        let entries = match is_batch {
            true => split_batch(body)?,
            false => vec![Entry {
                flag: request.optional_number("flag")?.unwrap_or(0),
                body,
                properties: request.optional_text("properties").unwrap_or_default().to_owned(),
            }],
        };
        let size =
            |entry: &Entry| entry.body.len() + entry.properties.len() + MESSAGE_OVERHEAD_BYTES;
        drop(as_read);
        let charge =
            engine.request_budget().take(entries.iter().map(size).sum(), Priority::Ordinary);
        let _charge = charge.ok_or_else(Refusal::no_room_for_request)?;

        let born_at = request.optional_number("bornTimestamp")?.unwrap_or(now.millis());
        let birth = Birth { at: born_at, host: born_host };
        let mut messages = Vec::with_capacity(entries.len());
        for (index, entry) in entries.into_iter().enumerate() {
            messages.push(to_message(entry, birth, limits, now).map_err(
                |refusal| match is_batch {
                    true => Refusal { detail: format!("[{index}].{}", refusal.detail), ..refusal },
                    false => refusal,
                },
            )?);
        }
        let is_recallable = matches!(&messages[..], [only] if only.due_at > now.millis());
        Ok(Self {
            topic,
            messages,
            queue: request.optional_number("queueId")?.unwrap_or(0),
            recallable_from: is_recallable.then(|| spelled.to_owned()),
            _charge,
        })
    }

    fn reply(&self, broker: &str, published: &[Published]) -> Reply {
        let ids: Vec<_> = published.iter().map(|message| message.id.as_str()).collect();
        let reply = Reply::ok()
            .with("msgId", ids.join(","))
            .with("queueId", self.queue)
            .with("queueOffset", 0)
            .with(properties::TRACE_ON, false);
        let (Some(topic), [Published { id, due_at, .. }]) = (&self.recallable_from, published)
        else {
            return reply;
        };
        // Clients read the broker's name from it.
        let handle = format!("v1 {topic} {broker} {due_at} {id}");
        reply.with("recallHandle", BASE64URL.encode(handle.as_bytes()))
    }
}

/// Cancels the message whose send was answered with this handle.
pub(crate) fn recall(engine: &Engine, caller: &Caller, request: &Request) -> Result<Answer> {
    let spelled = request.text("topic")?;
    let topic = names::topic(spelled)?;
    caller.require(Role::Publish, Scope::Topic(&topic))?;
    let handle = BASE64URL.decode(request.text("recallHandle")?.as_bytes()).ok();
    let handle = handle.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    let id = match handle.splitn(5, ' ').collect::<Vec<_>>()[..] {
        ["v1", of_topic, _, _, id] if of_topic == spelled => id.to_owned(),
        _ => return Err(Refusal::invalid("recallHandle: is not from a send to this topic")),
    };
    let engine = engine.clone();
    Ok(Answer::later(async move {
        let cancel = api::Cancel { ids: Some(vec![id.clone()]), ..Default::default() };
        // The caller is asked only for `force`.
        let report = engine.cancel(Caller::STRANGER, &topic, cancel).await?;
        match report.messages.first().map(|change| change.outcome) {
            None => Err(Refusal::invalid("recallHandle: its message is no longer stored")),
            Some(ChangeOutcome::TooLate) => {
                Err(Refusal::invalid("recallHandle: its message is already due"))
            }
            Some(_) => Ok(Reply::ok().with("msgId", id)),
        }
    }))
}

/// A topic that exists keeps its settings.
pub(crate) fn create_topic(engine: &Engine, caller: &Caller, request: &Request) -> Result<Answer> {
    let topic = names::topic(request.text("topic")?)?;
    caller.require(Role::Admin, Scope::Topic(&topic))?;
    let engine = engine.clone();
    Ok(Answer::later(async move {
        match engine.topic(&topic).await {
            Err(error) if error.kind == ErrorKind::NotFound => {
                engine.put_topic(&topic, api::TopicSettings::default()).await?
            }
            found => found?,
        };
        Ok(Reply::ok())
    }))
}

pub(crate) fn no_transactions() -> Refusal {
    let instead = "send a delayed message, and cancel it if the transaction fails";
    Refusal::not_served("transactional messages", instead)
}

pub(crate) fn no_request_reply() -> Refusal {
    Refusal::not_served("request-reply", "send the answer as a message to another topic")
}
