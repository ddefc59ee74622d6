//! A clock that is put back: waits that began while it was ahead start again from now.
//!
//! Otherwise a retry made during a jump of a month would wait a month, and block its key as long.

use laterq_core::{CLOCK_SLACK_MS, Millis};

use super::GroupOp;
use super::delivery::{DeliveryRecord, Wait};
use super::pending::retry_of;
use crate::fault::Result;
use crate::queue::rows::{Position, Table};

impl GroupOp<'_> {
    /// Takes one step, and says whether the group has caught up with the clock.
    pub(super) fn follow_clock(&mut self) -> Result<bool> {
        let (now, leases) = (self.now.millis(), Table::Leased.all(self.group.generation));
        if now.saturating_add(CLOCK_SLACK_MS) < self.group.latest {
            (self.group.restart_from, self.group.latest) = (Some(leases.start), now);
            self.group.lanes.recall_from(0);
        }
        self.group.latest = self.group.latest.max(now);
        if !self.recall_repeats()? {
            return Ok(false);
        }

        if let Some(from) = self.group.restart_from.filter(|from| leases.contains(from)) {
            let rest =
                self.each_row(from..leases.end, |op, row, _| op.restart_lease(Position::of(row)))?;
            self.group.restart_from = rest.or(Some(self.retries_before(Millis::MAX).start));
            if rest.is_some() {
                return Ok(false);
            }
        }
        if let Some(from) = self.group.restart_from {
            let rows = from..self.retries_before(Millis::MAX).end;
            self.group.restart_from =
                self.each_row(rows, |op, row, _| op.restart_retry(retry_of(row)))?;
        }
        Ok(self.group.restart_from.is_none())
    }

    fn restart_lease(&mut self, position: Position) -> Result<()> {
        let now = self.now.millis();
        if let Some((until, delivery)) = self.take_lease_if(position, |it| it.since > now)? {
            let until = restarted(&delivery, until, now);
            let began_at = delivery.began_at.min(now);
            self.lease(position, DeliveryRecord { began_at, ..delivery }, until);
            self.wake_by(until);
        }
        Ok(())
    }

    fn restart_retry(&mut self, (at, position): (Millis, Position)) -> Result<()> {
        let now = self.now.millis();
        let is_ahead = |it: &DeliveryRecord| it.since.max(it.began_at) > now;
        if let Some((wait, mut delivery)) = self.pending(position)?.filter(|it| is_ahead(&it.1)) {
            self.undefer(position, &delivery, wait)?;
            let at = if delivery.since > now { restarted(&delivery, at, now) } else { at };
            (delivery.since, delivery.began_at) =
                (delivery.since.min(now), delivery.began_at.min(now));
            self.put_pending(position, &delivery, Wait::Retry { at });
        }
        Ok(())
    }
}

fn restarted(delivery: &DeliveryRecord, end: Millis, now: Millis) -> Millis {
    now.saturating_add(end.saturating_sub(delivery.since).max(0))
}
