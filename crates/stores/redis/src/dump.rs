//! Listing all that a leaving topic holds.

use std::collections::BTreeMap;

use bytes::Bytes;
use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use futures_util::future::try_join_all;
use laterq_core::*;
use redis::FromRedisValue;
use serde::{Deserialize, Serialize};

use crate::backend::Backend;
use crate::definition::Definition;
use crate::draft::read_dedup_field;
use crate::errors::{damaged, not_moving};
use crate::ids::take_answer;
use crate::layout::Shard;
use crate::progress::{Row, Standing, Standings};
use crate::record::{Record, TIME_BYTES};
use crate::scan::Scan;
use crate::scripts::{BATCH, BATCH_BYTES, DUMP, TOPICS};
use crate::servers::Effect;
use crate::shard::{Target, json};

/// A page is empty only after this many steps that found nothing.
const STEPS_PER_PAGE: usize = 16;

/// Where a dump goes on: after a name, a list's cursor or a spot. As text it is a page's `next`.
#[derive(Serialize, Deserialize)]
enum Place {
    Groups(String),
    DeletedGroups(String),
    Checkpoints(String),
    Messages(Stretch, Option<String>),
    Cancelled(Spot),
    Answers(Spot),
}

/// What a message was when the topic began to leave. The shards' clocks may differ, so by position
/// alone a scheduled message could come before one that a group has finished, and be skipped.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Stretch {
    Due,
    Scheduled,
}

/// In a shard's set with times. The member is in hexadecimal.
#[derive(Default, Serialize, Deserialize)]
struct Spot(Shard, Option<(Millis, String)>);

type Part = (Vec<Dumped>, Option<Place>);

impl Backend {
    pub async fn dump(&self, topic: &str, page: &PageRequest) -> Result<Page<Dumped>> {
        let entry = self.entry(topic).await?;
        let definition = entry.existing(topic)?;
        if !matches!(definition.settings.transfer, Some(Transfer::Leaving(_))) {
            return Err(not_moving(topic, "leaving"));
        }
        let mut place = match &page.cursor {
            Some(text) => {
                let bytes =
                    BASE64URL_NOPAD.decode(text.as_bytes()).map_err(|_| Error::bad_cursor())?;
                serde_json::from_slice(&bytes).map_err(|_| Error::bad_cursor())?
            }
            None => {
                // Ticks that were saved before the move began belong to it.
                try_join_all(self.layout.shards().map(|shard| self.empty_outbox(shard))).await?;
                Place::Groups(String::new())
            }
        };
        let target = Target { least_version: entry.version, ..Target::topic(topic, Effect::Looks) };
        let page = &PageRequest { limit: page.limit.clamp(1, BATCH), ..page.clone() };
        let (dump, mut steps) = (Dump { backend: self, target, definition, page }, 0);
        loop {
            let (items, next) = dump.step(place).await?;
            steps += 1;
            match next {
                Some(next) if items.is_empty() && steps < STEPS_PER_PAGE => place = next,
                next => {
                    let next = next.map(|next| BASE64URL_NOPAD.encode(json(&next).as_bytes()));
                    return Ok(Page { items, next });
                }
            }
        }
    }
}

struct Dump<'a> {
    backend: &'a Backend,
    target: Target<'a>,
    definition: &'a Definition,
    page: &'a PageRequest,
}

/// A group on all shards together.
#[derive(Default)]
struct Stand {
    /// Some shard has come to a message just before this position.
    reach: Vec<u8>,
    starts_at: Option<Millis>,
}

