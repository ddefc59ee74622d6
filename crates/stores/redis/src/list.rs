//! Finding messages and dead letters. Lists are merged from the shards by position.

use bytes::Bytes;
use data_encoding::HEXLOWER;
use futures_util::future::try_join_all;
use laterq_core::*;
use laterq_redis_conn::{Call, Script};
use redis::FromRedisValue;

use crate::backend::Backend;
use crate::errors::{damaged, to_error};
use crate::layout::Shard;
use crate::record::{Id, Record};
use crate::scripts::{BATCH, BATCH_BYTES, DEAD, LIST, TRACE};
use crate::servers::Effect;
use crate::shard::{Target, optional, or_blank};

/// A message that may lack a long body, and what else a list knows of it.
pub struct Found<T> {
    pub id: Id,
    pub item: T,
    cursor: Cursor,
    lacks_body: bool,
}

impl Backend {
    pub async fn message(&self, topic: &str, id: &str) -> Result<Traced> {
        type Trace = (String, u8, u32, Option<String>);
        let missing = || Error::no_message(topic, id);
        let id = Id::parse(id).filter(|id| self.layout.has(id.shard)).ok_or_else(missing)?;
        let target = Target::topic(topic, Effect::Looks).on(id.shard).heavy();
        let found: Option<(Bytes, Option<Bytes>, bool, Vec<Trace>)> =
            self.call(&TRACE, target, |call| _ = call.arg(&id.serial[..])).await?;
        let (stored, body_apart, is_due, mut traces) = found.ok_or_else(missing)?;
        traces.sort();
        let trace = |(name, state, attempt, error): Trace| {
            let state = DeliveryState::from_number(state)?;
            Some(GroupTrace {
                name,
                state,
                attempt: (attempt > 0).then_some(attempt),
                error,
                outcome: None,
            })
        };
        let groups = traces.into_iter().map(trace).collect::<Option<_>>();
        let record = Record::decode(id.shard, stored)?;
        Ok(Traced {
            state: record.state(is_due),
            message: record.into_message(body_apart)?,
            groups: groups.ok_or_else(|| damaged("a reply"))?,
            events: Vec::new(),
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
        let found =
            self.find_dead(Target::group(topic, group, Effect::Looks), filter, page).await?;
        self.with_bodies(topic, found, |letter| &mut letter.message).await
    }

    pub async fn find_dead(
        &self,
        target: Target<'_>,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<Found<DeadLetter>>> {
        let scan = Scan {
            script: &DEAD,
            target,
            key: filter.key.as_deref(),
            start: Vec::new(),
            is_sparse: *filter != DeadFilter::default(),
        };
        let describe = |record: Record, (reason, attempt, error, died_at): (u8, _, _, _)| {
            let reason = DeadReason::from_number(reason).ok_or_else(|| damaged("a dead letter"))?;
            let message = record.into_message(None)?;
            let letter = DeadLetter { message, reason, attempt, error, died_at };
            let error_bytes = letter.error.as_ref().map_or(0, String::len);
            Ok(filter.matches(&letter).then_some((letter, error_bytes)))
        };
        self.scan(scan, page, |_| (), describe).await
    }

    async fn find_messages(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Found<Listed>>> {
        // No message stands before its due time, which the six bytes that begin a position hold.
        let from = filter.from.unwrap_or(0).clamp(0, (1 << 48) - 1);
        let scan = Scan {
            script: &LIST,
            target: Target::topic(topic, Effect::Looks),
            key: filter.key.as_deref(),
            start: from.to_be_bytes()[2..].to_vec(),
            is_sparse: filter.tag.is_some() || filter.until.is_some(),
        };
        let narrow = |call: &mut Call<'_>| {
            call.arg(or_blank(filter.state.map(|state| state.number().into())));
            call.arg(or_blank(filter.until)).arg(optional(filter.key.as_deref()));
        };
        let describe = |record: Record, is_due: bool| {
            let (state, message) = (record.state(is_due), record.into_message(None)?);
            Ok(filter.matches(&message, state).then_some((Listed { message, state }, 0)))
        };
        self.scan(scan, page, narrow, describe).await
    }

    /// `describe` gives an item and what it has beyond its message's size, unless it is filtered
    /// out.
    async fn scan<Detail: FromRedisValue, T>(
        &self,
        scan: Scan<'_>,
        page: &PageRequest,
        add_arguments: impl Fn(&mut Call<'_>),
        describe: impl Fn(Record, Detail) -> Result<Option<(T, usize)>>,
    ) -> Result<Page<Found<T>>> {
        let after = page.cursor.as_deref().map(Cursor::parse).transpose()?;
        let shards: Vec<_> = match scan.key {
            Some(key) => vec![self.layout.shard_of(key)],
            None => self.layout.shards().collect(),
        };
        let wanted = if scan.is_sparse { BATCH } else { page.limit.min(BATCH) };
        let limit = 1 + wanted.min(2 * wanted / shards.len() + 16);
        let room = (page.room.min(BATCH_BYTES) / shards.len()).max(1);
        let add_arguments = &add_arguments;
        let ask = |shard| {
            let resumed = after.as_ref().map(|after| after.resume(shard));
            let from = resumed.unwrap_or_default().max(scan.start.clone());
            self.call::<(Vec<(Bytes, Detail)>, bool)>(
                scan.script,
                scan.target.on(shard).heavy(),
                move |call| {
                    add_arguments(call.arg(&from).arg(limit).arg(room));
                },
            )
        };
        let parts = try_join_all(shards.iter().copied().map(ask)).await?;

        // Beyond the horizon some shard may have messages that it has not shown.
        let (mut rows, mut horizon) = (Vec::new(), None::<Cursor>);
        for (&shard, (part, is_whole)) in shards.iter().zip(parts) {
            for (stored, detail) in part {
                let record = Record::decode(shard, stored)?;
                rows.push((Cursor { position: record.position.to_vec(), shard }, record, detail));
            }
            let last = rows.last().filter(|_| !is_whole).map(|(cursor, ..)| cursor.clone());
            horizon = horizon.into_iter().chain(last).min();
        }
        rows.retain(|(cursor, ..)| horizon.as_ref().is_none_or(|horizon| cursor <= horizon));
        rows.sort_by(|first, second| first.0.cmp(&second.0));

        let (mut items, mut bytes) = (Vec::<Found<T>>::new(), 0);
        for (cursor, record, detail) in rows {
            let (id, size, lacks_body) = (record.id, record.size, record.has_body_apart());
            let Some((item, added_bytes)) = describe(record, detail)? else { continue };
            if page.is_full(items.len(), bytes) {
                horizon = items.last().map(|last| last.cursor.clone());
                break;
            }
            bytes += size + added_bytes;
            items.push(Found { id, item, cursor, lacks_body });
        }
        Ok(Page { items, next: horizon.map(|cursor| cursor.text()) })
    }

    /// Leaves out a message that has lost its long body since it was found.
    async fn with_bodies<T>(
        &self,
        topic: &str,
        page: Page<Found<T>>,
        message: impl Fn(&mut T) -> &mut Message,
    ) -> Result<Page<T>> {
        let Page { mut items, next } = page;
        let apart = items.iter().enumerate().filter(|(_, found)| found.lacks_body);
        let parts = self.by_shard(apart.map(|(at, found)| (found.id.shard, (at, found.id.serial))));
        for (shard, wanted) in parts.into_iter().filter(|(_, wanted)| !wanted.is_empty()) {
            let (key, mut get) = (self.layout.key(topic, shard, "messages"), redis::cmd("HMGET"));
            get.arg(&key);
            for (_, serial) in &wanted {
                get.arg([&serial[..], b"+"].concat());
            }
            let bodies: Vec<Option<Bytes>> =
                self.servers.heavy_link.query(&key, &get).await.map_err(to_error)?;
            for ((at, _), body) in wanted.into_iter().zip(bodies) {
                let Some(body) = body else { continue };
                message(&mut items[at].item).content.body.bytes = body;
                items[at].lacks_body = false;
            }
        }
        let whole = items.into_iter().filter(|found| !found.lacks_body);
        Ok(Page { items: whole.map(|found| found.item).collect(), next })
    }
}

struct Scan<'a> {
    script: &'a Script,
    target: Target<'a>,
    /// Only the shard of this key is read.
    key: Option<&'a str>,
    /// The lowest position worth reading.
    start: Vec<u8>,
    /// Whether a filter may leave out much of what is read.
    is_sparse: bool,
}

/// Orders the messages of all shards. As text it is a page's `next`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Cursor {
    position: Vec<u8>,
    shard: Shard,
}

impl Cursor {
    fn parse(text: &str) -> Result<Self> {
        let mut position = HEXLOWER.decode(text.as_bytes()).map_err(|_| Error::bad_cursor())?;
        let shard = position.pop().filter(|_| matches!(position.len(), 13 | 20));
        Ok(Self { shard: shard.ok_or_else(Error::bad_cursor)?, position })
    }

    fn text(&self) -> String {
        HEXLOWER.encode(&[&self.position[..], &[self.shard]].concat())
    }

    /// The lowest position on a shard that comes after this cursor.
    fn resume(&self, shard: Shard) -> Vec<u8> {
        self.position.iter().copied().chain((shard <= self.shard).then_some(0)).collect()
    }
}
