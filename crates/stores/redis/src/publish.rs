//! Publishing: each message goes to the shard of its key.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use laterq_core::*;
use laterq_redis_conn::Script;

use crate::backend::Backend;
use crate::draft::Draft;
use crate::errors::damaged;
use crate::gather::LaneName;
use crate::layout::Shard;
use crate::record::{Id, SERIAL_BYTES};
use crate::scripts::{ADD, BATCH, BATCH_BYTES, PUBLISH};
use crate::servers::Effect;
use crate::shard::Target;

impl Backend {
    pub async fn publish(
        self: &Arc<Self>,
        topic: &str,
        messages: Vec<NewMessage>,
        create: bool,
    ) -> Result<Vec<Published>> {
        // One reading and one run of hints, so that the shards agree on the order.
        let (now, first_hint) = (self.clock.now(), self.reserve_hints(messages.len()));
        let any_shard = self.shard_in_turn(messages.len());
        let shards: Vec<_> = messages.iter().map(|new| self.shard_for(new, any_shard)).collect();
        let drafts =
            messages.into_iter().zip(first_hint..).map(|(new, hint)| Draft::new(new, hint));
        let mut submitted = Vec::new();
        for (shard, drafts) in self.by_shard(shards.iter().copied().zip(drafts)) {
            let (lane, backend) = (LaneName { topic: topic.into(), shard, create }, self.clone());
            let send = move |lane, now, drafts| backend.clone().publish_on(lane, now, drafts);
            submitted.push((shard, self.lanes.submit(lane, now, drafts, send)?));
        }
        let mut answers: Vec<_> = self.layout.shards().map(|_| Vec::new().into_iter()).collect();
        for (shard, answered) in submitted {
            answers[usize::from(shard)] = answered.wait().await?.into_iter();
        }
        let answer = |shard: Shard| answers[usize::from(shard)].next();
        shards.into_iter().map(answer).collect::<Option<_>>().ok_or_else(|| damaged("a reply"))
    }

    /// A message that nothing could look for goes to `any_shard`.
    pub fn shard_for(&self, message: &NewMessage, any_shard: Shard) -> Shard {
        let label = message.content.key.as_ref().or(message.dedup_id.as_ref());
        label.map_or(any_shard, |label| self.layout.shard_of(label))
    }

    /// Stores drafts that are not ticks on one shard, in order.
    async fn publish_on(
        self: Arc<Self>,
        lane: LaneName,
        now: Now,
        drafts: Vec<Draft>,
    ) -> Result<Vec<Published>> {
        let topic = Target::topic(&lane.topic, Effect::Changes).on(lane.shard);
        let target = Target { create: lane.create, now: Some(now), ..topic };
        if !drafts.iter().all(Draft::is_plain) {
            return self.store_drafts(&PUBLISH, target, &drafts).await;
        }
        let mut answers = Vec::with_capacity(drafts.len());
        loop {
            let batch = first_batch(&drafts[answers.len()..]);
            let mut hints = Vec::with_capacity(batch.len() * SERIAL_BYTES);
            batch.iter().for_each(|draft| hints.put_uint(draft.hint, SERIAL_BYTES));
            let serials = self.call::<Bytes>(&ADD, target, |call| {
                call.arg(&hints);
                for draft in batch {
                    call.arg(&draft.record[..]);
                }
            });
            let serials = serials.await?;
            if serials.len() != batch.len() * SERIAL_BYTES {
                return Err(damaged("a reply"));
            }
            for (draft, &serial) in batch.iter().zip(serials.as_chunks().0) {
                let (id, outcome) = (Id { shard: target.shard, serial }, PublishOutcome::Created);
                answers.push(Published {
                    id: id.text(),
                    due_at: (&draft.record[..]).get_i64(),
                    outcome,
                });
            }
            if answers.len() == drafts.len() {
                return Ok(answers);
            }
        }
    }

    /// Stores any drafts on one shard in order, in as many steps as that takes.
    pub async fn store_drafts(
        &self,
        script: &Script,
        mut target: Target<'_>,
        drafts: &[Draft],
    ) -> Result<Vec<Published>> {
        let mut answers = Vec::with_capacity(drafts.len());
        let mut has_replaced = false;
        loop {
            let rest = drafts.get(answers.len()..).unwrap_or_default();
            let step = self.call(script, target, |call| {
                call.arg(has_replaced);
                let mut conditions = Vec::new();
                for draft in first_batch(rest) {
                    conditions.clear();
                    conditions.put_uint(draft.hint, SERIAL_BYTES);
                    conditions.put_uint(draft.tick, SERIAL_BYTES);
                    conditions.put_slice(&draft.conditions);
                    call.arg(&conditions).arg(&draft.record[..]).arg(draft.body_apart.as_deref());
                }
            });
            let mut packed: Bytes;
            (packed, has_replaced) = step.await?;
            while packed.has_remaining() {
                let answer = take_answer(target.shard, &mut packed);
                answers.push(answer.ok_or_else(|| damaged("a reply"))?);
            }
            if answers.len() >= drafts.len() {
                return Ok(answers);
            }
            target = target.heavy();
        }
    }
}

/// As many as one script is given.
fn first_batch(drafts: &[Draft]) -> &[Draft] {
    let mut bytes = 0;
    let fitting = drafts.iter().take(BATCH).take_while(|draft| {
        let has_room = bytes < BATCH_BYTES;
        bytes += draft.bytes();
        has_room
    });
    &drafts[..fitting.count()]
}

fn take_answer(shard: Shard, packed: &mut Bytes) -> Option<Published> {
    let outcome = PublishOutcome::from_number(packed.try_get_u8().ok()?)?;
    let mut id = Id { shard, serial: [0; SERIAL_BYTES] };
    packed.try_copy_to_slice(&mut id.serial).ok()?;
    Some(Published { id: id.text(), due_at: packed.try_get_i64().ok()?, outcome })
}
