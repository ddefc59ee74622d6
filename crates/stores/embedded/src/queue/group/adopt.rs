//! Taking over the tickets of a damaged store.

use super::GroupOp;
use super::ticket::{Ticket, Wait};
use crate::codec::Reader;
use crate::fault::Result;
use crate::queue::rows::{Lane, Position, Table};
use crate::tree::Effect;

impl GroupOp<'_> {
    /// Keeps the first ticket for each message that exists, if this is the group `name`.
    pub(in crate::queue) fn adopt_ticket(
        &mut self,
        name: &str,
        table: Table,
        position: Position,
        reader: &mut Reader,
    ) -> Result<()> {
        if self.group.name != name || self.has_ticket(position)? {
            return Ok(());
        }
        let Some(record) = self.line.try_read(self.tables, Lane::Line.at(position))? else {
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
        let wait = (table == Table::Pending).then(|| Wait::decode(reader)).transpose()?;
        let mut ticket = Ticket { key_hash: None, nonce: None, ..Ticket::decode(reader)? };
        ticket.repeats_attempt |= table == Table::Leased;
        let at = match wait {
            Some(done @ Wait::Done { .. }) => {
                self.defer(position, ticket, done);
                return Ok(());
            }
            Some(Wait::Retry { at }) => at,
            Some(Wait::Blocked) | None => self.now.millis(),
        };
        self.requeue(&record.message, position, ticket, at)
    }
}
