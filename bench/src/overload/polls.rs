//! Thousands of polls that wait, and then one message for each.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::{try_join, try_join_all};
use laterq_loadgen::{Latency, Queue};
use serde_json::json;
use tokio::time::sleep;

use super::account::{Account, group_path, message};
use super::caller::Caller;
use super::client::request;
use super::scene::{Scene, wait_for_turn};

/// How many polls a server with default settings must serve at once.
pub const PROMISED: u64 = 10_000;

const POLLS_PER_TOPIC: u64 = 100;
/// For sending all polls, well within the wait of the first.
const ARRIVAL_LIMIT: Duration = Duration::from_secs(40);
/// For the server to take up the polls that have been sent.
const SETTLE: Duration = Duration::from_secs(3);

struct Polls<'a> {
    scene: &'a Scene<'a>,
    count: u64,
    account: RefCell<Account>,
    /// Sent, or failed to be.
    arrived: Cell<u64>,
    answered: Cell<u64>,
    published_at: Cell<Option<Instant>>,
}

pub async fn run(scene: &Scene<'_>, count: u64) -> Result<()> {
    let (account, arrived, answered, published_at) = Default::default();
    let polls = Polls { scene, count, account, arrived, answered, published_at };
    try_join_all(polls.topics().map(async |(topic, _)| scene.server.queue.create(&topic).await))
        .await?;
    let consumers = try_join_all((0..count).map(|index| polls.consume(index)));
    let (served_us, ()) = scene.witness(try_join(consumers, polls.publish())).await??;
    let served_us: Vec<_> = served_us.into_iter().flatten().collect();
    let served = served_us.len() as u64;
    if served < count.min(PROMISED) {
        scene.figures().broken.push(format!("only {served} of {count} polls were served"));
    }
    scene.figures().add("served", "polls", served as f64);
    scene.figures().add_latency("served after", Latency::of(served_us));

    // The messages of refused polls are not lost.
    let mut client = scene.client();
    let rest = json!({ "max": POLLS_PER_TOPIC, "wait": "0s" });
    for (topic, _) in polls.topics() {
        let received = client.call("POST", &group_path(&topic, "/receive"), &rest).await.json()?;
        polls.account.borrow_mut().deliver(&received)?;
    }
    scene.add_faults(polls.account.borrow().faults());
    Ok(())
}

impl Polls<'_> {
    /// Each with the numbers of its messages.
    fn topics(&self) -> impl Iterator<Item = (String, std::ops::Range<u64>)> {
        let firsts = (0..self.count).step_by(POLLS_PER_TOPIC as usize);
        firsts.map(|first| (topic_of(first), first..self.count.min(first + POLLS_PER_TOPIC)))
    }

    /// The microseconds from the start of publishing until this poll was served, if it was.
    async fn consume(&self, index: u64) -> Result<Option<i64>> {
        wait_for_turn(index).await;
        let _file = self.scene.open_file().await;
        let (topic, mut client) = (topic_of(index), self.scene.client());
        let poll = request("POST", &group_path(&topic, "/receive"), &json!({ "wait": "60s" }));
        let mut sent = false;
        let on_sent = || {
            sent = true;
            self.arrived.update(|arrived| arrived + 1);
        };
        let reply = self.scene.count(client.send(&poll, on_sent).await);
        let served_after = self.published_at.get().map(|at| at.elapsed().as_micros() as i64);
        self.arrived.update(|arrived| arrived + u64::from(!sent));
        self.answered.update(|answered| answered + 1);
        let Ok(received) = reply.json() else { return Ok(None) };
        let Some(ack) = self.account.borrow_mut().deliver(&received)? else { return Ok(None) };
        let acked = self.scene.post(&mut client, &group_path(&topic, "/ack"), &ack).await;
        Ok(served_after.filter(|_| acked.json().is_ok_and(|acked| acked["done"] == 1)))
    }

    async fn publish(&self) -> Result<()> {
        let started = Instant::now();
        while self.arrived.get() < self.count {
            ensure!(started.elapsed() < ARRIVAL_LIMIT, "only {} polls got in", self.arrived.get());
            sleep(Duration::from_millis(50)).await;
        }
        sleep(SETTLE).await;
        let waiting = self.count - self.answered.get();
        self.scene.figures().add("waiting at once", "polls", waiting as f64);
        self.published_at.set(Some(Instant::now()));
        try_join_all(self.topics().map(async |(topic, numbers)| {
            // Polls may hold every connection that the server allows, so this retries a 429.
            let batch = numbers.clone().map(message).collect();
            Caller::new(self.scene, &topic).call("POST", "/messages", &batch).await?;
            self.account.borrow_mut().confirm(numbers);
            anyhow::Ok(())
        }))
        .await
        .map(drop)
    }
}

fn topic_of(index: u64) -> String {
    format!("polls-{}", index / POLLS_PER_TOPIC)
}
