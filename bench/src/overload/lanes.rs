//! Tenants and priorities on a crowded topic.

use std::time::Instant;

use anyhow::{Context, Result};
use laterq_loadgen::Latency;
use serde_json::{Value, json};

use super::caller::Caller;
use super::scene::Scene;

const GROUP: &str = "workers";
const OVERTAKERS: usize = 200;
const FEW_TENANTS: u64 = 10;
const MESSAGES_PER_TENANT: u64 = 10;
const TIMED_RECEIVES: usize = 1000;

pub async fn other_tenant(scene: &Scene<'_>, backlog: u64) -> Result<()> {
    overtake(scene, backlog, json!({"tenant": "large"}), json!({"tenant": "small"})).await
}

pub async fn higher_priority(scene: &Scene<'_>, backlog: u64) -> Result<()> {
    overtake(scene, backlog, json!({}), json!({"priority": 9})).await
}

/// The same number of messages among ten tenants, and among `many`.
pub async fn many_tenants(scene: &Scene<'_>, many: u64) -> Result<()> {
    let count = many * MESSAGES_PER_TENANT;
    for (topic, tenants) in [("few", FEW_TENANTS), ("many", many)] {
        let message = |number| format!(r#"{{"tenant":"t{}","body":"x"}}"#, number % tenants);
        Caller::fill_numbered(scene, topic, count, message).await?;
        let mut caller = Caller::new(scene, topic);
        // It is last on the timeline, so all is sorted once it arrives.
        let mut acked = arrival(&mut caller, json!({"priority": 9})).await?;
        let mut took_us = Vec::new();
        while took_us.len() < TIMED_RECEIVES && acked < count {
            let started = Instant::now();
            let receipts = caller.lease(GROUP, MESSAGES_PER_TENANT.min(count - acked)).await?;
            took_us.push(started.elapsed().as_micros() as i64);
            caller.settle(GROUP, "ack", &receipts, json!({})).await?;
            acked += receipts.len() as u64;
        }
        caller.expect_unfinished(GROUP, count - acked).await?;
        let memory = scene.server.process().memory()?;
        scene.figures().add_latency(&format!("receive, {topic} tenants"), Latency::of(took_us));
        scene.figures().add_bytes(&format!("memory, {topic} tenants"), memory);
    }
    Ok(())
}

async fn overtake(scene: &Scene<'_>, backlog: u64, mut slow: Value, quick: Value) -> Result<()> {
    const TOPIC: &str = "reminders";
    slow["body"] = json!(super::caller::noise(256));
    Caller::fill(scene, TOPIC, backlog, slow).await?;
    let mut caller = Caller::new(scene, TOPIC);
    let mut acked = scene.time("while sorting", arrival(&mut caller, quick.clone())).await?;
    let mut took_us = Vec::new();
    for _ in 0..OVERTAKERS {
        let started = Instant::now();
        acked += arrival(&mut caller, quick.clone()).await?;
        took_us.push(started.elapsed().as_micros() as i64);
    }
    scene.figures().add_latency("once sorted", Latency::of(took_us));
    caller.expect_unfinished(GROUP, backlog - acked).await
}

/// Publishes `message`, and works through the topic one by one until that is acked. Counts the others.
async fn arrival(caller: &mut Caller<'_>, message: Value) -> Result<u64> {
    let published = caller.call("POST", "/messages", &message).await?;
    let mut others = 0;
    loop {
        let received = caller.call("POST", &format!("/groups/{GROUP}/receive"), &json!({})).await?;
        let delivery = &received["messages"][0];
        let receipt = delivery["receipt"].as_str().context("a due message never came")?;
        caller.settle(GROUP, "ack", &[receipt.into()], json!({})).await?;
        if delivery["id"] == published["id"] {
            return Ok(others);
        }
        others += 1;
    }
}
