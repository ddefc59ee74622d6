//! One key with very many messages.

use anyhow::Result;
use serde_json::{Value, json};

use super::caller::{BATCH, Caller, LARGE_BYTES, noise};
use super::scene::Scene;

const TOPIC: &str = "crowd";
const KEY: &str = "crowded";

pub async fn of_large_bodies(scene: &Scene<'_>, count: u64) -> Result<()> {
    reschedule(scene, count, noise(LARGE_BYTES)).await
}

pub async fn of_small_bodies(scene: &Scene<'_>, count: u64) -> Result<()> {
    reschedule(scene, count, "x".into()).await
}

/// A thousand publishes with `keep`, in one request, on a key that has this many `tags`.
pub async fn of_tags(scene: &Scene<'_>, tags: u64) -> Result<()> {
    let tagged = |tag: u64| json!({"key": KEY, "tag": tag.to_string(), "delay": "1d"});
    Caller::share(scene, TOPIC, [2, tags.div_ceil(BATCH)], async |caller, number| {
        let batch = (number * BATCH..tags).take(BATCH as usize).map(tagged).collect();
        caller.call("POST", "/messages", &batch).await.map(drop)
    })
    .await?;
    // Every other one is new, and the rest are spread over the key's messages.
    let keeps = (0..BATCH).map(|number| {
        let mut message =
            tagged(if number % 2 == 0 { tags + number } else { tags * number / BATCH });
        message["if_exists"] = json!("keep");
        message
    });
    let (mut caller, keeps) = (Caller::new(scene, TOPIC), keeps.collect());
    scene.witness(scene.time("the publish", caller.call("POST", "/messages", &keeps))).await??;
    expect_scheduled(scene, tags + BATCH / 2).await
}

async fn reschedule(scene: &Scene<'_>, count: u64, body: String) -> Result<()> {
    Caller::fill(scene, TOPIC, count, json!({"key": KEY, "delay": "1d", "body": body})).await?;
    let (mut caller, later) = (Caller::new(scene, TOPIC), json!({"keys": [KEY], "delay": "2d"}));
    let moving = scene.time("the reschedule", caller.call("POST", "/reschedule", &later));
    let moved = scene.witness(moving).await??;
    caller.expect(&moved, &["rescheduled"], count)?;
    scene.kill_and_restart_node(TOPIC).await?;
    expect_scheduled(scene, count).await
}

async fn expect_scheduled(scene: &Scene<'_>, count: u64) -> Result<()> {
    let mut caller = Caller::new(scene, TOPIC);
    let topic = caller.call("GET", "", &Value::Null).await?;
    caller.expect(&topic, &["scheduled"], count)
}
