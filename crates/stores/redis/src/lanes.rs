//! Receiving from the lanes of several shards.
//!
//! In each *round* the shards offer what they would hand out next. The node puts that in order,
//! leaves out what the limits forbid, and has the shards lease the rest and park the tenants that are
//! at a limit. The first shard keeps the turns and the rates.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use laterq_core::*;
use redis::FromRedisValue;

use crate::backend::Backend;
use crate::errors::damaged;
use crate::gate::Pass;
use crate::layout::Shard;
use crate::lease::{Share, Taken};
use crate::peek::Overview;
use crate::scripts::{BATCH, BATCH_BYTES, LANES};
use crate::servers::LIGHT_BYTES;
use crate::shard::{Target, json, or_blank};
use crate::turns::{Lane, Offer, Turns};

const MOST_ROUNDS: usize = 8;
/// How soon to ask again while the shards differ in the group's settings.
const UNSETTLED_PAUSE_MS: i64 = 10;

impl Backend {
    pub async fn take_from_lanes<'a>(
        &'a self,
        target: Target<'a>,
        whole: Share,
        overview: Overview,
        taken: &mut Taken<'a>,
    ) -> Result<()> {
        if overview.ready_shards.is_empty() {
            return Ok(());
        }
        let max = whole.max.min(MAX_LEASES_PER_GROUP.saturating_sub(overview.leased));
        if max == 0 {
            taken.ask_again_by(Some(self.clock.now().after(FULL_GROUP_PAUSE_MS)));
            return Ok(());
        }
        taken.is_left_over = !overview.has_lanes && !overview.limits_tenants;
        let (pass, shards) = match overview.limits_tenants {
            true => (self.enter_gate(target).await?, self.layout.shards().collect()),
            false => (
                Pass::without_limits(Turns::parse(overview.turns.as_deref())),
                overview.ready_shards,
            ),
        };
        let mut choice = Choice {
            backend: self,
            target,
            whole: Share { max, ..whole },
            pass,
            shards,
            has_lanes: overview.has_lanes,
            has_rate: overview.has_rate,
            freed: overview.freed.into_iter().take(BATCH).collect(),
            served: Turns::default(),
            unused: BTreeMap::new(),
        };
        for round in 0..MOST_ROUNDS {
            match choice.play_round(round == 0, taken).await {
                Ok(true) if round + 1 < MOST_ROUNDS => continue,
                Ok(true) => taken.ask_again_by(Some(self.clock.now().millis())),
                Ok(false) => {}
                Err(Stop::Refused) => {
                    taken.ask_again_by(Some(self.clock.now().after(UNSETTLED_PAUSE_MS)))
                }
                Err(Stop::Failed(error)) => taken.failure = Some(error),
            }
            break;
        }
        choice.leave().await;
        Ok(())
    }
}

/// One receive's choosing.
struct Choice<'a> {
    backend: &'a Backend,
    target: Target<'a>,
    whole: Share,
    pass: Pass,
    shards: Vec<Shard>,
    has_lanes: bool,
    has_rate: bool,
    /// Until all shards have been told of them.
    freed: Vec<String>,
    served: Turns,
    /// What was drawn on each tenant's rate, and has not gone out.
    unused: BTreeMap<String, usize>,
}

enum Stop {
    /// A shard has seen a later pass, or has other settings.
    Refused,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The tenants at a limit, each with the time at which that ends by itself.
type Limited = BTreeMap<String, Option<Millis>>;

impl<'a> Choice<'a> {
    /// Returns whether another round may give more.
    async fn play_round(&mut self, is_first: bool, taken: &mut Taken<'a>) -> Result<bool, Stop> {
        let left = taken.left_of(self.whole);
        let offers = self.ask_for_offers(left.max, is_first, taken).await?;
        let (mut picks, mut limited) = (self.pass.turns.first(&offers, left.max), Limited::new());
        let wanted = picks.len();
        self.keep_within_concurrency(&mut picks, &mut limited).await?;
        let within_limits = picks.len();
        keep_within_room(&mut picks, left.room, taken.deliveries.is_empty());
        let mut paced = picks.len();
        if self.has_rate && paced > 0 {
            let paused_until;
            (paced, paused_until) = self.backend.pace(self.target, paced as i64).await?;
            taken.ask_again_by((paced == 0).then_some(paused_until));
            picks.truncate(paced);
        }
        self.keep_within_tenant_rate(&mut picks, &mut limited).await?;

        let count = self.lease(&offers, &picks, &limited, left.room, taken).await;
        if self.has_rate && count < paced {
            // If this fails the group is a little slower, and the deliveries must still go out.
            _ = self.backend.pace(self.target, count as i64 - paced as i64).await;
        }
        let is_out_of_room = paced == 0 && within_limits > 0 || taken.unfit_bytes.is_some();
        let may_have_more = count < wanted || count > 0 && !self.pass.text.is_empty();
        Ok(may_have_more && count < left.max && !is_out_of_room && taken.failure.is_none())
    }

