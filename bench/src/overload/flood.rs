//! Ten times the publishes that the server can sustain.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use laterq_loadgen::{Bodies, Faults, Key, Queue};
use serde_json::{Value, json};

use super::account::publish_path;
use super::client::request;
use super::scene::Scene;

const TOPIC: &str = "flood";
const FACTOR: f64 = 10.0;
const SPAN: Duration = Duration::from_secs(10);
const PILOT_SPAN: Duration = Duration::from_secs(3);
const PILOT_CONNECTIONS: usize = 4;
const BATCH: u64 = 1000;
/// Small, or copying through loopback would limit the load long before the server does.
const BODY_BYTES: usize = 64;
const PREBUILT_REQUESTS: u64 = 64;

struct Flood<'a> {
    scene: &'a Scene<'a>,
    requests: Vec<Vec<u8>>,
    /// These three count requests.
    taken: Cell<u64>,
    confirmed: Cell<u64>,
    unknown: Cell<u64>,
}

pub async fn run(scene: &Scene<'_>, connections: u64) -> Result<()> {
    if connections > scene.most_files {
        scene.figures().reduced = Some(format!("{} connections", scene.most_files));
    }
    let connections = connections.min(scene.most_files);
    let (taken, confirmed, unknown) = Default::default();
    let flood = Flood { scene, requests: prebuild()?, taken, confirmed, unknown };
    let sustainable = flood.pilot().await?;
    scene.figures().add("sustainable load", "k/s", sustainable * BATCH as f64 / 1e3);
    scene.witness(flood.pour(connections, sustainable)).await?;
    if let unknown @ 1.. = flood.unknown.get() {
        let broken = format!("{unknown} publishes were neither confirmed nor refused");
        scene.figures().broken.push(broken);
    }

    scene.kill_and_restart(TOPIC).await?;
    let counted = scene.server.queue.scheduled(TOPIC).await?;
    let (confirmed, unknown) = (flood.confirmed.get() * BATCH, flood.unknown.get() * BATCH);
    let mut faults = Faults::default();
    faults.add_miscount(counted.clamp(confirmed, confirmed + unknown), counted);
    scene.add_faults(faults);
    Ok(())
}

impl Flood<'_> {
    /// The requests a second that a few patient connections get confirmed.
    async fn pilot(&self) -> Result<f64> {
        let started = Instant::now();
        try_join_all((0..PILOT_CONNECTIONS).map(async |_| {
            let mut client = self.scene.client();
            while started.elapsed() < PILOT_SPAN {
                let reply = client.send(self.take().1, || ()).await;
                if reply.is_success() {
                    self.confirmed.update(|confirmed| confirmed + 1);
                } else if !reply.is_refusal() {
                    reply.json()?;
                }
            }
            anyhow::Ok(())
        }))
        .await?;
        anyhow::ensure!(self.confirmed.get() > 0, "the server confirmed no publish");
        Ok(self.confirmed.get() as f64 / started.elapsed().as_secs_f64())
    }

    /// Every request has a slot on a timetable, and goes out on the first connection that is free.
    async fn pour(&self, connections: u64, sustainable: f64) {
        let gap = Duration::from_secs_f64(1.0 / (sustainable * FACTOR));
        let (started, offered, confirmed_before) =
            (Instant::now(), Cell::new(0), self.confirmed.get());
        let end = started + SPAN;
        self.taken.set(0);
        join_all((0..connections).map(async |_| {
            let mut client = self.scene.client();
            loop {
                let (slot, request) = self.take();
                let due = started + gap.mul_f64(slot as f64);
                if due.max(Instant::now()) >= end {
                    return;
                }
                tokio::time::sleep_until(due.into()).await;
                let on_sent = || offered.update(|sent| sent + u64::from(Instant::now() <= end));
                let reply = self.scene.count(client.send(request, on_sent).await);
                if !reply.is_refusal() {
                    let count = if reply.is_success() { &self.confirmed } else { &self.unknown };
                    count.update(|count| count + 1);
                }
            }
        }))
        .await;
        let lasted = started.elapsed().max(SPAN);
        let offered = offered.get() as f64 / SPAN.as_secs_f64();
        let confirmed = (self.confirmed.get() - confirmed_before) as f64 / lasted.as_secs_f64();
        let mut figures = self.scene.figures();
        figures.add("offered load", "k/s", offered * BATCH as f64 / 1e3);
        figures.add("offered load", "× sustainable", offered / sustainable);
        figures.add("confirmed load", "k/s", confirmed * BATCH as f64 / 1e3);
        figures.add_time("last reply after the flood's end", lasted - SPAN);
    }

    fn take(&self) -> (u64, &[u8]) {
        let slot = self.taken.replace(self.taken.get() + 1);
        (slot, &self.requests[(slot % PREBUILT_REQUESTS) as usize])
    }
}

fn prebuild() -> Result<Vec<Vec<u8>>> {
    let bodies = Bodies::new(BODY_BYTES);
    let message = |index: u64| {
        let body: Value = serde_json::from_slice(bodies.of(index))?;
        let key = String::from_utf8_lossy(Key::of(index).as_bytes()).into_owned();
        anyhow::Ok(
            json!({ "key": key, "delay": format!("{}m", 120 + index % 40_000), "body": body }),
        )
    };
    let build = |number| {
        let batch = (number * BATCH..(number + 1) * BATCH).map(message).collect::<Result<_>>()?;
        Ok(request("POST", &publish_path(TOPIC), &batch))
    };
    (0..PREBUILT_REQUESTS).map(build).collect()
}
