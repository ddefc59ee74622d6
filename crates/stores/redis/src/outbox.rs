//! Bringing ticks from the catalog's outbox to their shards, each once.
//!
//! A shard takes a tick only if its number is above those it has taken, and every node brings them
//! in order, so any number of nodes may do this at once.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};
use futures_util::future::try_join_all;
use laterq_core::{Error, ErrorKind, Result};

use crate::backend::Backend;
use crate::draft::Draft;
use crate::errors::damaged;
use crate::layout::Shard;
use crate::record::{SERIAL_BYTES, put_sized, take, take_sized};
use crate::scripts::{BATCH, PUBLISH_TICKS, SCHEDULES};
use crate::servers::Effect;
use crate::shard::Target;

/// The topic, the draft's conditions and its record, each after its length; then a body kept apart.
pub fn encode_tick(topic: &str, draft: Draft) -> Vec<u8> {
    let (mut conditions, mut stored) = (Vec::new(), Vec::new());
    draft.write_conditions(&mut conditions);
    for field in [topic.as_bytes(), &conditions, &draft.record] {
        put_sized(&mut stored, field);
    }
    stored.put_slice(&draft.body_apart.unwrap_or_default());
    stored
}

impl Backend {
    pub async fn empty_outbox(&self, shard: Shard) -> Result<()> {
        let turn = self.outbox_turns[usize::from(shard)].lock();
        let _turn =
            tokio::time::timeout(self.servers.link.address().timeout(), turn).await.map_err(
                |_| Error::unavailable("store: ticks wait for a shard that is slow or away"),
            )?;
        loop {
            let mut read = self.servers.catalog_call(&SCHEDULES, "read_outbox");
            read.arg(&[shard][..]).arg(BATCH);
            // A tick whose save a failover could still undo would be published again.
            let (ticks, has_more): (Vec<(Bytes, Bytes)>, bool) =
                self.servers.run(Effect::Vouches, &read).await?;
            if ticks.is_empty() {
                return Ok(());
            }
            let mut clear = self.servers.catalog_call(&SCHEDULES, "clear_outbox");
            let mut by_topic = BTreeMap::<_, Vec<_>>::new();
            for (entry, stored) in ticks {
                clear.arg(&entry[..]);
                let tick = decode_tick(entry, stored, self.reserve_hints(1));
                let (topic, draft) = tick.ok_or_else(|| damaged("a tick"))?;
                by_topic.entry(topic).or_default().push(draft);
            }
            let bring =
                by_topic.into_iter().map(|(topic, drafts)| self.bring(topic, shard, drafts));
            try_join_all(bring.collect::<Vec<_>>()).await?;
            self.servers.run::<()>(Effect::Looks, &clear).await?;
            if !has_more {
                return Ok(());
            }
        }
    }

    async fn bring(&self, topic: String, shard: Shard, drafts: Vec<Draft>) -> Result<()> {
        let target = Target::topic(&topic, Effect::Changes).on(shard);
        match self.store_drafts(&PUBLISH_TICKS, target, drafts).await {
            // They went with their topic.
            Err(error) if error.kind == ErrorKind::NotFound => Ok(()),
            stored => stored.map(drop),
        }
    }
}

fn decode_tick(mut entry: Bytes, mut stored: Bytes, hint: u64) -> Option<(String, Draft)> {
    let shard = entry.try_get_u8().ok()?;
    let tick = entry.try_get_uint(SERIAL_BYTES).ok()?;
    let topic = take_sized(&mut stored)?;
    let mut field = || {
        let length = stored.try_get_u32().ok()? as usize;
        take(&mut stored, length)
    };
    let (conditions, record) = (field()?, field()?.into());
    let body_apart = Some(stored).filter(|body| !body.is_empty());
    let (home, terms) = (shard, None);
    Some((topic, Draft { hint, tick, shard, home, conditions, terms, record, body_apart }))
}
