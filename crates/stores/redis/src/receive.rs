//! Receiving. With several shards a node first looks at each, and then takes the oldest.

use bytes::{BufMut, Bytes};
use data_encoding::HEXLOWER;
use futures_util::future::join_all;
use laterq_core::*;

use crate::backend::Backend;
use crate::layout::Shard;
use crate::record::Record;
use crate::scripts::{PACE, PEEK, RECEIVE};
use crate::servers::Effect;
use crate::shard::{BATCH, Target, or_blank};

/// A receive that finds messages asks no more shards than this, however many there are.
const SHARDS_AT_ONCE: usize = 8;
/// A wake can be lost between the nodes of a cluster without a sign, so polls look this often.
const CLUSTER_POLL_MS: i64 = 5_000;
/// How soon a group that holds all the leases it may is asked again.
const FULL_PAUSE_MS: i64 = 100;

impl Backend {
    pub async fn receive(&self, topic: &str, group: &str, request: Receive) -> Result<Received> {
        let target =
            Target { create: request.create, ..Target::group(topic, group, Effect::Looks) };
        let (max, lease_ms) = (request.max.min(BATCH), request.lease_ms);
        let whole = Share { max, lease_ms, room: REPLY_BYTES, is_strict: false, is_paced: false };
        let mut taken = match self.layout.count() {
            1 => self.take(target, whole).await?,
            _ => self.take_from_any(target, whole).await?,
        };
        if self.servers.link.address().is_cluster() {
            taken.ask_again_by(Some(self.clock.now().after(CLUSTER_POLL_MS)));
        }
        let next_at = taken.next_at.filter(|_| taken.deliveries.is_empty());
        let deliveries = taken.deliveries.into_iter().map(|(_, delivery)| delivery).collect();
        Ok(Received { deliveries, next_at })
    }

    /// A shard that cannot be reached is an error only if the others have nothing.
    async fn take_from_any(&self, target: Target<'_>, whole: Share) -> Result<Taken> {
        let mut shards: Vec<_> = self.layout.shards().collect();
        if shards.len() > SHARDS_AT_ONCE {
            shards.rotate_left(fastrand::usize(..self.layout.count()));
        }
        let mut taken = Taken::default();
        for shards in shards.chunks(SHARDS_AT_ONCE) {
            self.take_oldest(target, shards, whole, &mut taken).await?;
            if !taken.deliveries.is_empty() {
                taken.deliveries.sort_by(|first, second| first.0.cmp(&second.0));
                return Ok(taken);
            }
            taken.failure.take_if(|error| error.kind == ErrorKind::NotFound).map_or(Ok(()), Err)?;
        }
        taken.failure.take().map_or(Ok(taken), Err)
    }

