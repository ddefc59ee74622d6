//! Handing out from lanes: by priority, then tenants in turn.

use super::GroupOp;
use super::delivery::{DeliveryRecord, Line};
use super::lane::Sorted;
use super::lanes::LaneId;
use super::lined::LineFront;
use super::reply::Reply;
use crate::fault::Result;
use crate::queue::{KEY_BYTES, STEP_ROWS};

impl GroupOp<'_> {
    pub(super) fn take_from_lanes(&mut self, reply: &mut Reply) -> Result<()> {
        while reply.takes_more()
            && let Some(id) = self.lane_in_turn()?
        {
            reply.rows += if self.tables.work() >= KEY_BYTES { STEP_ROWS } else { 1 };
            if let Some(until) = self.limit_on(id)? {
                self.end_lane_turn(id);
                self.rest(id, until);
                continue;
            }
            let handed_out = reply.deliveries.len();
            if !self.lane(id)?.is_empty() {
                self.take_from_lane(id, reply)?;
                // A lane keeps its turn until it has had a delivery.
                if reply.deliveries.len() == handed_out {
                    // The death of an expired message may have released another from behind its key.
                    if !reply.is_full() && !self.sorts() && !self.line_retries(&mut 0)? {
                        reply.rows = STEP_ROWS;
                    }
                    continue;
                }
                self.note_served(id);
            }
            self.end_lane_turn(id);
            let lane = self.lane(id)?;
            lane.has_place = !lane.is_empty();
            if lane.has_place {
                self.queue_lane(id);
            }
        }
        Ok(())
    }

    fn take_from_lane(&mut self, id: LaneId, reply: &mut Reply) -> Result<()> {
        let sorted = self.lane(id)?.front.front().copied();
        for line in [Line::Repeats, Line::FirstAttempts] {
            match self.front_of_line(id, line)? {
                LineFront::NotFoundYet => {
                    reply.rows = STEP_ROWS;
                    return Ok(());
                }
                LineFront::At(position)
                    if line == Line::Repeats || sorted.is_none_or(|it| position < it.position) =>
                {
                    return self.repeat(position, reply).map(drop);
                }
                LineFront::At(_) | LineFront::Empty => {}
            }
        }
        sorted.map_or(Ok(()), |sorted| self.take_sorted(id, sorted, reply))
    }

    fn take_sorted(&mut self, id: LaneId, sorted: Sorted, reply: &mut Reply) -> Result<()> {
        let Some(record) = self.read_for(reply, sorted.position)? else { return Ok(()) };
        let key = record.message.content.ordering_key().filter(|_| sorted.holds_key);
        let key_hash = key.map(|key| self.common.hashing.key(key));
        reply.awaits = self.group.ended_turns.commit_of(|| key_hash);
        if reply.awaits.is_some() {
            return Ok(());
        }
        self.remove_from_front(id, 0)?;
        let delivery = DeliveryRecord { key_hash, lane: Some(id), ..DeliveryRecord::default() };
        self.hand_out(record, delivery, reply)
    }
}
