//! The shop as the demo finds it: its groups and schedules, its last hour, and what lies ahead.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use laterq_client::{Client, GroupSettings, Message, Schedule, Topic};
use serde_json::json;

use super::customers::{self, FIRST_ORDER, OPEN_ORDERS, PAST_ORDERS};
use super::workers;

pub const ORDERS: &str = "orders";
pub const PAYMENTS: &str = "payments";
pub const NOTIFICATIONS: &str = "notifications";
pub const REPORTS: &str = "reports";

const SALE_HOUR: i8 = 20;
/// How many members get the sale's announcement, and over how long it is spread.
const SALE_WAVES: [(usize, &str); 3] = [(1200, "15m"), (2400, "1h"), (2400, "3h")];
const COUPONS: u32 = 16_000;

pub async fn open(client: &Client) -> Result<()> {
    client.set_clock(SystemTime::now() - Duration::from_secs(50 * 60)).await?;
    create_groups(client).await?;
    play_the_past(client).await?;
    // Still in the past, so that these batches do not dwarf the live traffic in the charts.
    fill_the_future(client).await?;
    client.set_clock(SystemTime::now()).await?;
    create_schedules(client).await
}

async fn create_groups(client: &Client) -> Result<()> {
    for worker in workers::ALL {
        worker.group(client).put((worker.settings)()).await?;
    }
    // Nobody consumes this one, so the console has a backlog to show.
    let analytics = client.topic(ORDERS).group("analytics");
    analytics.put(GroupSettings::new().tags(["remind"])).await?;
    analytics.pause().await?;
    Ok(())
}

/// Leaves orders that were paid or timed out, and dead letters.
async fn play_the_past(client: &Client) -> Result<()> {
    let numbers = FIRST_ORDER..FIRST_ORDER + PAST_ORDERS;
    customers::order(client, numbers.clone()).await?;
    client.advance_clock("2m").await?;
    customers::pay(client, numbers.filter(|number| number % 2 == 0).collect()).await?;
    // To the reminders, to the timeouts, and through the retries.
    for wait in ["18m", "10m", "1m", "1m", "1m"] {
        client.advance_clock(wait).await?;
        for worker in workers::ALL {
            worker.catch_up(client).await?;
        }
    }
    Ok(())
}

async fn create_schedules(client: &Client) -> Result<()> {
    let zone = TimeZone::system().iana_name().unwrap_or("UTC").to_owned();
    let local = |cron| Schedule::cron(cron).time_zone(&zone);
    for (topic, name, schedule) in [
        (ORDERS, "close-the-books", local("30 23 * * *")),
        (ORDERS, "sync-stock-levels", Schedule::every("15m")),
        (NOTIFICATIONS, "weekly-newsletter", local("0 10 * * THU")),
        (PAYMENTS, "reconcile", local("0 * * * *")),
        (REPORTS, "daily-sales", local("0 9 * * MON-FRI")),
        (REPORTS, "live-dashboard", Schedule::every("5s")),
    ] {
        let message = Message::json(&json!({ "job": name }))?.key(name).tag("job");
        client.topic(topic).put_schedule(name, schedule.message(message)).await?;
    }
    Ok(())
}

async fn fill_the_future(client: &Client) -> Result<()> {
    // Nothing should fall due before the workers have started.
    let start = SystemTime::now() + Duration::from_secs(3);
    let first = FIRST_ORDER + PAST_ORDERS;
    let timeouts = (0..OPEN_ORDERS).map(|index| {
        let due = start + Duration::from_secs(30 * 60) * index / OPEN_ORDERS;
        Ok(customers::about(first + index)?.tag("timeout").due_at(due).spread("5s"))
    });
    send_all(&client.topic(ORDERS), timeouts.collect::<Result<_>>()?).await?;

    let member = |text, tag| Message::text(text).tag(tag).key(format!("U-{}", fastrand::u16(..)));
    let (sale, notifications) = (next_sale()?, client.topic(NOTIFICATIONS));
    for (members, spread) in SALE_WAVES {
        let announce = |_| member("The flash sale has begun", "sale").due_at(sale).spread(spread);
        send_all(&notifications, (0..members).map(announce).collect()).await?;
    }
    let remind = |at| member("Your coupon ends soon", "coupon").due_at(at);
    send_all(&notifications, daytimes(sale).filter(|&at| at > start).map(remind).collect()).await?;
    let renew = |_| member("Renew the membership", "renewal").due_at(start).spread("3d");
    send_all(&client.topic(PAYMENTS), (0..1500).map(renew).collect()).await
}

async fn send_all(topic: &Topic, messages: Vec<Message>) -> Result<()> {
    for batch in messages.chunks(1000) {
        topic.send_batch(batch).await?;
    }
    Ok(())
}

/// Times that crowd around noon, on the day of the sale and the next.
fn daytimes(sale: Timestamp) -> impl Iterator<Item = SystemTime> {
    let hours = |count: f64| Duration::from_secs_f64(count * 3600.0);
    let sale = SystemTime::UNIX_EPOCH + Duration::from_secs(sale.as_second().unsigned_abs());
    let midnight = sale - hours(SALE_HOUR.into());
    let hour = || 5.0 + 5.0 * (fastrand::f64() + fastrand::f64() + fastrand::f64());
    (0..COUPONS).map(move |index| midnight + hours(24.0 * f64::from(index % 2) + hour()))
}

/// This evening, or tomorrow's if that has passed.
fn next_sale() -> Result<Timestamp> {
    let zone = TimeZone::system();
    let now = zone.to_datetime(Timestamp::now());
    let day = if now.hour() < SALE_HOUR { now.date() } else { now.date().tomorrow()? };
    Ok(zone.to_timestamp(day.at(SALE_HOUR, 0, 0, 0))?)
}
