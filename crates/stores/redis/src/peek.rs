//! A look at several shards, before a receive chooses among them.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures_util::future::join_all;
use laterq_core::Millis;

use crate::backend::Backend;
use crate::layout::Shard;
use crate::lease::{Rank, Taken};
use crate::scripts::PEEK;
use crate::shard::Target;

/// A receive that finds plain messages asks no more shards than this, however many there are.
pub const SHARDS_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Overview {
    /// The shards that may have something now.
    pub ready_shards: Vec<Shard>,
    /// The first messages of those that use no lanes.
    pub ready: Vec<(Rank, Shard)>,
    /// The size of each such shard's first message.
    pub first_bytes: BTreeMap<Shard, usize>,
    pub leased: usize,
    pub has_rate: bool,
    pub uses_lanes: bool,
    /// Whether the topic has stored a message with a lane.
    pub has_lanes: bool,
    pub limits_tenants: bool,
    /// As the first shard keeps them.
    pub turns: Option<String>,
    /// The tenants of which a lease has ended on some shard, while the others may have parked them.
    pub freed: BTreeSet<String>,
}

/// As `lua/calls/peek.lua` gives it.
type Peeked = (Option<Millis>, bool, usize, bool, Option<String>, Option<Oldest>, Option<Lanes>);
type Oldest = (Vec<Bytes>, Vec<Bytes>, usize);
type Lanes = (bool, bool, Vec<String>);

impl Backend {
    /// Adds to `overview`. `taken` gets any failure, and the times of the shards with nothing ready.
    pub async fn peek(
        &self,
        target: Target<'_>,
        shards: &[Shard],
        max: usize,
        overview: &mut Overview,
        taken: &mut Taken<'_>,
    ) {
        let target = Target { now: Some(self.clock.now()), ..target };
        let peek =
            |shard| self.call::<Peeked>(&PEEK, target.on(shard), move |call| _ = call.arg(max));
        for (peeked, &shard) in
            join_all(shards.iter().copied().map(peek)).await.into_iter().zip(shards)
        {
            let Ok((next_at, is_ready, leased, has_rate, turns, oldest, lanes)) =
                peeked.map_err(|error| taken.failure = Some(error))
            else {
                continue;
            };
            let (repeats, positions, first_bytes) = oldest.unwrap_or_default();
            let shows_some =
                !repeats.is_empty() || !positions.is_empty() || is_ready && lanes.is_some();
            taken.ask_again_by(next_at.filter(|_| !shows_some));
            overview.ready_shards.extend(is_ready.then_some(shard));
            overview.leased += leased;
            overview.has_rate |= has_rate;
            overview.turns = turns.or(overview.turns.take());
            overview.first_bytes.insert(shard, first_bytes);
            let ranks =
                repeats.into_iter().map(Rank::Repeat).chain(positions.into_iter().map(Rank::First));
            overview.ready.extend(ranks.map(|rank| (rank, shard)));
            if let Some((has_lanes, limits_tenants, freed)) = lanes {
                overview.uses_lanes = true;
                overview.has_lanes |= has_lanes;
                overview.limits_tenants |= limits_tenants;
                overview.freed.extend(freed);
            }
        }
    }
}
