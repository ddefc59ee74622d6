//! Finding messages and dead letters. Lists are merged from the shards by place.

use bytes::Bytes;
use data_encoding::HEXLOWER;
use futures_util::future::try_join_all;
use laterq_core::*;
use laterq_redis_link::{Call, Script};
use redis::FromRedisValue;

use crate::backend::Backend;
use crate::layout::Shard;
use crate::record::{Id, Record};
use crate::scripts::{DEAD, LIST, TRACE};
use crate::servers::{Effect, damaged, to_error};
use crate::shard::{BATCH, Target, optional, or_blank};

/// The bytes of records that one page reads, from all shards together.
const SCAN_BYTES: usize = 8 << 20;
const NAME_CURSOR: &str = "after-";

/// A message that may lack a long body, and what else a list knows of it.
pub struct Found<T> {
    pub id: Id,
    pub item: T,
    position: Position,
    has_body_apart: bool,
}

impl Backend {
    pub async fn message(&self, topic: &str, id: &str) -> Result<Traced> {
        use DeliveryState::*;
        type Trace = (String, usize, u32, Option<String>);
        let missing = || Error::no_message(topic, id);
        let id = Id::parse(id).filter(|id| self.layout.has(id.shard)).ok_or_else(missing)?;
        let target = Target::topic(topic, Effect::Looks).on(id.shard);
        let found: Option<(Bytes, Option<Bytes>, bool, Vec<Trace>)> =
            self.call(&TRACE, target, |call| _ = call.arg(&id.serial[..])).await?;
        let (stored, body_apart, is_due, mut traces) = found.ok_or_else(missing)?;
        traces.sort();
        let trace = |(name, state, attempt, error): Trace| {
            let state = *[Waiting, Leased, Retrying, Dead, Done].get(state)?;
            Some(GroupTrace { name, state, attempt: (attempt > 0).then_some(attempt), error })
        };
        let groups = traces.into_iter().map(trace).collect::<Option<_>>();
        let record = Record::decode(id.shard, stored)?;
        Ok(Traced {
            state: record.state(is_due),
            message: record.into_message(body_apart)?,
            groups: groups.ok_or_else(|| damaged("a reply"))?,
        })
    }

