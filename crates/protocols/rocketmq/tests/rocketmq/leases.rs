//! What offsets may ack, and when leases come back.

use std::io::Write;

use serde_json::json;

use crate::node::{ADMIN, Json, Node};
use crate::raw::{Pulled, Raw};

#[test]
#[ignore = "needs the binary"]
fn a_lost_reply_is_not_acked_by_a_later_commit() {
    let (node, mut client) = with_messages(&["a", "b", "c", "d"]);
    let lost = client.pull(0, "*");
    let again = client.pull(0, "*");
    assert_eq!((bodies(&lost), bodies(&again)), (vec!["a", "b"], vec!["a", "b"]));
    assert!(again[0].offset > lost[1].offset && again[0].reconsume_times == 0);
    client.commit(again[1].offset);
    node.await_counts("t", "g", [2, 1, 0, 0]);
}

#[test]
#[ignore = "needs the binary"]
fn offsets_from_before_a_restart_ack_nothing() {
    let (mut node, mut client) = with_messages(&["a", "b"]);
    let before = client.pull(500, "*");
    node.server.restart().unwrap();
    let mut client = Raw::connect(&node);
    let after = client.pull(502, "*");
    assert_eq!((bodies(&after), after[0].offset), (vec!["a", "b"], 502));
    assert_eq!(client.send_back(&before[0]).head["code"], 0);
    [501, 502, 9_999].into_iter().for_each(|offset| client.commit(offset));
    node.await_counts("t", "g", [0, 2, 0, 0]);
    client.commit(504);
    node.await_counts("t", "g", [0; 4]);
}

#[test]
#[ignore = "needs the binary"]
fn a_queue_that_is_taken_up_anew_starts_over() {
    let (node, mut client) = with_messages(&["a", "b"]);
    let dropped = client.pull(0, "*");
    let start = client.on_queue(14, json!({})).head["extFields"]["offset"].text().parse().unwrap();
    assert_eq!(bodies(&client.pull(start, "*")), ["a", "b"]);
    client.commit(dropped[1].offset + 1);
    node.await_counts("t", "g", [0, 2, 0, 0]);
}

#[test]
#[ignore = "needs the binary"]
fn a_closed_connection_and_a_shutdown_give_back_what_is_unfinished() {
    let (mut node, mut client) = with_messages(&["a", "b"]);
    client.pull(0, "*");
    client.commit(1);
    drop(client);
    let mut heir = Raw::connect(&node);
    let inherited = heir.pull(0, "*");
    // A lease that had run out would have spent an attempt.
    assert_eq!((bodies(&inherited), inherited[0].reconsume_times), (vec!["b"], 0));
    assert!(node.server.stop("TERM").unwrap().success());
    assert!(!node.server.log().contains("cannot settle"), "{}", node.server.log());
    node.server.restart().unwrap();
    node.await_counts("t", "g", [1, 0, 0, 0]);
}

#[test]
#[ignore = "needs the binary"]
fn a_commit_counts_although_the_unregister_overtook_it() {
    let (node, mut client) = with_messages(&["a", "b"]);
    client.pull(0, "*");
    let place = json!({"consumerGroup": "g", "topic": "t", "queueId": 0, "commitOffset": 1});
    let frames = [35, 15].map(|code| client.frame(code, &place, b""));
    client.stream.write_all(&frames.concat()).unwrap();
    node.await_counts("t", "g", [1, 0, 0, 0]);
}

#[test]
#[ignore = "needs the binary"]
fn a_deleted_group_stays_deleted() {
    let (node, mut client) = with_messages(&["a"]);
    client.pull(0, "*");
    node.http("DELETE topics/t/groups/g", json!(null));
    Raw::connect(&node).try_pull(0, "*").assert_refused(17, "`g`");
    assert_eq!(node.get("topics/t")["groups"], json!([]));
}

#[test]
#[ignore = "needs the binary"]
fn a_message_that_was_sent_back_survives_the_commit_past_it() {
    let (node, mut client) = with_messages(&["a", "b"]);
    let pulled = client.pull(0, "*");
    assert_eq!(Raw::connect(&node).send_back(&pulled[0]).head["code"], 0);
    client.commit(2);
    node.await_counts("t", "g", [0, 0, 1, 0]);
    client.send_back(&pulled[1]).assert_refused(3, "no longer holds");
}

