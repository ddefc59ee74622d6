//! Publishing: each message goes to the shard of its key.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use laterq_core::*;
use laterq_redis_link::Script;

use crate::backend::Backend;
use crate::layout::Shard;
use crate::record::{Id, Record, SERIAL_BYTES, put_sized};
use crate::scripts::{ADD, PUBLISH};
use crate::servers::damaged;
use crate::shard::{BATCH, Target, batches};

/// A message as `lua/calls/publish.lua` takes it. The outbox stores ticks in this form.
pub struct Draft {
    /// The lowest serial that it should get.
    pub hint: u64,
    /// Its number in the outbox; 0 if it is not a tick.
    pub tick: u64,
    /// Its `if_exists`, and what it is deduplicated by.
    pub terms: Bytes,
    pub record: Bytes,
    pub body_apart: Option<Bytes>,
}

impl Draft {
    pub fn new(message: NewMessage, hint: u64) -> Self {
        let mut dedup = Vec::new();
        if let Some(dedup_id) = &message.dedup_id {
            for label in [&message.content.key, &message.content.tag] {
                dedup.put_u8(label.is_some().into());
                label.iter().for_each(|label| put_sized(&mut dedup, label));
            }
            dedup.put_slice(dedup_id.as_bytes());
        }
        let mut terms = vec![match message.if_exists {
            IfExists::Add => 0,
            IfExists::Keep => 1,
            IfExists::Replace => 2,
        }];
        put_sized(&mut terms, dedup);
        let (record, body_apart) = Record::encode(message);
        Self { hint, tick: 0, terms: terms.into(), record: record.into(), body_apart }
    }

    /// Whether it is added whatever the shard holds, and has a short body.
    fn is_plain(&self) -> bool {
        self.body_apart.is_none() && self.terms.iter().all(|byte| *byte == 0)
    }

    pub fn bytes(&self) -> usize {
        self.record.len() + self.body_apart.as_ref().map_or(0, Bytes::len)
    }
}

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
            submitted.push((shard, self.submit(topic, shard, create, now, drafts)?));
        }
        let mut answers: Vec<_> = self.layout.shards().map(|_| Vec::new().into_iter()).collect();
        for (shard, answered) in submitted {
            answers[usize::from(shard)] = answered.await?.into_iter();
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
    pub async fn publish_on(&self, target: Target<'_>, drafts: &[Draft]) -> Result<Vec<Published>> {
        if !drafts.iter().all(Draft::is_plain) {
            return self.store_drafts(&PUBLISH, target, drafts).await;
        }
        let mut answers = Vec::with_capacity(drafts.len());
        for batch in batches(drafts) {
            let mut hints = Vec::with_capacity(batch.len() * SERIAL_BYTES);
            batch.iter().for_each(|draft| hints.put_uint(draft.hint, SERIAL_BYTES));
            let serials = self.call::<Bytes>(&ADD, target, |call| {
                call.arg(&hints);
                for draft in batch {
                    call.arg(&draft.record[..]);
                }
            });
            for (draft, &serial) in batch.iter().zip(serials.await?.as_chunks().0) {
                let (id, outcome) = (Id { shard: target.shard, serial }, PublishOutcome::Created);
                answers.push(Published {
                    id: id.text(),
                    due_at: (&draft.record[..]).get_i64(),
                    outcome,
                });
            }
        }
        Ok(answers)
    }

    /// Stores any drafts on one shard in order, in as many steps as that takes.
    pub async fn store_drafts(
        &self,
        script: &Script,
        target: Target<'_>,
        drafts: &[Draft],
    ) -> Result<Vec<Published>> {
        let mut answers = Vec::with_capacity(drafts.len());
        let (mut search_from, mut has_replaced) = (Bytes::new(), false);
        loop {
            let rest = drafts.get(answers.len()..).unwrap_or_default();
            let step = self.call(script, target, |call| {
                call.arg(&search_from[..]).arg(has_replaced);
                let mut terms = Vec::new();
                for draft in rest.iter().take(BATCH) {
                    terms.clear();
                    terms.put_uint(draft.hint, SERIAL_BYTES);
                    terms.put_uint(draft.tick, SERIAL_BYTES);
                    terms.put_slice(&draft.terms);
                    call.arg(&terms).arg(&draft.record[..]).arg(draft.body_apart.as_deref());
                }
            });
            let mut packed: Bytes;
            (packed, search_from, has_replaced) = step.await?;
            while packed.has_remaining() {
                let answer = take_answer(target.shard, &mut packed);
                answers.push(answer.ok_or_else(|| damaged("a reply"))?);
            }
            if answers.len() >= drafts.len() {
                return Ok(answers);
            }
        }
    }
}

fn take_answer(shard: Shard, packed: &mut Bytes) -> Option<Published> {
    use PublishOutcome::*;
    let outcomes = [Created, Kept, Replaced, Duplicate];
    let outcome = *outcomes.get(usize::from(packed.try_get_u8().ok()?))?;
    let mut id = Id { shard, serial: [0; SERIAL_BYTES] };
    packed.try_copy_to_slice(&mut id.serial).ok()?;
    Some(Published { id: id.text(), due_at: packed.try_get_i64().ok()?, outcome })
}
