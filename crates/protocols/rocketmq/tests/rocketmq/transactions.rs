//! Transactions that their producers leave open.

use std::io::Write;

use serde_json::json;

use crate::node::{ADMIN, Json, Node, shared_store, until};
use crate::raw::{Frame, Raw};
use crate::side_by_side;

const HALVES: &str = "rocketmq.transactions.p";
const HEARTBEAT: &[u8] = br#"{"clientID":"c","producerDataSet":[{"groupName":"p"}]}"#;

#[test]
#[ignore = "needs the binary, Redis and PostgreSQL"]
fn an_unanswered_half_outlasts_a_kill_and_dies_and_can_still_be_committed() {
    side_by_side!(
        leave_a_half_open(""),
        leave_a_half_open(&shared_store("REDIS_CLUSTER_URL", "prefix")),
        leave_a_half_open(&shared_store("POSTGRES_URL", "schema")),
    );
}

fn leave_a_half_open(store: &str) {
    let mut node = Node::start(&format!("{store}\ntest_clock = true"));
    let token = send_half(&mut Raw::connect(&node), "t").number("queueOffset");
    node.server.restart().unwrap();
    let checks = format!("topics/{HALVES}/groups/checks");
    assert_eq!(
        node.http(
            &format!("PATCH {checks}"),
            json!({"max_attempts": 2, "backoff": ["1h"], "lease": "1h"})
        )["max_attempts"],
        2
    );
    let mut heir = Raw::connect(&node);
    heir.stream.write_all(&heir.frame(34, &json!({}), HEARTBEAT)).unwrap();
    for counts in [[0, 0, 1, 0], [0, 0, 0, 1]] {
        node.advance("1h");
        let check =
            std::iter::from_fn(|| heir.read_any()).find(|it| it.head["code"] == 39).unwrap();
        assert_eq!(check.number("tranStateTableOffset"), token);
        node.await_counts(HALVES, "checks", counts);
    }
    let error = &node.get(&format!("{checks}/dead"))["messages"][0]["error"];
    assert_eq!(error, "its producer has not ended the transaction for topic t (key: A-1)");
    assert_eq!(node.get("topics/t")["code"], "not_found");

    node.advance("30d");
    for _ in 0..2 {
        assert_eq!(commit(&mut heir, token).head["code"], 0);
    }
    assert_eq!(Vec::from_iter(node.stored("t").iter().map(|it| &it["key"])), ["A-1"]);
    node.await_counts(HALVES, "checks", [0; 4]);
}

#[test]
#[ignore = "needs the binary"]
fn a_token_that_may_not_publish_there_is_not_asked_and_cannot_commit() {
    let node = Node::with_tokens("test_clock = true");
    let as_token = |secret| Raw::signing(&node, secret, "t");
    let (mut bank, mut shop) = (as_token(ADMIN), as_token("producer-secret"));
    send_half(&mut shop, "bank").assert_refused(16, "lacks the role `publish`");
    let token = send_half(&mut bank, "bank").number("queueOffset");
    bank.call(35, json!({"producerGroup": "p"}), b"");
    commit(&mut shop, token).assert_refused(16, "lacks the role `publish`");

    shop.call(34, json!({}), HEARTBEAT);
    node.advance("2h");
    node.await_counts(HALVES, "checks", [0, 0, 0, 1]);
    let dead = node.get(&format!("topics/{HALVES}/groups/checks/dead"));
    assert!(
        dead["messages"][0]["error"].text().starts_with("no producer could be asked"),
        "{dead}"
    );
    assert_eq!(node.get("topics/bank")["code"], "not_found");
}

#[test]
#[ignore = "needs the binary"]
fn a_half_without_any_producer_dies() {
    let mut node = Node::start("test_clock = true");
    send_half(&mut Raw::connect(&node), "t");
    node.server.restart().unwrap();
    until(|| {
        node.advance("1h");
        let group = node.get(&format!("topics/{HALVES}/groups/checks"));
        (group["dead"] == 1).then_some(()).ok_or(group.to_string())
    });
}

#[test]
#[ignore = "needs the binary"]
fn a_half_is_refused_if_its_commit_would_be() {
    let node = Node::start("auto_create = false");
    send_half(&mut Raw::connect(&node), "t").assert_refused(17, "topic `t` does not exist");
    assert_eq!(node.get("topics")["topics"], json!([]));
}

/// Only the test clock brings its first check.
fn send_half(client: &mut Raw, topic: &str) -> Frame {
    let properties = "KEYS\u{1}A-1\u{2}CHECK_IMMUNITY_TIME_IN_SECONDS\u{1}1800";
    let fields =
        json!({"topic": topic, "producerGroup": "p", "sysFlag": 4, "properties": properties});
    client.call(10, fields, b"paid")
}

fn commit(client: &mut Raw, token: i64) -> Frame {
    client.call(
        37,
        json!({"producerGroup": "p", "commitOrRollback": 8, "tranStateTableOffset": token}),
        b"",
    )
}
