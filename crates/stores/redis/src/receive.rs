//! Receiving. With several shards a node first looks at each, and then takes the oldest.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use data_encoding::HEXLOWER;
use futures_util::future::join_all;
use laterq_core::*;

use crate::backend::Backend;
use crate::layout::Shard;
use crate::record::Record;
use crate::scripts::{BATCH, BATCH_BYTES, PACE, PEEK, RECEIVE};
use crate::servers::{Effect, LIGHT_BYTES};
use crate::shard::{Target, or_blank};
use crate::unseen::Claim;

/// A receive that finds messages asks no more shards than this, however many there are.
const SHARDS_AT_ONCE: usize = 8;
/// A wake can be lost between the nodes of a cluster without a sign, so polls look this often.
const CLUSTER_POLL_MS: i64 = 5_000;

impl Backend {
    pub async fn receive(&self, topic: &str, group: &str, request: Receive) -> Result<Received> {
        let target =
            Target { create: request.create, ..Target::group(topic, group, Effect::Looks) };
        let (max, lease_ms) = (request.max.min(BATCH), request.lease_ms);
        let whole = Share { max, lease_ms, room: request.room, is_paced: false };
        let mut taken = match self.layout.count() {
            1 => self.take(target, whole).await?,
            _ => self.take_from_any(target, whole).await?,
        };
        if self.servers.link.address().is_cluster() {
            taken.ask_again_by(Some(self.clock.now().after(CLUSTER_POLL_MS)));
        }
        let next_at = taken.next_at.filter(|_| taken.deliveries.is_empty());
        let needs_room =
            taken.unfit_bytes.filter(|bytes| taken.deliveries.is_empty() && *bytes > request.room);
        taken.claims.into_iter().for_each(Claim::keep);
        let deliveries = taken.deliveries.into_iter().map(|(_, delivery)| delivery).collect();
        Ok(Received { deliveries, next_at, needs_room })
    }

    /// A shard that cannot be reached is an error only if the others have nothing.
    async fn take_from_any<'a>(&'a self, target: Target<'a>, whole: Share) -> Result<Taken<'a>> {
        let mut shards: Vec<_> = self.layout.shards().collect();
        if shards.len() > SHARDS_AT_ONCE {
            shards.rotate_left(fastrand::usize(..self.layout.count()));
        }
        let mut taken = Taken::default();
        for shards in shards.chunks(SHARDS_AT_ONCE) {
            self.take_oldest(target, shards, whole, &mut taken).await?;
            if !taken.deliveries.is_empty() || taken.unfit_bytes.is_some() {
                taken.deliveries.sort_by(|first, second| first.0.cmp(&second.0));
                return Ok(taken);
            }
            taken.failure.take_if(|error| error.kind == ErrorKind::NotFound).map_or(Ok(()), Err)?;
        }
        taken.failure.take().map_or(Ok(taken), Err)
    }

