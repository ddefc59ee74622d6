//! The shop's requests. Each is safe to repeat when its reply is lost.

use std::time::Duration;

use anyhow::{Result, bail};
use laterq_client::{Client, Group, GroupSettings, Message, Receive, Selection, Time, Topic};

use crate::kills::{KilledServer, Request};
use crate::orders::Order;
use crate::tally::{Summary, Tally};

/// The server's limit on entries in a request.
const BATCH: usize = 1000;

pub struct Shop<'a> {
    pub server: KilledServer,
    orders: &'a [Order],
    tally: Tally<'a>,
}

impl<'a> Shop<'a> {
    pub async fn open(mut server: KilledServer, orders: &'a [Order], at_ms: i64) -> Result<Self> {
        let opening = Time::from_millis(at_ms);
        server.call(Request::Clock, async |client| client.set_clock(opening).await).await?;
        let create = async |client| closer(&client).put(GroupSettings::new()).await;
        server.call(Request::Other, create).await?;
        Ok(Self { server, orders, tally: Tally::new(orders) })
    }

    /// Starts the orders' timeouts. The `dedup_id` keeps a repeat from starting a second one.
    pub async fn place(&mut self, orders: &[&Order]) -> Result<()> {
        let timeout = |order: &&Order| {
            let due_at = Time::from_millis(order.deadline_ms);
            Message::text(&order.id).key(&order.id).dedup_id(&order.id).due_at(due_at)
        };
        for batch in orders.chunks(BATCH) {
            let messages: Vec<_> = batch.iter().map(timeout).collect();
            let publish = async |client| timeouts(&client).send_batch(&messages).await;
            self.server.call(Request::Publish, publish).await?;
        }
        Ok(())
    }

    /// Cancels the orders' timeouts. The server refuses those that are already due.
    pub async fn pay(&mut self, orders: &[&Order]) -> Result<()> {
        for batch in orders.chunks(BATCH) {
            let keys = Selection::keys(batch.iter().map(|order| &order.id));
            let cancel = async |client| timeouts(&client).cancel(keys.clone()).await;
            let report = self.server.call(Request::Cancel, cancel).await?;
            report.messages.iter().for_each(|change| self.tally.cancelled(change));
        }
        Ok(())
    }

    /// Receives and acks until nothing is due.
    pub async fn close_timed_out(&mut self) -> Result<()> {
        let due_now = Receive::new().max(BATCH).wait(Duration::ZERO);
        let receive = async |client| closer(&client).receive(due_now.clone()).await;
        for _ in 0..self.orders.len() + 2 {
            let kills_before = self.server.killed;
            let deliveries = self.server.call(Request::Receive, receive).await?;
            if deliveries.is_empty() {
                return Ok(());
            }
            let now_ms = self.now_ms().await?;
            let receipts = deliveries.iter().map(|delivery| &delivery.receipt);
            let ack = async |client| closer(&client).ack(receipts.clone()).await;
            let acked = self.server.call(Request::Ack, ack).await?;
            for delivery in &deliveries {
                // A restart may forget a lease: then the ack is stale, and the message comes again.
                let stale = acked.stale.contains(&delivery.receipt);
                let may_repeat = stale && self.server.killed > kills_before;
                self.tally.delivered(delivery.key.as_deref(), now_ms, may_repeat);
            }
        }
        bail!("the server does not stop handing out messages")
    }

    /// Brings the clock to `to_ms` unless it has run past that by itself, and returns its time.
    pub async fn advance_clock(&mut self, to_ms: i64) -> Result<i64> {
        let advance = async |client: Client| {
            let mut now = client.now().await?;
            if now.as_millis() < to_ms {
                let by = Duration::from_millis(to_ms.abs_diff(now.as_millis()));
                now = client.advance_clock(by).await?;
            }
            Ok(now.as_millis())
        };
        let now_ms = self.server.call(Request::Clock, advance).await?;
        anyhow::ensure!(now_ms >= to_ms, "the server's clock did not advance");
        Ok(now_ms)
    }

    pub async fn finish(mut self) -> Result<Summary> {
        let counts = async |client| timeouts(&client).info().await;
        let topic = self.server.call(Request::Other, counts).await?;
        let unfinished = topic.groups.iter().map(|it| it.ready + it.leased + it.retrying + it.dead);
        Ok(Summary {
            left_on_server: topic.scheduled + unfinished.sum::<u64>(),
            kills: self.server.killed,
            repeated_requests: self.server.repeated_requests,
            ..self.tally.summary()
        })
    }

    async fn now_ms(&mut self) -> Result<i64> {
        Ok(self.server.call(Request::Other, async |client| client.now().await).await?.as_millis())
    }
}

fn timeouts(client: &Client) -> Topic {
    client.topic("order-timeouts")
}

fn closer(client: &Client) -> Group {
    timeouts(client).group("closer")
}
