//! What a Java producer can do.

use laterq_core::{DAY_MS, HOUR_MS};
use laterq_services::Certificates;
use serde_json::{Value, json};

use crate::driver::{Client, Jvm, Version};
use crate::node::{Json, Node, until};

pub fn every_kind_of_send_arrives(node: &Node, client: &Client) {
    let consumer = client.consume("kinds", "g");
    let mut sent = Vec::new();
    // The batch has more messages than an array may have.
    for (op, count) in [("sync", 3), ("async", 200), ("oneway", 200), ("batch", 1200)] {
        let bodies: Vec<_> = (0..count).map(|number| format!("{op} {number}")).collect();
        client.send(op, "kinds", bodies.iter().map(|body| json!({"body": body})).collect());
        sent.extend(bodies);
    }
    sent.sort();
    assert_eq!(consumer.bodies(sent.len()), sent);
    node.await_counts("kinds", "g", [0; 4]);
    assert_eq!(consumer.stop(), [] as [Value; 0]);

    client.send("create", "created", json!([]));
    assert_eq!(node.get("topics/created")["name"], "created");
}

pub fn compressed_bodies_are_stored_unpacked(node: &Node, client: &Client) {
    let body = "订单 ".repeat(5_000);
    for codec in ["ZLIB", "LZ4", "ZSTD"] {
        client.with(json!({"codec": codec})).send("sync", "packed", json!([{"body": body}]));
    }
    assert_eq!(node.stored("packed").iter().filter(|message| message["body"] == body).count(), 3);
    assert!(client.consume("packed", "g").bodies(3).iter().all(|arrived| *arrived == body));
}

