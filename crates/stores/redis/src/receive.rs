//! Receiving. With several shards a node first looks at each, and then takes the oldest, unless
//! `lanes.rs` has to choose.

use futures_util::future::join_all;
use laterq_core::*;

use crate::backend::Backend;
use crate::layout::Shard;
use crate::lease::{Share, Taken};
use crate::peek::{Overview, SHARDS_AT_ONCE};
use crate::scripts::{BATCH, PACE};
use crate::servers::Effect;
use crate::shard::Target;
use crate::unseen::Claim;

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
        if taken.is_left_over && taken.unfit_bytes.is_none() && taken.deliveries.len() < max {
            let rest = Box::pin(self.take_from_any(target, taken.left_of(whole))).await;
            taken.add(rest);
        }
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
        for some in shards.chunks(SHARDS_AT_ONCE) {
            let mut overview = Overview::default();
            self.peek(target, some, whole.max, &mut overview, &mut taken).await;
            if overview.uses_lanes {
                // What is most urgent may be on any shard.
                let others: Vec<_> = self.layout.shards().filter(|it| !some.contains(it)).collect();
                self.peek(target, &others, 0, &mut overview, &mut taken).await;
                Box::pin(self.take_from_lanes(target, whole, overview, &mut taken)).await?;
                break;
            }
            self.take_oldest(target, some.len(), overview, whole, &mut taken).await?;
            if taken.has_answer() {
                taken.deliveries.sort_by(|first, second| first.0.cmp(&second.0));
                break;
            }
            let is_everywhere =
                |error: &mut Error| matches!(error.kind, ErrorKind::NotFound | ErrorKind::Conflict);
            taken.failure.take_if(is_everywhere).map_or(Ok(()), Err)?;
        }
        taken.failure.take().filter(|_| !taken.has_answer()).map_or(Ok(taken), Err)
    }

    /// `overview` covers so many `shards`.
    async fn take_oldest<'a>(
        &'a self,
        target: Target<'a>,
        shards: usize,
        mut overview: Overview,
        whole: Share,
        taken: &mut Taken<'a>,
    ) -> Result<()> {
        let most_leases = MAX_LEASES_PER_GROUP * shards / self.layout.count();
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

    /// Gives how many of the `wanted` messages the rate allows, and when it next allows one.
    pub async fn pace(&self, target: Target<'_>, wanted: i64) -> Result<(usize, Millis)> {
        let (granted, next_at): (i64, _) =
            self.call(&PACE, target.on(0), |call| _ = call.arg(wanted)).await?;
        Ok((granted.min(wanted).max(0) as usize, next_at))
    }
}
