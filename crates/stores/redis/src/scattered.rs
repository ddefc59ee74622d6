//! Publishing to a topic with *strays*: messages whose `order_key` puts them on another shard than
//! their key's.
//!
//! Order needs one shard, so a key's messages may then be on any. Its `dedup_id`s stay exact through
//! `trails.rs`. For `if_exists`, a node locks the key, has the other shards show or remove their
//! twins, and then lets the message's own shard decide with what they said.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;
use laterq_core::*;

use crate::backend::Backend;
use crate::draft::{Answer, Draft};
use crate::errors::damaged;
use crate::ids::take_answer;
use crate::layout::Shard;
use crate::notices::Need;
use crate::scripts::{BATCH, SCATTERED};
use crate::servers::Effect;
use crate::shard::Target;

/// What one shard has of a draft's twins.
pub struct Twins {
    /// Of the draft.
    pub index: usize,
    chain_began_at: Millis,
    /// Unless they were removed.
    pub first: Option<Published>,
}

impl Twins {
    pub fn tell(self, draft: &mut Draft) {
        let (replaces, terms) = (draft.if_exists() == IfExists::Replace, draft.terms());
        if replaces {
            terms.join_chain(self.chain_began_at);
        } else {
            terms.twin = terms.twin.take().into_iter().chain(self.first).min_by_key(|it| it.due_at);
        }
    }
}

impl Backend {
    /// Publishes the drafts that have no answer yet.
    pub async fn publish_scattered(
        self: &Arc<Self>,
        target: Target<'_>,
        answers: Vec<Answer>,
    ) -> Result<Vec<Published>> {
        let locks = answers.iter().any(|it| it.as_ref().is_err_and(|draft| draft.seeks_twins()));
        let rounds = self.clone().publish_rounds(target.topic.to_owned(), target.create, answers);
        if !locks {
            return rounds.await;
        }
        // A caller that gives up must not leave a key locked, or its twins removed for nothing.
        tokio::spawn(rounds).await.unwrap_or_else(|_| Err(Error::closed()))
    }

    /// Asks each shard for the twins of the drafts that belong to another.
    pub async fn find_twins(
        &self,
        target: Target<'_>,
        drafts: &[(usize, &Draft)],
        removes: bool,
    ) -> Result<Vec<Twins>> {
        type Reply = (usize, Vec<(usize, Millis, Option<Bytes>)>);
        let ask = |shard: Shard| async move {
            let others: Vec<_> = drafts.iter().filter(|(_, draft)| draft.shard != shard).collect();
            let (mut rest, mut found) = (&others[..], Vec::new());
            while !rest.is_empty() {
                let step = self.call::<Reply>(&SCATTERED, target.on(shard), |call| {
                    call.arg("twins").arg(removes);
                    for (_, draft) in rest.iter().take(BATCH) {
                        call.arg([&[draft.if_exists().number()], draft.head().bytes].concat());
                    }
                });
                let (done, rows) = step.await?;
                for (at, chain_began_at, first) in rows {
                    let (index, _) = **rest.get(at).ok_or_else(|| damaged("a reply"))?;
                    let first = first.and_then(|mut packed| take_answer(shard, &mut packed));
                    found.push(Twins { index, chain_began_at, first });
                }
                rest = rest.get(done..).unwrap_or_default();
            }
            Ok::<_, Error>(found)
        };
        Ok(try_join_all(self.layout.shards().map(ask)).await?.into_iter().flatten().collect())
    }

    async fn publish_rounds(
        self: Arc<Self>,
        topic: String,
        create: bool,
        answers: Vec<Answer>,
    ) -> Result<Vec<Published>> {
        let (mut done, mut places, mut drafts) = (Vec::new(), Vec::new(), Vec::new());
        for (place, answer) in answers.into_iter().enumerate() {
            match answer {
                Ok(published) => done.push((place, published)),
                Err(draft) => {
                    places.push(place);
                    drafts.push(*draft);
                }
            }
        }
        let mut misses = 0;
        while !drafts.is_empty() {
            let round: Vec<_> = drafts.drain(..round_length(&drafts)).collect();
            let round_places: Vec<_> = places.drain(..round.len()).collect();
            let need = Need::after(misses, create, round.iter().any(Draft::is_stray))?;
            let scattering = self.scattering(&topic, need).await?;
            let target = Target { create, scattering, ..Target::topic(&topic, Effect::Changes) };
            let answers = self.publish_round(target, round, misses > 0).await?;
            let mut refused = (Vec::new(), Vec::new());
            for (place, answer) in round_places.into_iter().zip(answers) {
                match answer {
                    Ok(published) => done.push((place, published)),
                    Err(draft) => refused.extend([(place, *draft)]),
                }
            }
            misses = if refused.0.is_empty() { 0 } else { misses + 1 };
            places.splice(..0, refused.0);
            drafts.splice(..0, refused.1);
        }
        done.sort_by_key(|(place, _)| *place);
        Ok(done.into_iter().map(|(_, published)| published).collect())
    }

    async fn publish_round(
        self: &Arc<Self>,
        target: Target<'_>,
        mut drafts: Vec<Draft>,
        is_repeat: bool,
    ) -> Result<Vec<Answer>> {
        if target.scattering == 0 {
            return self.send(target, drafts).await;
        }
        let locks = self.lock_keys(target, &drafts).await?;
        for draft in drafts.iter_mut().filter(|draft| draft.seeks_twins()) {
            let terms = draft.terms();
            (terms.deadline, terms.twin) = (locks.deadline, None);
        }
        let answers = self.publish_locked(target, drafts, is_repeat).await;
        // A call whose outcome is unknown may yet arrive, so its locks have to run out.
        if !answers.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
            self.unlock_keys(target, &locks).await;
        }
        answers
    }

    async fn publish_locked(
        self: &Arc<Self>,
        target: Target<'_>,
        mut drafts: Vec<Draft>,
        is_repeat: bool,
    ) -> Result<Vec<Answer>> {
        let firsts = self.follow_trails(target, &mut drafts, is_repeat).await?;
        let is_new = firsts.iter().map(Option::is_none);
        let mut drafts: Vec<_> =
            drafts.into_iter().zip(is_new).filter(|it| it.1).map(|it| it.0).collect();
        let seeking: Vec<_> = drafts.iter().enumerate().filter(|it| it.1.seeks_twins()).collect();
        for twins in self.find_twins(target, &seeking, true).await? {
            let draft = &mut drafts[twins.index];
            twins.tell(draft);
        }
        let sent = if drafts.is_empty() { Vec::new() } else { self.send(target, drafts).await? };
        let mut sent = sent.into_iter();
        Ok(firsts.into_iter().filter_map(|first| first.map(Ok).or_else(|| sent.next())).collect())
    }
}

/// How many of the first drafts can go at once: a *round* ends before one whose answer depends on
/// what an earlier one does on another shard.
fn round_length(drafts: &[Draft]) -> usize {
    let (mut fields, mut keys) = (HashSet::new(), HashMap::new());
    let independent = drafts.iter().take(BATCH).take_while(|&draft| {
        let is_spread = draft.head().key.is_some_and(|key| {
            let (first_shard, is_spread) = keys.entry(key).or_insert((draft.shard, false));
            *is_spread |= *first_shard != draft.shard;
            *is_spread
        });
        !(is_spread && draft.seeks_twins())
            && draft.dedup_field().is_none_or(|it| fields.insert(it))
    });
    independent.count()
}
