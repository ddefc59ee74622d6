//! Kafka with a relay that reads one topic into a timing wheel, and sends each message on when due.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use laterq_loadgen::{Connection, Key, Outgoing, Queue};
use laterq_services::kafka::{CLIENT, Kafka, WHEEL_RELAY_ARTIFACTS};
use laterq_services::{JavaProgram, Launch, tools};
use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::brokers::{self, SHORTEST_WAIT};
use super::{Peer, Started};

const RELAY_SOURCE: &str = "bench/bridges/java/kafka/WheelRelay.java";
const INTAKE: &str = "delay_topic";
/// Of every topic.
const PARTITIONS: i32 = 3;
const PROBE_TOPIC: &str = "probe";
const REQUEST_LIMIT: Duration = Duration::from_secs(30);
const OVERHEAD_BYTES: u64 = 800;

pub struct KafkaPeer;

pub struct KafkaQueue {
    config: ClientConfig,
    inspector: FutureProducer,
    /// What the intake held when the newest topic was made.
    intake_before: Cell<u64>,
    /// Of that topic. Its connections share it, so that any one of them can get every message.
    consumer: RefCell<Option<Arc<StreamConsumer>>>,
    connections: Cell<i32>,
}

pub struct KafkaConnection {
    producer: FutureProducer,
    consumer: Arc<StreamConsumer>,
    topic: String,
    /// One for the whole batch, which then needs one sync.
    partition: i32,
}

/// What the relay reads, and passes on unchanged.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    message_id: String,
    topic: String,
    content: String,
    delay_time: i64,
    create_time: i64,
    expire_time: i64,
    retry_count: i32,
}

impl Peer for KafkaPeer {
    type Queue = KafkaQueue;

    fn version(&self) -> Result<String> {
        relay_program()?;
        let version = brokers::artifact_version(CLIENT);
        Ok(format!("Kafka {version}: a sync for every write, and a relay with a wheel of 10 ms"))
    }

    fn start(&self) -> Result<Started<KafkaQueue>> {
        let syncing = "log.flush.interval.messages=1\n";
        let broker = Kafka::launch(Launch::new("kafka")?, brokers::java(), &[], syncing)?;
        let (address, port) = (broker.address(), broker.port());
        let mut java = brokers::java();
        java.args(["-cp", &relay_program()?.class_path, "WheelRelay", &address]);
        // `create` waits for it.
        let relay = Launch::new("wheel")?.start(java, || true)?;
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &address).set("socket.nagle.disable", "true");
        let queue = KafkaQueue {
            inspector: config.create()?,
            config,
            intake_before: Cell::default(),
            consumer: RefCell::default(),
            connections: Cell::default(),
        };
        let parts: Vec<Box<dyn crate::server::Part>> =
            vec![Box::new(broker.daemon), Box::new(relay)];
        Ok(Started { queue, port, parts, postgres_url: None })
    }

    fn memory_per_message(&self, body_bytes: u64) -> u64 {
        2 * body_bytes + OVERHEAD_BYTES
    }
}

impl KafkaQueue {
    fn length(&self, topic: &str) -> Result<u64> {
        let client = self.inspector.client();
        let end =
            |partition| Ok(client.fetch_watermarks(topic, partition, REQUEST_LIMIT)?.1 as u64);
        (0..PARTITIONS).map(end).sum()
    }

    /// Asking about a topic makes it.
    async fn await_length(&self, topic: &str, least: u64) -> Result<u64> {
        loop {
            self.inspector.client().fetch_metadata(Some(topic), REQUEST_LIMIT)?;
            match self.length(topic) {
                Ok(length) if length >= least => return Ok(length),
                _ => tokio::time::sleep(SHORTEST_WAIT).await,
            }
        }
    }

    /// Waits until the relay has read all that each partition of the intake holds.
    async fn probe(&self) -> Result<()> {
        self.await_length(INTAKE, 0).await?;
        let before = self.await_length(PROBE_TOPIC, 0).await?;
        let probe = [Outgoing { key: Key::of(0), body: b"{}", due_ms: 0 }];
        for partition in 0..PARTITIONS {
            send(&self.inspector, partition, PROBE_TOPIC, &probe).await?;
        }
        self.await_length(PROBE_TOPIC, before + PARTITIONS as u64).await.map(drop)
    }
}

impl Queue for KafkaQueue {
    type Connection = KafkaConnection;

