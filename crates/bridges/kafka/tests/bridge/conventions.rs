//! Kafka's Java client at both ends, writing as existing applications do.

use laterq_bridge_conformance::{Client, Letter, Node, now, unique};
use laterq_core::MessageState;
use laterq_relay::header;
use serde_json::json;

use crate::{Block, Kafka, config, java_client};

/// They share a JVM.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka and a JVM"]
async fn java_applications_stay_as_they_are() {
    let client = java_client().await;
    tokio::join!(json_envelopes(&client), etf1_schedules(&client), partitions(&client));
}

async fn json_envelopes(client: &Client) {
    let (config, target) = (config(Block::JsonEnvelope), unique("notify.sms"));
    let mut inbox = client.create_target(&target).await;
    let mut node = Node::start::<Kafka>(&config).await;
    let due_at = now() + 1_500;
    let envelope = |id: &str, topic: &str, expire_time| {
        let envelope = json!({"messageId": id, "topic": topic, "content": "订单", "delayTime": 1_500,
            "createTime": due_at - 1_500, "expireTime": expire_time, "retryCount": 0});
        format!("{envelope:#}")
    };
    let good = envelope("m-1", &target, due_at);
    let bad = [
        (envelope("m-2", "payroll", due_at), "\"payroll\" is not allowed"),
        (envelope("m-3", &target, due_at / 1_000), "expireTime: "),
        ("not JSON".to_owned(), "has no `target`"),
    ];
    let letters = bad.iter().map(|(value, _)| value).chain([&good]);
    let letters = letters.map(|value| Letter::new(&**value).header("__TypeId__", "shop.Delayed"));
    client.send(config.get("intake"), letters).await;

    let arrived = inbox.take().await;
    assert_eq!((arrived.text(), arrived.at >= due_at), (good, true));
    let values = ["record.key", header::KEY, "__TypeId__"].map(|name| &*arrived.headers[name]);
    assert_eq!(values, ["m-1", "m-1", "shop.Delayed"]);
    let mut dead = client.listen(&format!("{}.DLT", config.get("intake"))).await;
    let dead = dead.take_all(bad.len()).await;
    for (value, reason) in bad {
        assert!(dead[&value].headers[header::ERROR].contains(reason), "{dead:?}");
    }
    node.stop().await;
}

async fn etf1_schedules(client: &Client) {
    let (config, target) = (config(Block::Etf1), unique("videos.online"));
    let fired_until = laterq_core::parse_time("", config.get("etf1_fired_until"), None).unwrap();
    let mut inbox = client.create_target(&target).await;
    let schedule = |body: &str, id: &str, at: i64| {
        let letter = Letter::new(body).header("record.key", id).header("note", "kept");
        let letter = letter.header("scheduler-epoch", &(at / 1_000).to_string());
        letter.header("scheduler-target-topic", &target).header("scheduler-target-key", "video-7")
    };
    let (soon, later) = (now() / 1_000 * 1_000 + 2_000, now() + 3_600_000);
    // The one key puts them in one partition, so the last shows that all are applied.
    let letters = [
        schedule("fired", "id", fired_until),
        schedule("cancelled", "id", later),
        Letter::new("").header("record.key", "id").header("record.null", ""),
        Letter::new("no schedule")
            .header("record.key", "id")
            .header(header::TARGET, &target)
            .delay_ms(7_200_000),
        schedule("replaced", "id", later),
        schedule("last", "id", soon),
    ];
    client.send(config.get("intake"), letters).await;
    let mut node = Node::start::<Kafka>(&config).await;

    let arrived = inbox.take().await;
    assert_eq!((&*arrived.text(), arrived.at >= soon), ("last", true));
    let names = ["record.key", "scheduler-key", "scheduler-topic", "note"];
    assert_eq!(
        names.map(|name| &*arrived.headers[name]),
        ["video-7", "id", config.get("intake"), "kept"]
    );
    assert!(!arrived.headers.contains_key("scheduler-epoch"));
    let stored = node.stored(2).await;
    let stored: Vec<_> =
        stored.iter().map(|it| (&it.message.content.body.bytes[..], it.state)).collect();
    assert_eq!(
        stored,
        [(&b"last"[..], MessageState::Due), (b"no schedule", MessageState::Scheduled)]
    );
    node.stop().await;
}

/// Each key goes to one topic three ways: straight from Java, through the intake, and over the API.
async fn partitions(client: &Client) {
    let config = config(Block::Headers).with("target", unique("out"));
    let mut inbox = client.create_target(config.get("target")).await;
    let mut node = Node::start::<Kafka>(&config).await;
    let keys: Vec<_> = (0..30).map(|number| format!("订单-{}", number * 7_919)).collect();
    for (way, topic) in [("java", config.get("target")), ("intake", config.get("intake"))] {
        let letter = |key: &String| Letter::new(format!("{way} {key}")).header("record.key", key);
        client.send(topic, keys.iter().map(letter)).await;
    }
    for key in &keys {
        node.publish(json!({"body": format!("api {key}"), "key": key})).await;
    }

    let arrived = inbox.take_all(3 * keys.len()).await;
    let partitions = |way: &str| -> Vec<&String> {
        keys.iter()
            .map(|key| &arrived[&format!("{way} {key}")].headers["record.partition"])
            .collect()
    };
    assert_eq!([partitions("intake"), partitions("api")], [partitions("java"), partitions("java")]);
    assert!(partitions("java").windows(2).any(|pair| pair[0] != pair[1]));
    node.stop().await;
}
