//! A consumer group: a cursor into the timeline, and a delivery record for each exception behind it.
//!
//! A message behind the cursor is done unless it has been sorted into a lane or has a delivery record,
//! which is in exactly one of three tables: leased, pending or dead.

mod adopt;
mod clock_back;
mod dead;
mod delivery;
mod errors;
mod history;
mod lane;
mod lanes;
mod leases;
mod lined;
mod ordered;
mod outcome;
mod owners;
mod pending;
mod receive;
mod reply;
mod report;
mod seek;
mod serve;
mod settle;
mod sort;
mod steer;
mod stragglers;
mod tenant_limits;
mod tenants;
mod transfer;
mod turns;

use std::ops::Range;

use laterq_core::{GroupSettings, Millis, Now, RateLimiter, Start, Wake};
use serde::{Deserialize, Serialize};

pub(crate) use self::dead::Resolving;
pub(super) use self::delivery::Wait;
pub(super) use self::errors::needs_error;
pub(super) use self::history::AckRun;
pub(super) use self::lane::sorted_in;
use self::lanes::{Lanes, OpenLanes};
use self::leases::Leases;
use self::ordered::EndedTurns;
pub(super) use self::owners::Owners;
pub(crate) use self::receive::Asking;
use self::seek::Seeking;
pub(super) use self::tenant_limits::Served;
use self::tenant_limits::TenantLimits;
pub(crate) use self::tenants::TenantWalk;
pub(super) use self::transfer::{Arrival, Arrived};
use super::Common;
use super::counters::Counters;
use super::effort::SCAN_COST;
use super::rows::{Position, Table};
use super::timeline::Timeline;
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::memory::Portion;
use crate::tables::Tables;
use crate::tree::{Effect, Key};

pub(super) struct Group {
    pub id: u64,
    pub name: String,
    pub settings: GroupSettings,
    pub paused: bool,
    /// Owns the rows that a seek drops.
    generation: u64,
    /// The first position that the group has not come to.
    cursor: Position,
    saved_cursor: Option<Position>,
    /// Before this, a seek back may bring the cursor to messages that have a delivery record.
    replay_until: Position,
    /// All before it is finished or deferred.
    finished: Position,
    seeking: Option<Seeking>,
    leases: Leases,
    ended_turns: EndedTurns,
    /// No retry is queued before this time and position.
    retries_from: (Millis, Position),
    limiter: Option<RateLimiter>,
    lanes: Lanes,
    tenant_limits: TenantLimits,
    /// How many messages have gone out straight from the cursor since the store was opened.
    taken: u64,
    /// The latest time seen since the clock was last put back.
    latest: Millis,
    /// The leases, and then the retries, from this row on have not been looked at since then.
    restart_from: Option<Key>,
    memory: Portion,
}

impl Group {
    pub fn new(
        id: u64,
        name: String,
        settings: GroupSettings,
        cursor: Position,
        common: &Common,
    ) -> Box<Self> {
        Box::new(Self {
            memory: common.catalog_memory.take(Self::bytes(&name, &settings)),
            id,
            name,
            settings,
            paused: false,
            generation: id,
            cursor,
            saved_cursor: None,
            replay_until: Position::START,
            finished: cursor,
            seeking: None,
            leases: Leases::new(&common.lease_memory),
            ended_turns: EndedTurns::default(),
            retries_from: (0, Position::START),
            limiter: None,
            lanes: Lanes::default(),
            tenant_limits: TenantLimits::default(),
            taken: 0,
            latest: 0,
            restart_from: None,
        })
    }

    /// About what a group takes in memory, without its leases.
    pub fn bytes(name: &str, settings: &GroupSettings) -> usize {
        size_of::<Self>() + 2 * name.len() + settings.size()
    }

    pub fn owners(&self) -> Owners {
        Owners {
            group: self.id,
            generation: self.generation,
            earlier_generation: self.seeking.map(|it| it.generation),
            lease_ends: self.leases.ends_owner,
        }
    }

    /// Deferred messages do not count: their records hold them, and one may wait for a year.
    pub fn finished_until(&mut self) -> Position {
        let unsent = self.lanes.oldest_sorted().map_or(self.cursor, |it| it.min(self.cursor));
        let leased = self.leases.first_undeferred(self.finished.min(unsent)..unsent);
        self.finished = leased.unwrap_or(unsent);
        self.finished
    }

    pub fn settings_row(topic: u64, group: u64) -> Key {
        Table::Groups.key(topic, group, 0, 0)
    }

    pub fn save_settings(&self, tables: &mut Tables, topic: u64) {
        let (name, settings) = (self.name.clone(), Some(self.settings.clone()));
        let row = GroupRow { name, settings, paused: self.paused, has_history: true };
        tables.put_json(Self::settings_row(topic, self.id), &row);
    }

