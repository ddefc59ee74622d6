//! A client for what Java's cannot write, and for looking at topics and groups.

use std::time::Duration;

use laterq_bridge_conformance::{PATIENCE, eventually, unique};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, StreamConsumer};
use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tokio::task::block_in_place;
use tokio::time::timeout;

pub type Field<'a> = Option<&'a [u8]>;

pub const PARTITIONS: i32 = 3;

pub struct Raw {
    config: ClientConfig,
    producer: FutureProducer,
}

impl Raw {
    pub fn new(url: &str, compression: &str) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", url.trim_start_matches("kafka://"));
        let mut producer = config.clone();
        producer.set("compression.type", compression).set("message.max.bytes", "4000000");
        Self { config, producer: producer.create().unwrap() }
    }

    pub async fn create(&self, topic: &str, max_message_bytes: &str) {
        self.create_with(topic, ("max.message.bytes", max_message_bytes)).await;
    }

    pub async fn create_with(&self, topic: &str, (name, value): (&str, &str)) {
        let topic = NewTopic::new(topic, PARTITIONS, TopicReplication::Fixed(1)).set(name, value);
        let created = self.admin().create_topics([&topic], &AdminOptions::new()).await;
        created.unwrap().remove(0).unwrap();
    }

    pub async fn delete(&self, topic: &str) {
        let deleted = self.admin().delete_topics(&[topic], &AdminOptions::new()).await;
        deleted.unwrap().remove(0).unwrap();
    }

    pub async fn delete_group(&self, group: &str) {
        let deleted = self.admin().delete_groups(&[group], &AdminOptions::new()).await;
        deleted.unwrap().remove(0).unwrap();
    }

    /// A record whose timestamp is the time of its event.
    pub async fn send_event(&self, topic: &str, at: i64, delay: &str) {
        let delay = OwnedHeaders::new().insert(Header { key: "laterq_delay", value: Some(delay) });
        let record = FutureRecord::<(), str>::to(topic).payload("event").timestamp(at);
        self.producer.send(record.headers(delay), Duration::ZERO).await.unwrap();
    }

    #[allow(unsafe_code)]
    pub async fn send(
        &self,
        to: (&str, i32),
        key: Field<'_>,
        value: Field<'_>,
        headers: &[(&[u8], Field<'_>)],
    ) {
        let mut record = FutureRecord::<[u8], [u8]>::to(to.0).partition(to.1);
        (record.key, record.payload) = (key, value);
        let headers = headers.iter().fold(OwnedHeaders::new(), |headers, &(name, value)| {
            // SAFETY: `insert` only copies the name's bytes.
            headers.insert(Header { key: unsafe { str::from_utf8_unchecked(name) }, value })
        });
        self.producer.send(record.headers(headers), Duration::ZERO).await.unwrap();
    }

    /// The first `count` records of a topic that exists.
    pub async fn read(&self, topic: &str, count: usize) -> Vec<OwnedMessage> {
        let mut config = self.config.clone();
        config.set("group.id", unique("reader")).set("enable.auto.commit", "false");
        let consumer: StreamConsumer = config.create().unwrap();
        consumer.assign(&partitions(topic)).unwrap();
        let mut records = Vec::new();
        while records.len() < count {
            records.push(timeout(PATIENCE, consumer.recv()).await.unwrap().unwrap().detach());
        }
        records
    }

    /// Waits until the offsets of all partitions add up to `total`.
    pub async fn await_committed(&self, group: &str, topic: &str, total: i64) {
        let consumer: BaseConsumer = self.config.clone().set("group.id", group).create().unwrap();
        let look = || async {
            let offsets =
                block_in_place(|| consumer.committed_offsets(partitions(topic), PATIENCE));
            let offsets = offsets.ok()?;
            let each =
                offsets.elements().into_iter().map(|it| it.offset().to_raw().unwrap().max(0));
            (each.sum::<i64>() == total).then_some(())
        };
        eventually("the committed offsets", look).await;
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config.create().unwrap()
    }
}

fn partitions(topic: &str) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, PARTITIONS - 1);
    list.set_all_offsets(Offset::Beginning).unwrap();
    list
}
