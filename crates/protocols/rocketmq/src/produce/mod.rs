//! What producers send.

mod message;
mod producers;
mod publisher;

use std::net::SocketAddr;

use laterq_core::Published;
use laterq_engine::{Caller, Charge, CheckedMessage, Engine, Priority, Role, Scope, Topic};

pub(crate) use message::{Birth, to_message};
pub(crate) use producers::{Client, Producers};
pub(crate) use publisher::{Publisher, store};

use crate::manage::recall_handle;
use crate::names;
use crate::outgoing::Responder;
use crate::queues::QUEUES;
use crate::refusal::{Refusal, Result};
use crate::wire::{self, Entry, Reply, Request, code, decompress, properties};

/// The fields that matter here, as [`code::SEND_SHORT`] and [`code::SEND`] name them.
const FIELD_NAMES: [(&str, &str); 9] = [
    ("a", "producerGroup"),
    ("b", "topic"),
    ("e", "queueId"),
    ("f", "sysFlag"),
    ("g", "bornTimestamp"),
    ("h", "flag"),
    ("i", "properties"),
    ("l", "maxReconsumeTimes"),
    ("m", "batch"),
];
/// About what a message takes in memory beside its bytes.
const MESSAGE_OVERHEAD_BYTES: usize = 512;
/// The same for each of its properties.
const PROPERTY_OVERHEAD_BYTES: usize = 32;
/// A message's part of the reply.
const ID_BYTES: usize = 64;
/// From here on, the work of a send outweighs the cost of queueing.
pub(crate) const BULKY_BYTES: usize = 8 << 10;

pub(crate) fn is_send(code: i32) -> bool {
    matches!(code, code::SEND | code::SEND_SHORT | code::SEND_BATCH) || is_reply(code)
}

fn is_reply(code: i32) -> bool {
    matches!(code, code::SEND_REPLY | code::SEND_REPLY_SHORT)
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
    topic: Topic<'static>,
    messages: Vec<CheckedMessage>,
    queue: i32,
    /// The topic as the client spells it, if this is one message that is not yet due.
    recallable_from: Option<String>,
    charge: Charge,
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
        let topic = match is_reply(request.head.code) {
            // It reaches only a requester whose correlation id it has.
            true => caller
                .require(Role::Publish, Scope::SomeTopic)
                .and(engine.own_topic(names::REPLIES))?,
            false => engine.topic(caller, names::topic(spelled)?)?,
        };
        // Before anything is unpacked, and because several callers' sends are stored in one call.
        topic.require(Role::Publish)?;
        let sys_flag = request.optional_number("sysFlag")?.unwrap_or(0);
        // The C++ client writes a boolean as a number.
        let is_batch = request.head.code == code::SEND_BATCH
            || matches!(request.optional_text("batch"), Some("true" | "1"));
        let limit = if is_batch { limits.request_bytes } else { limits.body_bytes };
        let mut charge = as_read;
        // A charge is as large as it was opened for, so each size gets a new one.
        let mut make_room = |bytes: usize| {
            charge.correct_to(0);
            let larger = engine.request_budget().take(bytes, Priority::Ordinary);
            larger.map(|larger| charge = larger).ok_or_else(Refusal::no_room_for_request)
        };
        let packed_bytes = request.body.len();
        let body = decompress(request.body.clone(), sys_flag, limit, |room| {
            make_room(packed_bytes + room)
        })?;
        let entries = if is_batch {
            let sizes = wire::entries(body.clone()).map(|entry| entry.map(|it| size_of_entry(&it)));
            make_room(sizes.sum::<Result<_>>()?)?;
            wire::entries(body).collect::<Result<_>>()?
        } else {
            let entry = Entry {
                flag: request.optional_number("flag")?.unwrap_or(0),
                body,
                properties: request.optional_text("properties").unwrap_or_default().to_owned(),
            };
            make_room(size_of_entry(&entry))?;
            vec![entry]
        };

        let born_at = request.optional_number("bornTimestamp")?.unwrap_or(now.millis());
        let named = request.optional_number::<i32>("queueId")?.filter(|&queue| queue >= 0);
        let queue = named.map(|queue| (queue % i32::from(QUEUES)) as u8);
        let birth = Birth { at: born_at, host: born_host, queue };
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
            queue: named.unwrap_or(0),
            recallable_from: is_recallable.then(|| spelled.to_owned()),
            charge,
        })
    }

    /// What is left of its charge is for the ids in the reply.
    fn answer(mut self, broker: &str, published: &[Published], responder: Responder) {
        let reply = self.reply(broker, published);
        self.charge.correct_to(published.len() * ID_BYTES);
        responder.send_charged(Ok(reply), Some(self.charge));
    }

    fn reply(&self, broker: &str, published: &[Published]) -> Reply {
        let ids: Vec<_> = published.iter().map(|message| message.id.as_str()).collect();
        let reply = Reply::sent(ids.join(","), self.queue, 0);
        match (&self.recallable_from, published) {
            (Some(topic), [only]) => reply.with("recallHandle", recall_handle(topic, broker, only)),
            _ => reply,
        }
    }
}

fn size_of_entry(Entry { body, properties: text, .. }: &Entry) -> usize {
    let overhead =
        MESSAGE_OVERHEAD_BYTES + properties::parse(text).count() * PROPERTY_OVERHEAD_BYTES;
    body.len() + text.len() + overhead
}
