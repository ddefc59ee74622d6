//! The shop's consumers, some of which fail now and then.

use std::time::Duration;

use laterq_client::{Client, Delivery, Group, GroupSettings, Nack, Receive, Result};
use tokio::time::sleep;

use super::customers::{FIRST_ORDER, order_number};
use super::shop::{NOTIFICATIONS, ORDERS, PAYMENTS, REPORTS};

pub struct Worker {
    topic: &'static str,
    name: &'static str,
    pub settings: fn() -> GroupSettings,
    /// How an attempt at an order fails, if it does. Orders are counted from 0.
    failure: fn(order: u32, attempt: u32) -> Option<Nack>,
}

pub const ALL: &[Worker] = &[
    Worker {
        topic: ORDERS,
        name: "close-unpaid",
        settings: || GroupSettings::new().tags(["timeout"]).ordered(true),
        failure: |_, _| None,
    },
    Worker {
        topic: ORDERS,
        name: "restock",
        settings: || GroupSettings::new().tags(["timeout"]).max_attempts(3).backoff(["5s", "20s"]),
        failure: |order, attempt| match order {
            _ if order % 46 == 0 => {
                retry("warehouse: POST /reservations/release: 503 Service Unavailable")
            }
            _ if order % 74 == 0 => reject("the item is no longer in the catalogue"),
            _ if order % 5 == 0 && attempt == 1 => retry("deadlock detected on table stock"),
            _ => None,
        },
    },
    Worker {
        topic: PAYMENTS,
        name: "gateway",
        settings: || GroupSettings::new().max_attempts(5).backoff(["3s", "10s", "30s"]).lease("1m"),
        failure: |order, attempt| match order {
            _ if order % 211 == 9 => reject("card declined: do_not_honor"),
            _ if order % 11 == 0 && attempt < 3 => retry("the gateway did not answer within 10 s"),
            _ => None,
        },
    },
    Worker {
        topic: NOTIFICATIONS,
        name: "mailer",
        settings: GroupSettings::new,
        failure: |order, attempt| match order {
            _ if order % 29 == 0 && attempt == 1 => retry("451 4.7.1 greylisted, try again later"),
            _ => None,
        },
    },
    Worker { topic: REPORTS, name: "renderer", settings: GroupSettings::new, failure: |_, _| None },
];

/// Enough of them that one is always waiting for the next message.
const HANDS: usize = 8;
const BATCH: usize = 200;

impl Worker {
    pub fn group(&self, client: &Client) -> Group {
        client.topic(self.topic).group(self.name)
    }

    pub async fn keep_working(&'static self, client: Client) {
        let mut hands = tokio::task::JoinSet::new();
        for _ in 0..HANDS {
            let group = self.group(&client);
            hands.spawn(async move {
                loop {
                    // A visitor may have deleted the group, and may create it again.
                    if self.work_once(&group).await.is_err() {
                        sleep(Duration::from_secs(1)).await;
                    }
                }
            });
        }
        hands.join_all().await;
    }

    /// Handles what is ready, and takes no time over it.
    pub async fn catch_up(&self, client: &Client) -> Result<()> {
        let group = self.group(client);
        self.settle(&group, group.receive(Receive::new().max(BATCH).wait("0s")).await?).await
    }

    async fn work_once(&self, group: &Group) -> Result<()> {
        let deliveries = group.receive(Receive::new().max(BATCH)).await?;
        sleep(Duration::from_millis(fastrand::u64(50..250))).await;
        self.settle(group, deliveries).await
    }

    async fn settle(&self, group: &Group, deliveries: Vec<Delivery>) -> Result<()> {
        let mut finished = Vec::new();
        for Delivery { key, attempt, receipt, .. } in deliveries {
            let order = key.and_then(|key| order_number(&key)?.checked_sub(FIRST_ORDER));
            match order.and_then(|order| (self.failure)(order, attempt)) {
                Some(nack) => _ = group.nack([receipt], nack).await?,
                None => finished.push(receipt),
            }
        }
        if !finished.is_empty() {
            group.ack(finished).await?;
        }
        Ok(())
    }
}

fn retry(error: &str) -> Option<Nack> {
    Some(Nack::new().error(error))
}

fn reject(error: &str) -> Option<Nack> {
    Some(Nack::new().error(error).dead(true))
}
