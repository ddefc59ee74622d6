//! A well-behaved user of the server, who goes on working during an overload.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use laterq_loadgen::Latency;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::account::{Account, group_path, message, publish_path};
use super::client::Client;
use crate::figures::Figures;
use crate::machine;

const TOPIC: &str = "witness";
const PAUSE: Duration = Duration::from_millis(100);
/// A probe that takes longer has failed.
const PROBE_LIMIT: Duration = Duration::from_secs(5);
const MAX_PROBES: u64 = 100_000;
const LEASE: &str = "10s";
/// Each waits up to a second, so together they outlast a lease whose reply was not waited for.
const LAST_RECEIVES: usize = 20;

/// What the probes have found so far.
#[derive(Default)]
pub struct Witnessed {
    health: Probes,
    round_trips: Probes,
    account: Account,
    refusals: u64,
    socket_bytes: u64,
}

/// Probes the server until the sender of `stop` is dropped. It has a thread of its own, so that
/// the load on the generator does not count as the server's delay.
pub async fn watch(
    address: SocketAddr,
    mut seen: Witnessed,
    stop: watch::Receiver<()>,
) -> Result<Witnessed> {
    let on_own_thread = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(seen.probe_all(address, &stop)).map(|()| seen)
    };
    tokio::task::spawn_blocking(on_own_thread).await?
}

impl Witnessed {
    pub fn report(self, figures: &mut Figures) {
        *figures.faults.get_or_insert_default() += self.account.faults();
        self.health.report("/healthz", figures);
        self.round_trips.report("publish-receive-ack", figures);
        figures.add("publish-receive-ack retried after 429", "times", self.refusals as f64);
        figures.add_bytes("peak socket buffers, both ends", self.socket_bytes);
    }

    async fn probe_all(&mut self, address: SocketAddr, stop: &watch::Receiver<()>) -> Result<()> {
        let Self { health, round_trips, account, refusals, socket_bytes } = self;
        let client = Client::new(address).with_patience(PROBE_LIMIT);
        let mut user = User { client, account, refusals };
        let ask_health = async |_| {
            *socket_bytes = machine::socket_memory()?.max(*socket_bytes);
            Client::new(address).call("GET", "/healthz", &Value::Null).await.json().map(drop)
        };
        tokio::join!(
            health.repeat(stop, ask_health),
            round_trips.repeat(stop, async |number| user.round_trip(number).await)
        );
        for _ in 0..LAST_RECEIVES {
            if user.account.faults().lost == 0 {
                break;
            }
            user.receive_and_ack().await?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Probes {
    passed_us: Vec<i64>,
    failures: Vec<String>,
}

impl Probes {
    async fn repeat(
        &mut self,
        stop: &watch::Receiver<()>,
        mut probe: impl AsyncFnMut(u64) -> Result<()>,
    ) {
        for number in (self.passed_us.len() + self.failures.len()) as u64..MAX_PROBES {
            let started = Instant::now();
            match timeout(PROBE_LIMIT, probe(number)).await {
                Ok(Ok(())) => self.passed_us.push(started.elapsed().as_micros() as i64),
                Ok(Err(error)) => self.failures.push(format!("{error:#}")),
                Err(_) => self.failures.push(format!("it took over {PROBE_LIMIT:?}")),
            }
            if stop.has_changed().is_err() {
                break;
            }
            sleep(PAUSE).await;
        }
    }

    fn report(self, name: &str, figures: &mut Figures) {
        let failed = self.failures.len();
        figures.add(&format!("{name} worked"), "times", self.passed_us.len() as f64);
        figures.add(&format!("{name} failed"), "times", failed as f64);
        figures.add_latency(name, Latency::of(self.passed_us));
        if let Some(first) = self.failures.first() {
            figures.broken.push(format!("{name} failed {failed} times, first as {first}"));
        }
    }
}

struct User<'a> {
    client: Client,
    account: &'a mut Account,
    refusals: &'a mut u64,
}

impl User<'_> {
    /// Ends only by success, an error, or the caller's timeout.
    async fn round_trip(&mut self, number: u64) -> Result<()> {
        self.post(&publish_path(TOPIC), &message(number)).await?;
        self.account.confirm([number]);
        while !self.account.is_delivered(number) {
            self.receive_and_ack().await?;
        }
        Ok(())
    }

    async fn receive_and_ack(&mut self) -> Result<()> {
        let receive = json!({ "max": 10, "wait": "1s", "lease": LEASE });
        let received = self.post(&group_path(TOPIC, "/receive"), &receive).await?;
        if let Some(ack) = self.account.deliver(&received)? {
            let acked = self.post(&group_path(TOPIC, "/ack"), &ack).await?;
            ensure!(acked["stale"] == json!([]), "an ack did not count: {acked}");
        }
        Ok(())
    }

    async fn post(&mut self, path: &str, body: &Value) -> Result<Value> {
        let started = Instant::now();
        loop {
            let reply = self.client.call("POST", path, body).await;
            if reply.status != Some(429) || started.elapsed() > PROBE_LIMIT {
                return reply.json();
            }
            *self.refusals += 1;
            sleep(PAUSE).await;
        }
    }
}
