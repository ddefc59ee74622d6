//! Schedules, which the catalog holds.
//!
//! Stored, one is its revision (7 bytes), whether it has a next tick (1), that tick (8),
//! `valid_from` (8) and the engine's state.

use bytes::{Buf, BufMut, Bytes};
use futures_util::future::try_join_all;
use laterq_core::*;

use crate::backend::Backend;
use crate::draft::Draft;
use crate::errors::damaged;
use crate::notices::Need;
use crate::outbox::encode_tick;
use crate::record::SERIAL_BYTES;
use crate::scripts::{BATCH, SAVE_SCHEDULE, SCHEDULES};
use crate::servers::Effect;
use crate::shard::or_blank;

/// Schedules, each after its id.
type Rows = Vec<(String, Bytes)>;

impl Backend {
    pub async fn save_schedule(
        &self,
        schedule: StoredSchedule,
        ticks: Vec<NewMessage>,
    ) -> Result<bool> {
        let StoredSchedule { topic, name, revision, next_at, valid_from, state } = schedule;
        let mut stored = vec![next_at.is_some().into()];
        stored.put_i64(next_at.unwrap_or(0));
        stored.put_i64(valid_from);
        stored.put_slice(&state);
        let quotas = self.options.quotas;
        let mut call = self.servers.catalog_call(&SAVE_SCHEDULE, "save");
        call.arg(&topic).arg(id(&topic, &name)).arg(revision).arg(or_blank(next_at));
        call.arg(valid_from).arg(stored).arg(quotas.schedules).arg(self.take_over_at());
        // The ticks of one schedule stay in order.
        let (own_shard, mut shards) = (self.layout.shard_of(&name), Vec::new());
        let ticks = ticks.into_iter().map(|tick| Draft::new(tick, 0, &self.layout, own_shard));
        let ticks: Vec<_> = ticks.collect();
        if ticks.iter().any(Draft::is_stray) {
            // No shard checks a tick, so what this node remembers is not enough.
            let need = Need { create: revision == 0, has_strays: true, is_doubted: false };
            match self.read_scattering(&topic, need).await {
                Err(error) if error.kind == ErrorKind::NotFound => return Ok(false),
                read => read?,
            };
        }
        for tick in ticks {
            let shard = tick.shard;
            call.arg(&[shard][..]).arg(encode_tick(&topic, tick));
            if !shards.contains(&shard) {
                shards.push(shard);
            }
        }
        loop {
            match self.servers.run(Effect::Changes, &call).await? {
                1 => break,
                -1 if revision == 0 => self.create_topic(&topic).await?,
                -2 => quotas.admit_schedule(usize::MAX)?,
                -3 => return Err(Error::moving(&topic)),
                _ => return Ok(false),
            }
        }
        try_join_all(shards.into_iter().map(|shard| self.empty_outbox(shard))).await?;
        Ok(true)
    }

    pub async fn schedule(&self, topic: &str, name: &str) -> Result<StoredSchedule> {
        let mut call = self.servers.catalog_call(&SCHEDULES, "get");
        call.arg(topic).arg(id(topic, name));
        let found: Option<(Option<Bytes>,)> = self.servers.run(Effect::Looks, &call).await?;
        let (stored,) = found.ok_or_else(|| Error::no_topic(topic))?;
        decode((id(topic, name), stored.ok_or_else(|| Error::no_schedule(topic, name))?))
    }

    pub async fn schedules(&self, topic: &str, page: &PageRequest) -> Result<Page<StoredSchedule>> {
        let mut call = self.servers.catalog_call(&SCHEDULES, "list");
        call.arg(topic).arg(page.after_name()?).arg(page.limit.min(BATCH)).arg(page.room);
        let found: Option<(Rows, bool)> = self.servers.run(Effect::Looks, &call).await?;
        let (rows, has_more) = found.ok_or_else(|| Error::no_topic(topic))?;
        let items = rows.into_iter().map(decode).collect::<Result<Vec<_>>>()?;
        let next = items.last().filter(|_| has_more).map(|last| cursor_after(&last.name));
        Ok(Page { items, next })
    }

    pub async fn delete_schedule(
        &self,
        topic: &str,
        name: &str,
        expected: &Expected<u64>,
    ) -> Result<()> {
        let mut call = self.servers.catalog_call(&SCHEDULES, "delete");
        call.arg(topic).arg(id(topic, name)).arg(match expected {
            Expected::Anything => String::new(),
            Expected::Nothing => 0.to_string(),
            Expected::Exactly(revision) => revision.to_string(),
        });
        let (revision, has_topic): (u64, bool) = self.servers.run(Effect::Changes, &call).await?;
        expected.check((revision > 0).then_some(&revision))?;
        match (revision, has_topic) {
            (0, true) => Err(Error::no_schedule(topic, name)),
            (0, false) => Err(Error::no_topic(topic)),
            _ => Ok(()),
        }
    }

    pub async fn due_schedules(&self, limit: usize) -> Result<DueSchedules> {
        let mut call = self.servers.catalog_call(&SCHEDULES, "due");
        call.arg(self.clock.now().millis()).arg(limit.min(2 * BATCH));
        let (rows, next_at): (Rows, _) = self.servers.run(Effect::Looks, &call).await?;
        Ok(DueSchedules {
            schedules: rows.into_iter().map(decode).collect::<Result<_>>()?,
            next_at,
        })
    }
}

fn id(topic: &str, name: &str) -> String {
    [topic, " ", name].concat()
}

fn decode((id, mut stored): (String, Bytes)) -> Result<StoredSchedule> {
    let read = || {
        let (topic, name) = id.split_once(' ')?;
        let revision = stored.try_get_uint(SERIAL_BYTES).ok()?;
        let has_next = stored.try_get_u8().ok()? == 1;
        let next_at = has_next.then_some(stored.try_get_i64().ok()?);
        let valid_from = stored.try_get_i64().ok()?;
        let (topic, name) = (topic.to_owned(), name.to_owned());
        Some(StoredSchedule { topic, name, revision, next_at, valid_from, state: stored })
    };
    read().ok_or_else(|| damaged("a schedule"))
}
