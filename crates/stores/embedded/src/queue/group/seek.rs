//! A seek starts a new generation, which drops any number of leases and retries at once.
//!
//! The cursor cannot go below the floor, so a message that only a delivery record kept there needs
//! one in the new generation. These are made in steps, and the earlier generation keeps its
//! messages until the last.

use laterq_core::{Millis, Start};

use super::delivery::{DeliveryRecord, Wait};
use super::lanes::Lanes;
use super::leases::Leases;
use super::pending::NO_RETRY;
use super::{GroupOp, start_position};
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::queue::effort::SCAN_COST;
use crate::queue::rows::{Position, Table};

/// What a seek has yet to take over from the generation before it.
#[derive(Clone, Copy)]
pub(super) struct Seeking {
    pub generation: u64,
    from: Position,
    floor: Position,
    /// Messages that joined the timeline before this time are skipped.
    replay_from: Millis,
    sought_at: Millis,
}

impl Seeking {
    pub fn encode(self, out: &mut Vec<u8>) {
        out.put_uint(self.generation);
        self.from.encode(out);
        self.floor.encode(out);
        out.put_int(self.replay_from);
        out.put_int(self.sought_at);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        Ok(Self {
            generation: reader.uint()?,
            from: Position::decode(reader)?,
            floor: Position::decode(reader)?,
            replay_from: reader.int()?,
            sought_at: reader.int()?,
        })
    }
}

impl GroupOp<'_> {
    pub(super) fn seek(&mut self, start: Start) -> Result<()> {
        let cursor = start_position(self.timeline, &self.common.counters, start);
        let replay_from = match start {
            Start::Earliest => Millis::MIN,
            Start::Now => Millis::MAX,
            Start::At(at) => at,
        };
        self.note_seek(cursor)?;
        let group = &mut *self.group;
        let (generation, floor, sought_at) =
            (group.generation, self.timeline.floor, self.now.millis());
        group.seeking =
            Some(Seeking { generation, from: Position::START, floor, replay_from, sought_at });
        group.generation = self.common.counters.next_owner(self.tables);
        group.replay_until = group.replay_until.max(group.cursor);
        (group.cursor, group.finished, group.saved_cursor) = (cursor, cursor, None);
        group.leases = Leases::new(&self.common.lease_memory);
        group.lanes = Lanes::default();
        (group.retries_from, group.restart_from) = (NO_RETRY, None);
        group.save_progress(self.tables, self.timeline.id);
        Ok(())
    }

    /// Takes one step, and says whether nothing is left to take over.
    pub(super) fn finish_seek(&mut self) -> Result<bool> {
        let Some(seeking) = self.group.seeking else { return Ok(true) };
        if self.tables.is_spent() {
            return Ok(false);
        }
        let (mut held, mut until) = (Vec::new(), seeking.floor);
        for table in [Table::Leased, Table::Pending] {
            let (rows, rest) = self
                .tables
                .rows_for_step(table.between(seeking.generation, seeking.from..until))?;
            until = rest.map_or(until, Position::of);
            for (row, value) in rows {
                let wait = (table == Table::Pending).then(|| Wait::decode(&mut Reader(&value)));
                held.push((Position::of(row), wait.transpose()?));
            }
        }
        held.retain(|(position, _)| *position < until);
        held.sort_by_key(|(position, _)| *position);
        for (position, wait) in held {
            self.take_over(seeking, position, wait)?;
            self.tables.charge_read(SCAN_COST);
            if self.tables.is_spent() {
                until = position.successor();
                break;
            }
        }
        self.group.seeking = (until < seeking.floor).then_some(Seeking { from: until, ..seeking });
        self.group.forget_saved();
        self.group.save_progress(self.tables, self.timeline.id);
        Ok(self.group.seeking.is_none())
    }

    /// `wait` is what the message waited for, unless it was leased.
    fn take_over(
        &mut self,
        seeking: Seeking,
        position: Position,
        wait: Option<Wait>,
    ) -> Result<()> {
        let (delivery, at) = (DeliveryRecord::default(), seeking.sought_at);
        match wait {
            // A merge may be dropping a finished one right now, so it can only stay finished.
            Some(done @ Wait::Done { .. }) => {
                if done.holds(self.timeline.settings.retention_ms, self.now.millis()) {
                    self.defer(position, delivery, done);
                }
            }
            _ if position.ms < seeking.replay_from => {
                self.defer(position, delivery, Wait::Done { at })
            }
            _ => self.requeue(position, delivery, position.ms.min(at))?,
        }
        Ok(())
    }
}
