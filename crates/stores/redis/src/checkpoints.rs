//! Checkpoints, each kept on the shard that its name falls on.
//!
//! A save is one script there, which also applies that shard's steps. The steps of other shards,
//! and any that are too much for one script, are stored by the same script, and applied afterwards
//! by whichever node finds them. Each shard notes how far it has come with which save, and no save
//! begins before the last is finished, so every step is applied once and in order.
//!
//! A shard's *part* of the steps is a row of entries, as `lua/lib/steps.lua` reads them.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};
use futures_util::future::try_join_all;
use laterq_core::*;
use laterq_redis_conn::Script;

use crate::backend::Backend;
use crate::draft::Draft;
use crate::errors::damaged;
use crate::layout::Shard;
use crate::record::{Id, SERIAL_BYTES, put_sized, take};
use crate::scripts::{CHECKPOINT, PUBLISH_STEPS, SAVED, STALE, StepKind};
use crate::servers::Effect;
use crate::shard::Target;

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
        let mut parts = self.split_steps(steps);
        let script = script_for(parts.values().any(|part| part.publishes));
        let own = parts.remove(&home.shard).unwrap_or_default();
        let mut others = Vec::new();
        for (&shard, part) in &parts {
            others.put_slice(&part.head(shard));
            others.put_slice(&part.entries);
        }
        let (number, version, (is_done, published, cancelled)) = loop {
            let saved = self.call::<(u8, u64, u64, Progress)>(script, home, |call| {
                call.arg("save").arg(name).arg(revision).arg(&state[..]);
                call.arg(own.head(home.shard)).arg(&own.entries).arg(&others);
                call.arg(self.take_over_at());
            });
            match saved.await? {
                (SAVED, number, version, progress) => break (number, version, progress),
                (STALE, ..) => return Err(Error::stale()),
                // The save before it is unfinished.
                _ => _ = self.checkpoint(topic, name).await?,
            }
        };
        drop(others);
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

    fn split_steps(&self, steps: Vec<Step>) -> BTreeMap<Shard, Part> {
        let mut parts = BTreeMap::<Shard, Part>::new();
        let published = |step: &Step| if let Step::Publish(it) = step { it.len() } else { 0 };
        let any_shard = self.shard_in_turn(steps.iter().map(published).sum());
        for step in steps {
            match step {
                Step::Publish(messages) => {
                    for message in messages {
                        let part = parts.entry(self.shard_for(&message, any_shard)).or_default();
                        part.publish(&Draft::new(message, self.reserve_hints(1)));
                    }
                }
                Step::Cancel(Selection { by: SelectBy::Keys(keys), tag }) => {
                    for key in keys {
                        let part = parts.entry(self.layout.shard_of(&key)).or_default();
                        part.cancel(StepKind::CancelKey, key.as_bytes(), tag.as_deref());
                    }
                }
                Step::Cancel(Selection { by: SelectBy::Ids(ids), tag }) => {
                    let ids = ids.iter().filter_map(|id| Id::parse(id));
                    for Id { shard, serial } in ids.filter(|id| self.layout.has(id.shard)) {
                        let part = parts.entry(shard).or_default();
                        part.cancel(StepKind::CancelSerial, &serial, tag.as_deref());
                    }
                }
            }
        }
        parts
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

#[derive(Default)]
struct Part {
    entries: Vec<u8>,
    publishes: bool,
}

impl Part {
    fn publish(&mut self, draft: &Draft) {
        self.publishes = true;
        self.entries.put_u8(StepKind::Publish as u8);
        self.entries.put_uint(draft.hint, SERIAL_BYTES);
        self.entries.put_slice(&draft.conditions);
        put_sized(&mut self.entries, &draft.record);
        put_sized(&mut self.entries, draft.body_apart.as_deref().unwrap_or_default());
    }

    fn cancel(&mut self, kind: StepKind, name: &[u8], tag: Option<&str>) {
        self.entries.put_u8(kind as u8);
        put_sized(&mut self.entries, name);
        self.entries.put_u8(tag.is_some().into());
        put_sized(&mut self.entries, tag.unwrap_or_default());
    }

    /// What its entries are stored after.
    fn head(&self, shard: Shard) -> Vec<u8> {
        let mut head = vec![shard, self.publishes.into()];
        head.put_u32(self.entries.len() as u32);
        head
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
