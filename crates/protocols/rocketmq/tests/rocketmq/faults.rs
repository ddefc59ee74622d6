//! Java clients while processes die or dawdle.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::driver::{Jvm, Version};
use crate::node::{Json, Node, until};

#[test]
#[ignore = "needs a JVM and the binary"]
fn a_killed_consumer_loses_none_of_100_000_messages() {
    const COUNT: usize = 100_000;
    let node = Node::start("");
    let (doomed, lasting) = (Jvm::start(Version::Four), Jvm::start(Version::Five));
    let client = lasting.client(&node, json!({"brief": true}));
    // The doomed consumer never finishes these, while it finishes and commits others around them.
    let is_held = |number: usize| number % 2_500 == 2_499;
    let message = |number: usize| match is_held(number) {
        true => json!({"body": number.to_string(), "hold": "yes"}),
        false => json!({"body": number.to_string()}),
    };
    let send = |numbers: std::ops::Range<usize>| {
        for start in numbers.step_by(5_000) {
            client.send("batch", "t", (start..start + 5_000).map(message).collect());
        }
    };
    let number_of = |message: Value| message["body"].text().parse::<usize>().unwrap();

    let victim = doomed.client(&node, json!({"brief": true})).consume("t", "g");
    send(0..COUNT / 2);
    let mut finished = HashSet::new();
    while !finished.contains(&2_499) {
        finished.insert(number_of(victim.next()));
    }
    let survivor = client.with(json!({"neverHold": true})).consume("t", "g");
    let first_of_survivor = number_of(survivor.next());
    doomed.kill();
    send(COUNT / 2..COUNT);

    node.await_counts("t", "g", [0; 4]);
    finished.retain(|&number| !is_held(number));
    finished.insert(first_of_survivor);
    until(|| {
        // The victim's last lines may still be in their pipe.
        finished.extend(victim.arrived().map(number_of).filter(|&number| !is_held(number)));
        finished.extend(survivor.arrived().map(number_of));
        if finished.len() == COUNT { Ok(()) } else { Err(format!("all: {}", finished.len())) }
    });
}

pub fn level_3_takes_ten_seconds_across_a_kill(jvm: &Jvm) {
    let mut node = Node::start("");
    let client = jvm.client(&node, json!({}));
    let consumer = client.consume("t", "g");
    client.send("sync", "t", json!([{"body": "unfinished", "hold": "yes"}]));
    assert_eq!(consumer.next()["body"], "unfinished");
    let sent = client.send("sync", "t", json!([{"body": "timeout", "level": 3}]));
    node.server.restart().unwrap();

    let mut arrived = [consumer.next(), consumer.next()];
    arrived.sort_by_key(|message| message["body"].to_string());
    let [timeout, unfinished] = arrived;
    assert_eq!([&timeout["body"], &unfinished["body"]], ["timeout", "unfinished"]);
    assert_eq!(unfinished["reconsumeTimes"], 0);
    let after_ms = timeout["receivedAt"].number() - timeout["bornAt"].number();
    eprintln!("level 3 arrived {after_ms} ms after it was sent");
    assert!(after_ms >= 10_000, "it came after {after_ms} ms: {sent}");
    let stored = &node.stored("t")[1];
    assert_eq!(stored["due_at"].millis() - stored["created_at"].millis(), 10_000);
    consumer.release();
    node.await_counts("t", "g", [0; 4]);
}

pub fn a_slow_listener_keeps_its_lease(jvm: &Jvm) {
    let node = Node::start("");
    let client = jvm.client(&node, json!({}));
    let consumer = client.consume("t", "g");
    client.send("sync", "t", json!([{"body": "slow", "hold": "yes"}]));
    consumer.next();
    // Real time is the point: longer than a lease, and than the silence that ends one.
    std::thread::sleep(Duration::from_secs(38));
    let group = node.get("topics/t/groups/g");
    assert_eq!([&group["leased"], &group["retrying"]], [1, 0]);
    consumer.release();
    node.await_counts("t", "g", [0; 4]);
    assert_eq!(consumer.stop(), [] as [Value; 0]);
}
