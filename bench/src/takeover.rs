//! How long a set with a large backlog confirms nothing when its leader goes.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use laterq_loadgen::{
    Bodies, Connection, Faults, Generator, Key, Laterq, Outgoing, Plan, Queue, Workload,
    unix_micros,
};
use laterq_services::Laterq as Node;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::figures::{Figures, Outcome};
use crate::machine;
use crate::peers::JournalPeer;
use crate::server::explain;

/// As `kill` takes it, and as the table names it.
const SIGNALS: [(&str, &str); 3] = [("KILL", "kill -9"), ("STOP", "SIGSTOP"), ("TERM", "SIGTERM")];
const SAMPLE_INTERVAL: Duration = Duration::from_millis(200);
const PUBLISH_INTERVAL: Duration = Duration::from_millis(2);
const STEP_LIMIT: Duration = Duration::from_secs(600);
const DAY_MS: i64 = 86_400_000;

/// The reply to `GET /v1/nodes`.
#[derive(Deserialize)]
struct Set {
    nodes: Vec<Member>,
    journal_bytes: u64,
}

#[derive(Deserialize)]
struct Member {
    url: String,
    role: String,
    lag_ms: u64,
}

pub async fn run(peer: &JournalPeer, scheduled: u64, folder: &Path) -> Result<Outcome> {
    machine::settle_disk(folder)?;
    let mut postgres = Vec::new();
    let mut nodes = peer.launch(&mut postgres)?;
    let figures = measure(&mut nodes, scheduled).await;
    figures.map(Outcome::Measured).map_err(|error| explain(error, nodes.iter().map(|it| &**it)))
}

async fn measure(nodes: &mut [Node; 2], scheduled: u64) -> Result<Figures> {
    let [leader, follower] = nodes;
    let (mut figures, mut faults) = (Figures::default(), Faults::default());
    // A follower's lag means nothing until it has caught up once.
    catch_up(follower).await?;
    let topic = fill(leader, scheduled, &mut figures, &mut faults).await?;
    for (signal, name) in SIGNALS {
        catch_up(follower).await?;
        let silence = timeout(STEP_LIMIT, depose(leader, signal, follower, &topic, &mut faults));
        figures.add_time(&format!("after {name}"), silence.await.context("no node took over")??);
        leader.restart()?;
        std::mem::swap(leader, follower);
    }
    figures.faults = Some(faults);
    Ok(figures)
}

/// Gives the topic.
async fn fill(
    leader: &Node,
    scheduled: u64,
    figures: &mut Figures,
    faults: &mut Faults,
) -> Result<String> {
    let (queue, mut plan) = (Laterq::new(&leader.url())?, Plan::standard(Workload::Backlog));
    plan.messages = scheduled;
    let generator = Generator::new(&queue, plan);
    let (mut peak_bytes, mut peak_lag_ms) = (0, 0);
    let sample = async {
        loop {
            sleep(SAMPLE_INTERVAL).await;
            let set = describe(leader).await?;
            peak_bytes = set.journal_bytes.max(peak_bytes);
            peak_lag_ms = set.nodes.iter().map(|node| node.lag_ms).fold(peak_lag_ms, u64::max);
        }
    };
    let measured = tokio::select! { measured = generator.run() => measured?, failed = sample => return failed };
    *faults += measured.faults;
    figures.add("publish rate", "k/s", measured.per_second.context("no rate was read")? / 1e3);
    figures.add_bytes("journal's peak size", peak_bytes);
    figures.add("follower's peak lag", "ms", peak_lag_ms as f64);
    generator.topic()
}

async fn catch_up(follower: &Node) -> Result<()> {
    let has_caught_up = |node: &Member| node.url == follower.url() && node.lag_ms == 0;
    let began = Instant::now();
    while !describe(follower).await?.nodes.iter().any(has_caught_up) {
        ensure!(began.elapsed() < STEP_LIMIT, "the follower stays behind");
        sleep(SAMPLE_INTERVAL).await;
    }
    Ok(())
}

/// Gives the longest time without a confirmation. That is not always the first, as a leader that is
/// told to stop may still confirm some.
async fn depose(
    leader: &Node,
    signal: &str,
    heir: &Node,
    topic: &str,
    faults: &mut Faults,
) -> Result<Duration> {
    let (queue, bodies) = (Laterq::new(&heir.url())?, Bodies::new(256));
    let has_lead = async || {
        let is_heir = |node: &Member| node.url == heir.url() && node.role == "leader";
        anyhow::Ok(describe(heir).await?.nodes.iter().any(is_heir))
    };
    ensure!(!has_lead().await?, "the lead has changed without a cause");
    let (mut least, mut unknown) = (queue.scheduled(topic).await?, 0);
    let mut connection = queue.connect(topic).await?;
    let (mut longest, mut confirmed_at) = (Duration::ZERO, Instant::now());
    leader.signal(signal);
    let mut leads = false;
    loop {
        let (key, due_ms) = (Key::of(fastrand::u64(..)), unix_micros() / 1000 + DAY_MS);
        if connection.publish(&[Outgoing { key, body: bodies.of(least), due_ms }]).await.is_ok() {
            (longest, confirmed_at) = (longest.max(confirmed_at.elapsed()), Instant::now());
            least += 1;
            if leads {
                break;
            }
            leads = has_lead().await?;
        } else {
            unknown += 1;
        }
        sleep(PUBLISH_INTERVAL).await;
    }
    let counted = queue.scheduled(topic).await?;
    faults.add_miscount(counted.clamp(least, least + unknown), counted);
    Ok(longest)
}

async fn describe(node: &Node) -> Result<Set> {
    let mut http = Laterq::new(&node.url())?.http().await?;
    Ok(serde_json::from_value(http.call("GET", "/v1/nodes", &Value::Null).await?)?)
}
