//! Pause, resume and seek.

use laterq_core::{GroupInfo, Start, Steer};

use super::leases::Leases;
use super::pending::NO_RETRY;
use super::ticket::{Ticket, Wait};
use super::{GroupOp, start_position};
use crate::codec::Reader;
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
        (group.leases, group.retries_from, group.restart_from) =
            (Leases::default(), NO_RETRY, None);
        group.save_progress(self.tables, self.line.id);

        // The cursor cannot go below the floor, so what only a ticket kept there gets a new one.
        let now = self.now.millis();
        for (position, wait) in held {
            let is_replayed = match start {
                Start::Earliest => true,
                Start::Now => false,
                Start::At(at) => position.ms >= at,
            };
            // A merge may be dropping a finished one right now, so it can only stay finished.
            if let Some(done @ Wait::Done { .. }) = wait {
                self.defer(position, Ticket::default(), done);
            } else if is_replayed {
                let record = self.line.read(self.tables, Lane::Line.at(position))?;
                self.requeue(&record.message, position, Ticket::default(), position.ms.min(now))?;
            } else {
                self.defer(position, Ticket::default(), Wait::Done { at: now });
            }
        }
        Ok(())
    }

    /// In line order, each with what it waits for unless it is leased.
    fn held_below_floor(&self) -> Result<Vec<(Position, Option<Wait>)>> {
        let mut held = Vec::new();
        for table in [Table::Leased, Table::Pending] {
            let rows = table.between(self.group.pass, Position::START..self.line.floor);
            self.tables.state().visit_all(rows, |row, value| {
                let wait = (table == Table::Pending).then(|| Wait::decode(&mut Reader(value)));
                held.push((Position::of(row), wait.transpose()?));
                Ok(())
            })?;
        }
        let (retention_ms, now) = (self.line.settings.retention_ms, self.now.millis());
        held.retain(|(_, wait)| wait.is_none_or(|wait| wait.holds(retention_ms, now)));
        held.sort_by_key(|(position, _)| *position);
        Ok(held)
    }
}
