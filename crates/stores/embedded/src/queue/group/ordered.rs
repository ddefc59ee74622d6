//! Ordered groups: one message per key has its turn, and the others queue behind it on disk.

use laterq_core::{Message, Millis};

use super::GroupOp;
use super::ticket::{Ticket, Wait};
use crate::fault::{Fault, Result};
use crate::queue::rows::{Position, Table};
use crate::tree::{Effect, Key};

impl GroupOp<'_> {
    /// Returns the ticket if the message may go on. Otherwise it now waits for its key.
    pub(super) fn take_turn(
        &mut self,
        position: Position,
        key: Option<&str>,
        mut ticket: Ticket,
    ) -> Result<Option<Ticket>> {
        let Some(key) = key.filter(|_| self.group.settings.ordered) else {
            return Ok(Some(ticket));
        };
        let hash = self.common.hashing.key(key);
        ticket.key_hash = Some(hash);
        let Some(queue_from) = self.tables.get(self.lock_row(hash), Position::decode)? else {
            self.lock(hash, Effect::INSERT, Position::END);
            return Ok(Some(ticket));
        };
        if position < queue_from {
            self.lock(hash, Effect::UPDATE, position);
        }
        self.defer(position, ticket, Wait::Blocked);
        Ok(None)
    }

    /// Makes a message that the cursor has passed ready at `at`, or once its key's turn comes.
    pub(super) fn requeue(
        &mut self,
        message: &Message,
        position: Position,
        ticket: Ticket,
        at: Millis,
    ) -> Result<()> {
        if let Some(ticket) = self.take_turn(position, message.content.key.as_deref(), ticket)? {
            self.defer(position, ticket, Wait::Retry { at });
        }
        Ok(())
    }

    /// Passes the turn of a ticket that has ended to the next message of its key.
    pub(super) fn end_turn(&mut self, ticket: &mut Ticket) -> Result<()> {
        let Some(hash) = ticket.key_hash.take() else { return Ok(()) };
        let lock = self.tables.get(self.lock_row(hash), Position::decode)?;
        let queued = |position| Table::Blocked.under(self.group.pass, hash, position);
        let queue = queued(lock.ok_or_else(Fault::malformed)?)..queued(Position::END);
        let Some(next) = self.tables.state().first(queue, usize::MAX)?.map(Position::under) else {
            self.tables.remove(self.lock_row(hash));
            return Ok(());
        };
        let (_, ticket) = self.take_pending(next)?.ok_or_else(Fault::malformed)?;
        self.lock(hash, Effect::UPDATE, next);
        self.defer(next, ticket, Wait::Retry { at: next.ms.min(self.now.millis()) });
        Ok(())
    }

    /// A lock says where its queue starts at the earliest, which spares passing the deleted rows.
    fn lock(&mut self, hash: u64, effect: Effect, queue_from: Position) {
        self.tables.put(self.lock_row(hash), effect, |out| queue_from.encode(out));
    }

    fn lock_row(&self, hash: u64) -> Key {
        Table::Locks.key(self.group.pass, hash, 0, 0)
    }
}
