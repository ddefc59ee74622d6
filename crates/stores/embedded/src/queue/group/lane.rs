//! One lane, and the messages that have been sorted into it.
//!
//! Those have no delivery record, only a few bytes in a list. The lane's row holds the front of that
//! list, and the rest is in chunks, each stored under its last position.

use std::collections::VecDeque;
use std::collections::btree_map::Entry;

use super::GroupOp;
use super::delivery::DeliveryRecord;
use super::lanes::{LaneId, count};
use super::lined::LineState;
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::queue::effort::LOOKUP_COST;
use crate::queue::rows::{Position, Table};
use crate::tables::Tables;
use crate::tree::{Effect, Key};

/// A receive rewrites the front of each lane that it takes from.
const CHUNK_MESSAGES: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Sorted {
    pub position: Position,
    pub holds_key: bool,
}

#[derive(Default)]
pub(super) struct Lane {
    /// It waits for its turn, or rests. So does every lane that is not empty.
    pub has_place: bool,
    /// Never empty while there are chunks.
    pub front: VecDeque<Sorted>,
    in_chunks: u64,
    /// No chunk is stored under an earlier position.
    chunks_from: Position,
    pub lines: [LineState; 2],
    /// If it has a row: the first sorted message that it had there.
    stored: Option<Option<Position>>,
}

impl Lane {
    pub fn is_empty(&self) -> bool {
        self.front.is_empty() && self.lines.iter().all(|line| line.count == 0)
    }

    pub fn sorted(&self) -> u64 {
        self.front.len() as u64 + self.in_chunks
    }

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        let in_chunks = count(reader)?;
        let chunks_from = if in_chunks > 0 { Position::decode(reader)? } else { Position::START };
        let lines = [LineState::decode(reader)?, LineState::decode(reader)?];
        let front = VecDeque::from(decode_list(reader)?);
        let stored = Some(front.front().map(|first| first.position));
        Ok(Self { has_place: true, front, in_chunks, chunks_from, lines, stored })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_uint(self.in_chunks);
        if self.in_chunks > 0 {
            self.chunks_from.encode(out);
        }
        self.lines.iter().for_each(|line| line.encode(out));
        encode_list(&self.front, out);
    }
}

/// The messages in a lane's row, or in a chunk.
pub(in crate::queue) fn sorted_in(table: Table, reader: &mut Reader) -> Result<Vec<Position>> {
    let list = if table == Table::Lanes {
        Lane::decode(reader)?.front.into()
    } else {
        decode_list(reader)?
    };
    Ok(list.into_iter().map(|sorted| sorted.position).collect())
}

