//! Pending deliveries that are ready, in the lines of their lanes.
//!
//! A key has no room for a lane beside a time and a position, so a line has a shorter number. It gets
//! a new one whenever it has been empty, which also leaves its deleted rows behind.

use laterq_core::Millis;

use super::GroupOp;
use super::delivery::{DeliveryRecord, Line, Wait};
use super::lanes::{LaneId, Lanes, count};
use super::pending::{NO_RETRY, retry_of};
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::queue::STEP_ROWS;
use crate::queue::effort::{LOOKUP_COST, SCAN_COST};
use crate::queue::rows::{Position, Table};
use crate::tree::{Effect, Key};

const NUMBER_BITS: u32 = 40;

#[derive(Clone, Copy, Default)]
pub(super) struct LineState {
    pub count: u64,
    number: u64,
    /// None of its deliveries comes before this time and position.
    from: (Millis, Position),
}

impl LineState {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_uint(self.count);
        if self.count > 0 {
            out.put_uint(self.number);
            out.put_int(self.from.0);
            self.from.1.encode(out);
        }
    }

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        let count @ 1.. = count(reader)? else { return Ok(Self::default()) };
        Ok(Self { count, number: reader.uint()?, from: (reader.int()?, Position::decode(reader)?) })
    }
}

pub(super) enum LineFront {
    Empty,
    At(Position),
    /// The step has been spent on deleted rows.
    NotFoundYet,
}

impl Lanes {
    /// Has the repeats that are ready since this time, or since later, leave their lanes.
    pub fn recall_from(&mut self, at: Millis) {
        let from = (at, Position::START).max(self.lined_from);
        self.recalling = Some(self.recalling.map_or(from, |earlier| earlier.min(from)));
    }
}

