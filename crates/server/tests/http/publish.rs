use laterq_api::Received;
use serde_json::{Value, json};

use crate::support::{Broker, each, millis};
use crate::{GROUP, MESSAGES, TOPIC};

async fn look_up(broker: &Broker, published: &Value) -> Value {
    broker.get(&format!("{MESSAGES}/{}", published["id"].as_str().unwrap())).await.ok()
}

#[tokio::test]
async fn a_message_arrives_as_it_was_sent_once_it_is_due() {
    let broker = Broker::start().await;
    let sent = json!({"body": {"order": 1}, "delay": "30m", "key": "A-1", "tag": "timeout",
        "headers": {"trace": "a\"b", "空": ""}, "expires_after": "36h"});
    let published = broker.publish("t", &sent).await;
    assert_eq!(published["outcome"], "created");
    assert_eq!(look_up(&broker, &published).await["state"], "scheduled");

    broker.advance("20m").await;
    assert!(broker.drain("t", "g").await.is_empty());
    broker.advance("10m").await;
    let [delivery] = &broker.drain("t", "g").await[..] else { panic!("not one delivery") };
    for field in ["body", "key", "tag", "headers", "expires_after"] {
        assert_eq!(delivery[field], sent[field]);
    }
    assert_eq!((&delivery["id"], &delivery["due_at"]), (&published["id"], &published["due_at"]));
    assert_eq!((&delivery["topic"], &delivery["attempt"]), (&json!("t"), &json!(1)));
}

