//! Publishing a request's messages, one after the other.

use laterq_core::{IfExists, NewMessage, Published, Step};

use super::batch::Batch;
use super::publish_one::Answer;
use super::{STEP_BYTES, TopicOp};
use crate::fault::Result;

/// How far a publish has come. Most take one step.
///
/// Messages are freed, and ids are written out, after the lock. Either would make the processor wait
/// for the cache misses of the message before.
pub(crate) struct Publishing {
    messages: Vec<NewMessage>,
    answers: Vec<Answer>,
    /// The next messages, which share a key that has too many others to look through in one step.
    crowded: Option<Box<Batch>>,
}

impl Publishing {
    pub fn new(messages: Vec<NewMessage>) -> Self {
        Self { answers: Vec::with_capacity(messages.len()), messages, crowded: None }
    }

    pub fn finish(self) -> Vec<Published> {
        self.answers.into_iter().map(Answer::published).collect()
    }
}

impl TopicOp<'_> {
    /// Stores the next messages, and says whether they were the last.
    pub fn publish(&mut self, publishing: &mut Publishing) -> Result<bool> {
        let Publishing { messages, answers, crowded } = publishing;
        if let Some(batch) = crowded {
            if self.prepare(batch)? {
                answers.extend(self.apply(batch)?);
                *crowded = None;
            }
            return Ok(answers.len() == messages.len());
        }
        if let Some(earliest) = messages[answers.len()..].iter().map(|it| it.due_at).min() {
            self.wake_groups(earliest);
        }
        while let rest @ [message, ..] = &messages[answers.len()..] {
            let wanted = if message.if_exists == IfExists::Keep { 1 } else { usize::MAX };
            let twins = match message.twin_key() {
                None => Some(Vec::new()),
                Some(key) if self.must_wait_for(key) => break,
                Some(key) => self.scheduled_twins(key, message.content.tag.as_deref(), wanted)?,
            };
            let Some(twins) = twins else {
                let count =
                    rest.iter().take_while(|it| it.content.key == message.content.key).count();
                let taken = messages[answers.len()..][..count].iter_mut().map(std::mem::take);
                *crowded = Some(Box::new(Batch::new(vec![Step::Publish(taken.collect())])));
                return Ok(false);
            };
            answers.push(self.publish_once(message, &twins)?.0);
            if self.tables.read_cost() >= STEP_BYTES {
                break;
            }
        }
        Ok(answers.len() == messages.len())
    }
}