    async fn ask_for_offers(
        &self,
        max: usize,
        is_first: bool,
        taken: &mut Taken<'a>,
    ) -> Result<Vec<Offer>, Stop> {
        let arguments = (max, json(&self.pass.turns), self.has_lanes, is_first, json(&self.freed));
        let ask = |shard| self.call::<(Vec<Bytes>, Option<Millis>)>("offer", shard, &arguments);
        let mut offers = Vec::new();
        for (reply, &shard) in
            join_all(self.shards.iter().copied().map(ask)).await.into_iter().zip(&self.shards)
        {
            match reply {
                Ok((entries, next_at)) => {
                    taken.ask_again_by(next_at);
                    for entry in entries {
                        offers.push(Offer::decode(shard, entry).ok_or_else(|| damaged("a reply"))?);
                    }
                }
                // Leases cannot be counted without it.
                Err(Stop::Failed(error)) if self.pass.tenant_concurrency.is_none() => {
                    taken.failure = Some(error)
                }
                Err(stop) => return Err(stop),
            }
        }
        Ok(offers)
    }

    async fn keep_within_concurrency(
        &mut self,
        picks: &mut Vec<&Offer>,
        limited: &mut Limited,
    ) -> Result<(), Stop> {
        let has_work = !picks.is_empty() || !self.freed.is_empty();
        let Some(most) = self.pass.tenant_concurrency.filter(|_| has_work) else { return Ok(()) };
        let mut left: BTreeMap<_, _> =
            picks.iter().map(|&pick| (pick.lane.tenant(), most)).collect();
        let arguments =
            (json(&Vec::from_iter(left.keys())), json(&std::mem::take(&mut self.freed)));
        let count = |shard| self.call::<Vec<usize>>("count", shard, &arguments);
        for counts in try_join_all(self.shards.iter().copied().map(count)).await? {
            left.values_mut()
                .zip(counts)
                .for_each(|(left, count)| *left = left.saturating_sub(count));
        }
        let full = left.iter().filter(|(_, left)| **left == 0);
        limited.extend(full.map(|(tenant, _)| (tenant.to_string(), None)));
        keep_within(picks, left);
        Ok(())
    }

    async fn keep_within_tenant_rate(
        &mut self,
        picks: &mut Vec<&Offer>,
        limited: &mut Limited,
    ) -> Result<(), Stop> {
        if !self.pass.has_tenant_rate || picks.is_empty() {
            return Ok(());
        }
        let mut counts = BTreeMap::<&str, usize>::new();
        picks.iter().for_each(|&pick| *counts.entry(pick.lane.tenant()).or_default() += 1);
        let wanted = json(&Vec::from_iter(&counts));
        let grants: Vec<(usize, Millis)> = self.call("draw", 0, &wanted).await?;
        for ((tenant, count), (granted, next_at)) in counts.iter_mut().zip(grants) {
            *count = granted;
            *self.unused.entry(tenant.to_string()).or_default() += granted;
            limited.extend((granted == 0).then(|| (tenant.to_string(), Some(next_at))));
        }
        keep_within(picks, counts);
        Ok(())
    }

