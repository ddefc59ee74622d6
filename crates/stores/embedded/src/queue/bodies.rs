//! Large bodies. Each has a row of its own, so that a scan, a cancel or a lease does not read it.

use bytes::Bytes;
use laterq_core::Delivery;

use super::record::Record;
use super::rows::Area;
use crate::fault::{Fault, Result};
use crate::tables::Tables;
use crate::tree::{Key, Tree};

const LARGE_BODY_BYTES: usize = 16 << 10;

/// The large bodies of a receive, which are read from a snapshot once the lock is free.
pub(crate) struct UnreadBodies {
    /// Each with the index of its delivery, and its length.
    rows: Vec<(usize, Key, u32)>,
    snapshot: Tree,
}

impl UnreadBodies {
    /// Fills in those that only the lock protects, and returns the others.
    pub(super) fn of(
        tables: &Tables,
        mut rows: Vec<(usize, Key, u32)>,
        deliveries: &mut [Delivery],
    ) -> Option<Self> {
        if rows.is_empty() {
            return None;
        }
        let (active, snapshot) = tables.messages().split();
        rows.retain(|(index, row, _)| {
            let Some(entry) = active.get(*row) else { return true };
            deliveries[*index].message.content.body.bytes = Bytes::copy_from_slice(entry.value);
            false
        });
        Some(Self { rows, snapshot })
    }

    pub fn bytes(&self) -> usize {
        self.rows.iter().map(|(_, _, length)| *length as usize).sum()
    }

    pub fn read_into(self, deliveries: &mut [Delivery]) -> Result<()> {
        for (index, row, length) in self.rows {
            let body = read(&self.snapshot, row, length)?.ok_or_else(missing)?;
            deliveries[index].message.content.body.bytes = body;
        }
        Ok(())
    }
}

impl Tables {
    /// A longer body is large. So is one that would take much of a small memtable.
    pub(super) fn large_body_bytes(&self) -> usize {
        LARGE_BODY_BYTES.min(self.memtable_bytes() / 8)
    }

    /// Completes a record of this topic, unless it is that of a cancelled message.
    pub(super) fn with_body(&self, topic: u64, record: Record) -> Result<Record> {
        self.try_with_body(topic, record)?.ok_or_else(missing)
    }

    /// `None` if the body has been lost, which only a salvage expects.
    pub(super) fn try_with_body(&self, topic: u64, mut record: Record) -> Result<Option<Record>> {
        if let Some(length) = record.large_body.filter(|_| record.location.area != Area::Cancelled)
        {
            self.charge_read(length as usize / 4);
            let row = record.location.body_row(topic);
            let Some(body) = read(self.messages(), row, length)? else { return Ok(None) };
            record.message.content.body.bytes = body;
        }
        Ok(Some(record))
    }
}

/// A merge empties a body that a newer run deletes.
fn read(messages: &Tree, row: Key, length: u32) -> Result<Option<Bytes>> {
    let body = messages.get(row, |body| Ok(Bytes::copy_from_slice(body)))?;
    Ok(body.filter(|body| body.len() == length as usize))
}

fn missing() -> Fault {
    Fault::new("the data folder lacks the body of a message that it holds")
}
