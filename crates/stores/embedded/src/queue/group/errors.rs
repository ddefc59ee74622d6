//! Long errors. A nack stores its text once, with the positions of the messages that it is for.
//!
//! Nothing deletes such a row. A merge drops it once none of those messages refers to it.

use super::delivery::{DeliveryRecord, ErrorText, Wait};
use super::owners::Owners;
use super::{Group, GroupOp};
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::queue::rows::{Position, Table};
use crate::tree::{Effect, Key, Tree};

/// Up to this length, a copy for each message costs less than the look-ups.
const LONGEST_OWN_BYTES: usize = 1024;

/// What the delivery records of one step will hold of a nack's error.
pub(super) fn error_for(text: &str) -> ErrorText {
    if text.len() > LONGEST_OWN_BYTES {
        ErrorText::Shared(fastrand::u64(..))
    } else {
        ErrorText::Own(text.to_owned())
    }
}

impl GroupOp<'_> {
    pub(super) fn save_error(&mut self, number: u64, text: &str, positions: &[Position]) {
        self.tables.put(self.error_row(number), Effect::INSERT, |out| {
            out.put_bytes(text.as_bytes());
            positions.iter().for_each(|position| position.encode(out));
        });
    }

    /// A shared text is gone if its message has outlived its retention, or after a salvage.
    pub(super) fn read_error(&self, error: Option<ErrorText>) -> Result<Option<String>> {
        match error {
            None => Ok(None),
            Some(ErrorText::Own(text)) => Ok(Some(text)),
            Some(ErrorText::Shared(number)) => {
                self.tables.get(self.error_row(number), |reader| Ok(reader.text()?.to_owned()))
            }
        }
    }

    fn error_row(&self, number: u64) -> Key {
        Table::Errors.key(self.group.id, number, 0, 0)
    }
}

/// Whether a message refers to an error's row in `state`, which may be any snapshot that has the
/// row: only the commit that writes the row adds references to it.
pub(in crate::queue) fn needs_error(
    state: &Tree,
    topic: u64,
    groups: &[Owners],
    row: Key,
    reader: &mut Reader,
    holds: impl Fn(Wait) -> bool,
) -> Result<bool> {
    let (group, error) = (Table::owner(row), Some(ErrorText::Shared(row.1)));
    let generation = state.get(Group::progress_row(topic, group), |value| Reader(value).uint())?;
    // After a seek that the snapshot lacks, a merge may have dropped the references that it had.
    let is_live = |stored: &u64| groups.iter().any(|it| it.generation == *stored);
    let Some(generation) = generation.filter(is_live) else { return Ok(true) };
    reader.bytes()?;
    while !reader.0.is_empty() {
        let position = Position::decode(reader)?;
        for (table, owner) in
            [(Table::Pending, generation), (Table::Leased, generation), (Table::Dead, group)]
        {
            let refers = state.get(table.at(owner, position), |value| {
                let (wait, delivery) = DeliveryRecord::decode_in(table, &mut Reader(value))?;
                Ok(wait.is_none_or(&holds) && delivery.error == error)
            })?;
            if refers == Some(true) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
