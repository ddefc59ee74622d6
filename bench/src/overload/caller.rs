//! A client that has work to get done: it retries what is refused, and fails on anything else.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use laterq_loadgen::Faults;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::account::publish_path;
use super::client::{Client, Reply, head, request};
use super::scene::Scene;

pub const BATCH: u64 = 1000;
/// The largest body that the default settings take.
pub const LARGE_BYTES: usize = 4 << 20;

/// One call may change millions of messages.
const PATIENCE: Duration = Duration::from_secs(3600);
const REFUSED_LIMIT: Duration = Duration::from_secs(600);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Caller<'a> {
    scene: &'a Scene<'a>,
    client: Client,
    topic: &'a str,
}

impl<'a> Caller<'a> {
    pub fn new(scene: &'a Scene<'a>, topic: &'a str) -> Self {
        Self { scene, client: scene.client().with_patience(PATIENCE), topic }
    }

    /// Has `callers` of them share the numbers up to `jobs`.
    pub async fn share(
        scene: &'a Scene<'a>,
        topic: &'a str,
        [callers, jobs]: [u64; 2],
        job: impl AsyncFn(&mut Self, u64) -> Result<()>,
    ) -> Result<()> {
        let next = Cell::new(0);
        try_join_all((0..callers).map(async |_| {
            let mut caller = Self::new(scene, topic);
            while next.get() < jobs {
                job(&mut caller, next.replace(next.get() + 1)).await?;
            }
            anyhow::Ok(())
        }))
        .await
        .map(drop)
    }

    /// Publishes the same `message` `count` times.
    pub async fn fill(
        scene: &'a Scene<'a>,
        topic: &'a str,
        count: u64,
        message: Value,
    ) -> Result<()> {
        let per_request = ((1 << 20) / message.to_string().len() as u64).clamp(1, BATCH);
        let build =
            |count| request("POST", &publish_path(topic), &json!(vec![&message; count as usize]));
        let (whole, last) = (build(per_request), build((count - 1) % per_request + 1));
        Self::share(scene, topic, [4, count.div_ceil(per_request)], async |caller, number| {
            caller.send(if number == 0 { &last } else { &whole }).await.map(drop)
        })
        .await
    }

    /// Publishes the JSON that `message` gives for each number up to `count`.
    pub async fn fill_numbered(
        scene: &'a Scene<'a>,
        topic: &'a str,
        count: u64,
        message: impl Fn(u64) -> String,
    ) -> Result<()> {
        Self::share(scene, topic, [4, count.div_ceil(BATCH)], async |caller, number| {
            let batch: Vec<_> =
                (number * BATCH..count).take(BATCH as usize).map(&message).collect();
            let body = format!("[{}]", batch.join(","));
            let request = head("POST", &publish_path(topic), body.len()) + &body;
            caller.send(request.as_bytes()).await.map(drop)
        })
        .await
    }

    /// `route` follows the topic's path.
    pub async fn call(&mut self, method: &str, route: &str, body: &Value) -> Result<Value> {
        self.send(&request(method, &format!("/v1/topics/{}{route}", self.topic), body))
            .await?
            .json()
    }

    /// Leases up to `max` for half a day, and gives the receipts with the lengths of their bodies.
    pub async fn receive(&mut self, group: &str, max: u64) -> Result<Vec<(String, usize)>> {
        #[derive(Deserialize)]
        struct Received {
            messages: Vec<Delivery>,
        }
        #[derive(Deserialize)]
        struct Delivery {
            receipt: String,
            body: String,
        }
        let path = format!("/v1/topics/{}/groups/{group}/receive", self.topic);
        let receive = request("POST", &path, &json!({"max": max, "wait": "0s", "lease": "12h"}));
        let Received { messages } = serde_json::from_slice(&self.send(&receive).await?.body)?;
        Ok(messages.into_iter().map(|it| (it.receipt, it.body.len())).collect())
    }

    /// The receipts of exactly `count` more leases.
    pub async fn lease(&mut self, group: &str, count: u64) -> Result<Vec<String>> {
        let mut receipts = Vec::new();
        while let lacking @ 1.. = count - receipts.len() as u64 {
            let leased = self.receive(group, lacking.min(BATCH)).await?;
            ensure!(!leased.is_empty(), "group {group} gave {} of {count}", receipts.len());
            receipts.extend(leased.into_iter().map(|(receipt, _)| receipt));
        }
        Ok(receipts)
    }

    /// All receipts must count.
    pub async fn settle(
        &mut self,
        group: &str,
        how: &str,
        receipts: &[String],
        mut body: Value,
    ) -> Result<()> {
        body["receipts"] = json!(receipts);
        let settled = self.call("POST", &format!("/groups/{group}/{how}"), &body).await?;
        self.expect(&settled, &["done"], receipts.len() as u64)
    }

    /// Books a fault unless the `fields` of a reply add up to `expected`.
    pub fn expect(&self, reply: &Value, fields: &[&str], expected: u64) -> Result<()> {
        let counts = fields.iter().map(|&field| reply[field].as_u64());
        let mut faults = Faults::default();
        faults.add_miscount(expected, counts.sum::<Option<_>>().context("a count is missing")?);
        self.scene.add_faults(faults);
        Ok(())
    }

    /// Books a fault unless the group has `expected` unfinished messages.
    pub async fn expect_unfinished(&mut self, group: &str, expected: u64) -> Result<()> {
        let group = self.call("GET", &format!("/groups/{group}"), &Value::Null).await?;
        self.expect(&group, &["ready", "leased", "retrying"], expected)
    }

    async fn send(&mut self, request: &[u8]) -> Result<Reply> {
        let started = Instant::now();
        loop {
            let reply = self.scene.count(self.client.send(request, || ()).await);
            if reply.is_success() {
                return Ok(reply);
            } else if reply.status != Some(429) || started.elapsed() > REFUSED_LIMIT {
                reply.json()?;
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}

/// Letters that no store can compress much.
pub fn noise(bytes: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(bytes as u64);
    (0..bytes).map(|_| rng.alphanumeric()).collect()
}
