//! Readers, pops, filters and order keys, where a test has to see the server's side.

use serde_json::{Value, json};

use crate::node::{Json, Node, until};
use crate::raw::{Frame, Puller, Raw};

const BROADCASTER: &[u8] = br#"{"clientID":"c","consumerDataSet":[{"groupName":"g",
    "messageModel":"BROADCASTING","subscriptionDataSet":[{"topic":"t","subString":"*"}]}]}"#;

#[test]
#[ignore = "needs the binary"]
fn a_reader_goes_on_after_a_kill_and_its_old_group_is_swept_away() {
    let mut node = Node::start("test_clock = true");
    node.publish("t", json!([{"body": "a"}, {"body": "b"}, {"body": "c"}]));
    let read = |node: &Node, offset| {
        let mut client = Raw::connect(node);
        client.call(34, json!({}), BROADCASTER);
        let pulled = client.pull(offset, "*");
        client.send_back(&pulled[0]).assert_refused(3, "no longer holds");
        (client, pulled)
    };
    let (_killed, first) = read(&node, 0);
    node.server.restart().unwrap();
    // Until its heartbeat, nothing tells that its offset counts the messages of all queues.
    let early = json!({
        "queueOffset": first[0].offset, "maxMsgNums": 1, "sysFlag": 6,
        "suspendTimeoutMillis": 15_000, "subVersion": 1,
    });
    Raw::connect(&node).on_queue(11, early).assert_refused(24, "next heartbeat");
    let (_, rest) = read(&node, first[0].offset + 1);
    assert_eq!(Vec::from_iter(first.iter().chain(&rest).map(|it| &it.body)), ["a", "b", "b", "c"]);
    until(|| {
        node.advance("10m");
        let groups = &node.get("topics/t")["groups"];
        groups.list().is_empty().then_some(()).ok_or(groups.to_string())
    });
}

#[test]
#[ignore = "needs the binary"]
fn only_a_search_without_an_index_is_limited() {
    let node = Node::start("");
    let sent = json!({"topic": "t", "properties": "KEYS\u{1}first second"});
    let mut client = Raw::connect(&node);
    client.call(10, sent, b"wanted");
    let mut query = |key: &str| {
        let times = json!({"key": key, "maxNum": 1, "beginTimestamp": 0, "endTimestamp": i64::MAX});
        client.on_queue(12, times)
    };
    assert_eq!(query("second").messages()[0].body, "wanted");
    let filler = json!({"topic": "t"});
    for _ in 0..70 {
        Raw::connect(&node).call(10, filler.clone(), &[b'x'; 1_000_000]);
    }
    assert_eq!(query("first").messages()[0].body, "wanted");
    query("third").assert_refused(3, "more than 50000 messages or 64 MiB");
}

#[test]
#[ignore = "needs the binary"]
fn a_popped_message_returns_after_its_invisible_time_and_is_acked_over_any_connection() {
    let node = Node::start("test_clock = true");
    node.publish("t", json!({"body": "a"}));
    let pop = || {
        let fields = json!({"maxMsgNums": 9, "invisibleTime": 3_600_000, "pollTime": 0});
        Raw::connect(&node).on_queue(200_050, fields)
    };
    let ack = |popped: &Frame| {
        let text = String::from_utf8_lossy(&popped.body);
        let handle = text.split("POP_CK\u{1}").nth(1).unwrap().trim_end_matches('\u{2}');
        Raw::connect(&node).on_queue(200_051, json!({"extraInfo": handle}))
    };
    let first = pop();
    assert_eq!(pop().head["code"], 19);
    node.advance("1h");
    let second = pop();
    assert_eq!(second.messages()[0].reconsume_times, 1);
    ack(&first).assert_refused(13, "still holds");
    assert_eq!(ack(&second).head["code"], 0);
    node.await_counts("t", "g", [0; 4]);

    node.http("PATCH topics/t/groups/g", json!({"max_attempts": 1}));
    node.publish("t", json!({"body": "b"}));
    assert_eq!(pop().messages()[0].body, "b");
    node.advance("1h");
    node.await_counts("t", "g", [0, 0, 0, 1]);
}

#[test]
#[ignore = "needs the binary"]
fn consumers_with_different_filters_get_their_own() {
    let node = Node::start("");
    let pull = |filter: &str| {
        let fields = json!({
            "queueOffset": 0, "maxMsgNums": 9, "sysFlag": 4,
            "expressionType": "SQL92", "subscription": filter,
        });
        let mut client = Raw::connect(&node);
        let reply = client.on_queue(11, fields);
        let pulled = if reply.head["code"] == 19 { Vec::new() } else { reply.messages() };
        client.commit(pulled.len() as i64);
        pulled.into_iter().map(|it| it.body).collect::<String>()
    };
    assert_eq!([pull("n < 2"), pull("n > 2")], ["", ""]);
    node.publish(
        "t",
        (1..4).map(|n| json!({"body": n.to_string(), "headers": {"n": n.to_string()}})).collect(),
    );
    assert_eq!(pull("n < 2"), "1");
    assert_eq!(until(|| Some(pull("n > 2")).filter(|it| !it.is_empty()).ok_or("3".into())), "3");
    node.await_counts("t", "g", [0; 4]);
}

#[test]
#[ignore = "needs the binary"]
fn dead_letters_of_every_topic_move_once_their_topic_is_consumed() {
    let node = Node::start("");
    for topic in ["one", "two"] {
        node.publish(topic, json!({"body": topic}));
        Puller::new(&node, topic, "*").fail_next(-1);
        node.await_counts(topic, "g", [0, 0, 0, 1]);
    }
    node.publish("late", json!({"due_at": "2020-01-01T00:00:00Z", "expires_after": "1s"}));
    node.http("POST topics/late/groups/g/receive", json!({"wait": "0s"}));
    let mut bodies = Puller::new(&node, "%DLQ%g", "*").finish(2);
    bodies.sort();
    assert_eq!(bodies, ["one", "two"]);
    ["one", "two"].into_iter().for_each(|topic| node.await_counts(topic, "g", [0; 4]));
    assert_eq!(node.stored(".DLQ.g").len(), 2);
    node.await_counts("late", "g", [0, 0, 0, 1]);
}

#[test]
#[ignore = "needs the binary"]
fn a_delayed_message_is_ordered_by_its_queue_only_on_a_topic_with_an_orderly_consumer() {
    let node = Node::start("");
    let order_key = |properties: &str| {
        let fields = json!({"topic": "t", "queueId": 2, "properties": properties});
        let sent = Raw::connect(&node).call(10, fields, b"x");
        let id = sent.head["extFields"]["msgId"].text();
        node.get(&format!("topics/t/messages/{id}"))["order_key"].take()
    };
    let (delayed, grouped) = ("DELAY\u{1}18", "DELAY\u{1}18\u{2}__SHARDINGKEY\u{1}A-1");
    assert_eq!(
        ["", delayed, grouped].map(order_key),
        ["queue-2".into(), Value::Null, "A-1".into()]
    );
    let mut orderly = Puller::new(&node, "t", "*");
    orderly.lock();
    assert_eq!(orderly.look(), [""; 0], "it got the message of a queue that it has yet to pull");
    assert_eq!(order_key(delayed), "queue-2");
}
