//! Very many leases, and long errors on them.

use std::cell::RefCell;

use anyhow::Result;
use serde_json::json;

use super::caller::{BATCH, Caller, noise};
use super::scene::Scene;

const TOPIC: &str = "leases";
const GROUP: &str = "workers";
/// The longest that a nack may have.
const ERROR_BYTES: usize = 32 << 10;
/// The most that one group may hold.
const LEASES_PER_GROUP: u64 = 250_000;

/// Every message is nacked with a long error, and leased again.
pub async fn errors(scene: &Scene<'_>, count: u64) -> Result<()> {
    let nack = json!({"error": noise(ERROR_BYTES), "delay": "0s"});
    let mut caller = Caller::new(scene, TOPIC);
    let load = async {
        Caller::fill(scene, TOPIC, count, json!({"body": "x"})).await?;
        for receipts in caller.lease(GROUP, count).await?.chunks(100) {
            caller.settle(GROUP, "nack", receipts, nack.clone()).await?;
        }
        caller.lease(GROUP, count).await
    };
    scene.witness(load).await??;
    scene.kill_and_restart_node(TOPIC).await?;
    Caller::new(scene, TOPIC).expect_unfinished(GROUP, count).await
}

/// Each of `groups` holds all the leases that it may.
pub async fn held(scene: &Scene<'_>, groups: u64) -> Result<()> {
    let load = async {
        Caller::fill(scene, TOPIC, LEASES_PER_GROUP, json!({"body": "x"})).await?;
        Caller::share(scene, TOPIC, [2, groups], async |caller, group| {
            caller.lease(&group.to_string(), LEASES_PER_GROUP).await.map(drop)
        })
        .await
    };
    scene.witness(load).await??;
    scene.kill_and_restart_node(TOPIC).await?;
    let count = Caller::share(scene, TOPIC, [1, groups], async |caller, group| {
        caller.expect_unfinished(&group.to_string(), LEASES_PER_GROUP).await
    });
    scene.witness(count).await?
}

/// `callers` nack a thousand receipts each with a long error, all at once.
pub async fn nacks(scene: &Scene<'_>, callers: u64) -> Result<()> {
    // More callers form more groups, as one holds only so many leases.
    let groups = (callers * BATCH).div_ceil(LEASES_PER_GROUP);
    let (messages, group) =
        (callers.div_ceil(groups) * BATCH, |number: u64| (number % groups).to_string());
    Caller::fill(scene, TOPIC, messages, json!({"body": "x"})).await?;
    let leased = RefCell::new(Vec::new());
    Caller::share(scene, TOPIC, [2, callers], async |caller, number| {
        let receipts = caller.lease(&group(number), BATCH).await?;
        leased.borrow_mut().push((group(number), receipts));
        Ok(())
    })
    .await?;
    let (leased, nack) = (leased.take(), json!({"error": noise(ERROR_BYTES), "delay": "1h"}));
    let load = Caller::share(scene, TOPIC, [callers, callers], async |caller, number| {
        let (group, receipts) = &leased[number as usize];
        caller.settle(group, "nack", receipts, nack.clone()).await
    });
    scene.witness(load).await??;
    scene.kill_and_restart_node(TOPIC).await?;
    Caller::share(scene, TOPIC, [1, groups], async |caller, number| {
        caller.expect_unfinished(&group(number), messages).await
    })
    .await
}

/// A group seeks while all its messages wait for a retry.
pub async fn seek(scene: &Scene<'_>, retries: u64) -> Result<()> {
    Caller::new(scene, TOPIC).call("PUT", "", &json!({"retention": "1s"})).await?;
    Caller::fill(scene, TOPIC, retries, json!({"body": "x"})).await?;
    Caller::share(scene, TOPIC, [2, retries.div_ceil(BATCH)], async |caller, number| {
        let receipts = caller.lease(GROUP, BATCH.min(retries - number * BATCH)).await?;
        caller.settle(GROUP, "nack", &receipts, json!({"delay": "1d"})).await
    })
    .await?;
    let (mut caller, route) = (Caller::new(scene, TOPIC), format!("/groups/{GROUP}/seek"));
    caller.expect_unfinished(GROUP, retries).await?;
    scene
        .witness(scene.time("the seek", caller.call("POST", &route, &json!({"to": "now"}))))
        .await??;
    caller.expect_unfinished(GROUP, 0).await
}
