//! How much one step may do, so that other requests get their turn within milliseconds.
//!
//! Work is counted in bytes written. Reads are charged at about what they cost beside that.

use std::ops::Range;

use super::rows::tree_of;
use crate::codec::Reader;
use crate::fault::Result;
use crate::tables::Tables;
use crate::tree::Key;

/// One scan passes at most about this many rows.
pub(super) const STEP_ROWS: usize = 4096;
/// One step starts no further entry after this much work.
pub(super) const STEP_BYTES: usize = 1 << 20;
/// A key with up to this many messages is changed in one step...
pub(super) const KEY_ROWS: usize = 2000;
/// ...if that is no more work than this, which moving 4 MiB of messages never is.
pub(super) const KEY_BYTES: usize = 10 << 20;

/// The cost of finding one row.
pub(super) const LOOKUP_COST: usize = 256;
/// The cost of finding a message whose block no neighbour has read.
pub(super) const BLOCK_COST: usize = 8 << 10;
/// The cost of going on to the next row.
pub(super) const SCAN_COST: usize = 64;

/// Copies of some rows, and where their range goes on.
pub(super) type Rows = (Vec<(Key, Vec<u8>)>, Option<Key>);

impl Tables {
    /// Reads one row, and charges the step for it.
    pub(super) fn get<T>(
        &self,
        key: Key,
        decode: impl FnOnce(&mut Reader) -> Result<T>,
    ) -> Result<Option<T>> {
        self.charge_read(LOOKUP_COST);
        self.tree(tree_of(key)).get(key, |value| {
            self.charge_read(value.len() / 4);
            decode(&mut Reader(value))
        })
    }

    /// What the open step has done.
    pub(super) fn work(&self) -> usize {
        self.uncommitted_bytes() + self.read_cost()
    }

    pub(super) fn is_spent(&self) -> bool {
        self.work() >= STEP_BYTES
    }

    /// As many rows as one step may change. A step that is spent learns only whether there are any.
    pub(super) fn rows_for_step(&self, range: Range<Key>) -> Result<Rows> {
        let (tree, mut rows) = (self.tree(tree_of(range.start)), Vec::new());
        if self.is_spent() {
            return Ok((rows, tree.first(range, 0)?));
        }
        let rest = tree.visit(range, STEP_ROWS / 4, |row, value| {
            rows.push((row, value.to_vec()));
            Ok(true)
        })?;
        self.charge_read(LOOKUP_COST);
        Ok((rows, rest))
    }
}
