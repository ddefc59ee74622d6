//! A consumer group: a cursor into the line, and a ticket for each exception behind it.
//!
//! A message behind the cursor is done unless it has a ticket, and a ticket is in exactly one of
//! three tables: leased, pending or dead.

mod adopt;
mod dead;
mod holder;
mod leases;
mod ordered;
mod pending;
mod put_back;
mod receive;
mod report;
mod settle;
mod steer;
mod ticket;

use laterq_core::{GroupSettings, Millis, Now, RateLimiter, Start, Wake};

pub(crate) use self::dead::Resolving;
pub(super) use self::holder::Holder;
use self::leases::Leases;
pub(super) use self::ticket::Wait;
use super::Common;
use super::counters::Counters;
use super::line::Line;
use super::rows::{Position, Table};
use crate::codec::Put;
use crate::fault::Result;
use crate::tables::Tables;
use crate::tree::{Effect, Key};

pub(super) struct Group {
    pub id: u64,
    pub name: String,
    pub settings: GroupSettings,
    pub paused: bool,
    /// Owns the rows that a seek drops.
    pass: u64,
    /// The first position that the group has not passed.
    cursor: Position,
    saved_cursor: Option<Position>,
    /// Before this, a seek back may bring the cursor to messages that have a ticket already.
    replay_until: Position,
    /// All before it is finished or deferred.
    finished: Position,
    leases: Leases,
    /// No retry is queued before this time and position.
    retries_from: (Millis, Position),
    limiter: Option<RateLimiter>,
    /// The latest time seen since the clock was last put back.
    latest: Millis,
    /// The retries from this row on have not been looked at since then.
    restart_from: Option<Key>,
}

impl Group {
    pub fn new(id: u64, name: String, settings: GroupSettings, cursor: Position) -> Self {
        Self {
            id,
            name,
            settings,
            paused: false,
            pass: id,
            cursor,
            saved_cursor: None,
            replay_until: Position::START,
            finished: cursor,
            leases: Leases::default(),
            retries_from: (0, Position::START),
            limiter: None,
            latest: 0,
            restart_from: None,
        }
    }

    pub fn holder(&self) -> Holder {
        Holder { group: self.id, pass: self.pass }
    }

    /// Deferred messages do not count: their tickets hold them, and one may wait for a year.
    pub fn finished_until(&mut self) -> Position {
        self.finished = self.leases.first_undeferred(self.finished).unwrap_or(self.cursor);
        self.finished
    }

    pub fn progress_row(topic: u64, group: u64) -> Key {
        Table::Progress.key(topic, 2, group, 0)
    }

    pub fn save_progress(&mut self, tables: &mut Tables, topic: u64) {
        if self.saved_cursor.replace(self.cursor) != Some(self.cursor) {
            tables.put(Self::progress_row(topic, self.id), Effect::UPDATE, |out| {
                out.put_uint(self.pass);
                self.cursor.encode(out);
                self.replay_until.encode(out);
            });
        }
    }

    /// A time that the watermark had reached. A cursor that a seek has set says nothing of it.
    pub fn passed_at(&self) -> Millis {
        if self.cursor.seq > 0 { self.cursor.ms } else { 0 }
    }

    /// Makes the next save write, also if the cursor has not moved.
    pub fn forget_saved(&mut self) {
        self.saved_cursor = None;
    }

    pub fn load_progress(&mut self, tables: &Tables, line: &Line) -> Result<()> {
        self.latest = line.watermark;
        let progress = tables.get(Self::progress_row(line.id, self.id), |reader| {
            Ok((reader.uint()?, Position::decode(reader)?, Position::decode(reader)?))
        })?;
        let Some((pass, cursor, replay_until)) = progress else { return Ok(()) };
        (self.pass, self.replay_until) = (pass, replay_until);
        // A cursor is not saved while it crosses an empty stretch, which the floor may follow.
        self.cursor = cursor.max(line.floor);
        (self.saved_cursor, self.finished) = (Some(cursor), self.cursor);
        Ok(())
    }
}

pub(super) fn start_position(line: &Line, counters: &Counters, start: Start) -> Position {
    match start {
        Start::Earliest => line.floor,
        Start::Now => line.due_until(counters),
        Start::At(at) => Position::first_at(at).max(line.floor),
    }
}

/// One step's hold on a group.
pub(crate) struct GroupOp<'a> {
    tables: &'a mut Tables,
    common: &'a mut Common,
    line: &'a Line,
    group: &'a mut Group,
    now: Now,
    wake_at: Option<Millis>,
}

impl<'a> GroupOp<'a> {
    pub(super) fn run<T>(
        tables: &'a mut Tables,
        common: &'a mut Common,
        line: &'a Line,
        group: &'a mut Group,
        now: Now,
        step: impl FnOnce(&mut GroupOp) -> Result<T>,
    ) -> Result<T> {
        let mut op = Self { tables, common, line, group, now, wake_at: None };
        let reply = step(&mut op)?;
        if let Some(at) = op.wake_at {
            op.common.wake(Wake::Receive { topic: &line.name, group: Some(&op.group.name), at });
        }
        Ok(reply)
    }

    fn wake_by(&mut self, at: Millis) {
        self.wake_at = Some(self.wake_at.map_or(at, |earlier| earlier.min(at)));
    }
}
