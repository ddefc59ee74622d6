//! `move`, between servers that run the real binary.

mod interruptions;
mod refusals;
mod restore;
mod stores;

use serde_json::Value;

use crate::support::{Broker, Finished};

fn run_move(old: &Broker, new: &Broker, words: &str) -> Finished {
    old.run(&format!("move --to {} {words}", new.url))
}

/// Imports scheduled messages with the keys `0` and up.
fn fill(broker: &Broker, topic: &str, count: usize, body_bytes: usize) {
    let body = "x".repeat(body_bytes);
    let rows: String = (0..count).map(|key| format!("{key},30d,{body}\n")).collect();
    broker.pipe(format!("key,delay,body\n{rows}"), &format!("import {topic} -")).ok();
}

fn listed(broker: &Broker, topic: &str) -> Value {
    broker.json(&format!("list {topic} --all"))["messages"].take()
}

/// Null while the topic is open, and also if it does not exist.
fn moving(broker: &Broker, topic: &str) -> Value {
    let shown = broker.run(&format!("topic show {topic} --json"));
    if shown.code == Some(3) {
        Value::Null
    } else {
        shown.ok().parse::<Value>().unwrap()["moving"].take()
    }
}