impl GroupOp<'_> {
    /// Makes a delivery pending in its lane.
    pub(super) fn join_line(
        &mut self,
        line: Line,
        (at, position): (Millis, Position),
        mut delivery: DeliveryRecord,
    ) -> Result<()> {
        let id = match delivery.lane {
            Some(id) => id,
            None => self.timeline.with_labels(self.tables, position, |it| self.lane_id(it))?,
        };
        (delivery.lane, delivery.is_deferred) = (Some(id), true);
        self.put_pending(position, &delivery, Wait::Lined { at, line });

        let (place, mut state) = ((at, position), self.lane(id)?.lines[line as usize]);
        let lanes = &mut self.group.lanes;
        if state.count == 0 {
            lanes.last_line = (lanes.last_line + 1) % (1 << NUMBER_BITS);
            (state.number, state.from) = (lanes.last_line, place);
        }
        (state.count, state.from) = (state.count + 1, state.from.min(place));
        lanes.lined_from = if lanes.lined == 0 { place } else { lanes.lined_from.min(place) };
        lanes.lined += 1;
        if line == Line::Repeats {
            lanes.lined_until = lanes.lined_until.max(at);
        }
        self.tables.put(self.lined_row(state.number, place), Effect::INSERT, |_| {});
        self.lane(id)?.lines[line as usize] = state;
        self.give_place(id)
    }

    pub(super) fn leave_line(
        &mut self,
        id: LaneId,
        line: Line,
        place: (Millis, Position),
    ) -> Result<()> {
        let state = &mut self.lane(id)?.lines[line as usize];
        state.count = state.count.checked_sub(1).ok_or_else(Fault::malformed)?;
        let number = state.number;
        self.tables.remove(self.lined_row(number, place));
        self.group.lanes.lined = self.group.lanes.lined.saturating_sub(1);
        Ok(())
    }

    pub(super) fn front_of_line(&mut self, id: LaneId, line: Line) -> Result<LineFront> {
        let LineState { count: 1.., number, from } = self.lane(id)?.lines[line as usize] else {
            return Ok(LineFront::Empty);
        };
        self.tables.charge_read(LOOKUP_COST);
        let end = self.lined_row(number, (Position::END.ms, Position::END));
        let mut first = None;
        let rest =
            self.tables.state().visit(self.lined_row(number, from)..end, STEP_ROWS, |row, _| {
                first = Some(row);
                Ok(false)
            })?;
        let from = place_of(first.or(rest).ok_or_else(Fault::malformed)?);
        self.lane(id)?.lines[line as usize].from = from;
        Ok(first.map_or(LineFront::NotFoundYet, |_| LineFront::At(from.1)))
    }

    /// Moves the next retries whose time has come into their lanes. Says whether they were the last.
    pub(super) fn line_retries(&mut self, lined: &mut usize) -> Result<bool> {
        let later = self.now.millis() + 1;
        if self.group.retries_from.0 >= later {
            return Ok(true);
        }
        let rest = self.each_row(self.retries_before(later), |op, row, _| {
            let (at, position) = retry_of(row);
            let (_, delivery) = op.take_pending(position)?.ok_or_else(Fault::malformed)?;
            *lined += 1;
            op.join_line(Line::Repeats, (at, position), delivery)
        })?;
        self.group.retries_from = rest.map_or((later, Position::START), retry_of);
        if rest.is_none() {
            self.first_retry()?;
        }
        Ok(rest.is_none())
    }

    /// After the clock is put back, makes repeats retries again. Says whether that is done.
    pub(super) fn recall_repeats(&mut self) -> Result<bool> {
        let (now, lanes) = (self.now.millis(), &mut self.group.lanes);
        if lanes.lined == 0 {
            lanes.recalling = None;
        } else if lanes.lined_until > now && lanes.recalling.is_none() {
            lanes.recall_from(now + 1);
        }
        let Some(from) = lanes.recalling else { return Ok(true) };
        let rows = self.lined_by_time_row(from)..self.lined_by_time_row(NO_RETRY);
        let rest = self.each_row(rows, |op, row, _| {
            let position = Position::under(row);
            if let Some((wait @ Wait::Lined { at, line: Line::Repeats }, delivery)) =
                op.pending(position)?
            {
                op.undefer(position, &delivery, wait)?;
                op.put_pending(position, &delivery, Wait::Retry { at });
            }
            op.tables.charge_read(SCAN_COST);
            Ok(())
        })?;
        let lanes = &mut self.group.lanes;
        lanes.recalling = rest.map(retry_of);
        if rest.is_none() {
            lanes.lined_until = lanes.lined_until.min(now);
        }
        Ok(rest.is_none())
    }

    /// It may be early.
    pub(super) fn oldest_lined(&mut self) -> Result<Option<(Millis, Position)>> {
        if self.group.lanes.lined == 0 {
            return Ok(None);
        }
        let from = self.group.lanes.lined_from;
        let rows = self.lined_by_time_row(from)..self.lined_by_time_row(NO_RETRY);
        let first = self.tables.state().first(rows, STEP_ROWS)?.map(retry_of);
        self.group.lanes.lined_from = first.unwrap_or(from);
        Ok(first)
    }

    pub(super) fn lined_by_time_row(&self, (at, position): (Millis, Position)) -> Key {
        Table::LinedByTime.under(self.group.generation, at as u64, position)
    }

    /// The number, the time, and the position's two parts take 40, 48, 48 and 56 bits.
    fn lined_row(&self, number: u64, (at, position): (Millis, Position)) -> Key {
        let (at, ms) = (at as u64, position.ms as u64);
        let (first, second) = (number << 24 | at >> 24, at << 40 | ms >> 8);
        Table::Lined.key(self.group.generation, first, second, ms << 56 | position.seq)
    }
}

fn place_of(Key(_, first, second, third): Key) -> (Millis, Position) {
    let low = |word: u64, bits: u32| word & ((1 << bits) - 1);
    let (at, ms) = (low(first, 24) << 24 | second >> 40, low(second, 40) << 8 | third >> 56);
    (at as Millis, Position { ms: ms as Millis, seq: low(third, 56) })
}
