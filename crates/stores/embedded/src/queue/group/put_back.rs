//! A clock that is put back: waits that began while it was ahead start again from now.
//!
//! Otherwise a retry made during a jump of a month would wait a month, and block its key as long.

use laterq_core::{CLOCK_SLACK_MS, Millis};

use super::GroupOp;
use super::pending::retry_of;
use super::ticket::{Ticket, Wait};
use crate::fault::Result;
use crate::queue::STEP_ROWS;

impl GroupOp<'_> {
    /// Takes one step, and says whether the group is in line with the clock.
    pub(in crate::queue) fn follow_clock(&mut self) -> Result<bool> {
        let now = self.now.millis();
        if now.saturating_add(CLOCK_SLACK_MS) < self.group.latest {
            for (position, until) in self.group.leases.begun_after(now) {
                if let Some(ticket) = self.take_lease(position) {
                    let until = restarted(&ticket, until, now);
                    self.lease(position, ticket, until);
                    self.wake_by(until);
                }
            }
            self.group.restart_from = Some(self.retries_before(Millis::MAX).start);
            self.group.latest = now;
        }
        self.group.latest = self.group.latest.max(now);

        let Some(from) = self.group.restart_from else { return Ok(true) };
        let (rows, mut retries) = (from..self.retries_before(Millis::MAX).end, Vec::new());
        self.group.restart_from = self.tables.state().visit(rows, STEP_ROWS / 4, |row, _| {
            retries.push(retry_of(row));
            Ok(true)
        })?;
        for (at, position) in retries {
            if let Some((wait, ticket)) = self.pending(position)?.filter(|it| it.1.since > now) {
                self.undefer(position, &ticket, wait);
                let at = restarted(&ticket, at, now);
                self.defer(position, ticket, Wait::Retry { at });
            }
        }
        Ok(self.group.restart_from.is_none())
    }
}

fn restarted(ticket: &Ticket, end: Millis, now: Millis) -> Millis {
    now.saturating_add(end.saturating_sub(ticket.since).max(0))
}
