//! The order in which the lanes of several shards go out, as `lua/lib/lanes.lua` has it for one.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use laterq_core::{Content, MAX_PRIORITY};
use serde::{Deserialize, Serialize};

use crate::layout::Shard;
use crate::record::{take, take_text};

/// A digit, which is lowest for the highest priority, and then any tenant.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Lane(String);

impl Lane {
    pub fn of(content: &Content) -> Self {
        let digit = MAX_PRIORITY.saturating_sub(content.priority);
        Self(format!("{digit}{}", content.tenant.as_deref().unwrap_or_default()))
    }

    /// Empty for the messages without one.
    pub fn tenant(&self) -> &str {
        &self.0[1..]
    }

    fn digit(&self) -> &str {
        &self.0[..1]
    }
}

/// A message that a shard would hand out soon.
pub struct Offer {
    pub lane: Lane,
    pub shard: Shard,
    pub size: usize,
    /// Sorts as the messages of one lane go out.
    rank: Bytes,
}

impl Offer {
    pub fn decode(shard: Shard, mut entry: Bytes) -> Option<Self> {
        let length = entry.try_get_u16().ok()?.into();
        let lane = take_text(&mut entry, length).filter(|lane| lane.is_char_boundary(1))?;
        let rank_bytes = entry.len().checked_sub(size_of::<u32>())?;
        let rank = take(&mut entry, rank_bytes)?;
        Some(Self { lane: Lane(lane), shard, size: entry.get_u32() as usize, rank })
    }
}

/// The tenant that was served last, by a lane's digit.
#[derive(Default, Serialize, Deserialize)]
pub struct Turns(BTreeMap<String, String>);

impl Turns {
    pub fn parse(json: Option<&str>) -> Self {
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn serve(&mut self, lane: &Lane) {
        self.0.insert(lane.digit().to_owned(), lane.tenant().to_owned());
    }

    /// The first `max` in the order in which they go out. If each shard offers its own first `max`,
    /// no better one is missing.
    pub fn first<'a>(&self, offers: &'a [Offer], max: usize) -> Vec<&'a Offer> {
        let mut by_lane: Vec<_> = offers.iter().collect();
        by_lane.sort_by_key(|&offer| (&offer.lane, &offer.rank));
        let lanes = by_lane.chunk_by(|first, second| first.lane == second.lane);
        let mut rounds: Vec<_> = lanes.flat_map(|lane| lane.iter().copied().enumerate()).collect();
        rounds.sort_by_key(|&(round, Offer { lane, .. })| {
            let last = self.0.get(lane.digit());
            (lane.digit(), round, last.is_some_and(|last| lane.tenant() <= last.as_str()), lane)
        });
        rounds.into_iter().map(|(_, offer)| offer).take(max).collect()
    }
}
