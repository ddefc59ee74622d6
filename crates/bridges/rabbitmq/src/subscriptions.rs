//! Consuming the intake's queue, and the queue of what has expired in it, as their only consumer.
//!
//! A queue with no consumer has all its unacknowledged messages back in their order. Quorum queues
//! ignore the flag for an exclusive consumer, so the consumers are counted instead.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use futures_util::StreamExt;
use futures_util::future::poll_fn;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, BasicQosOptions};
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::types::FieldTable;
use lapin::{Channel, Connection, Consumer, ErrorKind};
use laterq_core::excerpt;
use laterq_relay::Outage;

use crate::connection::Dialer;
use crate::options::Intake;
use crate::topology;
use crate::valve::Valve;

pub(crate) struct Subscriptions {
    intake: Arc<Intake>,
    /// What has expired stood at the head of the intake, so its queue comes first.
    queues: Vec<String>,
    /// For the first of the queues. The next is added once these have run empty.
    consumers: Vec<(Channel, Consumer)>,
    /// The consumer that gave the last delivery.
    current: usize,
    connection: Connection,
    valve: Valve,
    /// On another connection, as an answer on this one could wait behind the valve.
    inspector: (Connection, Channel),
}

impl Subscriptions {
    pub async fn open(dialer: &Dialer, intake: Arc<Intake>) -> Result<Self, Outage> {
        let inspector = dialer.connect("inspector").await?;
        let queues = topology::declare(&inspector, &intake).await?;
        let (channel, valve) = (inspector.create_channel().await?, Valve::new());
        let connection = dialer.connect_through("intake", valve.sockets()).await?;
        let (inspector, consumers) = ((inspector, channel), Vec::new());
        Ok(Self { intake, queues, consumers, current: 0, connection, valve, inspector })
    }

    /// Checks that nobody else consumes, and subscribes to the queues whose turn it is. Says whether
    /// messages were waiting. `is_idle` means that no delivery is at hand.
    pub async fn look(&mut self, is_idle: bool) -> Result<bool, Outage> {
        let waiting = self.count().await?;
        let subscribed = self.consumers.len();
        while let Some(queue) = self.queues.get(self.consumers.len())
            && is_idle
            && waiting[..self.consumers.len()].iter().all(|&count| count == 0)
        {
            self.valve.emptied();
            let consumer = self.subscribe(queue).await;
            self.consumers.push(consumer.map_err(|error| self.failure(error))?);
        }
        if self.consumers.len() > subscribed {
            self.count().await?;
        }
        Ok(waiting.iter().any(|&count| count > 0))
    }

    /// From the first queue that has one. Cancel-safe.
    pub async fn next(&mut self) -> Result<Delivery, Outage> {
        let next = poll_fn(|context| {
            for (index, (_, consumer)) in self.consumers.iter_mut().enumerate() {
                if let Poll::Ready(next) = consumer.poll_next_unpin(context) {
                    self.current = index;
                    return Poll::Ready(next);
                }
            }
            self.valve.emptied();
            Poll::Pending
        });
        let next = next.await;
        self.unpack(next)
    }

    /// From the queue of the last one. Cancel-safe.
    pub async fn next_of_the_same(&mut self) -> Result<Delivery, Outage> {
        let next = self.consumers[self.current].1.next().await;
        self.unpack(next)
    }

    /// That of the last delivery.
    pub fn channel(&self) -> &Channel {
        &self.consumers[self.current].0
    }

    pub async fn close(&self) {
        for (channel, _) in &self.consumers {
            _ = channel.close(REPLY_SUCCESS, "".into()).await;
        }
        _ = self.connection.close(REPLY_SUCCESS, "".into()).await;
    }

    /// The messages that wait in each queue.
    async fn count(&self) -> Result<Vec<u32>, Outage> {
        let mut waiting = Vec::new();
        for (index, name) in self.queues.iter().enumerate() {
            let queue = topology::find_queue(&self.inspector.1, name).await?;
            if queue.consumer_count() > u32::from(index < self.consumers.len()) {
                return Err(Outage(format!(
                    "intake: the queue {} has another consumer, so a key's messages would lose \
                     their order; stop it, unless it is a laterq node that is handing over",
                    excerpt(name)
                )));
            }
            waiting.push(queue.message_count());
        }
        Ok(waiting)
    }

    async fn subscribe(&self, queue: &str) -> lapin::Result<(Channel, Consumer)> {
        let channel = self.connection.create_channel().await?;
        let Intake { is_isolating, prefetch, .. } = &*self.intake;
        let prefetch = if is_isolating.load(Relaxed) { 1 } else { *prefetch };
        channel.basic_qos(prefetch, BasicQosOptions::default()).await?;
        let (options, none) = (BasicConsumeOptions::default(), FieldTable::default());
        let consumer = channel.basic_consume(queue.into(), "laterq".into(), options, none).await?;
        Ok((channel, consumer))
    }

    fn unpack(&self, next: Option<lapin::Result<Delivery>>) -> Result<Delivery, Outage> {
        let next = next.ok_or_else(|| Outage::new("RabbitMQ ended the subscription"))?;
        let delivery = next.map_err(|error| self.failure(error))?;
        if !delivery.redelivered && self.intake.is_isolating.swap(false, Relaxed) {
            return Err(Outage::new("the unreadable message is gone; subscribing anew"));
        }
        self.valve.taken(delivery.data.len());
        Ok(delivery)
    }

    /// The client drops its connection over a routing key, property or header name that is not
    /// UTF-8. Taking one message at a time then lets that one alone reach the queue's delivery
    /// limit, at which the broker dead-letters it.
    fn failure(&self, error: lapin::Error) -> Outage {
        if !matches!(error.kind(), ErrorKind::ParsingError(_)) {
            return error.into();
        }
        self.intake.is_isolating.store(true, Relaxed);
        Outage::new("a message has a routing key, property or header name that is not UTF-8")
    }
}
