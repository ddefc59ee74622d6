//! Measurements of laterq features that the peers lack.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use laterq_loadgen::{
    Bodies, Connection, Key, Laterq, LaterqConnection, Outgoing, Queue, unix_micros,
};
use serde_json::json;

use crate::figures::{Figures, Outcome};
use crate::peers::LaterqPeer;
use crate::server::Server;
use crate::trial::REST;

const TOPIC: &str = "check";
const BATCH: usize = 1000;
const ARRIVAL_LIMIT: Duration = Duration::from_secs(300);
/// The store flushes its last writes when they are 15 s old, which is work and not polling.
const IDLE_AFTER: Duration = Duration::from_secs(20);
const IDLE_SPAN: Duration = Duration::from_secs(10);
const SCHEDULE_CONNECTIONS: u64 = 32;

/// Holds one message of an ordered group unacked, queues `behind` more under its key, and times
/// how long messages with other keys take to get past them.
pub async fn blocked_key(peer: &LaterqPeer, behind: u64, folder: &Path) -> Result<Outcome> {
    let server = Server::start(peer, folder).await?;
    let measure = async {
        let group = format!("/v1/topics/{TOPIC}/groups/{}", Laterq::GROUP);
        let settings = json!({ "ordered": true, "lease": "12h" });
        server.queue.http().await?.call("PUT", &group, &settings).await?;
        let mut connection = server.queue.connect(TOPIC).await?;
        let bodies = Bodies::new(256);
        let due_now = |key, body| Outgoing {
            key: Key::of(key),
            body: bodies.of(body),
            due_ms: unix_micros() / 1000,
        };
        time_delivery(&mut connection, due_now(0, 0)).await?;
        for first in (0..behind).step_by(BATCH) {
            let batch: Vec<_> = (first..behind).take(BATCH).map(|body| due_now(0, body)).collect();
            connection.publish(&batch).await?;
        }
        let mut figures = Figures::default();
        for (key, name) in [(1, "another key arrives after"), (2, "the next one after")] {
            figures.add_time(name, time_delivery(&mut connection, due_now(key, key)).await?);
        }
        tokio::time::sleep(REST).await;
        figures.add_bytes("peak memory", server.process().peak_memory()?);
        figures.add_bytes("resting memory", server.process().memory()?);
        Ok(Outcome::Measured(figures))
    };
    measure.await.map_err(|error| server.explain(error))
}

/// Watches a server that has nothing to do but wait for `schedules`, none of which fires.
pub async fn idle(peer: &LaterqPeer, schedules: u64, folder: &Path) -> Result<Outcome> {
    let server = Server::start(peer, folder).await?;
    let measure = async {
        let queue = &server.queue;
        try_join_all((0..SCHEDULE_CONNECTIONS).map(async |first| {
            let mut http = queue.http().await?;
            for index in (first..schedules).step_by(SCHEDULE_CONNECTIONS as usize) {
                let every = format!("{}s", 3600 + index);
                let schedule = json!({ "every": every, "message": { "body": index } });
                http.call("PUT", &format!("/v1/topics/{TOPIC}/schedules/{index}"), &schedule)
                    .await?;
            }
            anyhow::Ok(())
        }))
        .await?;
        tokio::time::sleep(IDLE_AFTER).await;
        let before = server.process().threads()?;
        tokio::time::sleep(IDLE_SPAN).await;
        let used = server.process().threads()?.since(&before);
        let span = format!("in {IDLE_SPAN:?}");
        let mut figures = Figures::default();
        figures.add_time(&format!("CPU {span}"), used.cpu);
        figures.add("context switches", &span, used.context_switches as f64);
        figures.add_bytes("resting memory", server.process().memory()?);
        Ok(Outcome::Measured(figures))
    };
    measure.await.map_err(|error| server.explain(error))
}

/// From sending a message until it is received. It must be the only one handed out.
async fn time_delivery(
    connection: &mut LaterqConnection,
    message: Outgoing<'_>,
) -> Result<Duration> {
    let sent = Instant::now();
    connection.publish(&[message]).await?;
    let (mut arrived, mut others) = (false, 0);
    while sent.elapsed() < ARRIVAL_LIMIT {
        let note = |key: &[u8], _: &[u8], _: &[u8]| match key == message.key.as_bytes() {
            true => arrived = true,
            false => others += 1,
        };
        connection.receive(100, Duration::from_secs(20), note).await?;
        ensure!(others == 0, "{others} messages of a blocked key were handed out");
        if arrived {
            return Ok(sent.elapsed());
        }
    }
    bail!("a message with a free key did not arrive within {ARRIVAL_LIMIT:?}")
}
