//! Delivery records keep their messages below the floor, so that one dead letter pins nothing else.

use laterq_core::Millis;

use super::{GroupOp, Wait};
use crate::codec::Reader;
use crate::fault::Result;
use crate::queue::rows::{Position, Table, has_row};
use crate::tree::Tree;

/// The owners of a group's rows.
#[derive(Clone, Copy)]
pub(in crate::queue) struct Owners {
    pub group: u64,
    pub generation: u64,
    /// The generation from which a seek is still taking deliveries over.
    pub earlier_generation: Option<u64>,
    pub lease_ends: Option<u64>,
}

impl Owners {
    pub fn all(self) -> impl Iterator<Item = u64> {
        self.generations().chain([self.group]).chain(self.lease_ends)
    }

    pub fn generations(self) -> impl Iterator<Item = u64> {
        [self.generation].into_iter().chain(self.earlier_generation)
    }

    /// Those that hold delivery records.
    pub fn tables(self) -> impl Iterator<Item = (Table, u64)> {
        let of_generation =
            |generation| [(Table::Leased, generation), (Table::Pending, generation)];
        self.generations().flat_map(of_generation).chain([(Table::Dead, self.group)])
    }

    pub fn holds(
        self,
        state: &Tree,
        position: Position,
        retention_ms: i64,
        now: Millis,
    ) -> Result<bool> {
        for (table, owner) in self.tables() {
            let holds = state.get(table.at(owner, position), |value| {
                Ok(table != Table::Pending
                    || Wait::decode(&mut Reader(value))?.holds(retention_ms, now))
            })?;
            if holds == Some(true) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl GroupOp<'_> {
    pub(super) fn has_delivery(&self, position: Position) -> Result<bool> {
        for (table, owner) in self.group.owners().tables() {
            if has_row(self.tables.state(), table.at(owner, position))? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
