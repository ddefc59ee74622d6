//! Many large replies, and many long URLs, at once.

use std::cell::Cell;

use anyhow::Result;
use futures_util::future::join_all;
use laterq_loadgen::Faults;
use serde_json::{Value, json};

use super::caller::{Caller, LARGE_BYTES, noise};
use super::scene::{Scene, wait_for_turn};

const TOPIC: &str = "large";
const MESSAGES_PER_RECEIVER: u64 = 4;
/// More receivers form more groups, so that the messages still fit into Redis.
const MOST_MESSAGES: u64 = 320;
const URL_BYTES: usize = 40_000;

/// `receivers` ask for bodies of 4 MiB at once, until they have all.
pub async fn replies(scene: &Scene<'_>, receivers: u64) -> Result<()> {
    let messages = (receivers * MESSAGES_PER_RECEIVER).min(MOST_MESSAGES);
    let groups = (receivers * MESSAGES_PER_RECEIVER).div_ceil(messages);
    Caller::fill(scene, TOPIC, messages, json!({"body": noise(LARGE_BYTES)})).await?;
    let (whole, cut) = (Cell::new(0), Cell::new(0));
    let load = Caller::share(scene, TOPIC, [receivers, receivers], async |caller, number| {
        loop {
            let leased = caller.receive(&(number % groups).to_string(), 10).await?;
            if leased.is_empty() {
                return Ok(());
            }
            for (_, bytes) in leased {
                (if bytes == LARGE_BYTES { &whole } else { &cut }).update(|count| count + 1);
            }
        }
    });
    scene.witness(scene.time("receiving all", load)).await??;
    // A lease without a reply would have kept its message from everyone.
    let mut faults = Faults::default();
    faults.add_miscount(messages * groups, whole.get() + cut.get());
    faults.wrong = cut.get();
    scene.add_faults(faults);
    Ok(())
}

pub async fn urls(scene: &Scene<'_>, clients: u64) -> Result<()> {
    let url = format!("/healthz?{}", "x".repeat(URL_BYTES));
    let load = join_all((0..clients).map(async |index| {
        wait_for_turn(index).await;
        let _file = scene.open_file().await;
        scene.count(scene.client().call("GET", &url, &Value::Null).await).is_success()
    }));
    if scene.witness(load).await?.contains(&true) {
        scene.figures().broken.push(format!("a URL of {URL_BYTES} bytes was served"));
    }
    Ok(())
}
