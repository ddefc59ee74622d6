//! Lists, which are merged from the shards by position.

use bytes::Bytes;
use data_encoding::HEXLOWER;
use futures_util::future::try_join_all;
use laterq_core::*;
use laterq_redis_conn::Script;
use redis::FromRedisValue;

use crate::backend::Backend;
use crate::errors::to_error;
use crate::ids::{Id, Name};
use crate::layout::Shard;
use crate::record::Record;
use crate::scripts::{BATCH, BATCH_BYTES};
use crate::shard::Target;

pub struct Scan<'a> {
    /// It answers with `page.list` of `lua/lib/page.lua`.
    pub script: &'a Script,
    /// The call's name, in a script that has several.
    pub call: Option<&'a str>,
    pub target: Target<'a>,
    /// Only the shard of this key is read, unless the topic has strays.
    pub key: Option<&'a str>,
    /// The lowest position worth reading.
    pub start: Vec<u8>,
    /// As JSON. It keeps in Redis what does not match.
    pub filter: String,
}

/// A message that may lack a long body, and what else a list knows of it.
pub struct Found<T> {
    pub id: Id,
    pub name: Name,
    pub item: T,
    cursor: Cursor,
    lacks_body: bool,
}

/// One shard's serials, records and details, the last position that it has seen unless its list ends
/// there, and whether the topic has strays.
type Part<Detail> = (Vec<(Bytes, Bytes, Detail)>, Option<Vec<u8>>, bool);

impl Backend {
    /// `describe` gives an item and what it has beyond its message's size, unless it is filtered
    /// out.
    pub async fn scan<Detail: FromRedisValue, T>(
        &self,
        scan: Scan<'_>,
        page: &PageRequest,
        describe: impl Fn(Record, Detail) -> Result<Option<(T, usize)>>,
    ) -> Result<Page<Found<T>>> {
        let mut shards: Vec<_> = match scan.key {
            Some(key) => vec![self.layout.shard_of(key)],
            None => self.layout.shards().collect(),
        };
        let mut parts = self.read_parts::<Detail>(&scan, &shards, page).await?;
        if shards.len() < self.layout.count() && parts.iter().any(|(.., has_strays)| *has_strays) {
            shards = self.layout.shards().collect();
            parts = self.read_parts(&scan, &shards, page).await?;
        }

        // Beyond the horizon some shard may have messages that it has not shown.
        let (mut rows, mut horizon) = (Vec::new(), None::<Cursor>);
        for (&shard, (part, last_seen, _)) in shards.iter().zip(parts) {
            for (serial, stored, detail) in part {
                let record = Record::decode(shard, &serial, stored)?;
                rows.push((Cursor { position: record.position.to_vec(), shard }, record, detail));
            }
            let last_seen = last_seen.map(|position| Cursor { position, shard });
            horizon = horizon.into_iter().chain(last_seen).min();
        }
        rows.retain(|(cursor, ..)| horizon.as_ref().is_none_or(|horizon| cursor <= horizon));
        rows.sort_by(|first, second| first.0.cmp(&second.0));

        let (mut items, mut bytes) = (Vec::<Found<T>>::new(), 0);
        for (cursor, record, detail) in rows {
            let (id, name) = (record.id, record.name());
            let (size, lacks_body) = (record.size, record.has_body_apart());
            let Some((item, added_bytes)) = describe(record, detail)? else { continue };
            if page.is_full(items.len(), bytes) {
                horizon = items.last().map(|last| last.cursor.clone());
                break;
            }
            bytes += size + added_bytes;
            items.push(Found { id, name, item, cursor, lacks_body });
        }
        Ok(Page { items, next: horizon.map(|cursor| cursor.text()) })
    }

    async fn read_parts<Detail: FromRedisValue>(
        &self,
        scan: &Scan<'_>,
        shards: &[Shard],
        page: &PageRequest,
    ) -> Result<Vec<Part<Detail>>> {
        let after = page.cursor.as_deref().map(Cursor::parse).transpose()?;
        let wanted = page.limit.min(BATCH);
        let limit = 1 + wanted.min(2 * wanted / shards.len() + 16);
        let reach = if scan.filter == "{}" { limit } else { 2 * BATCH };
        let room = (page.room.min(BATCH_BYTES) / shards.len()).max(1);
        let ask = |shard| {
            let resumed = after.as_ref().map(|after| after.resume(shard));
            let from = resumed.unwrap_or_default().max(scan.start.clone());
            self.call(scan.script, scan.target.on(shard).heavy(), move |call| {
                call.arg(scan.call).arg(&from).arg(reach).arg(limit).arg(room).arg(&scan.filter);
            })
        };
        try_join_all(shards.iter().copied().map(ask)).await
    }

    /// Leaves out a message that has lost its long body since it was found.
    pub async fn with_bodies<T>(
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
