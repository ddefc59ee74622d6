//! A lite pull consumer that seeks in a group which shares its work.

use serde_json::json;

use crate::node::{Json, Node, until};
use crate::raw::{Puller, Raw};

#[test]
#[ignore = "needs the binary"]
fn a_seek_back_leaves_an_earlier_message_that_another_consumer_holds() {
    let node = Node::start("test_clock = true");
    let mut other = Puller::new(&node, "t", "*");
    publish(&node, "held");
    assert_eq!(other.take(), ["held"]);
    publish(&node, "again");
    let mut seeker = Raw::connect(&node);
    let first = seeker.on_queue(14, json!({})).number("offset");
    assert_eq!(poll(&mut seeker, first), "again");
    seeker.commit(first + 1);
    assert_eq!(poll(&mut seeker, first), "again");
    seeker.commit(first + 2);

    drop(other);
    assert_eq!(Puller::new(&node, "t", "*").finish_all(&node), ["held"]);
}

#[test]
#[ignore = "needs the binary"]
fn a_consumer_that_assigns_itself_a_queue_uses_the_group_of_its_name() {
    let node = Node::start("test_clock = true");
    publish(&node, "skipped");
    let between = node.get("clock")["now"].millis();
    publish(&node, "wanted");
    node.http("PUT topics/t/groups/g", json!({}));
    let mut seeker = Raw::connect(&node);
    let place = seeker.on_queue(29, json!({"timestamp": between})).number("offset");
    assert_eq!(poll(&mut seeker, place), "wanted");
    let groups = node.get("topics/t")["groups"].list();
    assert!(groups[1]["name"].text().starts_with("g.replay-"), "{groups:?}");

    node.http("DELETE topics/t/groups/g", json!(null));
    until(|| {
        node.advance("1s");
        let groups = &node.get("topics/t")["groups"];
        groups.list().is_empty().then_some(()).ok_or(groups.to_string())
    });
}

/// To queue 0, and in a millisecond of its own.
fn publish(node: &Node, body: &str) {
    node.publish("t", json!({"body": body, "order_key": "queue-0"}));
    node.advance("1s");
}

fn poll(client: &mut Raw, mut offset: i64) -> String {
    until(|| {
        let fields = json!({"queueOffset": offset, "maxMsgNums": 1, "sysFlag": 0x14});
        let reply = client.on_queue(11, fields);
        offset = reply.number("nextBeginOffset");
        if reply.head["code"] == 19 { Err("a message".into()) } else { Ok(reply) }
    })
    .messages()
    .remove(0)
    .body
}