pub fn a_message_keeps_its_fields_through_both_doors(node: &Node, client: &Client) {
    let fields =
        json!({"body": "héllo", "tag": "paid", "keys": "A-1 B-2", "flag": 7, "shop": "订单"});
    let sent = client.send("sync", "eu%fields", json!([fields]));
    let polled = node.http("POST topics/eu.fields/groups/web/receive", json!({}));
    let stored = &polled["messages"][0];
    assert_eq!(stored["id"], sent["offsetMsgIds"][0]);
    assert_eq!([&stored["body"], &stored["key"], &stored["tag"]], ["héllo", "A-1", "paid"]);
    assert_eq!(stored["headers"], json!({"shop": "订单"}));

    let consumer = client.consume("eu%fields", "g");
    let got = consumer.next();
    let properties = &got["properties"];
    assert_eq!(
        [&got["body"], &got["topic"], &got["bornHost"]],
        ["héllo", "eu%fields", "127.0.0.1"]
    );
    assert_eq!(
        [&properties["KEYS"], &properties["TAGS"], &properties["shop"]],
        ["A-1 B-2", "paid", "订单"]
    );
    assert_eq!([&got["msgId"], &properties["LATERQ_ID"]], [&sent["msgIds"][0], &stored["id"]]);
    assert_eq!([&got["flag"], &got["reconsumeTimes"]], [7, 0]);
    assert_eq!(got["storedAt"], stored["due_at"].millis());
    assert!(
        (sent["sentAt"].number()..=got["receivedAt"].number()).contains(&got["bornAt"].number())
    );

    let headers = json!({"TAGS": "forged", "note": "a\u{2}TAGS\u{1}forged"});
    let message = json!({"body": {"order": 1}, "key": "C-3", "tag": "web", "headers": headers});
    let id = node.publish("eu.fields", message)["id"].clone();
    let got = consumer.next();
    let properties = &got["properties"];
    assert_eq!(
        [&got["body"], &properties["KEYS"], &properties["TAGS"]],
        [r#"{"order":1}"#, "C-3", "web"]
    );
    assert_eq!((&got["msgId"], &properties["note"]), (&id, &json!("a\u{fffd}TAGS\u{fffd}forged")));
}

pub fn delays_become_due_times(node: &Node, client: &Client) {
    let stored = |message: Value| {
        let sent = client.send("sync", "delays", json!([message]));
        node.get(&format!("topics/delays/messages/{}", sent["offsetMsgIds"][0].text()))
    };
    let delay_of = |message| {
        let stored = stored(message);
        stored["due_at"].millis() - stored["created_at"].millis()
    };
    let seconds = [1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600];
    for (level, seconds) in (1..).zip(seconds).chain([(0, 0), (18, 7200), (99, 7200)]) {
        assert_eq!(delay_of(json!({"body": "x", "level": level})), seconds * 1000);
    }

    let at = node.get("clock")["now"].millis() + DAY_MS;
    let alibaba = stored(json!({"body": "x", "__STARTDELIVERTIME": at.to_string()}));
    assert_eq!(alibaba["due_at"].millis(), at);

    let later = |key| json!({"body": key, "keys": key, "level": 18});
    client.send("sync", "orders", json!([later("paid"), later("moved")]));
    assert_eq!(node.http("POST topics/orders/cancel", json!({"keys": ["paid"]}))["cancelled"], 1);
    node.http("POST topics/orders/reschedule", json!({"keys": ["moved"], "delay": "1ms"}));
    assert_eq!(client.consume("orders", "g").next()["body"], "moved");
    assert_eq!(node.get("topics/orders")["scheduled"], 0);

    if client.jvm.version == Version::Five {
        let month = 30 * DAY_MS + 1;
        assert_eq!(delay_of(json!({"body": "x", "setDelayTimeMs": month})), month);
        assert_eq!(delay_of(json!({"body": "x", "setDelayTimeSec": 3600})), HOUR_MS);
        assert_eq!(delay_of(json!({"body": "x", "setDelayTimeSec": 3600, "level": 1})), 1000);
        let at = node.get("clock")["now"].millis() + 365 * DAY_MS + 123;
        assert_eq!(stored(json!({"body": "x", "setDeliverTimeMs": at}))["due_at"].millis(), at);
        let refusal =
            client.refusal("sync", "delays", json!({"body": "x", "setDeliverTimeMs": at / 1000}));
        assert!(refusal.contains("is probably in seconds"), "{refusal}");

        client.send(
            "recall",
            "recalled",
            json!([{"body": "x", "keys": "k", "setDelayTimeSec": 3600}]),
        );
        assert_eq!(node.get("topics/recalled/messages?key=k")["messages"][0]["state"], "cancelled");
    }
}

pub fn every_send_of_one_message_is_stored(node: &Node, client: &Client) {
    client.send("again", "again", json!([{"body": "first"}]));
    let bodies: Vec<_> = node.stored("again").iter().map(|it| it["body"].clone()).collect();
    assert_eq!(bodies, ["first", "first", "first", "changed"]);

    if client.jvm.version == Version::Five {
        let message = json!({"body": "x", "keys": "k", "setDelayTimeSec": 3600});
        client.send("recallAndSend", "resent", json!([message]));
        let listed = node.get("topics/resent/messages?key=k")["messages"].list();
        let mut states: Vec<_> = listed.iter().map(|it| it["state"].text()).collect();
        states.sort();
        assert_eq!(states, ["cancelled", "scheduled"]);
    }
}

pub fn a_message_that_is_sent_on_waits_as_on_rocketmq(jvm: &Jvm) {
    let node = Node::start("test_clock = true");
    let timer = json!({"body": "x", "setDelayTimeSec": 3600});
    let cases = [
        ("level", json!({"body": "x", "level": 17}), json!({}), HOUR_MS),
        ("timer", timer.clone(), json!({}), 0),
        ("set-anew", timer, json!({"setDelayTimeSec": 3600}), HOUR_MS),
    ];
    let known = if jvm.version == Version::Five { cases.len() } else { 1 };
    for (topic, message, options, delay_ms) in cases.into_iter().take(known) {
        let target = format!("after-{topic}");
        let client = jvm.client(&node, options).with(json!({"forwardTo": target}));
        client.send("sync", topic, json!([message]));
        node.advance("1h");
        client.consume(topic, "g").next();
        let stored = &node.stored(&target)[0];
        assert_eq!(stored["due_at"].millis() - stored["created_at"].millis(), delay_ms, "{topic}");
    }
}

pub fn what_is_not_served_says_so(client: &Client) {
    for (op, topic, reason) in [
        ("sync", "%LMQ%a", "does not serve light message queues"),
        ("sync", "RMQ_SYS_TRACE_TOPIC", "are kept only once their topic exists"),
        ("sync", "%RETRY%g", "does not serve sends to %RETRY% topics"),
    ] {
        let refusal = client.refusal(op, topic, json!({"body": "x"}));
        assert!(refusal.contains(reason), "{refusal}");
    }
    let sql = client.with(json!({"sql": "a LIKE 'b%'"}));
    let refusal = sql.consume("refused", "sql").next_of("error");
    assert!(refusal.text().contains("the filter has \"LIKE\" where it needs"), "{refusal}");
}

pub fn tokens_decide_who_may_do_what(node: &Node, jvm: &Jvm) {
    let with = |secret: Option<&str>| jvm.client(node, json!({"secret": secret}));
    for (secret, op, topic, reason) in [
        (None, "sync", "shop%orders", "Signature: is missing"),
        (Some("guessed"), "sync", "shop%orders", "Signature: fits no token"),
        (Some("consumer-secret"), "sync", "shop%orders", "lacks the role `publish`"),
        (Some("producer-secret"), "batch", "bank", "lacks the role `publish`"),
        (Some("producer-secret"), "create", "shop%new", "lacks the role `admin`"),
    ] {
        let refusal = with(secret).refusal(op, topic, json!({"body": "refused"}));
        assert!(refusal.contains(reason), "{refusal}");
    }
    with(Some("producer-secret")).send("sync", "shop%orders", json!([{"body": "allowed"}]));
    let consumer = with(Some("consumer-secret")).consume("shop%orders", "g");
    assert_eq!(consumer.next()["body"], "allowed");
    node.await_counts("shop.orders", "g", [0; 4]);
    assert_eq!(node.stored("shop.orders").len(), 1);
}

pub fn tls_is_served_beside_plain_connections(jvm: &Jvm) {
    let Certificates { cert, key, .. } = &Certificates::new().unwrap();
    let node = Node::start(&format!("tls_cert = {cert:?}\ntls_key = {key:?}"));
    jvm.client(&node, json!({"tls": true})).send("sync", "t", json!([{"body": "private"}]));
    assert_eq!(jvm.client(&node, json!({})).consume("t", "g").next()["body"], "private");
}

pub fn a_transaction_is_published_once_it_commits(node: &Node, client: &Client) {
    let due_at = node.get("clock")["now"].millis() + DAY_MS;
    let (setter, time) = match client.jvm.version {
        Version::Four => ("__STARTDELIVERTIME", json!(due_at.to_string())),
        Version::Five => ("setDeliverTimeMs", json!(due_at)),
    };
    for (outcome, silent) in
        [("ROLLBACK", false), ("ROLLBACK", true), ("COMMIT", false), ("COMMIT", true)]
    {
        let message = json!({
            "body": format!("{outcome} {silent}"), "keys": "A-1",
            setter: time, "CHECK_IMMUNITY_TIME_IN_SECONDS": "1",
        });
        let command = json!({"op": "transact", "topic": "paid", "message": message});
        client.with(json!({"outcome": outcome, "silent": silent})).attempt(command).unwrap();
    }
    let halves = "rocketmq.transactions.tellers";
    until(|| node.stored(halves).is_empty().then_some(()).ok_or("the halves to go".into()));
    let checks = node.get(&format!("topics/{halves}/groups/checks"));
    assert_eq!([&checks["max_attempts"], &checks["backoff"][0]], [&json!(15), &json!("30s")]);
    let mut stored = node.stored("paid");
    stored.sort_by_key(|it| it["body"].to_string());
    assert_eq!(
        Vec::from_iter(stored.iter().map(|it| &it["body"])),
        ["COMMIT false", "COMMIT true"]
    );
    assert!(stored.iter().all(|it| it["due_at"].millis() == due_at));
    assert_eq!(node.http("POST topics/paid/cancel", json!({"keys": ["A-1"]}))["cancelled"], 2);
}
