//! A group's lanes, all of which are on disk. Memory holds only their totals.
//!
//! A step reads the lanes and turns that it needs, changes them in memory, and writes each back once.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Range;

use laterq_core::{MAX_PRIORITY, Millis};

use super::lane::Lane;
use super::turns::OpenTurns;
use super::{Group, GroupOp};
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::queue::STEP_ROWS;
use crate::queue::labels::Labels;
use crate::queue::rows::{Position, Table};
use crate::tables::Tables;
use crate::tree::{Effect, Key};

pub(super) const PRIORITIES: usize = MAX_PRIORITY as usize + 1;
const TENANT_BITS: u32 = 60;

/// A priority plus one, and then a tenant's hash, which is 0 for no tenant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneId(NonZeroU64);

impl LaneId {
    pub fn new(priority: usize, tenant: u64) -> Self {
        let word = (priority.min(PRIORITIES - 1) as u64 + 1) << TENANT_BITS | tenant;
        Self(NonZeroU64::new(word).unwrap_or(NonZeroU64::MAX))
    }

    pub fn from_word(word: u64) -> Result<Self> {
        let is_sound = (1..=PRIORITIES as u64).contains(&(word >> TENANT_BITS));
        NonZeroU64::new(word).filter(|_| is_sound).map(Self).ok_or_else(Fault::malformed)
    }

    pub fn word(self) -> u64 {
        self.0.get()
    }

    pub fn priority(self) -> usize {
        (self.word() >> TENANT_BITS) as usize - 1
    }

    pub fn tenant(self) -> u64 {
        self.word() & ((1 << TENANT_BITS) - 1)
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        out.put_uint(self.word());
    }

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        Self::from_word(reader.uint()?)
    }
}

#[derive(Default)]
pub(super) struct Lanes {
    /// How many messages are in lanes without a delivery record. None lies before `sorted_from`.
    pub sorted: u64,
    pub sorted_from: Position,
    /// How many are there with one. None is ready since before `lined_from`.
    pub lined: u64,
    pub lined_from: (Millis, Position),
    /// No repeat among those is ready since after this time.
    pub lined_until: Millis,
    /// The clock has been put back, and the repeats from here on must leave their lanes.
    pub recalling: Option<(Millis, Position)>,
    /// The number that was last given to a line.
    pub last_line: u64,
    /// How many lanes wait for the end of a tenant's limit.
    pub resting: u64,
    /// A receive has left the rest of the sorting to upkeep.
    pub is_behind: bool,
    /// By priority, the numbers of the rows of turns.
    pub turns: [Range<u64>; PRIORITIES],
}

impl Lanes {
    pub fn len(&self) -> u64 {
        self.sorted.saturating_add(self.lined)
    }

    /// It may be early. No record keeps a sorted message, so the floor must not pass it.
    pub fn oldest_sorted(&self) -> Option<Position> {
        (self.sorted > 0).then_some(self.sorted_from)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let counts = [self.sorted, self.lined, self.last_line, self.resting, self.is_behind.into()];
        counts.into_iter().for_each(|count| out.put_uint(count));
        self.sorted_from.encode(out);
        out.put_int(self.lined_from.0);
        self.lined_from.1.encode(out);
        out.put_int(self.lined_until);
        for rows in &self.turns {
            out.put_uint(rows.start);
            out.put_uint(rows.end);
        }
    }

    fn decode(reader: &mut Reader) -> Result<Self> {
        let mut lanes = Self {
            sorted: count(reader)?,
            lined: count(reader)?,
            last_line: count(reader)?,
            resting: count(reader)?,
            is_behind: reader.uint()? != 0,
            sorted_from: Position::decode(reader)?,
            lined_from: (reader.int()?, Position::decode(reader)?),
            lined_until: reader.int()?,
            ..Self::default()
        };
        for rows in &mut lanes.turns {
            *rows = count(reader)?..count(reader)?;
        }
        Ok(lanes)
    }
}

/// A number that leaves room to count on.
pub(super) fn count(reader: &mut Reader) -> Result<u64> {
    Some(reader.uint()?).filter(|count| count >> 62 == 0).ok_or_else(Fault::malformed)
}

/// What a step has read and changed.
#[derive(Default)]
pub(super) struct OpenLanes {
    pub lanes: BTreeMap<LaneId, Lane>,
    pub turns: [OpenTurns; PRIORITIES],
}

impl Group {
    pub fn load_lanes(&mut self, tables: &Tables) -> Result<()> {
        self.lanes = tables.get(self.totals_row(), Lanes::decode)?.unwrap_or_default();
        self.tenant_limits.review();
        Ok(())
    }

    fn totals_row(&self) -> Key {
        Table::LaneTotals.key(self.generation, 0, 0, 0)
    }
}

impl GroupOp<'_> {
    pub(super) fn lane_id(&self, labels: Labels) -> LaneId {
        let hash = |name| (self.common.hashing.key(name) >> (64 - TENANT_BITS)).max(1);
        LaneId::new(labels.priority.into(), labels.tenant.map_or(0, hash))
    }

    /// Whoever changes the totals calls this too, to have them saved.
    pub(super) fn open(&mut self) -> &mut OpenLanes {
        self.open_lanes.get_or_insert_default()
    }

    pub(super) fn close_lanes(&mut self) -> Result<()> {
        let Some(open) = self.open_lanes.take() else { return Ok(()) };
        let OpenLanes { lanes, turns } = *open;
        lanes.into_iter().for_each(|(id, lane)| self.save_lane(id, &lane));
        turns.into_iter().enumerate().for_each(|(priority, it)| self.save_turns(priority, it));
        self.find_oldest_sorted()?;
        self.tables
            .put(self.group.totals_row(), Effect::UPDATE, |out| self.group.lanes.encode(out));
        Ok(())
    }

    /// The sorted message and the lined one that have been ready longest, each with that time.
    pub(super) fn oldest_in_lanes(&mut self) -> Result<Vec<(Millis, Position)>> {
        self.find_oldest_sorted()?;
        let sorted = self.group.lanes.oldest_sorted().map(|position| (position.ms, position));
        Ok(sorted.into_iter().chain(self.oldest_lined()?).collect())
    }

    fn find_oldest_sorted(&mut self) -> Result<()> {
        if let Some(from) = self.group.lanes.oldest_sorted() {
            let fronts = Table::Fronts.between(self.group.generation, from..Position::END);
            let first = self.tables.state().first(fronts, STEP_ROWS)?;
            self.group.lanes.sorted_from = first.map_or(from, Position::of);
        }
        Ok(())
    }
}
