//! Publishing one message: the dedup window, `if_exists`, and the insert.

use laterq_core::{Millis, NewMessage, PublishOutcome, Published};

use super::head::Head;
use super::record::Record;
use super::rows::{Position, Table};
use super::{TopicOp, token};
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::tree::{Effect, Key};

pub(super) struct Answer {
    id: AnsweredId,
    due_at: Millis,
    outcome: PublishOutcome,
}

impl Answer {
    pub fn published(self) -> Published {
        Published { id: self.id.text(), due_at: self.due_at, outcome: self.outcome }
    }
}

#[derive(Clone)]
pub(super) enum AnsweredId {
    Own(Position),
    Foreign(String),
}

impl AnsweredId {
    pub fn text(self) -> String {
        match self {
            Self::Own(first) => token::id(first),
            Self::Foreign(id) => id,
        }
    }

    fn of(head: &Head) -> Self {
        head.foreign_id.map_or(Self::Own(head.id), |id| Self::Foreign(id.to_owned()))
    }
}

/// The answer that a `dedup_id` first got.
pub(super) struct FirstAnswer {
    pub created_at: Millis,
    pub id: AnsweredId,
    pub due_at: Millis,
}

impl FirstAnswer {
    /// The key, the tag and the `dedup_id` are left to read. Format 1 lacks them.
    pub fn decode(reader: &mut Reader) -> Result<Self> {
        let (created_at, own, due_at) = (reader.int()?, Position::decode(reader)?, reader.int()?);
        let foreign = if reader.0.is_empty() { None } else { reader.optional_text()? };
        let id = foreign.map_or(AnsweredId::Own(own), |id| AnsweredId::Foreign(id.to_owned()));
        Ok(Self { created_at, id, due_at })
    }

    /// `parts` are the key, the tag and the `dedup_id`, which only a dump needs.
    pub fn encode(&self, parts: [Option<&str>; 3], out: &mut Vec<u8>) {
        let (own, foreign) = match &self.id {
            AnsweredId::Own(first) => (*first, None),
            AnsweredId::Foreign(id) => (Position::START, Some(id.as_str())),
        };
        out.put_int(self.created_at);
        own.encode(out);
        out.put_int(self.due_at);
        out.put_optional_text(foreign);
        parts.into_iter().for_each(|part| out.put_optional_text(part));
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
        let effect = Effect::put(earlier.is_some());
        if let Some(FirstAnswer { id, due_at, .. }) = earlier.filter(|it| self.is_in_window(it)) {
            return Ok((Answer { id, due_at, outcome: PublishOutcome::Duplicate }, None));
        }

        let outcome = message.if_exists.outcome(!twins.is_empty());
        let (id, due_at, head) = match twins.first() {
            Some(twin) if outcome == PublishOutcome::Kept => {
                (AnsweredId::of(&twin.head()), twin.message.due_at, None)
            }
            _ => {
                let head = self.replace(twins, message);
                (AnsweredId::of(&head), head.due_at, Some(head))
            }
        };
        if let Some(row) = row {
            let first = FirstAnswer { created_at: message.created_at, id: id.clone(), due_at };
            let parts = [&message.content.key, &message.content.tag, &message.dedup_id];
            self.tables.put(row, effect, |out| first.encode(parts.map(Option::as_deref), out));
            self.topic.timeline.recorded_at = message.created_at;
        }
        Ok((Answer { id, due_at, outcome }, head))
    }

    /// Stores a message in place of its twins, if it has any.
    fn replace<'m>(&mut self, twins: &[Record], message: &'m NewMessage) -> Head<'m> {
        twins.iter().for_each(|twin| self.remove(twin));
        let chain = twins.iter().map(|twin| twin.chain_began_at.min(Position::END.ms)).min();
        let chain_began_at = chain.unwrap_or(message.created_at);
        let due_at = message.due_after_replacing(chain_began_at);
        if due_at < message.due_at {
            self.wake_groups(due_at);
        }
        let location = self.location_for(due_at, None);
        let head = Head::new(location, message, self.tables.large_body_bytes());
        let head = Head { due_at, chain_began_at, ..head };
        self.insert(&head, &message.content);
        head
    }

    pub(super) fn dedup_row(&self, message: &NewMessage) -> Option<Key> {
        let hash = self.common.hashing.dedup(message)?;
        Some(Table::Dedup.key(self.topic.timeline.id, hash.0, hash.1, 0))
    }

    pub(super) fn is_in_window(&self, first: &FirstAnswer) -> bool {
        self.topic.timeline.settings.is_in_dedup_window(first.created_at, self.now.millis())
    }
}
