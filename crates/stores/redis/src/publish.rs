//! Publishing: each message goes to the shard of its ordering key.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use laterq_core::*;
use laterq_redis_conn::Script;
use laterq_remote::QueueName;

use crate::backend::Backend;
use crate::draft::{Answer, Draft};
use crate::errors::damaged;
use crate::ids::{Id, take_answer};
use crate::layout::Shard;
use crate::peek::SHARDS_AT_ONCE;
use crate::record::{Head, SERIAL_BYTES, put_sized};
use crate::scripts::{ADD, BATCH, BATCH_BYTES, PUBLISH};
use crate::servers::Effect;
use crate::shard::{Target, or_blank};

/// Concurrent publishes that are alike in these are gathered into one script.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Publishes {
    topic: String,
    shard: Shard,
    create: bool,
    scattering: u64,
}

impl QueueName for Publishes {
    /// With the time of its call.
    type Entry = (Now, Draft);
    type Answer = Answer;
    const BATCH_ENTRIES: usize = BATCH;
    const SHARES_OUTAGE: bool = true;

    fn bytes((_, draft): &Self::Entry) -> usize {
        draft.bytes()
    }
}

impl Backend {
    pub async fn publish(
        self: &Arc<Self>,
        topic: &str,
        messages: Vec<NewMessage>,
        create: bool,
    ) -> Result<Vec<Published>> {
        // One run of hints, so that the shards agree on the order.
        let hints = self.reserve_hints(messages.len())..;
        let any_shard = self.shard_in_turn(messages.len());
        let draft = |(new, hint)| Draft::new(new, hint, &self.layout, any_shard);
        let drafts: Vec<_> = messages.into_iter().zip(hints).map(draft).collect();
        let target = Target { create, ..Target::topic(topic, Effect::Changes) };
        if self.layout.count() > SHARDS_AT_ONCE && drafts.iter().any(|it| it.head().has_lane) {
            Box::pin(self.announce_lanes(target)).await?;
        }
        let needs_other_shards = drafts.iter().any(Draft::is_stray)
            || drafts.iter().any(Draft::seeks_twins) && self.notices.scattering(topic) > 0;
        let answers = match needs_other_shards {
            true => refuse(drafts).collect(),
            false => self.send(target, drafts).await?,
        };
        if answers.iter().all(Answer::is_ok) {
            return Ok(answers.into_iter().flatten().collect());
        }
        Box::pin(self.publish_scattered(target, answers)).await
    }

    /// Brings each draft to its shard. After one that a shard refuses, it refuses the rest.
    pub async fn send(
        self: &Arc<Self>,
        target: Target<'_>,
        drafts: Vec<Draft>,
    ) -> Result<Vec<Answer>> {
        let (Target { topic, create, scattering, .. }, now) = (target, self.clock.now());
        let shards: Vec<_> = drafts.iter().map(|draft| draft.shard).collect();
        let mut submitted = Vec::new();
        let entries = drafts.into_iter().map(|draft| (draft.shard, (now, draft)));
        for (shard, entries) in self.by_shard(entries) {
            let queue = Publishes { topic: topic.into(), shard, create, scattering };
            let backend = self.clone();
            let send = move |queue, entries| backend.clone().publish_on(queue, entries);
            submitted.push((shard, self.gatherer.submit(queue, entries, send)?));
        }
        let mut answers: Vec<_> = self.layout.shards().map(|_| Vec::new().into_iter()).collect();
        for (shard, answered) in submitted {
            answers[usize::from(shard)] = answered.wait().await?.into_iter();
        }
        let answer = |shard: Shard| answers[usize::from(shard)].next();
        shards.into_iter().map(answer).collect::<Option<_>>().ok_or_else(|| damaged("a reply"))
    }

