//! Moving a topic to or from another store.

mod check;
mod dump;
mod restore;

use laterq_core::{Dumped, Error, ErrorKind, Millis, Progress, Transfer};

pub(crate) use self::check::check_items;
pub(crate) use self::dump::Dumping;
use super::publish_one::FirstAnswer;
use super::rows::Table;
use super::{Queues, TopicOp};
use crate::codec::Reader;
use crate::fault::Result;
use crate::tree::Tree;

/// A snapshot of a topic's dedup ids.
pub(crate) struct DedupIds {
    topic: u64,
    index: Tree,
}

impl DedupIds {
    /// When the last one was published of which only a hash is stored, as in format 1.
    pub fn latest_hashed(self) -> Result<Option<Millis>> {
        let mut latest = None;
        self.index.visit_all(Table::Dedup.all(self.topic), |_, value| {
            let reader = &mut Reader(value);
            let created_at = FirstAnswer::decode(reader)?.created_at;
            latest = latest.max(reader.0.is_empty().then_some(created_at));
            Ok(())
        })?;
        Ok(latest)
    }
}

impl Queues {
    /// `None` if there is no such topic, or it is leaving already.
    pub fn dedup_ids(&self, topic: &str) -> Option<DedupIds> {
        let timeline = &self.topics.get(topic)?.timeline;
        let is_leaving = matches!(timeline.settings.transfer, Some(Transfer::Leaving(_)));
        (!is_leaving).then(|| DedupIds { topic: timeline.id, index: self.tables.index().clone() })
    }
}

impl TopicOp<'_> {
    fn is_not(&self, wanted: &str) -> Error {
        let topic = &self.topic.timeline.name;
        let detail = format!("topic `{topic}` is not {wanted}; only `laterq move` makes this call");
        Error::new(ErrorKind::Conflict, detail)
    }
}

/// About what an item takes, in a page or on disk.
fn size_of_item(item: &Dumped) -> usize {
    let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
    match item {
        Dumped::Group(group) => group.name.len() + group.settings.size(),
        Dumped::DeletedGroup(name) => name.len(),
        Dumped::Checkpoint(name, checkpoint) => name.len() + checkpoint.state.len(),
        Dumped::Message(dumped) => {
            let events = dumped.events.iter().map(|it| 16 + length(&it.by) + length(&it.error));
            let progress = dumped.progress.iter().map(|(name, progress)| match progress {
                Progress::Open { error, .. } | Progress::Dead { error, .. } => {
                    name.len() + length(error)
                }
                Progress::Done(_) => name.len(),
            });
            dumped.message.content.size() + events.chain(progress).sum::<usize>()
        }
        Dumped::FirstAnswer(it) => length(&it.key) + length(&it.tag) + it.dedup_id.len(),
    }
}
