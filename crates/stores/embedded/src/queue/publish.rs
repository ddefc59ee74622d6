//! Publishing: the dedup window, `if_exists`, and the insert.

use laterq_core::{IfExists, Message, Millis, NewMessage, PublishOutcome, Published};

use super::TopicOp;
use super::record::Record;
use super::rows::{Position, Table};
use super::token;
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::tree::Effect;

/// The answer that a `dedup_id` first got.
pub(super) struct FirstAnswer {
    created_at: Millis,
    id: Position,
    due_at: Millis,
}

impl FirstAnswer {
    pub fn decode(reader: &mut Reader) -> Result<Self> {
        Ok(Self { created_at: reader.int()?, id: Position::decode(reader)?, due_at: reader.int()? })
    }

    pub fn holds(&self, window_ms: i64, now: Millis) -> bool {
        now < self.created_at.saturating_add(window_ms)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_int(self.created_at);
        self.id.encode(out);
        out.put_int(self.due_at);
    }
}

impl TopicOp<'_> {
    pub fn publish(&mut self, messages: Vec<NewMessage>) -> Result<Vec<Published>> {
        let earliest = messages.iter().map(|message| message.due_at).min();
        let mut answers = Vec::with_capacity(messages.len());
        for message in messages {
            answers.push(self.publish_once(message)?);
        }
        if let Some(at) = earliest {
            self.wake_groups(at);
        }
        Ok(answers)
    }

    fn publish_once(&mut self, message: NewMessage) -> Result<Published> {
        let Some(hash) = self.common.hashing.dedup(&message) else {
            return Ok(self.store(message)?.1);
        };
        let line = &self.topic.line;
        let row = Table::Dedup.key(line.id, hash.0, hash.1, 0);
        let earlier = self.tables.get(row, FirstAnswer::decode)?;
        let holds =
            |first: &&FirstAnswer| first.holds(line.settings.dedup_window_ms, self.now.millis());
        if let Some(first) = earlier.as_ref().filter(holds) {
            let outcome = PublishOutcome::Duplicate;
            return Ok(Published { id: token::id(first.id), due_at: first.due_at, outcome });
        }

        let created_at = message.created_at;
        let (id, answer) = self.store(message)?;
        let first = FirstAnswer { created_at, id, due_at: answer.due_at };
        self.tables.put(row, Effect::put(earlier.is_some()), |out| first.encode(out));
        self.topic.line.recorded_at = created_at;
        Ok(answer)
    }

    fn store(&mut self, new: NewMessage) -> Result<(Position, Published)> {
        let NewMessage { content, created_at, due_at, expires_after_ms, if_exists, .. } = new;
        let answer = |Record { id, message, .. }, outcome| {
            Ok((id, Published { id: message.id, due_at: message.due_at, outcome }))
        };
        let mut outcome = PublishOutcome::Created;
        if let Some(key) = content.key.as_deref().filter(|_| if_exists != IfExists::Add) {
            let wanted = if if_exists == IfExists::Keep { 1 } else { usize::MAX };
            for twin in self.scheduled_twins(key, content.tag.as_deref(), wanted)? {
                if if_exists == IfExists::Keep {
                    return answer(twin, PublishOutcome::Kept);
                }
                self.remove(&twin);
                outcome = PublishOutcome::Replaced;
            }
        }
        let place = self.place_for(due_at, None);
        let id = token::id(place.position);
        let record =
            Record::new(place, Message { id, content, created_at, due_at, expires_after_ms });
        self.insert(&record);
        answer(record, outcome)
    }
}
