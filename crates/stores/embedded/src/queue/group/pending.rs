//! Pending tickets, and the queue of retries by time. Both are on disk, so any number may wait.

use std::ops::Range;

use laterq_core::Millis;

use super::GroupOp;
use super::ticket::{Ticket, Wait};
use crate::codec::Reader;
use crate::fault::Result;
use crate::queue::STEP_ROWS;
use crate::queue::rows::{Position, Table};
use crate::tree::{Effect, Key};

pub(super) const NO_RETRY: (Millis, Position) = (Millis::MAX, Position::START);

impl GroupOp<'_> {
    pub(super) fn defer(&mut self, position: Position, ticket: Ticket, wait: Wait) {
        let ticket = Ticket { is_deferred: true, since: self.now.millis(), ..ticket };
        self.tables.put(Table::Pending.at(self.group.pass, position), Effect::INSERT, |out| {
            wait.encode(out);
            ticket.encode(out);
        });
        if let Some(row) = self.queue_row(position, &ticket, wait) {
            self.tables.put(row, Effect::INSERT, |_| {});
        }
        if let Wait::Retry { at } = wait {
            self.group.retries_from = self.group.retries_from.min((at, position));
            self.wake_by(at);
        }
    }

    pub(super) fn pending(&self, position: Position) -> Result<Option<(Wait, Ticket)>> {
        self.tables.get(Table::Pending.at(self.group.pass, position), decode)
    }

    /// Removes what [`GroupOp::pending`] found.
    pub(super) fn undefer(&mut self, position: Position, ticket: &Ticket, wait: Wait) {
        self.tables.remove(Table::Pending.at(self.group.pass, position));
        if let Some(row) = self.queue_row(position, ticket, wait) {
            self.tables.remove(row);
        }
    }

    pub(super) fn take_pending(&mut self, position: Position) -> Result<Option<(Wait, Ticket)>> {
        let pending = self.pending(position)?;
        if let Some((wait, ticket)) = &pending {
            self.undefer(position, ticket, *wait);
        }
        Ok(pending)
    }

    /// The rows of the retries from the first up to the time `until`, exclusive.
    pub(super) fn retries_before(&self, until: Millis) -> Range<Key> {
        let (at, position) = self.group.retries_from;
        let row = |at: Millis, position| Table::Retries.under(self.group.pass, at as u64, position);
        row(at, position)..row(until, Position::START)
    }

    /// The time of the first retry, or an earlier one if many deleted rows lie before it.
    pub(super) fn first_retry(&mut self) -> Result<Option<Millis>> {
        let first = self.tables.state().first(self.retries_before(Millis::MAX), STEP_ROWS)?;
        self.group.retries_from = first.map_or(NO_RETRY, retry_of);
        Ok(first.map(|row| retry_of(row).0))
    }

    fn queue_row(&self, position: Position, ticket: &Ticket, wait: Wait) -> Option<Key> {
        match wait {
            Wait::Retry { at } => Some(Table::Retries.under(self.group.pass, at as u64, position)),
            Wait::Blocked => {
                Some(Table::Blocked.under(self.group.pass, ticket.key_hash?, position))
            }
            Wait::Done { .. } => None,
        }
    }
}

pub(super) fn retry_of(row: Key) -> (Millis, Position) {
    (row.1 as Millis, Position::under(row))
}

fn decode(reader: &mut Reader) -> Result<(Wait, Ticket)> {
    Ok((Wait::decode(reader)?, Ticket::decode(reader)?))
}
