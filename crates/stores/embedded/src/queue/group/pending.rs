//! Pending deliveries, and the queue of retries by time. Both are on disk, so any number may wait.

use std::ops::Range;

use laterq_core::Millis;

use super::GroupOp;
use super::delivery::{DeliveryRecord, Wait};
use crate::codec::Reader;
use crate::fault::{Fault, Result};
use crate::queue::STEP_ROWS;
use crate::queue::rows::{Position, Table};
use crate::tree::{Effect, Key};

pub(super) const NO_RETRY: (Millis, Position) = (Millis::MAX, Position::START);

impl GroupOp<'_> {
    pub(super) fn defer(&mut self, position: Position, delivery: DeliveryRecord, wait: Wait) {
        let delivery = DeliveryRecord { is_deferred: true, since: self.now.millis(), ..delivery };
        self.put_pending(position, &delivery, wait);
    }

    /// Like [`GroupOp::defer`], for a wait that has begun already.
    pub(super) fn put_pending(
        &mut self,
        position: Position,
        delivery: &DeliveryRecord,
        wait: Wait,
    ) {
        self.tables.put(
            Table::Pending.at(self.group.generation, position),
            Effect::INSERT,
            |out| {
                wait.encode(out);
                delivery.encode(out);
            },
        );
        if let Some(row) = self.queue_row(position, delivery, wait) {
            self.tables.put(row, Effect::INSERT, |_| {});
        }
        if let Wait::Retry { at } = wait {
            self.group.retries_from = self.group.retries_from.min((at, position));
            self.wake_by(at);
        }
    }

    pub(super) fn pending(&self, position: Position) -> Result<Option<(Wait, DeliveryRecord)>> {
        self.tables.get(Table::Pending.at(self.group.generation, position), decode)
    }

    /// Removes what [`GroupOp::pending`] found.
    pub(super) fn undefer(
        &mut self,
        position: Position,
        delivery: &DeliveryRecord,
        wait: Wait,
    ) -> Result<()> {
        self.tables.remove(Table::Pending.at(self.group.generation, position));
        if let Some(row) = self.queue_row(position, delivery, wait) {
            self.tables.remove(row);
        }
        if let Wait::Lined { at, line } = wait {
            self.leave_line(delivery.lane.ok_or_else(Fault::malformed)?, line, (at, position))?;
        }
        Ok(())
    }

    pub(super) fn take_pending(
        &mut self,
        position: Position,
    ) -> Result<Option<(Wait, DeliveryRecord)>> {
        let pending = self.pending(position)?;
        if let Some((wait, delivery)) = &pending {
            self.undefer(position, delivery, *wait)?;
        }
        Ok(pending)
    }

    /// The rows of the retries from the first up to the time `until`, exclusive.
    pub(super) fn retries_before(&self, until: Millis) -> Range<Key> {
        self.retry_row(self.group.retries_from)..self.retry_row((until, Position::START))
    }

    pub(super) fn retry_row(&self, (at, position): (Millis, Position)) -> Key {
        Table::Retries.under(self.group.generation, at as u64, position)
    }

    /// The time of the first retry, or an earlier one if many deleted rows lie before it.
    pub(super) fn first_retry(&mut self) -> Result<Option<Millis>> {
        let first = self.tables.state().first(self.retries_before(Millis::MAX), STEP_ROWS)?;
        self.group.retries_from = first.map_or(NO_RETRY, retry_of);
        Ok(first.map(|row| retry_of(row).0))
    }

    fn queue_row(&self, position: Position, delivery: &DeliveryRecord, wait: Wait) -> Option<Key> {
        match wait {
            Wait::Retry { at } => Some(self.retry_row((at, position))),
            Wait::Parked => {
                Some(Table::Parked.under(self.group.generation, delivery.key_hash?, position))
            }
            Wait::Lined { at, .. } => Some(self.lined_by_time_row((at, position))),
            Wait::Done { .. } => None,
        }
    }
}

pub(super) fn retry_of(row: Key) -> (Millis, Position) {
    (row.1 as Millis, Position::under(row))
}

fn decode(reader: &mut Reader) -> Result<(Wait, DeliveryRecord)> {
    Ok((Wait::decode(reader)?, DeliveryRecord::decode(reader)?))
}
