//! How far the intake has been read.

use std::collections::BTreeMap;

use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use crate::topic::Topic;

/// Stored as JSON, so the field names are part of the stores' formats.
#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    topic_id: String,
    /// By partition, where reading goes on.
    offsets: BTreeMap<i32, i64>,
}

impl Position {
    pub fn resume(stored: &str, topic: &Topic) -> Self {
        let offsets = match serde_json::from_str::<Self>(stored) {
            Ok(stored) if stored.topic_id == topic.id => stored.offsets,
            // The group's offsets may be about the earlier topic too.
            Ok(_) => (0..topic.partitions).map(|partition| (partition, 0)).collect(),
            Err(_) => BTreeMap::new(),
        };
        Self { topic_id: topic.id.clone(), offsets }
    }

    pub fn is_past(&self, partition: i32, offset: i64) -> bool {
        self.offsets.get(&partition).is_some_and(|&next| offset < next)
    }

    pub fn advance(&mut self, partition: i32, offset: i64) {
        self.offsets.insert(partition, offset.saturating_add(1));
    }

    /// A partition that laterq has read nothing of starts where the consumer group stands.
    pub fn assignment(&self, name: &str, topic: &Topic) -> KafkaResult<TopicPartitionList> {
        let mut list = self.known(name)?;
        for partition in (0..topic.partitions).filter(|it| !self.offsets.contains_key(it)) {
            list.add_partition_offset(name, partition, Offset::Stored)?;
        }
        Ok(list)
    }

    pub fn known(&self, name: &str) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (&partition, &offset) in &self.offsets {
            list.add_partition_offset(name, partition, Offset::Offset(offset))?;
        }
        Ok(list)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("numbers can be keys")
    }
}
