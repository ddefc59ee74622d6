//! Checkpoints: named state that is saved in one commit with the changes that it stands for.

use bytes::Bytes;
use laterq_core::{Applied, Checkpoint, Error, Published};

use super::publish_one::Answer;
use super::rows::Table;
use super::{Batch, Outcome, TopicOp};
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::tree::{Effect, Key};

impl TopicOp<'_> {
    pub fn checkpoint(&self, name: &str) -> Result<Checkpoint> {
        let stored =
            self.tables.get(self.named_row(Table::Checkpoints, name), decode_checkpoint)?;
        Ok(stored.unwrap_or_default().1)
    }

    /// `None` means that another step is needed.
    pub fn save_checkpoint(
        &mut self,
        name: &str,
        checkpoint: &Checkpoint,
        batch: &mut Batch,
    ) -> Outcome<Option<Applied>> {
        if self.checkpoint(name)?.revision != checkpoint.revision {
            return Err(Error::stale().into());
        }
        if !self.prepare(batch)? {
            return Ok(None);
        }
        let published =
            self.apply(batch)?.into_iter().map(Answer::published).filter(Published::is_new).count()
                as u64;
        self.put_checkpoint(name, checkpoint.revision + 1, &checkpoint.state);
        Ok(Some(Applied { published, cancelled: batch.cancelled }))
    }

    pub(super) fn put_checkpoint(&mut self, name: &str, revision: u64, state: &[u8]) {
        self.tables.put(self.named_row(Table::Checkpoints, name), Effect::UPDATE, |out| {
            out.put_bytes(name.as_bytes());
            out.put_uint(revision);
            out.extend_from_slice(state);
        });
    }

    /// For tables whose rows are found by a name, with which their values begin.
    pub(super) fn named_row(&self, table: Table, name: &str) -> Key {
        let hash = self.common.hashing.name(name);
        table.key(self.topic.timeline.id, hash.0, hash.1, 0)
    }
}

/// With its name.
pub(super) fn decode_checkpoint(reader: &mut Reader) -> Result<(String, Checkpoint)> {
    let (name, revision) = (reader.text()?.to_owned(), reader.uint()?);
    Ok((name, Checkpoint { revision, state: Bytes::copy_from_slice(reader.0) }))
}
