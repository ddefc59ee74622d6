//! What a token needs for each kind of request, beyond sending and pulling.

use serde_json::json;

use crate::node::{ADMIN, Node};
use crate::raw::Raw;

#[test]
#[ignore = "needs the binary"]
fn each_request_is_refused_without_its_role() {
    let node = Node::with_tokens("auto_create = false");
    node.http("PUT topics/shop.a/groups/g", json!({}));
    let fields = json!({
        "key": "k", "maxNum": 1, "beginTimestamp": 0, "endTimestamp": 1, "timestamp": 1,
        "maxMsgNums": 1, "invisibleTime": 1000, "pollTime": 0, "extraInfo": "",
        "sysFlag": 4, "queueOffset": 1_800_000_000_000_i64 << 20,
        "producerGroup": "p", "commitOrRollback": 8, "tranStateTableOffset": 1,
    });
    let fields = crate::driver::merge(
        fields,
        &json!({"consumerGroup": "g", "topic": "shop%a", "queueId": 0}),
    );
    let body = br#"{"topic":"shop%a","consumerGroup":"g","mode":"POP"}"#;
    for (secret, codes, role) in [
        ("consumer-secret", &[12, 32][..], "read"),
        ("consumer-secret", &[37, 324], "publish"),
        ("consumer-secret", &[11, 29, 30, 31, 401], "admin"),
        ("producer-secret", &[29, 30, 31, 400, 200_050, 200_051, 200_053], "consume"),
    ] {
        for &code in codes {
            let refused = Raw::signing(&node, secret, "shop%a").call(code, fields.clone(), body);
            refused.assert_refused(16, &format!("role `{role}`"));
        }
    }
    let half = Raw::signing(&node, "producer-secret", "shop%a").call(10, fields, b"x");
    half.assert_refused(17, "`rocketmq.transactions.p` does not exist");
}

#[test]
#[ignore = "needs the binary"]
fn dead_letters_come_only_from_topics_that_their_consumer_may_consume() {
    let node = Node::start(&format!(
        "token = '{ADMIN}'\n\
         [[tokens]]\ntoken = 'undertaker-secret'\nroles = ['consume']\ntopics = ['shop.*', '.DLQ.g']"
    ));
    // A sweep takes topics by name, so it has passed `bank` once it has moved the other's letter.
    for topic in ["bank", "shop.a"] {
        node.publish(topic, json!({"body": topic}));
        let group = format!("POST topics/{topic}/groups/g");
        let received = node.http(&format!("{group}/receive"), json!({}));
        let receipts = [&received["messages"][0]["receipt"]];
        node.http(&format!("{group}/nack"), json!({"receipts": receipts, "dead": true}));
        node.await_counts(topic, "g", [0, 0, 0, 1]);
    }
    let pulled = Raw::signing(&node, "undertaker-secret", "%DLQ%g").pull(0, "*");
    assert_eq!(Vec::from_iter(pulled.iter().map(|it| &it.body)), ["shop.a"]);
    node.await_counts("bank", "g", [0, 0, 0, 1]);
}