    async fn create(&self, topic: &str) -> Result<()> {
        self.probe().await?;
        self.await_length(topic, 0).await?;
        self.intake_before.set(self.length(INTAKE)?);
        let mut config = self.config.clone();
        config.set("group.id", topic).set("enable.auto.commit", "false");
        let consumer: StreamConsumer = config.set("fetch.queue.backoff.ms", "10").create()?;
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(topic, 0, PARTITIONS - 1);
        partitions.set_all_offsets(Offset::Beginning)?;
        consumer.assign(&partitions)?;
        self.consumer.replace(Some(Arc::new(consumer)));
        Ok(())
    }

    async fn connect(&self, topic: &str) -> Result<KafkaConnection> {
        let producer: FutureProducer = self.config.clone().set("linger.ms", "1").create()?;
        producer.client().fetch_metadata(Some(INTAKE), REQUEST_LIMIT)?;
        let consumer = self.consumer.borrow().clone().context("no topic was made")?;
        let partition = self.connections.replace(self.connections.get() + 1) % PARTITIONS;
        Ok(KafkaConnection { producer, consumer, topic: topic.to_owned(), partition })
    }

    /// The relay keeps no count, so this is what went in less what came out.
    async fn scheduled(&self, topic: &str) -> Result<u64> {
        let taken_in = self.length(INTAKE)? - self.intake_before.get();
        Ok(taken_in.saturating_sub(self.length(topic)?))
    }

    /// Nothing removes a timer from the relay.
    async fn delete(&self, _topic: &str) -> Result<()> {
        Ok(())
    }
}

impl Connection for KafkaConnection {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        send(&self.producer, self.partition, &self.topic, batch).await
    }

    async fn cancel(&mut self, _keys: &[Key]) -> Result<u64> {
        bail!("the relay cannot cancel")
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        mut each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        let first = tokio::time::timeout(wait.max(SHORTEST_WAIT), self.consumer.recv()).await;
        let Ok(first) = first else { return Ok(()) };
        let others = std::iter::from_fn(|| self.consumer.recv().now_or_never());
        for record in [first].into_iter().chain(others).take(max) {
            let record = record?;
            let envelope: Envelope = serde_json::from_slice(record.payload().unwrap_or_default())?;
            let place = record.offset() * i64::from(PARTITIONS) + i64::from(record.partition());
            each(envelope.message_id.as_bytes(), envelope.content.as_bytes(), &place.to_be_bytes());
        }
        Ok(())
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        let mut last_offsets = BTreeMap::new();
        for &receipt in receipts {
            let (place, count) = (i64::from_be_bytes(receipt.try_into()?), i64::from(PARTITIONS));
            last_offsets.insert((place % count) as i32, place / count);
        }
        ensure!(!last_offsets.is_empty(), "there is nothing to ack");
        let mut offsets = TopicPartitionList::new();
        for (partition, last) in last_offsets {
            offsets.add_partition_offset(&self.topic, partition, Offset::Offset(last + 1))?;
        }
        let consumer = self.consumer.clone();
        tokio::task::spawn_blocking(move || consumer.commit(&offsets, CommitMode::Sync)).await??;
        Ok(receipts.len() as u64)
    }
}

async fn send(
    producer: &FutureProducer,
    partition: i32,
    topic: &str,
    batch: &[Outgoing<'_>],
) -> Result<()> {
    try_join_all(batch.iter().map(async |message| {
        let envelope = serde_json::to_vec(&Envelope {
            message_id: str::from_utf8(message.key.as_bytes())?.to_owned(),
            topic: topic.to_owned(),
            content: str::from_utf8(message.body)?.to_owned(),
            expire_time: message.due_ms,
            ..Envelope::default()
        })?;
        let record = FutureRecord::<(), _>::to(INTAKE).partition(partition).payload(&envelope);
        producer.send(record, REQUEST_LIMIT).await.map_err(|(error, _)| error)?;
        anyhow::Ok(())
    }))
    .await
    .map(drop)
}

/// Compiled apart from the programs in its folder.
fn relay_program() -> Result<JavaProgram> {
    let sources = tempfile::tempdir()?;
    fs::copy(tools::root().join(RELAY_SOURCE), sources.path().join("WheelRelay.java"))?;
    tools::java_program("wheel-relay", sources.path(), &WHEEL_RELAY_ARTIFACTS)
}
