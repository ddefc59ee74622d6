//! Checkpoints, each kept on the shard that its name falls on.
//!
//! A save is one script there, which also applies that shard's steps. The steps of other shards,
//! and any that are too much for one script, are stored by the same script, and applied afterwards
//! by whichever node finds them. Each shard notes how far it has come with which save, and no save
//! begins before the last is finished, so every step is applied once and in order.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};
use futures_util::future::try_join_all;
use laterq_core::*;
use laterq_redis_conn::Script;

use crate::backend::Backend;
use crate::errors::damaged;
use crate::layout::Shard;
use crate::notices::Need;
use crate::record::{SERIAL_BYTES, take};
use crate::scripts::{CHECKPOINT, MISPLACED, PUBLISH_STEPS, SAVED, STALE};
use crate::servers::Effect;
use crate::shard::Target;
use crate::steps::{Entry, Part};

impl Backend {
    pub async fn checkpoint(&self, topic: &str, name: &str) -> Result<Checkpoint> {
        let home = Target::topic(topic, Effect::Vouches).on(self.layout.shard_of(name));
        let read = self.call(&CHECKPOINT, home, |call| _ = call.arg("read").arg(name));
        let (stored, unfinished): (Option<Bytes>, Option<Bytes>) = read.await?;
        if let Some(unfinished) = unfinished {
            let save = Save::decode(unfinished).ok_or_else(|| damaged("a checkpoint"))?;
            self.finish_save(home, name, save).await?;
        }
        let Some(mut stored) = stored else { return Ok(Checkpoint::default()) };
        let revision = stored.try_get_u64().map_err(|_| damaged("a checkpoint"))?;
        Ok(Checkpoint { revision, state: stored })
    }

    pub async fn save_checkpoint(
        &self,
        topic: &str,
        name: &str,
        Checkpoint { revision, state }: Checkpoint,
        steps: Vec<Step>,
    ) -> Result<Applied> {
        let home = Target::topic(topic, Effect::Changes).on(self.layout.shard_of(name));
        let (has_steps, entries) = (!steps.is_empty(), self.entries_of(steps));
        let has_strays = entries.iter().any(Entry::is_stray);
        let mut misses = 0;
        let (number, version, (is_done, published, cancelled), own, mut parts) = loop {
            let scattering = match has_strays || misses > 0 {
                true => self.scattering(topic, Need::after(misses, false, has_strays)?).await?,
                false => self.notices.scattering(topic),
            };
            let home = Target { scattering, ..home };
            let mut parts = self.split(home, &entries).await?;
            let script = script_for(parts.values().any(|part| part.publishes));
            let own = parts.remove(&home.shard).unwrap_or_default();
            let mut others = Vec::new();
            for (&shard, part) in &parts {
                others.put_slice(&part.head(shard));
                others.put_slice(&part.entries);
            }
            let saved = self.call::<(u8, u64, u64, Progress)>(script, home, |call| {
                call.arg("save").arg(name).arg(revision).arg(&state[..]);
                call.arg(own.head(home.shard)).arg(&own.entries).arg(&others);
                call.arg(self.take_over_at()).arg(has_steps);
            });
            match saved.await? {
                (SAVED, number, version, done) => break (number, version, done, own, parts),
                (STALE, ..) => return Err(Error::stale()),
                (MISPLACED, ..) => misses += 1,
                // The save before it is unfinished.
                _ => _ = self.checkpoint(topic, name).await?,
            }
        };
        drop(entries);
        let mut applied = Applied { published, cancelled };
        if !is_done {
            // The shard will report its whole part.
            applied = Applied::default();
            parts.insert(home.shard, own);
        }
        if !parts.is_empty() {
            let rest = self.finish_save(home, name, Save { number, version, parts }).await;
            // Any other kind would say that nothing was saved.
            applied = sum(applied, rest.map_err(|error| Error::unavailable(error.detail))?);
        }
        Ok(applied)
    }

    pub async fn restore_checkpoint(
        &self,
        target: Target<'_>,
        name: &str,
        saved: Checkpoint,
    ) -> Result<()> {
        // Revision 0 stands for a checkpoint that was never saved.
        let stored = [&1_u64.to_be_bytes()[..], &saved.state].concat();
        let home = target.on(self.layout.shard_of(name));
        self.call(&PUBLISH_STEPS, home, |call| _ = call.arg("restore").arg(name).arg(&stored)).await
    }

    async fn finish_save(&self, home: Target<'_>, name: &str, save: Save) -> Result<Applied> {
        let Save { number, version, parts } = save;
        let apply = |(shard, part): (Shard, Part)| async move {
            let effect = Effect::Changes;
            let mut target = Target { effect, least_version: version, ..home.on(shard) };
            loop {
                let step = self.call::<Progress>(script_for(part.publishes), target, |call| {
                    call.arg("apply").arg(name).arg(number).arg(version).arg(&part.entries);
                });
                if let (true, published, cancelled) = step.await? {
                    return Ok::<_, Error>(Applied { published, cancelled });
                }
                target = target.heavy();
            }
        };
        let applied = try_join_all(parts.into_iter().map(apply).collect::<Vec<_>>()).await?;
        let home = Target { effect: Effect::Looks, ..home };
        self.call::<()>(&CHECKPOINT, home, |call| _ = call.arg("finish").arg(name).arg(number))
            .await?;
        Ok(applied.into_iter().fold(Applied::default(), sum))
    }
}

/// Whether a part is done, and how many messages it has published and cancelled.
type Progress = (bool, u64, u64);

/// What is left of a save once its checkpoint is stored.
struct Save {
    /// Above that of every earlier save of the checkpoint.
    number: u64,
    /// Of the topic's definition, which tells it from a later topic of its name.
    version: u64,
    parts: BTreeMap<Shard, Part>,
}

impl Save {
    fn decode(mut stored: Bytes) -> Option<Self> {
        let mut serial = || stored.try_get_uint(SERIAL_BYTES).ok();
        let (number, version, mut parts) = (serial()?, serial()?, BTreeMap::new());
        while stored.has_remaining() {
            let (shard, publishes) = (stored.try_get_u8().ok()?, stored.try_get_u8().ok()? == 1);
            let length = stored.try_get_u32().ok()? as usize;
            parts.insert(shard, Part { entries: take(&mut stored, length)?.into(), publishes });
        }
        Some(Self { number, version, parts })
    }
}

fn script_for(publishes: bool) -> &'static Script {
    if publishes { &PUBLISH_STEPS } else { &CHECKPOINT }
}

fn sum(first: Applied, second: Applied) -> Applied {
    Applied {
        published: first.published + second.published,
        cancelled: first.cancelled + second.cancelled,
    }
}
