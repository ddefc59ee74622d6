//! Finding messages by a key or an id.

use std::net::SocketAddr;
use std::ops::ControlFlow;

use laterq_core::{
    EARLIEST_DUE_AT, MAX_PAGE, Message, MessageFilter, MessageState, Millis, PageRequest, SECOND_MS,
};
use laterq_engine::{Caller, Charge, Engine, Role, Topic, if_found, no_room_for_reply};

use crate::answer::Answer;
use crate::delivery::{MAX_RECORDS_BYTES, NOT_LEASED, all_properties, stored_at, to_record};
use crate::queues::queue_of;
use crate::refusal::{Refusal, Result};
use crate::wire::{Reply, Request, properties};
use crate::{names, status};

/// As on RocketMQ.
const MOST_FOUND: usize = 64;
const MOST_SCANNED: usize = 50_000;
const MOST_SCANNED_BYTES: usize = 64 << 20;
/// An empty page counts as so many messages.
const PAGE_COST: usize = 10;

/// A walk over a topic's messages, which is refused once it has read too many.
pub(crate) struct Scan<'a> {
    topic: &'a Topic<'a>,
    messages: usize,
    bytes: usize,
}

impl<'a> Scan<'a> {
    pub fn new(topic: &'a Topic<'a>) -> Self {
        Self { topic, messages: 0, bytes: 0 }
    }

    /// Shows the due messages between two due times to `visit`, until it breaks.
    pub async fn due<T>(
        &mut self,
        from: Option<Millis>,
        until: Option<Millis>,
        visit: impl FnMut(Message) -> ControlFlow<T>,
    ) -> Result<Option<T>> {
        let state = Some(MessageState::Due);
        self.walk(MessageFilter { state, from, until, ..MessageFilter::default() }, visit).await
    }

    async fn walk<T>(
        &mut self,
        filter: MessageFilter,
        mut visit: impl FnMut(Message) -> ControlFlow<T>,
    ) -> Result<Option<T>> {
        let mut request = PageRequest::first(MOST_FOUND);
        while self.messages < MOST_SCANNED && self.bytes < MOST_SCANNED_BYTES {
            let Some(page) = if_found(self.topic.messages(&filter, request).await)? else {
                return Ok(None);
            };
            self.messages += page.items.len().max(PAGE_COST);
            for listed in page.items {
                self.bytes += listed.message.content.size();
                if let ControlFlow::Break(found) = visit(listed.message) {
                    return Ok(Some(found));
                }
            }
            let Some(next) = page.next else { return Ok(None) };
            request = PageRequest { cursor: Some(next), ..PageRequest::first(MAX_PAGE) };
        }
        let what = format!("a search through more than {MOST_SCANNED} messages or 64 MiB");
        Err(Refusal::not_served(
            &what,
            "look it up by its first key or its laterq id, or narrow the time",
        ))
    }
}

struct Query {
    engine: Engine,
    /// As the client spells it.
    topic: String,
    key: String,
    is_id: bool,
    times: std::ops::RangeInclusive<Millis>,
    max: usize,
    store_host: SocketAddr,
    found: usize,
    records: Vec<u8>,
    /// For the records. It is lost once there is no room for one.
    charge: Option<Charge>,
}

/// Only a message's first key and its laterq id have an index. If that finds nothing, the latest
/// messages are searched for their other keys, or for the id that their client gave them.
pub(crate) fn query(
    engine: &Engine,
    caller: &Caller,
    request: &Request,
    store_host: SocketAddr,
) -> Result<Answer> {
    let (topic, now) = (readable(engine, caller, request)?, engine.now().millis());
    let mut query = Query {
        engine: engine.clone(),
        topic: request.text("topic")?.to_owned(),
        key: request.text("key")?.to_owned(),
        is_id: request.optional_text("_UNIQUE_KEY_QUERY") == Some("true"),
        times: request.number("beginTimestamp")?..=request.number("endTimestamp")?,
        max: request.number::<usize>("maxNum")?.clamp(1, MOST_FOUND),
        store_host,
        found: 0,
        records: Vec::new(),
        charge: engine.charge_reply(0, None),
    };
    Ok(Answer::Later(Box::pin(async move {
        query.run(&topic, now).await?;
        let charge = query.charge.ok_or_else(no_room_for_reply)?;
        let reply = match query.found {
            0 => Reply { status: status::NOT_FOUND, ..Reply::ok() },
            _ => Reply { body: query.records.into(), ..Reply::ok() },
        };
        let reply = reply.with("indexLastUpdateTimestamp", now).with("indexLastUpdatePhyoffset", 0);
        Ok((reply, Some(charge)))
    })))
}