    /// Stores drafts that are not ticks on one shard, in order.
    async fn publish_on(
        self: Arc<Self>,
        queue: Publishes,
        entries: Vec<(Now, Draft)>,
    ) -> Result<Vec<Answer>> {
        let now = entries.iter().map(|&(now, _)| now).max();
        let mut drafts: Vec<_> = entries.into_iter().map(|(_, draft)| draft).collect();
        let Publishes { ref topic, shard, create, scattering } = queue;
        let topic = Target::topic(topic, Effect::Changes).on(shard);
        let target = Target { create, scattering, now, ..topic };
        if !drafts.iter().all(Draft::is_plain) {
            return self.store_drafts(&PUBLISH, target, drafts).await;
        }
        let mut answers = Vec::with_capacity(drafts.len());
        loop {
            let batch = first_batch(&drafts[answers.len()..], Draft::bytes);
            let (mut heads, mut widest, mut has_lanes) = (Vec::new(), 0, false);
            for draft in batch {
                let Head { due_at, has_lane, key, .. } = draft.head();
                heads.put_uint(draft.hint, SERIAL_BYTES);
                heads.put_i64(due_at);
                heads.put_u8(key.is_some().into());
                put_sized(&mut heads, key.unwrap_or_default());
                (widest, has_lanes) = (widest.max(draft.bytes()), has_lanes || has_lane);
            }
            let serials = self.call::<Option<Bytes>>(&ADD, target, |call| {
                call.arg(&heads).arg(widest).arg(has_lanes);
                for draft in batch {
                    call.arg(&draft.record[..]);
                }
            });
            let Some(serials) = serials.await? else {
                answers.extend(refuse(drafts.split_off(answers.len())));
                return Ok(answers);
            };
            if serials.len() != batch.len() * SERIAL_BYTES {
                return Err(damaged("a reply"));
            }
            for (draft, &serial) in batch.iter().zip(serials.as_chunks().0) {
                let (id, due_at) = (Id { shard, serial }.text(), (&draft.record[..]).get_i64());
                answers.push(Ok(Published { id, due_at, outcome: PublishOutcome::Created }));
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
        mut drafts: Vec<Draft>,
    ) -> Result<Vec<Answer>> {
        let (mut answers, mut chain) = (Vec::with_capacity(drafts.len()), None);
        loop {
            let rest = drafts.get(answers.len()..).unwrap_or_default();
            let step = self.call::<(Bytes, Option<Millis>, bool)>(script, target, |call| {
                call.arg(or_blank(chain));
                let mut conditions = Vec::new();
                for draft in first_batch(rest, Draft::bytes) {
                    conditions.clear();
                    conditions.put_uint(draft.hint, SERIAL_BYTES);
                    conditions.put_uint(draft.tick, SERIAL_BYTES);
                    draft.write_conditions(&mut conditions);
                    call.arg(&conditions).arg(&draft.record[..]).arg(draft.body_apart.as_deref());
                }
            });
            let (mut packed, next_chain, is_refused) = step.await?;
            chain = next_chain;
            while packed.has_remaining() {
                let answer = take_answer(target.shard, &mut packed);
                answers.push(Ok(answer.ok_or_else(|| damaged("a reply"))?));
            }
            if answers.len() >= drafts.len() {
                return Ok(answers);
            }
            if is_refused {
                if chain.is_some() {
                    drafts[answers.len()].terms().chain = chain;
                }
                answers.extend(refuse(drafts.split_off(answers.len())));
                return Ok(answers);
            }
            target = target.heavy();
        }
    }
}

/// As many as one script is given.
pub fn first_batch<T>(items: &[T], bytes_of: impl Fn(&T) -> usize) -> &[T] {
    let mut bytes = 0;
    let fitting = items.iter().take(BATCH).take_while(|item| {
        let has_room = bytes < BATCH_BYTES;
        bytes += bytes_of(item);
        has_room
    });
    &items[..fitting.count()]
}

fn refuse(drafts: Vec<Draft>) -> impl Iterator<Item = Answer> {
    drafts.into_iter().map(|draft| Err(Box::new(draft)))
}