#[tokio::test]
async fn bodies_keep_their_bytes_through_a_retry() {
    let broker = Broker::start().await;
    let bodies = [
        r#"{"n":9007199254740993}"#,
        r#"{"zz":1,"a":[],"b":{}}"#,
        "[ 1.0,\n 1e999, \"\\u00e9\" ]",
        "0",
        "false",
        r#""""#,
        "null",
        r#""null""#,
        r#""a\u0000\"订\n""#,
    ];
    let entries = bodies.map(|body| format!(r#"{{"body": {body} }}"#));
    broker.publish("t", format!("[{}]", entries.join(","))).await;
    for attempt in [1, 2] {
        let reply = broker.post(&format!("{GROUP}/receive"), json!({"max": 100})).await;
        let Received { messages, .. } = serde_json::from_str(&reply.text).unwrap();
        let received: Vec<_> =
            messages.iter().map(|message| message.body.as_ref().unwrap().get()).collect();
        assert_eq!(received, bodies);
        assert!(messages.iter().all(|message| message.attempt == attempt));
        let receipts: Vec<_> = messages.iter().map(|message| &message.receipt).collect();
        broker
            .post(&format!("{GROUP}/nack"), json!({"receipts": receipts, "delay": "0s"}))
            .await
            .ok();
    }
}

#[tokio::test]
async fn bytes_come_back_as_base64_and_no_body_as_the_empty_text() {
    let broker = Broker::start().await;
    let nulls = json!({"key": null, "headers": null, "delay": null, "body_base64": null});
    broker.publish("t", json!([{"body_base64": "/wA="}, {"body_base64": "aGk"}, {}, nulls])).await;
    let deliveries = broker.drain("t", "g").await;
    assert_eq!(each(&deliveries, "body_base64"), json!(["/wA=", "aGk=", null, null]));
    assert_eq!(each(&deliveries, "body"), json!([null, null, "", ""]));
    assert!(deliveries[0].get("body").is_none());
}

#[tokio::test]
async fn a_delay_is_exactly_the_distance_from_created_at() {
    let broker = Broker::start().await;
    for (message, delay_ms) in [
        (json!({}), 0),
        (json!({"delay": "1500ms"}), 1_500),
        (json!({"delay": "PT30M"}), 1_800_000),
        (json!({"delay": "3653d"}), 3653 * 86_400_000),
        (json!({"delay_ms": 1_i64 << 31}), 1 << 31),
        (json!({"delay_ms": (1_i64 << 32) + 1}), (1 << 32) + 1),
        (json!({"delay_ms": 0.5}), 1),
        (json!({"delay_level": 3}), 10_000),
        (json!({"delay_level": 18}), 7_200_000),
        (json!({"delay": "-1h"}), 0),
    ] {
        let stored = look_up(&broker, &broker.publish("t", &message).await).await;
        assert_eq!(
            millis(&stored["due_at"]) - millis(&stored["created_at"]),
            delay_ms,
            "{message}"
        );
        assert!(delay_ms < 1_800_000 || stored["state"] == "scheduled");
    }
}

#[tokio::test]
async fn due_times_are_kept_and_answered_in_utc() {
    let broker = Broker::start().await;
    broker.post("/v1/clock", json!({"set": "2027-01-01T00:00:00Z"})).await.ok();
    let new_york = |time| json!({"due_at": time, "time_zone": "America/New_York"});
    for (message, due_at) in [
        (json!({"due_at": "2027-01-05T18:30:00.0001+08:00"}), "2027-01-05T10:30:00.001Z"),
        (json!({"due_at_ms": 1_799_145_000_007_i64}), "2027-01-05T10:30:00.007Z"),
        (new_york("2027-03-14 02:30"), "2027-03-14T07:30:00.000Z"),
        (new_york("2027-11-07 01:30"), "2027-11-07T05:30:00.000Z"),
        (json!({"due_at": "2001-02-03T04:05:06Z"}), "2001-02-03T04:05:06.000Z"),
        (json!({"due_at": "1999-01-01T00:00:00Z"}), "1999-01-01T00:00:00.000Z"),
    ] {
        assert_eq!(broker.publish("t", message).await["due_at"], due_at);
    }
    let past = json!(["2001-02-03T04:05:06.000Z", "1999-01-01T00:00:00.000Z"]);
    assert_eq!(each(&broker.drain("t", "g").await, "due_at"), past);
}

#[tokio::test]
async fn a_hugely_negative_delay_counts_as_none() {
    let broker = Broker::start().await;
    let messages =
        json!([{"body": 1, "delay_ms": i64::MIN}, {"body": 2, "delay_ms": -1e30}, {"body": 3}]);
    broker.publish("t", messages).await;
    assert_eq!(each(&broker.drain("t", "g").await, "body"), json!([1, 2, 3]));
    assert!(broker.receive("t", "g", json!({"wait": "20ms"})).await.is_empty());
}

#[tokio::test]
async fn spread_scatters_due_times_within_it() {
    let broker = Broker::start().await;
    broker.publish("t", json!(vec![json!({"delay": "1h", "spread": "10m"}); 100])).await;
    let stored = broker.get(MESSAGES).await.messages();
    let delays =
        stored.iter().map(|message| millis(&message["due_at"]) - millis(&message["created_at"]));
    let (least, most) = (delays.clone().min().unwrap(), delays.max().unwrap());
    assert!((3_600_000..3_900_000).contains(&least) && (3_900_000..=4_200_000).contains(&most));
}

#[tokio::test]
async fn each_entry_of_an_array_has_its_outcome() {
    let broker = Broker::start().await;
    let messages = json!([
        {"key": "k", "delay": "1h", "dedup_id": "d"},
        {"key": "k", "delay": "2h", "if_exists": "keep"},
        {"key": "k", "delay": "3h", "if_exists": "replace"},
        {"key": "k", "delay": "4h", "dedup_id": "d"},
    ]);
    let published = broker.publish("t", messages).await;
    let published = published.as_array().unwrap();
    assert_eq!(each(published, "outcome"), json!(["created", "kept", "replaced", "duplicate"]));
    let is_first = |entry: &Value| entry["id"] == published[0]["id"];
    assert_eq!(published.iter().map(is_first).collect::<Vec<_>>(), [true, true, false, true]);
    assert_eq!(broker.get(TOPIC).await.ok()["scheduled"], 1);
    assert!(broker.publish("t", " [{}]").await.is_array());
}

#[tokio::test]
async fn messages_are_listed_by_filter_and_page() {
    let broker = Broker::start().await;
    broker.post("/v1/clock", json!({"set": "2027-01-01T00:00:00Z"})).await.ok();
    let messages = json!([
        {"body": 3, "key": "a b/订", "due_at": "2027-01-03T00:00:00Z"},
        {"body": 2, "tag": "x", "due_at": "2027-01-02T00:00:00Z"},
        {"body": 1, "tag": "x"},
    ]);
    broker.publish("t", messages).await;
    for (query, bodies) in [
        ("", json!([1, 2, 3])),
        ("?key=a+b%2F%E8%AE%A2", json!([3])),
        ("?tag=x&state=scheduled", json!([2])),
        ("?state=due", json!([1])),
        ("?from=2027-01-02T08:00:00%2B08:00&until=2027-01-03T00:00:00Z", json!([2])),
    ] {
        let listed = broker.get(&format!("{MESSAGES}{query}")).await.messages();
        assert_eq!(each(&listed, "body"), bodies, "{query}");
    }
    let first = broker.get(&format!("{MESSAGES}?limit=2")).await.ok();
    let cursor = first["next"].as_str().unwrap();
    let last = broker.get(&format!("{MESSAGES}?limit=2&cursor={cursor}")).await;
    assert_eq!(each(&last.messages(), "body"), json!([3]));
    assert_eq!(last.ok().get("next"), Some(&Value::Null));
}
