//! Thousands of topics, each with a group and messages, and a crash.

use std::cell::RefCell;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use laterq_loadgen::Faults;
use serde_json::{Value, json};

use super::account::{Account, group_path, message, publish_path};
use super::client::Client;
use super::scene::Scene;

/// How many topics a server with default settings must take. It may refuse more.
pub const PROMISED: u64 = 10_000;

const CONNECTIONS: usize = 64;
/// A topic gets this many that are due at once, and as many for the next day.
const MESSAGES: u64 = 10;
/// For each pass over the topics.
const PASS_LIMIT: Duration = Duration::from_secs(300);

pub async fn run(scene: &Scene<'_>, count: u64) -> Result<()> {
    let account = RefCell::new(Account::default());
    let filled = RefCell::new(Vec::new());
    let indexes: Vec<_> = (0..count).collect();
    let fill = visit(scene, &indexes, async |client, index| {
        let topic = name(index);
        if scene.count(client.call("PUT", &group_path(&topic, ""), &json!({})).await).is_refusal() {
            return Ok(());
        }
        let far_off = numbers(index).map(|_| json!({ "delay": "1d", "body": "far off" }));
        let batch = numbers(index).map(message).chain(far_off).collect();
        if scene.post(client, &publish_path(&topic), &batch).await.is_success() {
            account.borrow_mut().confirm(numbers(index));
            filled.borrow_mut().push(index);
        }
        Ok(())
    });
    let filling = scene.witness(fill).await??;
    let filled = filled.into_inner();
    if (filled.len() as u64) < count.min(PROMISED) {
        let broken = format!("only {} of {count} topics took their messages", filled.len());
        scene.figures().broken.push(broken);
    }
    scene.figures().add("filled", "topics", filled.len() as f64);
    scene.figures().add_time("creating and filling", filling);
    scene.figures().add("open files", "count", scene.server.process().open_files()? as f64);
    scene.figures().add_bytes("disk", scene.server.disk_bytes());

    scene.kill_and_restart(&name(*filled.last().context("no topic was filled")?)).await?;
    let reading = visit(scene, &filled, async |client, index| {
        let topic = name(index);
        let counts = client.call("GET", &format!("/v1/topics/{topic}"), &Value::Null).await;
        let mut faults = Faults::default();
        faults.add_miscount(MESSAGES, counts.json()?["scheduled"].as_u64().unwrap_or(0));
        scene.add_faults(faults);
        let receive = json!({ "max": 2 * MESSAGES, "wait": "0s", "lease": "1h" });
        let received = client.call("POST", &group_path(&topic, "/receive"), &receive).await;
        account.borrow_mut().deliver(&received.json()?).map(drop)
    });
    let reading = reading.await?;
    scene.figures().add_time("reading all back", reading);
    scene.add_faults(account.borrow().faults());
    Ok(())
}

/// Returns how long it took.
async fn visit(
    scene: &Scene<'_>,
    indexes: &[u64],
    each: impl AsyncFn(&mut Client, u64) -> Result<()>,
) -> Result<Duration> {
    let started = Instant::now();
    try_join_all((0..CONNECTIONS).map(async |first| {
        let mut client = scene.client();
        for &index in indexes.iter().skip(first).step_by(CONNECTIONS) {
            ensure!(started.elapsed() < PASS_LIMIT, "the topics took over {PASS_LIMIT:?}");
            each(&mut client, index).await.with_context(|| name(index))?;
        }
        Ok(())
    }))
    .await?;
    Ok(started.elapsed())
}

fn name(index: u64) -> String {
    format!("topic-{index}")
}

fn numbers(index: u64) -> Range<u64> {
    index * MESSAGES..(index + 1) * MESSAGES
}
