//! Taking over the deliveries of a damaged store.

use super::GroupOp;
use super::delivery::{DeliveryRecord, Wait};
use crate::codec::Reader;
use crate::fault::Result;
use crate::queue::rows::{Area, Position, Table};
use crate::tree::Effect;

impl GroupOp<'_> {
    /// Keeps the first delivery for each message that exists, if this is the group `name`.
    pub(in crate::queue) fn adopt_delivery(
        &mut self,
        name: &str,
        table: Table,
        position: Position,
        reader: &mut Reader,
    ) -> Result<()> {
        if self.group.name != name || self.has_delivery(position)? {
            return Ok(());
        }
        let Some(record) = self.timeline.try_read(self.tables, Area::Timeline.at(position))? else {
            return Ok(());
        };
        // A cursor from before the damage may not have come this far.
        self.group.replay_until = self.group.replay_until.max(position.successor());
        self.group.forget_saved();
        if table == Table::Dead {
            let row = table.at(self.group.id, position);
            self.tables.put(row, Effect::INSERT, |out| out.extend_from_slice(reader.0));
            return Ok(());
        }
        let (wait, delivery) = DeliveryRecord::decode_in(table, reader)?;
        let mut delivery = DeliveryRecord { key_hash: None, nonce: None, ..delivery };
        delivery.repeats_attempt |= table == Table::Leased;
        let at = match wait {
            Some(done @ Wait::Done { .. }) => {
                self.defer(position, delivery, done);
                return Ok(());
            }
            Some(Wait::Retry { at }) => at,
            Some(Wait::Parked) | None => self.now.millis(),
        };
        self.requeue(&record.message, position, delivery, at)
    }
}
