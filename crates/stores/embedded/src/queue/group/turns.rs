//! For each priority, the queue of the lanes that wait for their turn.
//!
//! It is stored in rows with rising numbers, so a receive passes no deleted row and no idle tenant.

use std::collections::VecDeque;

use super::GroupOp;
use super::lanes::{LaneId, PRIORITIES};
use crate::fault::{Fault, Result};
use crate::queue::rows::Table;
use crate::tree::{Effect, Key};

const ROW_LANES: usize = 64;

/// The two ends of a queue. Its stored rows lie between them.
#[derive(Default)]
pub(super) struct OpenTurns {
    /// What is left of the first row, which has been deleted.
    front: VecDeque<LaneId>,
    back: VecDeque<LaneId>,
}

impl GroupOp<'_> {
    pub(super) fn has_turns(&self) -> bool {
        (0..PRIORITIES).any(|priority| self.has_turns_at(priority))
    }

    /// The lane whose turn it is. It stays so until [`GroupOp::end_lane_turn`].
    pub(super) fn lane_in_turn(&mut self) -> Result<Option<LaneId>> {
        let Some(priority) = (0..PRIORITIES).rfind(|priority| self.has_turns_at(*priority)) else {
            return Ok(None);
        };
        if self.open().turns[priority].front.is_empty()
            && let Some(number) = self.group.lanes.turns[priority].next()
        {
            let row = self.turns_row(priority, number);
            let front = self.tables.get(row, |reader| {
                let mut lanes = VecDeque::from([LaneId::decode(reader)?]);
                while !reader.0.is_empty() {
                    lanes.push_back(LaneId::decode(reader)?);
                }
                Ok(lanes)
            })?;
            let is_sound =
                |lanes: &VecDeque<LaneId>| lanes.iter().all(|it| it.priority() == priority);
            self.open().turns[priority].front =
                front.filter(is_sound).ok_or_else(Fault::malformed)?;
            self.tables.remove(row);
        }
        let OpenTurns { front, back } = &self.open().turns[priority];
        Ok(front.front().or(back.front()).copied())
    }

    /// Takes the lane whose turn it is out of the queue.
    pub(super) fn end_lane_turn(&mut self, id: LaneId) {
        let OpenTurns { front, back } = &mut self.open().turns[id.priority()];
        front.pop_front().or_else(|| back.pop_front());
    }

    pub(super) fn queue_lane(&mut self, id: LaneId) {
        self.open().turns[id.priority()].back.push_back(id);
    }

    /// For a lane that has got a message.
    pub(super) fn give_place(&mut self, id: LaneId) -> Result<()> {
        if !std::mem::replace(&mut self.lane(id)?.has_place, true) {
            self.queue_lane(id);
        }
        Ok(())
    }

    pub(super) fn save_turns(&mut self, priority: usize, mut open: OpenTurns) {
        if !open.front.is_empty() {
            self.group.lanes.turns[priority].start -= 1;
            let number = self.group.lanes.turns[priority].start;
            self.put_turns(priority, number, open.front.make_contiguous());
        }
        for lanes in open.back.make_contiguous().chunks(ROW_LANES) {
            self.put_turns(priority, self.group.lanes.turns[priority].end, lanes);
            self.group.lanes.turns[priority].end += 1;
        }
    }

    fn has_turns_at(&self, priority: usize) -> bool {
        let open = self.open_lanes.as_ref().map(|open| &open.turns[priority]);
        !self.group.lanes.turns[priority].is_empty()
            || open.is_some_and(|open| !open.front.is_empty() || !open.back.is_empty())
    }

    fn put_turns(&mut self, priority: usize, number: u64, lanes: &[LaneId]) {
        self.tables.put(self.turns_row(priority, number), Effect::INSERT, |out| {
            lanes.iter().for_each(|lane| lane.encode(out))
        });
    }

    fn turns_row(&self, priority: usize, number: u64) -> Key {
        Table::Turns.key(self.group.generation, priority as u64, number, 0)
    }
}