pub(crate) fn view(topic: Topic<'static>, id: String, store_host: SocketAddr) -> Answer {
    Answer::later(async move {
        let message = topic.message(&id).await?.message;
        let (record, mut body) =
            (to_record(&message, 1, store_host).map_err(Refusal::invalid)?, Vec::new());
        record.encode(&names::spell(topic.name()), queue_of(&message), 0, NOT_LEASED, &mut body);
        Ok(Reply { body: body.into(), ..Reply::ok() })
    })
}

/// Of the topic's oldest due message, or -1 without one.
pub(crate) fn earliest_time(engine: &Engine, caller: &Caller, request: &Request) -> Result<Answer> {
    let topic = readable(engine, caller, request)?;
    Ok(Answer::later(async move {
        let first = |message: Message| ControlFlow::Break(stored_at(&message));
        let earliest = Scan::new(&topic).due(None, None, first).await?;
        Ok(Reply::ok().with("timestamp", earliest.unwrap_or(-1)))
    }))
}

fn readable(engine: &Engine, caller: &Caller, request: &Request) -> Result<Topic<'static>> {
    let topic = engine.topic(caller, names::topic(request.text("topic")?)?)?;
    topic.require(Role::Read)?;
    Ok(topic)
}

impl Query {
    async fn run(&mut self, topic: &Topic<'_>, now: Millis) -> Result<()> {
        let mut scan = Scan::new(topic);
        if !self.is_id {
            let (key, state) = (Some(self.key.clone()), Some(MessageState::Due));
            let filter = MessageFilter { key, state, ..MessageFilter::default() };
            scan.walk(filter, |message| self.consider(&message)).await?;
        } else if let Some(traced) = if_found(topic.message(&self.key).await)?
            && traced.state != MessageState::Cancelled
        {
            self.add(&traced.message);
        }
        let first = (*self.times.start()).max(EARLIEST_DUE_AT);
        let (mut until, mut span_ms) = ((*self.times.end()).min(now) + 1, SECOND_MS);
        let is_indexed = self.found > 0;
        while !is_indexed && until > first && self.found < if self.is_id { 1 } else { self.max } {
            let from = first.max(until - span_ms);
            match scan.due(Some(from), Some(until), |message| self.consider(&message)).await {
                Err(refusal) if self.found == 0 => return Err(refusal),
                Ok(None) => (until, span_ms) = (from, span_ms * 4),
                Ok(Some(())) | Err(_) => break,
            }
        }
        Ok(())
    }

    fn consider(&mut self, message: &Message) -> ControlFlow<()> {
        let name = if self.is_id { properties::UNIQUE_KEY } else { properties::KEYS };
        let text = all_properties(message);
        let mut keys = properties::find(&text, name).unwrap_or_default().split(' ');
        if self.times.contains(&stored_at(message)) && keys.any(|key| key == self.key) {
            self.add(message);
        }
        if self.found < self.max { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn add(&mut self, message: &Message) {
        let Ok(mut record) = to_record(message, 1, self.store_host) else { return };
        // The client drops an answer with another id than it asked for. The last value counts.
        if self.is_id && self.key == message.id {
            properties::push(&mut record.properties, properties::UNIQUE_KEY, &self.key);
        }
        let size = self.records.len() + record.size();
        if record.properties.len() > properties::MAX_BYTES || size > MAX_RECORDS_BYTES {
            return;
        }
        self.found += 1;
        self.charge =
            self.charge.take().and_then(|held| self.engine.charge_reply(size, Some(held)));
        match self.charge {
            Some(_) => {
                record.encode(&self.topic, queue_of(message), 0, NOT_LEASED, &mut self.records)
            }
            None => self.records = Vec::new(),
        }
    }
}