    async fn take_oldest(
        &self,
        target: Target<'_>,
        shards: &[Shard],
        whole: Share,
        taken: &mut Taken,
    ) -> Result<()> {
        let mut survey = self.peek(target, shards, whole.max, taken).await;
        let most_leases = MAX_LEASES_PER_GROUP * shards.len() / self.layout.count();
        let mut max = whole.max.min(most_leases.saturating_sub(survey.leased));
        let mut paused_until = self.clock.now().after(FULL_PAUSE_MS);
        max = max.min(survey.ready.len());
        if survey.has_rate && max > 0 {
            (max, paused_until) = self.pace(target, max as i64).await?;
        }
        if max == 0 {
            taken.ask_again_by((!survey.ready.is_empty()).then_some(paused_until));
            return Ok(());
        }

        survey.ready.sort_unstable();
        let mut counts: Vec<(Shard, usize)> = Vec::new();
        for &(_, shard) in &survey.ready[..max] {
            match counts.iter_mut().find(|(counted, _)| *counted == shard) {
                Some((_, count)) => *count += 1,
                None => counts.push((shard, 1)),
            }
        }
        if max < survey.ready.len() {
            taken.ask_again_by(Some(self.clock.now().millis()));
        }
        // Only the shard with the oldest message may overstep its part of the bytes.
        let room = whole.room / counts.len();
        let take = |(rank, (shard, max)): (usize, (Shard, usize))| {
            self.take(
                target.on(shard),
                Share { max, room, is_strict: rank > 0, is_paced: true, ..whole },
            )
        };
        for part in join_all(counts.into_iter().enumerate().map(take)).await {
            match part {
                Ok(part) => {
                    taken.ask_again_by(part.next_at);
                    taken.deliveries.extend(part.deliveries);
                }
                Err(error) => taken.failure = Some(error),
            }
        }
        if survey.has_rate && taken.deliveries.len() < max {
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
        taken: &mut Taken,
    ) -> Survey {
        type Peeked = (Option<Millis>, usize, bool, Vec<Bytes>, Vec<Bytes>);
        let target = Target { now: Some(self.clock.now()), ..target };
        let peek =
            |shard| self.call::<Peeked>(&PEEK, target.on(shard), move |call| _ = call.arg(max));
        let mut survey = Survey::default();
        for (peeked, &shard) in
            join_all(shards.iter().copied().map(peek)).await.into_iter().zip(shards)
        {
            let Ok((next_at, leased, has_rate, repeats, places)) =
                peeked.map_err(|error| taken.failure = Some(error))
            else {
                continue;
            };
            taken.ask_again_by(next_at.filter(|_| repeats.is_empty() && places.is_empty()));
            survey.leased += leased;
            survey.has_rate |= has_rate;
            let ranks =
                repeats.into_iter().map(Rank::Repeat).chain(places.into_iter().map(Rank::First));
            survey.ready.extend(ranks.map(|rank| (rank, shard)));
        }
        survey
    }

    /// Gives how many of the `wanted` messages the rate allows, and when it next allows one.
    async fn pace(&self, target: Target<'_>, wanted: i64) -> Result<(usize, Millis)> {
        let (granted, next_at): (i64, _) =
            self.call(&PACE, target.on(0), |call| _ = call.arg(wanted)).await?;
        Ok((granted.min(wanted).max(0) as usize, next_at))
    }

    async fn take(&self, target: Target<'_>, share: Share) -> Result<Taken> {
        type Reply = (Bytes, Millis, Option<Millis>, Vec<(Millis, u32)>, Vec<Bytes>, Vec<Bytes>);
        let reply = self.call::<Reply>(&RECEIVE, target, |call| {
            call.arg(share.max).arg(or_blank(share.lease_ms)).arg(share.room);
            call.arg(share.is_strict).arg(share.is_paced).arg(MAX_LEASES_PER_GROUP);
        });
        let (lease, lease_until, next_at, repeats, records, bodies) = reply.await?;
        let (lease, mut repeats, mut bodies) =
            (HEXLOWER.encode(&lease), repeats.into_iter(), bodies.into_iter());
        let mut deliveries = Vec::with_capacity(records.len());
        for stored in records {
            let record = Record::decode(target.shard, stored)?;
            let (rank, attempt) = match repeats.next() {
                Some((at, attempt)) => (Rank::repeat(at, &record.place), attempt),
                None => (Rank::First(record.place.clone()), 1),
            };
            let body_apart = if record.has_body_apart() { bodies.next() } else { None };
            let message = record.into_message(body_apart)?;
            let receipt = [message.id.as_str(), &lease].concat();
            deliveries.push((rank, Delivery { message, attempt, receipt, lease_until }));
        }
        Ok(Taken { deliveries, next_at, failure: None })
    }
}

/// What one shard is asked for, as `lua/calls/receive.lua` describes it.
#[derive(Clone, Copy)]
struct Share {
    max: usize,
    lease_ms: Option<i64>,
    room: usize,
    is_strict: bool,
    is_paced: bool,
}

/// Sorts as deliveries go out.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Its time, then its place.
    Repeat(Bytes),
    First(Bytes),
}

impl Rank {
    fn repeat(at: Millis, place: &[u8]) -> Self {
        let mut rank = Vec::new();
        rank.put_int(at, 6);
        rank.put_slice(place);
        Self::Repeat(rank.into())
    }
}

#[derive(Default)]
struct Survey {
    ready: Vec<(Rank, Shard)>,
    leased: usize,
    has_rate: bool,
}

#[derive(Default)]
struct Taken {
    deliveries: Vec<(Rank, Delivery)>,
    next_at: Option<Millis>,
    failure: Option<Error>,
}

impl Taken {
    fn ask_again_by(&mut self, at: Option<Millis>) {
        self.next_at = self.next_at.into_iter().chain(at).min();
    }
}
