//! Pause, resume and seek.

use laterq_core::{GroupInfo, Start, Steer};

use super::leases::Leases;
use super::pending::NO_RETRY;
use super::ticket::{Ticket, Wait};
use super::{GroupOp, start_position};
use crate::fault::Result;
use crate::queue::catalog::save_group;
use crate::queue::rows::{Lane, Position, Table};

impl GroupOp<'_> {
    pub fn steer(&mut self, steer: Steer) -> Result<GroupInfo> {
        match steer {
            Steer::Seek(start) => self.seek(start)?,
            Steer::Pause | Steer::Resume => {
                self.group.paused = steer == Steer::Pause;
                save_group(self.tables, self.line.id, self.group);
            }
        }
        self.wake_by(self.now.millis());
        self.info()
    }

    /// Starts a new pass, which drops any number of leases and retries at once.
    fn seek(&mut self, start: Start) -> Result<()> {
        let held = self.held_below_floor()?;
        let cursor = start_position(self.line, &self.common.counters, start);
        let group = &mut *self.group;
        group.pass = self.common.counters.next_owner(self.tables);
        group.replay_until = group.replay_until.max(group.cursor);
        (group.cursor, group.finished, group.saved_cursor) = (cursor, cursor, None);
        (group.leases, group.retries_from) = (Leases::default(), NO_RETRY);
        group.save_progress(self.tables, self.line.id);

        // The cursor cannot go below the floor, so what only a ticket kept there gets a new one.
        let now = self.now.millis();
        for position in held {
            let is_replayed = match start {
                Start::Earliest => true,
                Start::Now => false,
                Start::At(at) => position.ms >= at,
            };
            let Some(record) = self.line.try_read(self.tables, Lane::Line.at(position))? else {
                continue;
            };
            if is_replayed {
                self.requeue(&record.message, position, Ticket::default(), position.ms.min(now))?;
            } else {
                self.defer(position, Ticket::default(), Wait::Done { at: now });
            }
        }
        Ok(())
    }

    fn held_below_floor(&self) -> Result<Vec<Position>> {
        let (state, holder) = (self.tables.state(), self.group.holder());
        let mut held = Vec::new();
        for table in [Table::Leased, Table::Pending] {
            state.visit_all(
                table.between(holder.pass, Position::START..self.line.floor),
                |row, _| {
                    let (position, retention_ms) =
                        (Position::of(row), self.line.settings.retention_ms);
                    held.extend(
                        holder
                            .holds(state, position, retention_ms, self.now.millis())?
                            .then_some(position),
                    );
                    Ok(())
                },
            )?;
        }
        held.sort();
        Ok(held)
    }
}
