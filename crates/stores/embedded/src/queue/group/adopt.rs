//! Taking over the deliveries of a damaged store.

use super::GroupOp;
use super::delivery::{DeliveryRecord, Wait};
use crate::codec::Reader;
use crate::fault::Result;
use crate::queue::rows::{Area, Position, Table};
use crate::tree::{Effect, Key};

impl GroupOp<'_> {
    /// Keeps the first delivery for each message that exists, if this is the group `name`.
    pub(in crate::queue) fn adopt_delivery(
        &mut self,
        name: &str,
        table: Table,
        position: Position,
        reader: &mut Reader,
    ) -> Result<()> {
        if !self.adopts(name, position)? {
            return Ok(());
        }
        if table == Table::Dead {
            let row = table.at(self.group.id, position);
            self.tables.put(row, Effect::INSERT, |out| out.extend_from_slice(reader.0));
            return Ok(());
        }
        let (wait, delivery) = DeliveryRecord::decode_in(table, reader)?;
        let mut delivery = DeliveryRecord { key_hash: None, nonce: None, lane: None, ..delivery };
        delivery.repeats_attempt |= table == Table::Leased;
        let at = match wait {
            Some(done @ Wait::Done { .. }) => {
                self.defer(position, delivery, done);
                return Ok(());
            }
            Some(Wait::Retry { at } | Wait::Lined { at, .. }) => at,
            Some(Wait::Parked) | None => self.now.millis(),
        };
        self.requeue(position, delivery, at)
    }

    /// Like [`GroupOp::adopt_delivery`], for a message that was in a lane.
    pub(in crate::queue) fn adopt_sorted(&mut self, name: &str, position: Position) -> Result<()> {
        if self.adopts(name, position)? {
            self.requeue(position, DeliveryRecord::default(), position.ms.min(self.now.millis()))?;
        }
        Ok(())
    }

    /// Copies a row that tells of the past, if it is this group's.
    pub(in crate::queue) fn adopt_history(&mut self, row: Key, value: &[u8]) {
        let is_stretch = Table::Stretches.holds(row);
        if Table::owner(row) != self.group.id || is_stretch && Position::of(row) > self.group.cursor
        {
            return;
        }
        self.tables.put(row, Effect::UPDATE, |out| out.extend_from_slice(value));
        if !is_stretch {
            self.expect_record(Position::of(row));
        }
    }

    fn adopts(&mut self, name: &str, position: Position) -> Result<bool> {
        let adopts = self.group.name == name
            && !self.has_delivery(position)?
            && self.timeline.try_read(self.tables, Area::Timeline.at(position))?.is_some();
        if adopts {
            self.expect_record(position);
        }
        Ok(adopts)
    }

    /// Notes a message that has rows of the group, though the cursor may not have come to it.
    pub(super) fn expect_record(&mut self, position: Position) {
        self.group.replay_until = self.group.replay_until.max(position.successor());
        self.group.forget_saved();
    }
}
