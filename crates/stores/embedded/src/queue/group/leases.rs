//! Leases: in memory for speed, and in a table that nobody waits on, so that a restart finds them.

use std::collections::{BTreeMap, BTreeSet};

use laterq_core::{LEASE_ENDED, MAX_LEASES_PER_GROUP, Millis};

use super::GroupOp;
use super::ticket::{Ticket, Wait};
use crate::codec::Reader;
use crate::fault::Result;
use crate::queue::STEP_ROWS;
use crate::queue::rows::{Position, Table};
use crate::tree::Effect;

#[derive(Default)]
pub(super) struct Leases {
    by_position: BTreeMap<Position, (Millis, Ticket)>,
    by_end: BTreeSet<(Millis, Position)>,
}

impl Leases {
    pub fn len(&self) -> usize {
        self.by_position.len()
    }

    pub fn get(&self, position: Position) -> Option<&Ticket> {
        self.by_position.get(&position).map(|(_, ticket)| ticket)
    }

    pub fn first_end(&self) -> Option<Millis> {
        self.by_end.first().map(|(until, _)| *until)
    }

    /// With their ends.
    pub fn begun_after(&self, at: Millis) -> Vec<(Position, Millis)> {
        let later = self.by_position.iter().filter(|(_, (_, ticket))| ticket.since > at);
        later.map(|(position, (until, _))| (*position, *until)).collect()
    }

    pub fn first_undeferred(&self, from: Position) -> Option<Position> {
        let mut leases = self.by_position.range(from..);
        leases.find(|(_, (_, ticket))| !ticket.is_deferred).map(|(position, _)| *position)
    }
}

impl GroupOp<'_> {
    pub(super) fn lease(&mut self, position: Position, ticket: Ticket, until: Millis) {
        let ticket = Ticket { since: self.now.millis(), ..ticket };
        self.group.latest = self.group.latest.max(ticket.since);
        let row = Table::Leased.at(self.group.pass, position);
        self.tables.put(row, Effect::INSERT, |out| ticket.encode(out));
        self.group.leases.by_position.insert(position, (until, ticket));
        self.group.leases.by_end.insert((until, position));
    }

    pub(super) fn take_lease(&mut self, position: Position) -> Option<Ticket> {
        if self.group.leases.len() >= MAX_LEASES_PER_GROUP {
            self.wake_by(self.now.millis());
        }
        let (until, ticket) = self.group.leases.by_position.remove(&position)?;
        self.group.leases.by_end.remove(&(until, position));
        self.tables.remove(Table::Leased.at(self.group.pass, position));
        Some(ticket)
    }

    /// Nacks the leases that have run out, and says whether that was all of them.
    pub(in crate::queue) fn end_leases(&mut self) -> Result<bool> {
        for _ in 0..STEP_ROWS / 4 {
            let ended = self.group.leases.by_end.first().filter(|it| it.0 <= self.now.millis());
            let Some(&(until, position)) = ended else { return Ok(true) };
            if let Some(ticket) = self.take_lease(position) {
                let ticket = Ticket { error: Some(LEASE_ENDED.to_owned()), ..ticket };
                self.fail(position, ticket, None, laterq_core::Now::from_millis(until))?;
            }
        }
        Ok(false)
    }

    /// After a restart, makes what was leased ready again. Its receipts stay good meanwhile.
    pub(in crate::queue) fn return_leases(&mut self) -> Result<()> {
        let mut leased = Vec::new();
        self.tables.state().visit_all(Table::Leased.all(self.group.pass), |row, value| {
            Ticket::decode(&mut Reader(value)).map(|ticket| leased.push((row, ticket)))
        })?;
        for (row, ticket) in leased {
            self.tables.remove(row);
            let ticket = Ticket { repeats_attempt: true, ..ticket };
            self.defer(Position::of(row), ticket, Wait::Retry { at: self.now.millis() });
        }
        Ok(())
    }
}