    /// Adds the deliveries to `taken` in the order of the picks, and gives their number.
    async fn lease(
        &mut self,
        offers: &[Offer],
        picks: &[&Offer],
        limited: &Limited,
        room: usize,
        taken: &mut Taken<'a>,
    ) -> usize {
        let mut orders = BTreeMap::<Shard, Order<'_>>::new();
        for pick in picks {
            let order = orders.entry(pick.shard).or_default();
            *order.counts.entry(&pick.lane).or_default() += 1;
            order.bytes += pick.size;
        }
        // A rival receive may have taken these very messages, and the next may be larger.
        let spare =
            room.saturating_sub(picks.iter().map(|pick| pick.size).sum()) / orders.len().max(1);
        for offer in offers {
            if let Some((tenant, until)) = limited.get_key_value(offer.lane.tenant()) {
                orders.entry(offer.shard).or_default().parked.insert((tenant, *until));
            }
        }
        let mut leases = Vec::new();
        for (shard, Order { counts, bytes, parked }) in orders {
            let room = (bytes + spare).min(bytes.max(LIGHT_BYTES)).min(room);
            let target = Target { is_heavy: room > LIGHT_BYTES, ..self.target.on(shard) };
            let (pass, lease_ms) = (self.pass.text.clone(), self.whole.lease_ms);
            let lists = (json(&parked), json(&Vec::from_iter(counts)));
            leases.push(self.backend.lease(&LANES, target, move |call, lease| {
                call.arg("take")
                    .arg(&pass[..])
                    .arg(or_blank(lease_ms))
                    .arg(room)
                    .arg(lease)
                    .arg(&lists);
            }));
        }
        let mut round = Taken::default();
        join_all(leases).await.into_iter().for_each(|part| round.add(part));
        // Only the size of what is first in turn is worth telling the caller.
        round.unfit_bytes.take_if(|bytes| *bytes <= room);

        round.deliveries.sort_by(|first, second| first.0.cmp(&second.0));
        let (count, mut by_lane) = (round.deliveries.len(), BTreeMap::<_, VecDeque<_>>::new());
        for leased in round.deliveries.drain(..) {
            by_lane.entry(Lane::of(&leased.1.message.content)).or_default().push_back(leased);
        }
        for Offer { lane, .. } in picks {
            let Some(leased) = by_lane.get_mut(lane).and_then(VecDeque::pop_front) else {
                continue;
            };
            round.deliveries.push(leased);
            self.pass.turns.serve(lane);
            self.served.serve(lane);
            if let Some(unused) = self.unused.get_mut(lane.tenant()) {
                *unused -= 1;
            }
        }
        taken.add(Ok(round));
        count
    }

    /// If this fails, a tenant gets another turn or a rate is a little lower, and the pass runs out.
    async fn leave(mut self) {
        self.unused.retain(|_, unused| *unused > 0);
        if !self.served.is_empty() || !self.pass.text.is_empty() {
            _ = self.call::<()>("leave", 0, &(json(&self.served), json(&self.unused))).await;
        }
    }

    async fn call<T: FromRedisValue>(
        &self,
        name: &str,
        shard: Shard,
        arguments: &impl redis::ToRedisArgs,
    ) -> Result<T, Stop> {
        let reply = self.backend.call::<Option<T>>(&LANES, self.target.on(shard), |call| {
            call.arg(name).arg(&self.pass.text[..]).arg(arguments);
        });
        reply.await?.ok_or(Stop::Refused)
    }
}

/// What one shard is to do in a round.
#[derive(Default)]
struct Order<'a> {
    counts: BTreeMap<&'a Lane, usize>,
    bytes: usize,
    parked: BTreeSet<(&'a String, Option<Millis>)>,
}

/// Keeps so many of each tenant's picks.
fn keep_within(picks: &mut Vec<&Offer>, mut left: BTreeMap<&str, usize>) {
    picks.retain(|pick| {
        left.get_mut(pick.lane.tenant()).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    });
}

/// The very first message is left to its shard, which may find that it has expired.
fn keep_within_room(picks: &mut Vec<&Offer>, room: usize, is_very_first: bool) {
    let mut bytes = 0;
    let fitting = picks.iter().take_while(|pick| {
        let has_room = bytes < BATCH_BYTES;
        bytes += pick.size;
        has_room && bytes <= room
    });
    let count = fitting.count();
    picks.truncate(count.max(is_very_first.into()));
}