    pub fn progress_row(topic: u64, group: u64) -> Key {
        Table::Progress.key(topic, 2, group, 0)
    }

    pub fn save_progress(&mut self, tables: &mut Tables, topic: u64) {
        if self.saved_cursor.replace(self.cursor) != Some(self.cursor) {
            tables.put(Self::progress_row(topic, self.id), Effect::UPDATE, |out| {
                out.put_uint(self.generation);
                self.cursor.encode(out);
                self.replay_until.encode(out);
                if let Some(seeking) = self.seeking {
                    seeking.encode(out);
                }
            });
        }
    }

    /// A time that the watermark had reached. A cursor that a seek has set says nothing of it.
    pub fn cursor_time(&self) -> Millis {
        if self.cursor.seq > 0 { self.cursor.ms } else { 0 }
    }

    /// Makes the next save write, also if the cursor has not moved.
    pub fn forget_saved(&mut self) {
        self.saved_cursor = None;
    }

    pub fn load_progress(&mut self, tables: &Tables, timeline: &Timeline) -> Result<()> {
        self.latest = timeline.watermark;
        let progress = tables.get(Self::progress_row(timeline.id, self.id), |reader| {
            let progress = (reader.uint()?, Position::decode(reader)?, Position::decode(reader)?);
            self.seeking = (!reader.0.is_empty()).then(|| Seeking::decode(reader)).transpose()?;
            Ok(progress)
        })?;
        let Some((generation, cursor, replay_until)) = progress else { return Ok(()) };
        (self.generation, self.replay_until) = (generation, replay_until);
        // A cursor is not saved while it crosses an empty stretch, which the floor may follow.
        self.cursor = cursor.max(timeline.floor);
        (self.saved_cursor, self.finished) = (Some(cursor), self.cursor);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct GroupRow {
    pub name: String,
    /// `None` for a group that was deleted in format 1.
    pub settings: Option<GroupSettings>,
    pub paused: bool,
    /// Not in format 1.
    #[serde(default)]
    pub has_history: bool,
}

pub(super) fn start_position(timeline: &Timeline, counters: &Counters, start: Start) -> Position {
    match start {
        Start::Earliest => timeline.floor,
        Start::Now => timeline.due_until(counters),
        Start::At(at) => Position::first_at(at).max(timeline.floor),
    }
}

/// One step's hold on a group.
pub(crate) struct GroupOp<'a> {
    tables: &'a mut Tables,
    common: &'a mut Common,
    timeline: &'a Timeline,
    group: &'a mut Group,
    now: Now,
    wake_at: Option<Millis>,
    open_lanes: Option<Box<OpenLanes>>,
    /// An event was not written, since the disk is full.
    has_dropped_event: bool,
}

impl<'a> GroupOp<'a> {
    pub(super) fn run<T>(
        tables: &'a mut Tables,
        common: &'a mut Common,
        timeline: &'a Timeline,
        group: &'a mut Group,
        now: Now,
        step: impl FnOnce(&mut GroupOp) -> Result<T>,
    ) -> Result<T> {
        let mut op = Self {
            tables,
            common,
            timeline,
            group,
            now,
            wake_at: None,
            open_lanes: None,
            has_dropped_event: false,
        };
        let reply = step(&mut op)?;
        op.close_lanes()?;
        if op.has_dropped_event {
            op.note_unrecorded();
        }
        if let Some(at) = op.wake_at {
            op.common.wake(Wake::Receive {
                topic: &timeline.name,
                group: Some(&op.group.name),
                at,
            });
        }
        Ok(reply)
    }

    /// Takes one step, and says whether the group has caught up.
    pub(super) fn catch_up(&mut self) -> Result<bool> {
        self.group.ended_turns.forget_confirmed(self.tables.durable());
        Ok(self.finish_seek()? && self.follow_clock()? && self.end_leases()?)
    }

    pub(super) fn owners(&self) -> Owners {
        self.group.owners()
    }

    /// Changes as many rows as one step may, and returns where to go on.
    fn each_row(
        &mut self,
        rows: Range<Key>,
        mut change: impl FnMut(&mut Self, Key, &mut Reader) -> Result<()>,
    ) -> Result<Option<Key>> {
        let (rows, rest) = self.tables.rows_for_step(rows)?;
        for (index, (row, value)) in rows.into_iter().enumerate() {
            if index > 0 && self.tables.is_spent() {
                return Ok(Some(row));
            }
            self.tables.charge_read(SCAN_COST);
            change(self, row, &mut Reader(&value))?;
        }
        Ok(rest)
    }

    fn wake_by(&mut self, at: Millis) {
        self.wake_at = Some(self.wake_at.map_or(at, |earlier| earlier.min(at)));
    }
}