impl GroupOp<'_> {
    /// To be changed.
    pub(super) fn lane(&mut self, id: LaneId) -> Result<&mut Lane> {
        let row = self.lane_row(id);
        match self.open_lanes.get_or_insert_default().lanes.entry(id) {
            Entry::Occupied(open) => Ok(open.into_mut()),
            Entry::Vacant(place) => Ok(place.insert(read_lane(self.tables, row)?)),
        }
    }

    pub(super) fn save_lane(&mut self, id: LaneId, lane: &Lane) {
        if lane.has_place {
            let effect = Effect::put(lane.stored.is_some());
            self.tables.put(self.lane_row(id), effect, |out| lane.encode(out));
        } else if lane.stored.is_some() {
            self.tables.remove(self.lane_row(id));
        }
        let (before, after) = (lane.stored.flatten(), lane.front.front().map(|it| it.position));
        let front_row = |position| Table::Fronts.at(self.group.generation, position);
        if before != after {
            before.into_iter().for_each(|it| self.tables.remove(front_row(it)));
            after.into_iter().for_each(|it| self.tables.put(front_row(it), Effect::INSERT, |_| {}));
        }
    }

    /// The messages come in timeline order, and after all that were sorted before.
    pub(super) fn add_sorted(&mut self, mut messages: Vec<(LaneId, Sorted)>) -> Result<()> {
        let Some((_, first)) = messages.first() else { return Ok(()) };
        let lanes = &mut self.group.lanes;
        lanes.sorted_from = lanes.oldest_sorted().unwrap_or(first.position);
        lanes.sorted += messages.len() as u64;

        messages.sort_by_key(|(id, _)| *id);
        for of_lane in messages.chunk_by(|one, other| one.0 == other.0) {
            let id = of_lane[0].0;
            let lane = self.lane(id)?;
            let room = CHUNK_MESSAGES.saturating_sub(lane.front.len()).min(of_lane.len());
            let (front, rest) = of_lane.split_at(if lane.in_chunks == 0 { room } else { 0 });
            lane.front.extend(front.iter().map(|(_, sorted)| sorted));
            if let (0, [(_, first), ..]) = (lane.in_chunks, rest) {
                lane.chunks_from = first.position;
            }
            lane.in_chunks += rest.len() as u64;
            for chunk in rest.chunks(CHUNK_MESSAGES) {
                let row = self.chunk_row(id, chunk[chunk.len() - 1].1.position);
                let list = chunk.iter().map(|(_, sorted)| sorted);
                self.tables.put(row, Effect::INSERT, |out| encode_list(list, out));
            }
            self.give_place(id)?;
        }
        Ok(())
    }

    /// Takes a message out of a lane's front.
    pub(super) fn remove_from_front(&mut self, id: LaneId, index: usize) -> Result<()> {
        self.group.lanes.sorted = self.group.lanes.sorted.saturating_sub(1);
        let lane = self.lane(id)?;
        lane.front.remove(index);
        if !lane.front.is_empty() || lane.in_chunks == 0 {
            return Ok(());
        }
        let (from, wanted) = (lane.chunks_from, lane.in_chunks.min(CHUNK_MESSAGES as u64 / 2));
        let (mut rows, mut front) = (Vec::new(), Vec::new());
        let chunks = self.chunk_row(id, from)..self.chunk_row(id, Position::END);
        self.tables.charge_read(LOOKUP_COST);
        self.tables.state().visit(chunks, usize::MAX, |row, value| {
            rows.push(row);
            front.extend(decode_list(&mut Reader(value))?);
            Ok((front.len() as u64) < wanted)
        })?;
        rows.iter().for_each(|row| self.tables.remove(*row));
        let lane = self.lane(id)?;
        lane.chunks_from = Position::under(*rows.last().ok_or_else(Fault::malformed)?).successor();
        lane.in_chunks = lane.in_chunks.saturating_sub(front.len() as u64);
        lane.front = front.into();
        Ok(())
    }

    /// Whether a due message waits in a lane without a delivery record. No lane may be open.
    pub(super) fn is_sorted(&self, position: Position) -> Result<bool> {
        if !self.may_be_sorted(position) {
            return Ok(false);
        }
        let id = self.timeline.with_labels(self.tables, position, |it| self.lane_id(it))?;
        let lane = read_lane(self.tables, self.lane_row(id))?;
        Ok(lane.front.iter().any(|sorted| sorted.position == position)
            || self.chunk_with(id, &lane, position)?.is_some())
    }

    /// Drops a message that is removed by force, if it is sorted. No lane may be open.
    pub(super) fn forget_sorted(&mut self, position: Position) -> Result<()> {
        if !self.may_be_sorted(position) {
            return Ok(());
        }
        let id = self.timeline.with_labels(self.tables, position, |it| self.lane_id(it))?;
        let lane = read_lane(self.tables, self.lane_row(id))?;
        let sorted = if let Some(index) = lane.front.iter().position(|it| it.position == position) {
            self.remove_from_front(id, index)?;
            lane.front[index]
        } else if let Some((row, mut chunk, index)) = self.chunk_with(id, &lane, position)? {
            let sorted = chunk.remove(index);
            if chunk.is_empty() {
                self.tables.remove(row);
            } else {
                self.tables.put(row, Effect::UPDATE, |out| encode_list(&chunk, out));
            }
            self.lane(id)?.in_chunks -= 1;
            self.group.lanes.sorted = self.group.lanes.sorted.saturating_sub(1);
            sorted
        } else {
            return Ok(());
        };
        let key_hash = if sorted.holds_key { self.ordering_hash(position)? } else { None };
        self.end_turn(&mut DeliveryRecord { key_hash, ..DeliveryRecord::default() })
    }

    fn may_be_sorted(&self, position: Position) -> bool {
        let oldest = self.group.lanes.oldest_sorted();
        oldest.is_some_and(|oldest| (oldest..self.group.cursor).contains(&position))
    }

    /// With its row, and the message's index in it.
    fn chunk_with(
        &self,
        id: LaneId,
        lane: &Lane,
        position: Position,
    ) -> Result<Option<(Key, Vec<Sorted>, usize)>> {
        let mut found = None;
        if lane.in_chunks > 0 && position >= lane.chunks_from {
            self.tables.charge_read(LOOKUP_COST);
            let chunks = self.chunk_row(id, position)..self.chunk_row(id, Position::END);
            self.tables.state().visit(chunks, usize::MAX, |row, value| {
                let chunk = decode_list(&mut Reader(value))?;
                let index = chunk.iter().position(|sorted| sorted.position == position);
                found = index.map(|index| (row, chunk, index));
                Ok(false)
            })?;
        }
        Ok(found)
    }

    fn lane_row(&self, id: LaneId) -> Key {
        Table::Lanes.key(self.group.generation, id.word(), 0, 0)
    }

    fn chunk_row(&self, id: LaneId, last: Position) -> Key {
        Table::Sorted.under(self.group.generation, id.word(), last)
    }
}

fn read_lane(tables: &Tables, row: Key) -> Result<Lane> {
    let lane = tables.get(row, Lane::decode)?.unwrap_or_default();
    // It will be written back.
    tables.charge_read(size_of::<Sorted>() * lane.front.len());
    Ok(lane)
}

fn encode_list<'a>(list: impl IntoIterator<Item = &'a Sorted>, out: &mut Vec<u8>) {
    let mut before = Position::START;
    for Sorted { position, holds_key } in list {
        position.encode_after(std::mem::replace(&mut before, *position), out);
        out.push((*holds_key).into());
    }
}

fn decode_list(reader: &mut Reader) -> Result<Vec<Sorted>> {
    let (mut list, mut position) = (Vec::with_capacity(reader.0.len() / 3), Position::START);
    while !reader.0.is_empty() {
        position = Position::decode_after(position, reader)?;
        list.push(Sorted { position, holds_key: reader.byte()? != 0 });
    }
    Ok(list)
}
