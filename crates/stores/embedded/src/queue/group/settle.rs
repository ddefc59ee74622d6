//! Ack, nack, snooze and extend.

use std::vec;

use laterq_core::{DeadReason, Now, Settled, Settlement};

use super::GroupOp;
use super::delivery::{DeliveryRecord, ErrorText, Wait};
use super::errors::error_for;
use crate::fault::Result;
use crate::queue::rows::{Area, Position};
use crate::queue::token;

impl GroupOp<'_> {
    /// Settles the next receipts, and says whether they were the last.
    pub fn settle(
        &mut self,
        receipts: &mut vec::IntoIter<String>,
        settlement: &Settlement,
        settled: &mut Settled,
    ) -> Result<bool> {
        let text =
            if let Settlement::Nack { error, .. } = settlement { error.as_deref() } else { None };
        let (error, mut positions) = (text.map(error_for), Vec::new());
        for receipt in receipts.by_ref() {
            match self.take_by_receipt(&receipt)? {
                Some((position, mut delivery)) => {
                    if error.is_some() {
                        delivery.error.clone_from(&error);
                        positions.push(position);
                    }
                    self.apply(position, delivery, settlement)?;
                    settled.done += 1;
                }
                None => settled.stale.push(receipt),
            }
            if self.tables.is_spent() {
                break;
            }
        }
        if let (Some(text), Some(ErrorText::Shared(number)), [_, ..]) =
            (text, error, &positions[..])
        {
            self.save_error(number, text, &positions);
        }
        Ok(receipts.len() == 0)
    }

    /// Drops all that the group knows of a message that is removed by force.
    pub(in crate::queue) fn forget(&mut self, position: Position) -> Result<()> {
        let with_turn = match self.take_lease_if(position, |_| true)? {
            Some((_, delivery)) => Some(delivery),
            None => self.take_pending(position)?.filter(|it| it.0 != Wait::Parked).map(|it| it.1),
        };
        match with_turn {
            Some(mut delivery) => self.end_turn(&mut delivery),
            None => self.take_dead(position).map(drop),
        }
    }

    /// Spends the delivery's attempt: it is retried, or it was the last.
    pub(super) fn fail(
        &mut self,
        position: Position,
        delivery: DeliveryRecord,
        asked_ms: Option<i64>,
        at: Now,
    ) -> Result<()> {
        let Some(delay_ms) =
            self.group.settings.retry_delay_ms(delivery.attempt, asked_ms, fastrand::f64())
        else {
            return self.give_up(position, delivery, DeadReason::Attempts, at);
        };
        self.defer(position, delivery, Wait::Retry { at: at.after(delay_ms) });
        Ok(())
    }

    /// Takes the delivery that a good receipt names, whether or not its lease has ended.
    fn take_by_receipt(&mut self, receipt: &str) -> Result<Option<(Position, DeliveryRecord)>> {
        let Some((position, nonce)) = token::parse_receipt(receipt) else { return Ok(None) };
        let delivery = match self.take_lease_if(position, |it| it.nonce == Some(nonce))? {
            Some((_, delivery)) => Some(delivery),
            None => self.pending(position)?.filter(|it| it.1.nonce == Some(nonce)).map(
                |(wait, delivery)| {
                    self.undefer(position, &delivery, wait);
                    delivery
                },
            ),
        };
        Ok(delivery
            .map(|delivery| (position, DeliveryRecord { repeats_attempt: false, ..delivery })))
    }

    fn apply(
        &mut self,
        position: Position,
        mut delivery: DeliveryRecord,
        settlement: &Settlement,
    ) -> Result<()> {
        let nonce = delivery.nonce.take();
        match settlement {
            Settlement::Ack => {
                self.end_turn(&mut delivery)?;
                if delivery.is_deferred {
                    self.defer(position, delivery, Wait::Done { at: self.now.millis() });
                }
            }
            Settlement::Nack { delay_ms, dead, .. } => {
                if *dead {
                    return self.give_up(position, delivery, DeadReason::Rejected, self.now);
                }
                self.fail(position, delivery, *delay_ms, self.now)?;
            }
            Settlement::Snooze { delay_ms } => {
                let delivery = DeliveryRecord { repeats_attempt: true, ..delivery };
                self.defer(position, delivery, Wait::Retry { at: self.now.after(*delay_ms) });
            }
            Settlement::Extend { lease_ms } => {
                let until = self.now.after(lease_ms.unwrap_or(self.group.settings.lease_ms));
                self.lease(position, DeliveryRecord { nonce, ..delivery }, until);
                self.wake_by(until);
            }
        }
        Ok(())
    }

    fn give_up(
        &mut self,
        position: Position,
        delivery: DeliveryRecord,
        reason: DeadReason,
        at: Now,
    ) -> Result<()> {
        let record = self.timeline.read_head(self.tables, Area::Timeline.at(position))?;
        self.make_dead(&record, delivery, reason, at.millis())
    }
}