#[test]
#[ignore = "needs the binary"]
fn the_offset_id_of_a_delivery_finds_it_until_it_is_finished() {
    let (_node, mut client) = with_messages(&["a"]);
    let id = json!({"offset": client.pull(0, "*")[0].ticket});
    assert_eq!(bodies(&client.call(33, id.clone(), b"").messages()), ["a"]);
    client.commit(1);
    client.call(33, id, b"").assert_refused(3, "give the id from getMsgId()");
}

#[test]
#[ignore = "needs the binary"]
fn a_consumer_that_never_commits_is_told_so() {
    let (node, mut client) = with_messages(&["a"]);
    let mut offset = 0;
    let mut pull = |offset: i64| {
        client.on_queue(11, json!({"queueOffset": offset, "maxMsgNums": 1000, "sysFlag": 4}))
    };
    while offset < 10_000 {
        node.publish("t", vec![json!({"body": "b"}); 1000].into());
        offset = pull(offset).number("nextBeginOffset");
    }
    pull(offset).assert_refused(2, "commit them");
}

#[test]
#[ignore = "needs the binary"]
fn a_consumer_is_not_given_the_tags_of_another() {
    let (node, mut old) = with_messages(&["a"]);
    old.pull(0, "a");
    let mut new = Raw::connect(&node);
    node.publish("t", json!({"body": "a", "tag": "a"}));
    new.pull(0, "a || b");
    node.publish("t", json!(["b", "c", "a"].map(|tag| json!({"body": tag, "tag": tag}))));
    assert_eq!(bodies(&old.pull(1, "a")), ["a"]);
    old.commit(2);
    assert_eq!(bodies(&new.pull(1, "a || b")), ["b"]);
    new.commit(2);
    node.await_counts("t", "g", [0; 4]);
}

#[test]
#[ignore = "needs the binary"]
fn what_no_client_could_read_becomes_a_dead_letter() {
    let node = Node::start("");
    node.publish("t", json!([{"headers": {"h": "x".repeat(32_760)}}, {"body": "fine"}]));
    assert_eq!(bodies(&Raw::connect(&node).pull(0, "*")), ["fine"]);
    let dead = node.get("topics/t/groups/g/dead");
    assert!(dead["messages"][0]["error"].text().contains("32,767 bytes"), "{dead}");
}

#[test]
#[ignore = "needs the binary"]
fn a_consumer_needs_its_role_and_leaves_an_admins_groups_alone() {
    let node = Node::with_tokens("auto_create = false");
    let mut client = Raw { topic: "shop%a", ..Raw::connect(&node) };
    client.try_pull(0, "*").assert_refused(16, "Signature: is missing");
    client.secret = Some("producer-secret");
    for code in [14, 15] {
        client.on_queue(code, json!({"commitOffset": 1})).assert_refused(16, "role `consume`");
    }
    client.try_pull(0, "*").assert_refused(16, "role `consume`");
    client.secret = Some("consumer-secret");
    client.try_pull(0, "*").assert_refused(17, "does not exist");

    node.http("PUT topics/shop.a/groups/g", json!({"tags": ["a", "b"], "max_attempts": 3}));
    node.publish("shop.a", json!({"body": "a", "tag": "a"}));
    client.try_pull(0, "a").assert_refused(16, "PUT it with the `tags`");
    let pulled = client.pull(0, "*");
    assert_eq!(node.get("topics/shop.a/groups/g")["tags"], json!(["a", "b"]));
    client.secret = Some("producer-secret");
    client.send_back(&pulled[0]).assert_refused(16, "role `consume`");

    client.secret = Some(ADMIN);
    node.http("DELETE topics/shop.a/groups/g", json!(null));
    client.try_pull(1, "*").assert_refused(17, "has no group");
}

/// As when its machine has lost power: the connection stays open.
pub fn a_silent_consumer_loses_its_leases() {
    let (node, mut silent) = with_messages(&["a"]);
    silent.pull(0, "*");
    let inherited = Raw::connect(&node).pull(0, "*");
    assert_eq!((bodies(&inherited), inherited[0].reconsume_times), (vec!["a"], 0));
}

/// Each has its body as its tag.
fn with_messages(bodies: &[&str]) -> (Node, Raw) {
    let node = Node::start("");
    node.publish("t", bodies.iter().map(|body| json!({"body": body, "tag": body})).collect());
    let client = Raw::connect(&node);
    (node, client)
}

fn bodies(pulled: &[Pulled]) -> Vec<&str> {
    pulled.iter().map(|message| message.body.as_str()).collect()
}