impl Dump<'_> {
    async fn step(&self, place: Place) -> Result<Part> {
        match place {
            Place::Groups(after) => self.groups(&after).await,
            Place::DeletedGroups(after) => self.deleted_groups(&after).await,
            Place::Checkpoints(after) => self.checkpoints(&after).await,
            Place::Messages(stretch, cursor) => self.messages(stretch, cursor).await,
            Place::Cancelled(spot) => self.cancelled(spot).await,
            Place::Answers(spot) => self.answers(spot).await,
        }
    }

    async fn groups(&self, after: &str) -> Result<Part> {
        let (stands, mut items, mut bytes) = (self.stands().await?, Vec::new(), 0);
        for (name, group) in self.definition.groups.iter().filter(|(name, _)| name.as_str() > after)
        {
            let starts_at = stands.get(name).and_then(|stand| stand.starts_at);
            let (settings, paused) = (group.settings.clone(), group.paused);
            bytes += settings.size();
            items.push(Dumped::Group(
                DumpedGroup { name: name.clone(), settings, paused, starts_at }.into(),
            ));
            if self.page.is_full(items.len(), bytes) {
                return Ok((items, Some(Place::Groups(name.clone()))));
            }
        }
        Ok((items, Some(Place::DeletedGroups(String::new()))))
    }

    async fn deleted_groups(&self, after: &str) -> Result<Part> {
        let mut call = self.backend.servers.catalog_call(&TOPICS, "deleted_groups");
        call.arg(self.target.topic).arg(after).arg(self.page.limit);
        let names: Vec<String> = self.backend.servers.run(Effect::Looks, &call).await?;
        let next = names.get(self.page.limit - 1).cloned().map(Place::DeletedGroups);
        let next = next.unwrap_or(Place::Checkpoints(String::new()));
        Ok((names.into_iter().map(Dumped::DeletedGroup).collect(), Some(next)))
    }

    /// Reading a checkpoint finishes its last save, so that comes before the messages.
    async fn checkpoints(&self, after: &str) -> Result<Part> {
        let ask = |shard| {
            self.backend.call::<Vec<String>>(&DUMP, self.target.on(shard), |call| {
                call.arg("checkpoints").arg(after).arg(self.page.limit);
            })
        };
        let mut names = try_join_all(self.backend.layout.shards().map(ask)).await?.concat();
        names.sort();
        let (mut items, mut bytes) = (Vec::new(), 0);
        for name in names {
            let checkpoint = self.backend.checkpoint(self.target.topic, &name).await?;
            bytes += checkpoint.state.len();
            items.push(Dumped::Checkpoint(name.clone(), checkpoint));
            if self.page.is_full(items.len(), bytes) {
                return Ok((items, Some(Place::Checkpoints(name))));
            }
        }
        Ok((items, Some(Place::Messages(Stretch::Due, None))))
    }

    async fn messages(&self, stretch: Stretch, cursor: Option<String>) -> Result<Part> {
        let (call, stands, afterwards) = match stretch {
            Stretch::Due => {
                ("due", self.stands().await?, Place::Messages(Stretch::Scheduled, None))
            }
            Stretch::Scheduled => ("scheduled", BTreeMap::new(), Place::Cancelled(Spot::default())),
        };
        // A group's cursor differs from shard to shard, but a dump has one. So it takes the furthest,
        // and gives the messages before it what their own shard would have.
        let progress = |standing: Standing, record: &Record| {
            let Standing { trace: GroupTrace { name, .. }, progress, last_ending } = standing;
            let group = self.definition.groups.get(&name)?;
            let is_passed = stands.get(&name).is_some_and(|it| record.position[..] < it.reach[..]);
            let unreached = || match group.settings.takes_tag(record.tag.as_deref()) {
                true => Progress::Open {
                    repeat_at: None,
                    next_attempt: 1,
                    error: None,
                    can_expire: true,
                },
                false => Progress::Done(last_ending.or(Some(Outcome::Filtered))),
            };
            Some((name, progress.or_else(|| is_passed.then(unreached))?))
        };
        let describe = |record: Record, (is_due, rows): (bool, Vec<Row>)| {
            let Standings { groups, events } = Standings::read(&record, rows)?;
            let progress = groups.into_iter().filter_map(|it| progress(it, &record)).collect();
            let joined_at = record
                .position
                .iter()
                .take(TIME_BYTES)
                .fold(0, |at, byte| at << 8 | Millis::from(*byte));
            let state =
                if is_due { DumpedState::Due { joined_at } } else { DumpedState::Scheduled };
            let chain_began_at = record.notes.chain_began_at;
            let message = record.into_message(None)?;
            Ok(Some((DumpedMessage { message, state, chain_began_at, events, progress }, 0)))
        };
        let (target, start, filter) = (self.target, Vec::new(), "{}".into());
        let scan = Scan { script: &DUMP, call: Some(call), target, key: None, start, filter };
        let found =
            self.backend.scan(scan, &PageRequest { cursor, ..*self.page }, describe).await?;
        let Page { items, next } =
            self.backend.with_bodies(target.topic, found, |it| &mut it.message).await?;
        let next = next.map_or(afterwards, |next| Place::Messages(stretch, Some(next)));
        Ok((items.into_iter().map(|it| Dumped::Message(it.into())).collect(), Some(next)))
    }

    async fn cancelled(&self, spot: Spot) -> Result<Part> {
        let shard = spot.0;
        let (rows, next) = self.walk::<(Bytes, Bytes, Millis)>("cancelled", spot).await?;
        let mut items = Vec::new();
        for (serial, stored, at) in rows {
            let record = Record::decode(shard, &serial, stored)?;
            let (events, state) =
                (Standings::read(&record, Vec::new())?.events, DumpedState::Cancelled { at });
            let (chain_began_at, message) =
                (record.notes.chain_began_at, record.into_message(None)?);
            let dumped =
                DumpedMessage { message, state, chain_began_at, events, progress: Vec::new() };
            items.push(Dumped::Message(dumped.into()));
        }
        Ok((items, Some(next.map_or(Place::Answers(Spot::default()), Place::Cancelled))))
    }

    async fn answers(&self, spot: Spot) -> Result<Part> {
        let shard = spot.0;
        let (rows, next) = self.walk("answers", spot).await?;
        let answer = |(field, created_at, mut packed): (Bytes, Millis, Bytes)| {
            let (key, tag, dedup_id) = read_dedup_field(field)?;
            let Published { id, due_at, .. } = take_answer(shard, &mut packed)?;
            Some(Dumped::FirstAnswer(FirstAnswer { key, tag, dedup_id, created_at, id, due_at }))
        };
        let items = rows.into_iter().map(answer).collect::<Option<_>>();
        Ok((items.ok_or_else(|| damaged("a `dedup_id`"))?, next.map(Place::Answers)))
    }

    /// One step through a set with times, which goes shard after shard.
    async fn walk<T: FromRedisValue>(
        &self,
        name: &str,
        Spot(shard, after): Spot,
    ) -> Result<(Vec<T>, Option<Spot>)> {
        let layout = &self.backend.layout;
        let (time, member) = after
            .map_or(("-inf".into(), String::new()), |(time, member)| (time.to_string(), member));
        let member = HEXLOWER.decode(member.as_bytes()).ok().filter(|_| layout.has(shard));
        let member = member.ok_or_else(Error::bad_cursor)?;
        let step = self.backend.call(&DUMP, self.target.on(shard).heavy(), |call| {
            call.arg(name).arg(&time).arg(&member).arg(self.page.limit);
            call.arg(self.page.room.clamp(1, BATCH_BYTES));
        });
        let (rows, last): (Vec<T>, Option<(Millis, Bytes)>) = step.await?;
        let next = match last {
            Some((time, member)) => Some(Spot(shard, Some((time, HEXLOWER.encode(&member))))),
            None => {
                shard.checked_add(1).filter(|next| layout.has(*next)).map(|next| Spot(next, None))
            }
        };
        Ok((rows, next))
    }

    async fn stands(&self) -> Result<BTreeMap<String, Stand>> {
        type Rows = Vec<(String, Vec<u8>, Option<Millis>)>;
        let ask = |shard| {
            self.backend.call::<Rows>(&DUMP, self.target.on(shard), |call| _ = call.arg("groups"))
        };
        let mut stands = BTreeMap::<_, Stand>::new();
        for (name, reach, starts_at) in
            try_join_all(self.backend.layout.shards().map(ask)).await?.concat()
        {
            let stand = stands.entry(name).or_default();
            stand.reach = reach.max(std::mem::take(&mut stand.reach));
            stand.starts_at = stand.starts_at.max(starts_at);
        }
        Ok(stands)
    }
}
