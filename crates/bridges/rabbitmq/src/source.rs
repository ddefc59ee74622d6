//! Consuming the intake's queue.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions, BasicRejectOptions};
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::types::FieldTable;
use lapin::{Channel, Connection, Consumer, ErrorKind};
use laterq_relay::{Arrival, BATCH_BYTES, Outage, Outcome, Refusal, Source, header};

use crate::connection::Dialer;
use crate::envelope::Envelope;
use crate::options::Intake;
use crate::publisher::Publisher;
use crate::{convention, topology};

pub(crate) struct QueueSource {
    dialer: Arc<Dialer>,
    intake: Arc<Intake>,
    connection: Connection,
    channel: Channel,
    consumer: Consumer,
    batch: Vec<Delivery>,
    /// Opened for the first refusal.
    dead_letters: Option<Publisher>,
}

impl QueueSource {
    pub async fn open(dialer: Arc<Dialer>, intake: Arc<Intake>) -> Result<Self, Outage> {
        let connection = dialer.connect("intake").await?;
        topology::declare(&connection, &intake).await?;
        let channel = connection.create_channel().await?;
        let prefetch = if intake.is_isolating.load(Relaxed) { 1 } else { intake.prefetch };
        channel.basic_qos(prefetch, BasicQosOptions::default()).await?;
        let (queue, options) = (intake.queue.as_str().into(), BasicConsumeOptions::default());
        let consuming =
            channel.basic_consume(queue, "laterq".into(), options, FieldTable::default());
        let consumer = consuming.await.map_err(|error| failure(&intake, error))?;
        Ok(Self {
            dialer,
            intake,
            connection,
            channel,
            consumer,
            batch: Vec::new(),
            dead_letters: None,
        })
    }

    async fn dead_letter(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        let publisher = match &mut self.dead_letters {
            Some(publisher) if publisher.is_connected() => publisher,
            place => place.insert(Publisher::open(&self.dialer, "dead letters").await?),
        };
        let mut letters = Vec::new();
        for Refusal { index, reason } in refusals {
            let Delivery { routing_key, properties, data, .. } = &self.batch[*index];
            let letter = |mut envelope: Envelope| {
                envelope.set(header::ERROR, reason);
                // A dead letter must not expire.
                if let Some(expiration) = envelope.expiration.take() {
                    envelope.set("x-original-expiration", expiration.as_str());
                }
                publisher.letter(envelope, data)
            };
            // Properties that cannot be sent must not keep the body from its dead-letter queue.
            let whole = letter(Envelope::new(routing_key.clone(), properties));
            letters.push(whole.or_else(|_| letter(Envelope::default())).map_err(Outage)?);
        }
        publisher.publish(&self.intake.dead_letter, &mut letters).await?;
        match letters.into_iter().find_map(|it| it.outcome.filter(|it| *it != Outcome::Delivered)) {
            Some(Outcome::Retry { error, .. } | Outcome::Reject { error }) => {
                Err(Outage(format!("a dead letter cannot be published: {error}")))
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Source for QueueSource {
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage> {
        self.batch.clear();
        // The other half arrives while this one is written.
        let most = usize::from(self.intake.prefetch.div_ceil(2));
        let (mut next, mut bytes) = (Some(self.consumer.next().await), 0);
        while let Some(delivery) = next.take() {
            let delivery =
                delivery.ok_or_else(|| Outage::new("RabbitMQ ended the subscription"))?;
            let delivery = delivery.map_err(|error| failure(&self.intake, error))?;
            if !delivery.redelivered && self.intake.is_isolating.swap(false, Relaxed) {
                return Err(Outage::new("the unreadable message is gone; subscribing anew"));
            }
            bytes += delivery.data.len();
            self.batch.push(delivery);
            if self.batch.len() < most && bytes < BATCH_BYTES {
                next = self.consumer.next().now_or_never();
            }
        }
        Ok(self.batch.iter().map(|delivery| convention::arrival(delivery, &self.intake)).collect())
    }

    async fn settle(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        let buried = if refusals.is_empty() { Ok(()) } else { self.dead_letter(refusals).await };
        if buried.is_err() {
            // The others are stored, and would be stored again with every try.
            for Refusal { index, .. } in refusals.iter().rev() {
                let tag = self.batch.remove(*index).delivery_tag;
                self.channel.basic_reject(tag, BasicRejectOptions { requeue: true }).await?;
            }
        }
        if let Some(last) = self.batch.last() {
            let acked =
                self.channel.basic_ack(last.delivery_tag, BasicAckOptions { multiple: true });
            acked.await?;
        }
        buried
    }

    async fn close(&mut self) {
        _ = self.channel.close(REPLY_SUCCESS, "".into()).await;
        _ = self.connection.close(REPLY_SUCCESS, "".into()).await;
    }
}

/// The client drops its connection over a routing key, property or header name that is not UTF-8.
/// Taking one message at a time then lets that one alone reach the queue's delivery limit, at which
/// the broker dead-letters it.
fn failure(intake: &Intake, error: lapin::Error) -> Outage {
    if !matches!(error.kind(), ErrorKind::ParsingError(_)) {
        return error.into();
    }
    intake.is_isolating.store(true, Relaxed);
    Outage::new("a message has a routing key, property or header name that is not UTF-8")
}
