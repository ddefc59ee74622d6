//! A group whose consumers differ in their tags, and whose settings change under them.

use serde_json::{Value, json};

use crate::node::{Json, Node, until};
use crate::raw::{Puller, Raw};

#[test]
#[ignore = "needs the binary"]
fn a_tag_that_joins_gets_what_was_passed_over_and_nothing_comes_twice() {
    let node = Node::start("test_clock = true");
    publish(&node, "t", "a1 b1 c1 a2 b2");
    // What counts is when the group passed them, and not how old they are.
    node.advance("1h");
    let mut a = Puller::new(&node, "t", "a");
    assert_eq!(a.finish(2), ["a1", "a2"]);
    publish(&node, "t", "a3");
    a.fail_next(18);
    node.advance("4m");

    assert_eq!(Puller::new(&node, "t", "b").finish_all(&node), ["b1", "b2"]);
    assert_eq!(node.get("topics/t/groups/g")["tags"], json!(["a", "b"]));
    assert_eq!(Puller::new(&node, "t", "*").finish_all(&node), ["c1"]);
    node.await_counts("t", "g", [0, 0, 1, 0]);
}

#[test]
#[ignore = "needs the binary"]
fn the_merged_tags_outlast_a_restart_and_an_outage() {
    let mut node = Node::start("test_clock = true");
    publish(&node, "t", "a1 b1");
    assert_eq!(Puller::new(&node, "t", "a").finish(1), ["a1"]);
    assert_eq!(Puller::new(&node, "t", "b").finish_all(&node), ["b1"]);
    node.server.restart().unwrap();
    publish(&node, "t", "b2 a2");
    node.advance("1d");
    assert_eq!(Puller::new(&node, "t", "a").finish(1), ["a2"]);
    assert_eq!(node.get("topics/t/groups/g")["tags"], json!(["a", "b"]));
    node.advance("1m");
    assert_eq!(Puller::new(&node, "t", "b").finish(1), ["b2"]);
}

#[test]
#[ignore = "needs the binary"]
fn a_tag_leaves_with_its_consumers_and_takes_its_messages_along() {
    let node = Node::start("test_clock = true");
    publish(&node, "t", "a1 b1");
    assert_eq!(Puller::new(&node, "t", "a || b").finish(2), ["a1", "b1"]);
    node.advance("1s");
    publish(&node, "t", "b2");
    let mut a = Puller::new(&node, "t", "a");
    until(|| {
        node.advance("1m");
        assert_eq!(a.look(), [""; 0]);
        let group = node.get("topics/t/groups/g");
        let is_done = group["tags"] == json!(["a"]) && unfinished(&group) == 0;
        is_done.then_some(()).ok_or(group.to_string())
    });
    assert_eq!(Puller::new(&node, "t", "b").finish_all(&node), ["b2"]);
}

#[test]
#[ignore = "needs the binary"]
fn a_replayed_message_is_retried_and_can_be_redriven() {
    let node = Node::start("test_clock = true");
    publish(&node, "t", "b1 a1");
    Puller::new(&node, "t", "a").finish(1);
    let mut b = Puller::new(&node, "t", "b");
    assert_eq!(b.fail_next(18), ("b1".into(), 0));
    node.advance("1s");
    publish(&node, "t", "b2");
    assert_eq!(b.finish(1), ["b2"]);
    node.advance("2h");
    assert_eq!(b.fail_next(-1), ("b1".into(), 1));

    let replay = node.get("topics/t")["groups"][1]["name"].text().to_owned();
    until(|| {
        publish(&node, "t", "b3");
        let waited = node.get(&format!("topics/t/groups/{replay}"))["ready"] != 0;
        assert_eq!(b.finish(1), ["b3"]);
        if waited { Err("the replay to end".into()) } else { Ok(()) }
    });
    let redrive = format!("POST topics/t/groups/{replay}/redrive");
    assert_eq!(node.http(&redrive, json!({"all": true}))["done"], 1);
    assert_eq!(b.finish_all(&node), ["b1"]);
}

