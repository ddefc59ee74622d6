//! Ack, nack, snooze and extend.

use std::vec;

use laterq_core::{DeadReason, Event, EventKind, Millis, Now, Settled, Settlement, event_error};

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
        by: Option<&str>,
        settled: &mut Settled,
    ) -> Result<bool> {
        let text =
            if let Settlement::Nack { error, .. } = settlement { error.as_deref() } else { None };
        let (error, mut positions, mut plain_acks) = (text.map(error_for), Vec::new(), Vec::new());
        let began_after = self.earliest_beginning(settlement);
        for receipt in receipts.by_ref() {
            match self.take_by_receipt(&receipt, began_after)? {
                Some((position, mut delivery)) => {
                    if error.is_some() {
                        delivery.error.clone_from(&error);
                        positions.push(position);
                    }
                    if delivery.ordinal > 0 && matches!(settlement, Settlement::Ack) {
                        plain_acks.push((delivery.ordinal, position));
                    } else if let Some(event) = event_for(settlement, self.now.millis(), by) {
                        self.record_end(position, &mut delivery, event)?;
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
        self.record_acks(plain_acks, by);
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
            None => self.take_dead(position).and_then(|_| self.forget_sorted(position)),
        }
    }

    pub(super) fn finish(
        &mut self,
        position: Position,
        mut delivery: DeliveryRecord,
    ) -> Result<()> {
        self.end_turn(&mut delivery)?;
        if delivery.is_deferred {
            self.defer(position, delivery, Wait::Done { at: self.now.millis() });
        }
        Ok(())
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

    /// The receipt of a delivery that began no later than this is stale for the settlement.
    fn earliest_beginning(&self, settlement: &Settlement) -> Option<Millis> {
        match settlement {
            Settlement::Extend { .. } => {
                self.group.settings.timeout_ms.map(|ms| self.now.millis().saturating_sub(ms))
            }
            _ => None,
        }
    }

    /// Takes the delivery that a good receipt names, whether or not its lease has ended.
    fn take_by_receipt(
        &mut self,
        receipt: &str,
        began_after: Option<Millis>,
    ) -> Result<Option<(Position, DeliveryRecord)>> {
        let Some((position, nonce)) = token::parse_receipt(receipt) else { return Ok(None) };
        let is_good =
            |it: &DeliveryRecord| it.nonce == Some(nonce) && Some(it.began_at) > began_after;
        let delivery = if let Some((_, delivery)) = self.take_lease_if(position, is_good)? {
            Some(delivery)
        } else if let Some((wait, delivery)) = self.pending(position)?.filter(|it| is_good(&it.1)) {
            self.undefer(position, &delivery, wait)?;
            Some(delivery)
        } else {
            None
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
            Settlement::Ack => self.finish(position, delivery)?,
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
                let asked = self.now.after(lease_ms.unwrap_or(self.group.settings.lease_ms));
                let until = self.group.settings.lease_end(delivery.began_at, asked);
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

fn event_for(settlement: &Settlement, at: Millis, by: Option<&str>) -> Option<Event> {
    let (kind, error) = match settlement {
        Settlement::Ack => (EventKind::Acked, None),
        Settlement::Nack { error, .. } => (EventKind::Nacked, error.as_deref()),
        Settlement::Snooze { .. } => (EventKind::Snoozed, None),
        Settlement::Extend { .. } => return None,
    };
    Some(Event { error: error.map(|it| event_error(it).to_owned()), ..Event::new(kind, at, by) })
}
