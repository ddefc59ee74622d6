//! The index rows that a request will look up, so that they can be read before its turn.

use std::sync::Arc;

use laterq_core::{NewMessage, SelectBy, Step};

use super::Queues;
use super::hashing::Hashing;
use super::rows::{Table, id_row};
use super::token;
use crate::fault::Result;
use crate::tree::{Key, Prefetched, Run};

pub(crate) struct Lookups {
    topic: u64,
    hashing: Hashing,
    runs: Vec<Arc<Run>>,
}

impl Queues {
    /// `None` if there is nothing on disk to read.
    pub fn lookups(&self, topic: &str) -> Option<Lookups> {
        let (topic, runs) = (self.topics.get(topic)?.timeline.id, &self.tables.index().runs);
        (!runs.is_empty()).then(|| Lookups {
            topic,
            hashing: self.common.hashing,
            runs: runs.clone(),
        })
    }
}

impl Lookups {
    /// A plain `add` looks nothing up.
    pub fn are_needed_by(messages: &[NewMessage]) -> bool {
        messages.iter().any(|it| it.dedup_id.is_some() || it.twin_key().is_some())
    }

    pub fn of_messages(self, messages: &[NewMessage]) -> Result<Prefetched> {
        let starts = self.starts_of_messages(messages);
        Prefetched::read(self.runs, starts)
    }

    pub fn of_selection(self, by: &SelectBy) -> Result<Prefetched> {
        let starts = self.starts_of_selection(by);
        Prefetched::read(self.runs, starts)
    }

    pub fn of_steps(self, steps: &[Step]) -> Result<Prefetched> {
        let starts = steps.iter().flat_map(|step| match step {
            Step::Publish(messages) => self.starts_of_messages(messages),
            Step::Cancel(selection) => self.starts_of_selection(&selection.by),
        });
        let starts = starts.collect();
        Prefetched::read(self.runs, starts)
    }

    fn starts_of_messages(&self, messages: &[NewMessage]) -> Vec<Key> {
        let mut starts = Vec::with_capacity(messages.len());
        for message in messages {
            let key = message.twin_key();
            starts.extend(key.map(|key| Table::Keys.key(self.topic, self.hashing.key(key), 0, 0)));
            starts.extend(
                self.hashing.dedup(message).map(|it| Table::Dedup.key(self.topic, it.0, 0, 0)),
            );
        }
        starts
    }

    fn starts_of_selection(&self, by: &SelectBy) -> Vec<Key> {
        let of_key = |key: &String| Table::Keys.key(self.topic, self.hashing.key(key), 0, 0);
        let of_id = |id: &String| Some(id_row(self.topic, token::parse_id(id)?).prefix());
        match by {
            SelectBy::Keys(keys) => keys.iter().map(of_key).collect(),
            SelectBy::Ids(ids) => ids.iter().filter_map(of_id).collect(),
        }
    }
}