    async fn take_oldest<'a>(
        &'a self,
        target: Target<'a>,
        shards: &[Shard],
        whole: Share,
        taken: &mut Taken<'a>,
    ) -> Result<()> {
        let mut overview = self.peek(target, shards, whole.max, taken).await;
        let most_leases = MAX_LEASES_PER_GROUP * shards.len() / self.layout.count();
        let mut max = whole.max.min(most_leases.saturating_sub(overview.leased));
        let mut paused_until = self.clock.now().after(FULL_GROUP_PAUSE_MS);
        max = max.min(overview.ready.len());
        if overview.has_rate && max > 0 {
            (max, paused_until) = self.pace(target, max as i64).await?;
        }
        if max == 0 {
            taken.ask_again_by((!overview.ready.is_empty()).then_some(paused_until));
            return Ok(());
        }

        overview.ready.sort_unstable();
        let mut counts: Vec<(Shard, usize)> = Vec::new();
        for &(_, shard) in &overview.ready[..max] {
            match counts.iter_mut().find(|(counted, _)| *counted == shard) {
                Some((_, count)) => *count += 1,
                None => counts.push((shard, 1)),
            }
        }
        if max < overview.ready.len() {
            taken.ask_again_by(Some(self.clock.now().millis()));
        }
        // The oldest message has its room first, or smaller ones could overtake it for ever.
        let oldest_bytes = overview.first_bytes[&counts[0].0].min(whole.room);
        if oldest_bytes == whole.room {
            counts.truncate(1);
        }
        let room = (whole.room - oldest_bytes) / counts.len();
        let take = |(rank, (shard, max)): (usize, (Shard, usize))| {
            let room = room + if rank == 0 { oldest_bytes } else { 0 };
            self.take(target.on(shard), Share { max, room, is_paced: true, ..whole })
        };
        for part in join_all(counts.into_iter().enumerate().map(take)).await {
            taken.add(part);
        }
        if overview.has_rate && taken.deliveries.len() < max {
            // If this fails the group is a little slower, and the deliveries must still go out.
            _ = self.pace(target, taken.deliveries.len() as i64 - max as i64).await;
        }
        Ok(())
    }

    async fn peek(
        &self,
        target: Target<'_>,
        shards: &[Shard],
        max: usize,
        taken: &mut Taken<'_>,
    ) -> Overview {
        type Peeked = (Option<Millis>, usize, bool, Vec<Bytes>, Vec<Bytes>, usize);
        let target = Target { now: Some(self.clock.now()), ..target };
        let peek =
            |shard| self.call::<Peeked>(&PEEK, target.on(shard), move |call| _ = call.arg(max));
        let mut overview = Overview::default();
        for (peeked, &shard) in
            join_all(shards.iter().copied().map(peek)).await.into_iter().zip(shards)
        {
            let Ok((next_at, leased, has_rate, repeats, positions, first_bytes)) =
                peeked.map_err(|error| taken.failure = Some(error))
            else {
                continue;
            };
            taken.ask_again_by(next_at.filter(|_| repeats.is_empty() && positions.is_empty()));
            overview.leased += leased;
            overview.has_rate |= has_rate;
            overview.first_bytes.insert(shard, first_bytes);
            let ranks =
                repeats.into_iter().map(Rank::Repeat).chain(positions.into_iter().map(Rank::First));
            overview.ready.extend(ranks.map(|rank| (rank, shard)));
        }
        overview
    }

    /// Gives how many of the `wanted` messages the rate allows, and when it next allows one.
    async fn pace(&self, target: Target<'_>, wanted: i64) -> Result<(usize, Millis)> {
        let (granted, next_at): (i64, _) =
            self.call(&PACE, target.on(0), |call| _ = call.arg(wanted)).await?;
        Ok((granted.min(wanted).max(0) as usize, next_at))
    }

    /// What is too much for a connection that others share is taken by a second call.
    async fn take<'a>(&'a self, target: Target<'a>, share: Share) -> Result<Taken<'a>> {
        let light = Share { room: share.room.min(LIGHT_BYTES), ..share };
        let mut taken = self.lease(target, light).await?;
        let Some(next_bytes) = taken.unfit_bytes else { return Ok(taken) };
        let sizes = taken.deliveries.iter().map(|(_, delivery)| delivery.message.content.size());
        let left = share.room.saturating_sub(sizes.sum());
        if next_bytes <= left {
            let (max, room) =
                (share.max - taken.deliveries.len(), left.min(BATCH_BYTES).max(next_bytes));
            let rest = Box::pin(self.lease(target.heavy(), Share { max, room, ..share })).await;
            if taken.deliveries.is_empty() {
                return rest;
            }
            taken.add(rest);
            taken.deliveries.sort_by(|first, second| first.0.cmp(&second.0));
        }
        Ok(taken)
    }

    async fn lease<'a>(&'a self, target: Target<'a>, share: Share) -> Result<Taken<'a>> {
        type Repeats = Vec<(Millis, u32)>;
        type Reply = (Option<usize>, Millis, Option<Millis>, Repeats, Vec<Bytes>, Vec<Bytes>);
        let claim = self.unseen.claim(target.topic, target.group.unwrap_or_default(), target.shard);
        let reply = self.call::<Reply>(&RECEIVE, target, |call| {
            call.arg(share.max).arg(or_blank(share.lease_ms)).arg(share.room);
            call.arg(&claim.lease[..]).arg(share.is_paced);
        });
        let (unfit_bytes, lease_until, next_at, repeats, records, bodies) = match reply.await {
            Err(refusal) if refusal.kind != ErrorKind::Unavailable => {
                claim.keep();
                return Err(refusal);
            }
            reply => reply?,
        };
        let (lease, mut repeats, mut bodies) =
            (HEXLOWER.encode(&claim.lease), repeats.into_iter(), bodies.into_iter());
        let mut deliveries = Vec::with_capacity(records.len());
        for stored in records {
            let record = Record::decode(target.shard, stored)?;
            let (rank, attempt) = match repeats.next() {
                Some((at, attempt)) => (Rank::repeat(at, &record.position), attempt),
                None => (Rank::First(record.position.clone()), 1),
            };
            let body_apart = if record.has_body_apart() { bodies.next() } else { None };
            let message = record.into_message(body_apart)?;
            let receipt = [message.id.as_str(), &lease].concat();
            deliveries.push((rank, Delivery { message, attempt, receipt, lease_until }));
        }
        let mut claims = vec![claim];
        if deliveries.is_empty() {
            claims.drain(..).for_each(Claim::keep);
        } else {
            self.check_still_primary(target.shard).await?;
        }
        Ok(Taken { claims, unfit_bytes, deliveries, next_at, failure: None })
    }
}

/// What one shard is asked for, as `lua/calls/receive.lua` describes it.
#[derive(Clone, Copy)]
struct Share {
    max: usize,
    lease_ms: Option<i64>,
    room: usize,
    is_paced: bool,
}

/// Sorts as deliveries go out.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Its time, then its position.
    Repeat(Bytes),
    First(Bytes),
}

impl Rank {
    fn repeat(at: Millis, position: &[u8]) -> Self {
        let mut rank = Vec::new();
        rank.put_int(at, 6);
        rank.put_slice(position);
        Self::Repeat(rank.into())
    }
}

#[derive(Default)]
struct Overview {
    ready: Vec<(Rank, Shard)>,
    /// The size of each shard's first message.
    first_bytes: BTreeMap<Shard, usize>,
    leased: usize,
    has_rate: bool,
}

#[derive(Default)]
struct Taken<'a> {
    claims: Vec<Claim<'a>>,
    /// The size of the message that there was no room for.
    unfit_bytes: Option<usize>,
    deliveries: Vec<(Rank, Delivery)>,
    next_at: Option<Millis>,
    failure: Option<Error>,
}

impl Taken<'_> {
    fn add(&mut self, part: Result<Self>) {
        match part {
            Ok(part) => {
                self.ask_again_by(part.next_at);
                self.unfit_bytes = self.unfit_bytes.or(part.unfit_bytes);
                self.claims.extend(part.claims);
                self.deliveries.extend(part.deliveries);
            }
            Err(error) => self.failure = Some(error),
        }
    }

    fn ask_again_by(&mut self, at: Option<Millis>) {
        self.next_at = self.next_at.into_iter().chain(at).min();
    }
}
