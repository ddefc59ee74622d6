//! A store that is filled to the brim, and then emptied by cancels.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::account::publish_path;
use super::caller::{BATCH, Caller, noise};
use super::scene::Scene;

const TOPIC: &str = "full";
const BODY_BYTES: usize = 1 << 10;
const RECOVERY_LIMIT: Duration = Duration::from_secs(300);

/// There is no witness, whose publishes a full store rightly refuses.
pub async fn run(scene: &Scene<'_>) -> Result<()> {
    let (mut client, mut batches) = (scene.client(), 0);
    let bodies = noise(BATCH as usize * BODY_BYTES);
    let keys = |batch: u64| (batch * BATCH..).take(BATCH as usize).map(|key| key.to_string());
    let mut publish = async |batch| {
        let messages = keys(batch).zip((0..).step_by(BODY_BYTES)).map(|(key, start)| {
            json!({"key": key, "delay": "1d", "body": bodies[start..][..BODY_BYTES]})
        });
        let reply = client.call("POST", &publish_path(TOPIC), &messages.collect()).await;
        anyhow::Ok(reply.status != Some(507) && scene.count(reply).json().map(|_| true)?)
    };
    while publish(batches).await? {
        batches += 1;
    }
    scene.figures().add("stored until full", "k", batches as f64);

    let (mut caller, started) = (Caller::new(scene, TOPIC), Instant::now());
    for batch in 0..batches {
        let cancel = json!({"keys": keys(batch).collect::<Vec<_>>()});
        let cancelled = caller.call("POST", "/cancel", &cancel).await?;
        caller.expect(&cancelled, &["cancelled"], BATCH)?;
    }
    scene.figures().add_time("cancelling all", started.elapsed());
    while !publish(batches).await? {
        ensure!(started.elapsed() < RECOVERY_LIMIT, "it is still full after {RECOVERY_LIMIT:?}");
        sleep(Duration::from_millis(100)).await;
    }
    scene.figures().add_time("until a publish is taken", started.elapsed());
    scene.kill_and_restart_node(TOPIC).await?;
    let mut caller = Caller::new(scene, TOPIC);
    let topic = caller.call("GET", "", &Value::Null).await?;
    caller.expect(&topic, &["scheduled"], BATCH)
}
