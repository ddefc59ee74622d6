//! Ack, nack, snooze and extend.

use laterq_core::{DeadReason, Now, Settled, Settlement};

use super::GroupOp;
use super::ticket::{Ticket, Wait};
use crate::fault::Result;
use crate::queue::rows::{Lane, Position};
use crate::queue::token;

impl GroupOp<'_> {
    pub fn settle(&mut self, receipts: Vec<String>, settlement: &Settlement) -> Result<Settled> {
        let mut settled = Settled::default();
        for receipt in receipts {
            match self.redeem(&receipt)? {
                Some((position, ticket)) => {
                    self.apply(position, ticket, settlement)?;
                    settled.done += 1;
                }
                None => settled.stale.push(receipt),
            }
        }
        Ok(settled)
    }

    /// Drops all that the group knows of a message that is removed by force.
    pub(in crate::queue) fn forget(&mut self, position: Position) -> Result<()> {
        let with_turn = match self.take_lease(position) {
            Some(ticket) => Some(ticket),
            None => self.take_pending(position)?.filter(|it| it.0 != Wait::Blocked).map(|it| it.1),
        };
        match with_turn {
            Some(mut ticket) => self.end_turn(&mut ticket),
            None => self.take_dead(position).map(drop),
        }
    }

    /// Spends the ticket's attempt: it is retried, or it was the last.
    pub(super) fn fail(
        &mut self,
        position: Position,
        ticket: Ticket,
        asked_ms: Option<i64>,
        at: Now,
    ) -> Result<()> {
        let Some(delay_ms) =
            self.group.settings.retry_delay_ms(ticket.attempt, asked_ms, fastrand::f64())
        else {
            return self.give_up(position, ticket, DeadReason::Attempts, at);
        };
        self.defer(position, ticket, Wait::Retry { at: at.after(delay_ms) });
        Ok(())
    }

    /// Takes the ticket that a good receipt names, whether or not its lease has ended.
    fn redeem(&mut self, receipt: &str) -> Result<Option<(Position, Ticket)>> {
        let Some((position, nonce)) = token::parse_receipt(receipt) else { return Ok(None) };
        let ticket = match self.group.leases.get(position) {
            Some(ticket) if ticket.nonce == Some(nonce) => self.take_lease(position),
            Some(_) => None,
            None => self.pending(position)?.filter(|it| it.1.nonce == Some(nonce)).map(
                |(wait, ticket)| {
                    self.undefer(position, &ticket, wait);
                    ticket
                },
            ),
        };
        Ok(ticket.map(|ticket| (position, Ticket { repeats_attempt: false, ..ticket })))
    }

    fn apply(
        &mut self,
        position: Position,
        mut ticket: Ticket,
        settlement: &Settlement,
    ) -> Result<()> {
        let nonce = ticket.nonce.take();
        match settlement {
            Settlement::Ack => {
                self.end_turn(&mut ticket)?;
                if ticket.is_deferred {
                    self.defer(position, ticket, Wait::Done { at: self.now.millis() });
                }
            }
            Settlement::Nack { error, delay_ms, dead } => {
                ticket.error = error.clone().or(ticket.error);
                if *dead {
                    return self.give_up(position, ticket, DeadReason::Rejected, self.now);
                }
                self.fail(position, ticket, *delay_ms, self.now)?;
            }
            Settlement::Snooze { delay_ms } => {
                let ticket = Ticket { repeats_attempt: true, ..ticket };
                self.defer(position, ticket, Wait::Retry { at: self.now.after(*delay_ms) });
            }
            Settlement::Extend { lease_ms } => {
                let until = self.now.after(lease_ms.unwrap_or(self.group.settings.lease_ms));
                self.lease(position, Ticket { nonce, ..ticket }, until);
                self.wake_by(until);
            }
        }
        Ok(())
    }

    fn give_up(
        &mut self,
        position: Position,
        ticket: Ticket,
        reason: DeadReason,
        at: Now,
    ) -> Result<()> {
        let record = self.line.read(self.tables, Lane::Line.at(position))?;
        self.bury(&record, ticket, reason, at.millis())
    }
}