    pub async fn messages(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Listed>> {
        let found = self.find_messages(topic, filter, page).await?;
        self.with_bodies(topic, found, |listed| &mut listed.message).await
    }

    pub async fn dead_letters(
        &self,
        topic: &str,
        group: &str,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<DeadLetter>> {
        let found = self.find_dead(topic, group, filter, page).await?;
        self.with_bodies(topic, found, |letter| &mut letter.message).await
    }

    pub async fn ids_with_key(&self, topic: &str, key: &str) -> Result<Vec<Id>> {
        let filter = MessageFilter { key: Some(key.to_owned()), ..Default::default() };
        let (mut ids, mut page) = (Vec::new(), PageRequest::first(BATCH));
        loop {
            let Page { items, next } = self.find_messages(topic, &filter, &page).await?;
            ids.extend(items.iter().map(|found| found.id));
            let Some(next) = next else { return Ok(ids) };
            page.cursor = Some(next);
        }
    }

    pub async fn find_dead(
        &self,
        topic: &str,
        group: &str,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<Found<DeadLetter>>> {
        use DeadReason::*;
        let scan = Scan {
            script: &DEAD,
            target: Target::group(topic, group, Effect::Looks),
            key: filter.key.as_deref(),
            start: Vec::new(),
            is_sparse: *filter != DeadFilter::default(),
        };
        let describe = |record: Record, (reason, attempt, error, died_at): (usize, _, _, _)| {
            let reason = [Attempts, Rejected, Expired].get(reason.wrapping_sub(1)).copied();
            let reason = reason.ok_or_else(|| damaged("a dead letter"))?;
            let message = record.into_message(None)?;
            let letter = DeadLetter { message, reason, attempt, error, died_at };
            Ok(Some(letter).filter(|letter| filter.matches(letter)))
        };
        self.scan(scan, page, |_| (), describe).await
    }

    async fn find_messages(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Found<Listed>>> {
        // No message stands before its due time, which the six bytes that begin a place hold.
        let from = filter.from.unwrap_or(0).clamp(0, (1 << 48) - 1);
        let scan = Scan {
            script: &LIST,
            target: Target::topic(topic, Effect::Looks),
            key: filter.key.as_deref(),
            start: from.to_be_bytes()[2..].to_vec(),
            is_sparse: filter.tag.is_some() || filter.until.is_some(),
        };
        let narrow = |call: &mut Call<'_>| {
            call.arg(match filter.state {
                Some(MessageState::Scheduled) => "scheduled",
                Some(MessageState::Due) => "due",
                Some(MessageState::Cancelled) | None => "",
            });
            call.arg(or_blank(filter.until)).arg(optional(filter.key.as_deref()));
        };
        let describe = |record: Record, is_due: bool| {
            let (state, message) = (record.state(is_due), record.into_message(None)?);
            Ok(filter.matches(&message, state).then_some(Listed { message, state }))
        };
        self.scan(scan, page, narrow, describe).await
    }

    /// `describe` gives `None` for what the filter leaves out.
    async fn scan<Detail: FromRedisValue, T>(
        &self,
        scan: Scan<'_>,
        page: &PageRequest,
        add_arguments: impl Fn(&mut Call<'_>),
        describe: impl Fn(Record, Detail) -> Result<Option<T>>,
    ) -> Result<Page<Found<T>>> {
        let cursor = page.cursor.as_deref().map(Position::parse).transpose()?;
        let shards: Vec<_> = match scan.key {
            Some(key) => vec![self.layout.shard_of(key)],
            None => self.layout.shards().collect(),
        };
        let wanted = if scan.is_sparse { BATCH } else { page.limit.min(BATCH) };
        let limit = 1 + wanted.min(2 * wanted / shards.len() + 16);
        let (room, add_arguments) = (SCAN_BYTES / shards.len(), &add_arguments);
        let ask = |shard| {
            let resumed = cursor.as_ref().map(|cursor| cursor.resume(shard));
            let from = resumed.unwrap_or_default().max(scan.start.clone());
            self.call::<(Vec<(Bytes, Detail)>, bool)>(
                scan.script,
                scan.target.on(shard),
                move |call| {
                    add_arguments(call.arg(&from).arg(limit).arg(room));
                },
            )
        };
        let parts = try_join_all(shards.iter().copied().map(ask)).await?;

        // Beyond the horizon some shard may have messages that it has not shown.
        let (mut rows, mut horizon) = (Vec::new(), None::<Position>);
        for (&shard, (part, is_whole)) in shards.iter().zip(parts) {
            for (stored, detail) in part {
                let record = Record::decode(shard, stored)?;
                rows.push((Position { place: record.place.to_vec(), shard }, record, detail));
            }
            let last = rows.last().filter(|_| !is_whole).map(|(position, ..)| position.clone());
            horizon = horizon.into_iter().chain(last).min();
        }
        rows.retain(|(position, ..)| horizon.as_ref().is_none_or(|horizon| position <= horizon));
        rows.sort_by(|first, second| first.0.cmp(&second.0));

        let (mut items, mut bytes) = (Vec::<Found<T>>::new(), 0);
        for (position, record, detail) in rows {
            let (id, size, has_body_apart) = (record.id, record.size, record.has_body_apart());
            let Some(item) = describe(record, detail)? else { continue };
            if items.len() >= page.limit || bytes >= REPLY_BYTES {
                horizon = items.last().map(|last| last.position.clone());
                break;
            }
            bytes += size;
            items.push(Found { id, item, position, has_body_apart });
        }
        Ok(Page { items, next: horizon.map(|position| position.text()) })
    }

    /// Leaves out a message that has lost its long body since it was found.
    async fn with_bodies<T>(
        &self,
        topic: &str,
        page: Page<Found<T>>,
        message: impl Fn(&mut T) -> &mut Message,
    ) -> Result<Page<T>> {
        let message = &message;
        let complete = |mut found: Found<T>| async move {
            if found.has_body_apart {
                let key = self.layout.key(topic, found.id.shard, "messages");
                let mut get = redis::cmd("HGET");
                get.arg(&key).arg([&found.id.serial[..], b"+"].concat());
                let body = self.servers.link.query(&key, &get).await.map_err(to_error)?;
                let Some(body) = body else { return Ok(None) };
                message(&mut found.item).content.body.bytes = body;
            }
            Ok::<_, Error>(Some(found.item))
        };
        let items = try_join_all(page.items.into_iter().map(complete).collect::<Vec<_>>()).await?;
        Ok(Page { items: items.into_iter().flatten().collect(), next: page.next })
    }
}

/// The name after which a list by name goes on.
pub fn name_after(page: &PageRequest) -> Result<&str> {
    let Some(cursor) = &page.cursor else { return Ok("") };
    cursor.strip_prefix(NAME_CURSOR).ok_or_else(Error::bad_cursor)
}

pub fn next_after(name: &str) -> String {
    [NAME_CURSOR, name].concat()
}

struct Scan<'a> {
    script: &'a Script,
    target: Target<'a>,
    /// Only the shard of this key is read.
    key: Option<&'a str>,
    /// The lowest place worth reading.
    start: Vec<u8>,
    /// Whether a filter may leave out much of what is read.
    is_sparse: bool,
}

/// Orders the messages of all shards. As text it is a cursor.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    place: Vec<u8>,
    shard: Shard,
}

impl Position {
    fn parse(text: &str) -> Result<Self> {
        let mut place = HEXLOWER.decode(text.as_bytes()).map_err(|_| Error::bad_cursor())?;
        let shard = place.pop().filter(|_| matches!(place.len(), 13 | 20));
        Ok(Self { shard: shard.ok_or_else(Error::bad_cursor)?, place })
    }

    fn text(&self) -> String {
        HEXLOWER.encode(&[&self.place[..], &[self.shard]].concat())
    }

    /// The lowest place on a shard that comes after this position.
    fn resume(&self, shard: Shard) -> Vec<u8> {
        self.place.iter().copied().chain((shard <= self.shard).then_some(0)).collect()
    }
}
