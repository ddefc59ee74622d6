//! Publishing one message: the dedup window, `if_exists`, and the insert.

use laterq_core::{Millis, NewMessage, PublishOutcome, Published};

use super::record::{Head, Record};
use super::rows::{Position, Table};
use super::{TopicOp, token};
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::tree::{Effect, Key};

pub(super) struct Answer {
    id: Position,
    due_at: Millis,
    outcome: PublishOutcome,
}

impl Answer {
    pub fn published(self) -> Published {
        Published { id: token::id(self.id), due_at: self.due_at, outcome: self.outcome }
    }
}

/// The answer that a `dedup_id` first got.
pub(super) struct FirstAnswer {
    pub created_at: Millis,
    id: Position,
    due_at: Millis,
}

impl FirstAnswer {
    pub fn decode(reader: &mut Reader) -> Result<Self> {
        Ok(Self { created_at: reader.int()?, id: Position::decode(reader)?, due_at: reader.int()? })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_int(self.created_at);
        self.id.encode(out);
        out.put_int(self.due_at);
    }
}

impl TopicOp<'_> {
    /// Returns the answer, and the head if the message was stored. `keep` needs only the first twin.
    pub(super) fn publish_once<'m>(
        &mut self,
        message: &'m NewMessage,
        twins: &[Record],
    ) -> Result<(Answer, Option<Head<'m>>)> {
        let row = self.dedup_row(message);
        let earlier = row.map_or(Ok(None), |row| self.tables.get(row, FirstAnswer::decode))?;
        if let Some(&FirstAnswer { id, due_at, .. }) =
            earlier.as_ref().filter(|it| self.is_in_window(it))
        {
            return Ok((Answer { id, due_at, outcome: PublishOutcome::Duplicate }, None));
        }

        let outcome = message.if_exists.outcome(!twins.is_empty());
        let (id, due_at, head) = match twins.first() {
            Some(twin) if outcome == PublishOutcome::Kept => (twin.id, twin.message.due_at, None),
            _ => {
                twins.iter().for_each(|twin| self.remove(twin));
                let location = self.location_for(message.due_at, None);
                let head = Head::new(location, message, self.tables.large_body_bytes());
                self.insert(&head, &message.content);
                (head.id, message.due_at, Some(head))
            }
        };
        if let Some(row) = row {
            let first = FirstAnswer { created_at: message.created_at, id, due_at };
            self.tables.put(row, Effect::put(earlier.is_some()), |out| first.encode(out));
            self.topic.timeline.recorded_at = message.created_at;
        }
        Ok((Answer { id, due_at, outcome }, head))
    }

    pub(super) fn dedup_row(&self, message: &NewMessage) -> Option<Key> {
        let hash = self.common.hashing.dedup(message)?;
        Some(Table::Dedup.key(self.topic.timeline.id, hash.0, hash.1, 0))
    }

    pub(super) fn is_in_window(&self, first: &FirstAnswer) -> bool {
        self.topic.timeline.settings.is_in_dedup_window(first.created_at, self.now.millis())
    }
}
