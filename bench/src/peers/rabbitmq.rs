//! RabbitMQ: a message expires in a quorum queue, which dead-letters it to the consumers' one.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt};
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, ConnectionProperties, Consumer};
use laterq_loadgen::{Connection, Key, Outgoing, Queue};
use laterq_services::rabbitmq::RabbitMq;

use super::brokers::{AckRouted, AckRouter, SHORTEST_WAIT, delay_ms, settled};
use super::{Peer, Started};

/// Only the head of a queue expires, so each delay has a queue: the first that is long enough.
/// The last two are for `burst`, with its one due time, and for what never falls due in a run.
const WAIT_SECONDS: [u64; 7] = [1, 2, 3, 4, 5, 590, u64::MAX];
const PREFETCH: u16 = 1000;
const PERSISTENT: u8 = 2;
const MEMORY_BYTES_PER_MESSAGE: u64 = 1500;

pub struct RabbitMqPeer;

pub struct RabbitMqQueue {
    url: String,
    router: AckRouter<RabbitMqConnection>,
}

pub struct RabbitMqConnection {
    _connection: lapin::Connection,
    channel: Channel,
    topic: String,
    /// From the first receive on, so that a producer is pushed nothing.
    consumer: Option<Consumer>,
}

impl Peer for RabbitMqPeer {
    type Queue = RabbitMqQueue;

    fn version(&self) -> Result<String> {
        Ok("RabbitMQ 4.2: TTL and dead-lettering on quorum queues, publisher confirms".into())
    }

    fn start(&self) -> Result<Started<RabbitMqQueue>> {
        let server = RabbitMq::start("log.console.level = warning")?;
        let queue = RabbitMqQueue { url: server.url() + "/%2f", router: AckRouter::new() };
        let (port, daemon) = (server.port, server.daemon);
        Ok(Started { queue, port, parts: vec![Box::new(daemon)], postgres_url: None })
    }

    fn memory_per_message(&self, _body_bytes: u64) -> u64 {
        MEMORY_BYTES_PER_MESSAGE
    }
}

impl RabbitMqQueue {
    async fn open(&self, topic: &str) -> Result<RabbitMqConnection> {
        let connection =
            lapin::Connection::connect(&self.url, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        let topic = topic.to_owned();
        Ok(RabbitMqConnection { _connection: connection, channel, topic, consumer: None })
    }
}

impl Queue for RabbitMqQueue {
    type Connection = AckRouted<RabbitMqConnection>;

    async fn create(&self, topic: &str) -> Result<()> {
        let (link, durable) = (self.open(topic).await?, QueueDeclareOptions::durable());
        let text = |text: &str| AMQPValue::LongString(text.into());
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), text("quorum"));
        link.channel.queue_declare(topic.into(), durable, arguments.clone()).await?;
        arguments.insert("x-dead-letter-exchange".into(), text(""));
        arguments.insert("x-dead-letter-routing-key".into(), text(topic));
        for name in wait_queues(topic) {
            link.channel.queue_declare(name.into(), durable, arguments.clone()).await?;
        }
        Ok(())
    }

    async fn connect(&self, topic: &str) -> Result<Self::Connection> {
        Ok(self.router.route(self.open(topic).await?))
    }

    async fn scheduled(&self, topic: &str) -> Result<u64> {
        let link = self.open(topic).await?;
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        settled(async || {
            let mut count = 0;
            for name in wait_queues(topic) {
                let queue = link.channel.queue_declare(name.into(), passive, Default::default());
                count += u64::from(queue.await?.message_count());
            }
            Ok(count)
        })
        .await
    }

    async fn delete(&self, topic: &str) -> Result<()> {
        let link = self.open(topic).await?;
        for name in wait_queues(topic).chain([topic.to_owned()]) {
            link.channel.queue_delete(name.into(), Default::default()).await?;
        }
        Ok(())
    }

    fn delay_step_ms(&self) -> i64 {
        1000
    }
}

impl Connection for RabbitMqConnection {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        let confirms = try_join_all(batch.iter().map(async |message| {
            let delay_ms = delay_ms(message);
            let level = WAIT_SECONDS.partition_point(|&it| it < delay_ms.div_ceil(1000));
            let properties = BasicProperties::default()
                .with_delivery_mode(PERSISTENT)
                .with_message_id(str::from_utf8(message.key.as_bytes())?.into())
                .with_expiration(delay_ms.to_string().into());
            let (queue, body) = (wait_queue(&self.topic, level).into(), message.body);
            let sent =
                self.channel.basic_publish("".into(), queue, Default::default(), body, properties);
            anyhow::Ok(sent.await?.await?)
        }));
        ensure!(confirms.await?.iter().all(|it| it.is_ack()), "RabbitMQ refused a message");
        Ok(())
    }

    async fn cancel(&mut self, _keys: &[Key]) -> Result<u64> {
        bail!("RabbitMQ cannot cancel")
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        mut each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        let consumer = match &mut self.consumer {
            Some(consumer) => consumer,
            none => {
                self.channel.basic_qos(PREFETCH, Default::default()).await?;
                let (queue, options) = (self.topic.as_str().into(), Default::default());
                let consume =
                    self.channel.basic_consume(queue, "".into(), options, Default::default());
                none.insert(consume.await?)
            }
        };
        let first = tokio::time::timeout(wait.max(SHORTEST_WAIT), consumer.next()).await;
        let Ok(first) = first else { return Ok(()) };
        let others = std::iter::from_fn(|| consumer.next().now_or_never());
        for delivery in [first].into_iter().chain(others).take(max) {
            let delivery = delivery.context("RabbitMQ ended the consumer")??;
            let key = delivery.properties.message_id().as_ref().context("a message has no id")?;
            each(key.as_str().as_bytes(), &delivery.data, &delivery.delivery_tag.to_be_bytes());
        }
        Ok(())
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        if let Some(&last) = receipts.last() {
            let tag = u64::from_be_bytes(last.try_into()?);
            self.channel.basic_ack(tag, BasicAckOptions { multiple: true }).await?;
        }
        Ok(receipts.len() as u64)
    }
}

fn wait_queue(topic: &str, level: usize) -> String {
    format!("{topic}.wait{level}")
}

fn wait_queues(topic: &str) -> impl Iterator<Item = String> {
    (0..WAIT_SECONDS.len()).map(move |level| wait_queue(topic, level))
}
