//! Where reading goes on.

use laterq_bridge_conformance::{Config, Node};

use crate::Kafka;
use crate::raw::Raw;
use crate::records::{MEBIBYTE, scene};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn a_reset_of_the_groups_offsets_brings_nothing_back() {
    let (config, raw) = scene(MEBIBYTE).await;
    let mut node = Node::start::<Kafka>(&config).await;
    node.forget_ids().await;
    send(&raw, &config, &["cancelled", "kept"]).await;
    let group = format!("laterq.{}", node.name);
    raw.await_committed(&group, config.get("intake"), 2).await;
    node.cancel("cancelled").await;

    node.stop_bridge().await;
    raw.delete_group(&group).await;
    send(&raw, &config, &["later"]).await;
    node.start_bridge::<Kafka>(&config);
    raw.await_committed(&group, config.get("intake"), 3).await;
    assert_eq!(node.scheduled().await, ["kept", "later"]);
    node.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn an_intake_that_is_made_again_is_read_from_its_start() {
    let (config, raw) = scene(MEBIBYTE).await;
    let mut node = Node::start::<Kafka>(&config).await;
    send(&raw, &config, &["a"]).await;
    node.stored(1).await;

    node.stop_bridge().await;
    raw.delete(config.get("intake")).await;
    raw.create(config.get("intake"), MEBIBYTE).await;
    send(&Raw::new(config.get("url"), "none"), &config, &["b", "c"]).await;
    node.start_bridge::<Kafka>(&config);
    node.stored(3).await;
    assert_eq!(node.scheduled().await, ["a", "b", "c"]);
    node.stop().await;
}

async fn send(raw: &Raw, config: &Config, keys: &[&str]) {
    for key in keys.iter().map(|key| Some(key.as_bytes())) {
        raw.send((config.get("intake"), 0), key, key, &[(b"laterq_delay", Some(b"1h"))]).await;
    }
}