/// Both are orderly, and each may have a node of its own.
pub fn consumers_with_different_tags_get_their_own(one: &Node, other: &Node) {
    publish(one, "mixed", "b1 a1 b2 a2");
    let mut a = Puller::new(one, "mixed", "a");
    a.lock();
    assert_eq!(a.finish(2), ["a1", "a2"]);
    publish(one, "mixed", "b3");
    let mut b = Puller::new(other, "mixed", "b");
    b.lock();
    assert_eq!(b.finish(1), ["b1"]);
    publish(one, "mixed", "b4 a3");
    assert_eq!(a.finish(1), ["a3"]);
    assert_eq!(b.finish(3), ["b2", "b3", "b4"]);
    assert_eq!(b.finish_all(other), [""; 0]);
}

#[test]
#[ignore = "needs the binary"]
fn what_was_passed_over_comes_in_order() {
    let node = Node::start("");
    consumers_with_different_tags_get_their_own(&node, &node);
}

#[test]
#[ignore = "needs the binary"]
fn a_consumer_that_has_reconnected_gets_nothing_that_it_would_drop() {
    let mut node = Node::start("");
    let pull = |node: &Node, flags: i32, version: i64| {
        let fields = json!({
            "queueOffset": 0, "maxMsgNums": 9, "sysFlag": flags, "subVersion": version,
            "subscription": if version == 1 { "a" } else { "b" },
        });
        Raw::connect(node).on_queue(11, fields)
    };
    for version in [1, 2] {
        assert_eq!(pull(&node, 4, version).head["code"], 19);
    }
    node.server.restart().unwrap();
    publish(&node, "t", "b1 a1");
    // Without flag 4, a pull leaves the tags to a heartbeat.
    pull(&node, 0, 3).assert_refused(24, "next heartbeat");
    let bodies: Vec<_> = pull(&node, 0, 1).messages().into_iter().map(|it| it.body).collect();
    assert_eq!(bodies, ["a1"]);
}

/// The operator may use another node.
pub fn order_holds_through_a_put_and_a_patch(node: &Node, of_operator: &Node) {
    publish(node, "kept", "a1 a2 a3");
    let mut consumer = Puller::new(node, "kept", "a");
    consumer.lock();
    let changes = [("PUT", json!({"rate": 1000})), ("PATCH", json!({"ordered": null}))];
    for ((method, settings), next) in changes.into_iter().zip(["a1", "a2"]) {
        assert_eq!(consumer.take(), [next]);
        let changed = of_operator.http(&format!("{method} topics/kept/groups/g"), settings);
        assert_eq!(consumer.look(), [""; 0]);
        assert!(
            changed["ordered"] == true && changed["rate"].as_f64() == Some(1000.0),
            "{changed}"
        );
        consumer.commit();
    }
    let refused = of_operator.http("PATCH topics/kept/groups/g", json!({"ordered": false}));
    assert!(refused["detail"].text().contains("an orderly RocketMQ consumer"), "{refused}");
    assert_eq!(consumer.finish(1), ["a3"]);
    until(|| {
        consumer.look();
        let group = node.get("topics/kept/groups/g");
        (group["tags"] == json!(["a"]) && group["max_attempts"] == 17)
            .then_some(())
            .ok_or(group.to_string())
    });
}

#[test]
#[ignore = "needs the binary"]
fn order_is_kept_only_while_an_orderly_consumer_runs() {
    let node = Node::start("test_clock = true");
    order_holds_through_a_put_and_a_patch(&node, &node);
    until(|| {
        node.advance("2m");
        let group = node.http("PUT topics/kept/groups/g", json!({}));
        (group["ordered"] == false).then_some(()).ok_or(group.to_string())
    });
}

#[test]
#[ignore = "needs the binary"]
fn a_put_that_takes_a_consumers_tag_away_loses_nothing() {
    let node = Node::start("");
    publish(&node, "t", "a1");
    let mut consumer = Puller::new(&node, "t", "a || b");
    consumer.finish(1);
    node.http("PUT topics/t/groups/g", json!({"tags": ["a"]}));
    publish(&node, "t", "b1");
    node.http("POST topics/t/groups/g/receive", json!({"wait": "0s"}));
    assert_eq!(consumer.finish(1), ["b1"]);
}

/// The letter of each body is its tag and its key.
fn publish(node: &Node, topic: &str, bodies: &str) {
    let message = |body: &str| json!({"body": body, "tag": body[..1], "key": body[..1]});
    node.publish(topic, bodies.split(' ').map(message).collect());
}

fn unfinished(group: &Value) -> i64 {
    ["ready", "leased", "retrying"].iter().map(|&name| group[name].number()).sum()
}
