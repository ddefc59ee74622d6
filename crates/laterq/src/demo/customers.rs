//! Customers order, and most of them pay.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use laterq_client::{Client, Message, Selection};
use serde_json::json;

use super::shop::{NOTIFICATIONS, ORDERS, PAYMENTS};

pub const FIRST_ORDER: u32 = 1001;
/// Those that are settled when the demo begins.
pub const PAST_ORDERS: u32 = 240;
/// Those that are still unpaid then.
pub const OPEN_ORDERS: u32 = 4000;

const TICK: Duration = Duration::from_millis(250);
/// The orders that came later, by the time a customer has decided.
const UNDECIDED_ORDERS: usize = 20;
const ITEMS: [(&str, u32); 4] =
    [("teapot", 4900), ("green tea", 1250), ("tea cups", 2400), ("kettle", 6900)];

pub async fn keep_ordering(client: Client) {
    let began = Instant::now();
    let (mut next, mut undecided) = (FIRST_ORDER + PAST_ORDERS + OPEN_ORDERS, VecDeque::new());
    loop {
        // Customers come in waves.
        let crowd = 3.5 + 1.8 * (began.elapsed().as_secs_f64() / 7.0).sin() + fastrand::f64();
        let numbers = next..next + crowd as u32;
        next = numbers.end;
        undecided.extend(numbers.clone());
        let decided = undecided.drain(..undecided.len().saturating_sub(UNDECIDED_ORDERS));
        let paying = decided.filter(|_| fastrand::u8(..100) < 80).collect();
        // Whatever a visitor has done to the topics, the shop goes on.
        _ = order(&client, numbers).await;
        _ = pay(&client, paying).await;
        tokio::time::sleep(TICK).await;
    }
}

/// Each order gets a reminder, and is closed if it stays unpaid.
pub async fn order(client: &Client, numbers: Range<u32>) -> Result<()> {
    let mut messages = Vec::new();
    for number in numbers {
        messages.push(about(number)?.tag("remind").delay("20m"));
        messages.push(about(number)?.tag("timeout").delay("30m"));
    }
    client.topic(ORDERS).send_batch(&messages).await?;
    Ok(())
}

pub async fn pay(client: &Client, numbers: Vec<u32>) -> Result<()> {
    if numbers.is_empty() {
        return Ok(());
    }
    client.topic(ORDERS).cancel(Selection::keys(numbers.iter().copied().map(key))).await?;
    let (mut captures, mut mails) = (Vec::new(), Vec::new());
    for number in numbers {
        captures.push(about(number)?.tag("capture").delay("1s").spread("1s"));
        mails.push(about(number)?.tag("receipt").delay("2s").spread("1s"));
        mails.push(about(number)?.tag("review").delay("3d"));
    }
    client.topic(PAYMENTS).send_batch(&captures).await?;
    client.topic(NOTIFICATIONS).send_batch(&mails).await?;
    Ok(())
}

/// A message with an order's key and details.
pub fn about(number: u32) -> Result<Message> {
    let (item, cents) = ITEMS[number as usize / 3 % ITEMS.len()];
    let body = json!({ "order": key(number), "item": item, "total_cents": cents });
    let trace = format!("00-{:032x}-{:016x}-01", fastrand::u128(1..), fastrand::u64(1..));
    Ok(Message::json(&body)?.key(key(number)).header("traceparent", trace))
}

/// The number in the key of an order.
pub fn order_number(key: &str) -> Option<u32> {
    key.strip_prefix("A-")?.parse().ok()
}

fn key(number: u32) -> String {
    format!("A-{number}")
}
