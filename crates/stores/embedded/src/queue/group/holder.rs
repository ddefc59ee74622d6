//! Tickets keep their messages below the floor, so that one dead letter pins nothing else.

use laterq_core::Millis;

use super::{GroupOp, Wait};
use crate::codec::Reader;
use crate::fault::Result;
use crate::queue::rows::{Position, Table, has_row};
use crate::tree::Tree;

/// The owners of a group's tickets.
#[derive(Clone, Copy)]
pub(in crate::queue) struct Holder {
    pub group: u64,
    pub pass: u64,
}

impl Holder {
    pub fn tables(self) -> [(Table, u64); 3] {
        [(Table::Leased, self.pass), (Table::Pending, self.pass), (Table::Dead, self.group)]
    }

    pub fn holds(
        self,
        state: &Tree,
        position: Position,
        retention_ms: i64,
        now: Millis,
    ) -> Result<bool> {
        let pending = Table::Pending.at(self.pass, position);
        let wait = state.get(pending, |value| Wait::decode(&mut Reader(value)))?;
        Ok(wait.is_some_and(|wait| wait.holds(retention_ms, now))
            || has_row(state, Table::Leased.at(self.pass, position))?
            || has_row(state, Table::Dead.at(self.group, position))?)
    }
}

impl GroupOp<'_> {
    pub(super) fn has_ticket(&self, position: Position) -> Result<bool> {
        for (table, owner) in self.group.holder().tables() {
            if has_row(self.tables.state(), table.at(owner, position))? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
