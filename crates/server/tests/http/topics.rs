use serde_json::json;

use crate::support::{Broker, each};
use crate::{GROUP, MESSAGES, TOPIC};

#[tokio::test]
async fn a_topic_shows_its_counts_and_survives_get_edit_put() {
    let broker = Broker::start().await;
    broker.publish("t", json!([{}, {}, {}, {"delay": "1d"}])).await;
    broker.receive("t", "g", json!({"lease": "12h"})).await;
    broker.advance("1h").await;

    let mut topic = broker.get(TOPIC).await.ok();
    assert_eq!((&topic["retention"], &topic["dedup_window"]), (&json!("24h"), &json!("1h")));
    let group = &topic["groups"][0];
    assert_eq!([&topic["scheduled"], &group["ready"], &group["leased"]], [1, 2, 1]);
    assert!(group["lag_ms"].as_i64().unwrap() >= 3_600_000);

    topic["dedup_window"] = json!("7d");
    let put = broker.put(TOPIC, &topic).await.ok();
    assert_eq!((&put["retention"], &put["dedup_window"]), (&json!("24h"), &json!("7d")));
    assert_eq!(broker.put(TOPIC, "").await.ok()["dedup_window"], "1h");
}

#[tokio::test]
async fn topics_are_listed_by_page_and_deleted() {
    let broker = Broker::start().await;
    let names = ["a", "b"].map(|last| "n".repeat(199) + last);
    for name in &names {
        broker.publish(name, json!({"body": name})).await;
    }
    let first = broker.get("/v1/topics?limit=1").await.ok();
    let path = format!("/v1/topics?cursor={}", first["next"].as_str().unwrap());
    let last = broker.get(&path).await.ok();
    assert_eq!(json!([first["topics"][0]["name"], last["topics"][0]["name"]]), json!(names));

    assert_eq!(broker.delete(&format!("/v1/topics/{}", names[0])).await.status, 204);
    assert_eq!(broker.get("/v1/topics").await.ok()["topics"], last["topics"]);
    assert_eq!(each(&broker.drain(&names[1], "g").await, "body"), json!(names[1..]));
}

#[tokio::test]
async fn the_forecast_counts_from_the_start_of_the_minute() {
    let broker = Broker::start().await;
    broker.post("/v1/clock", json!({"set": "2027-01-05T10:30:01Z"})).await.ok();
    let delays = ["10m", "20m", "2h 10m", "30h"];
    broker.publish("t", json!(delays.map(|delay| json!({"delay": delay})))).await;

    let forecast = broker.get(&format!("{TOPIC}/forecast?span=150m&step=1h")).await.ok();
    let buckets = forecast["buckets"].as_array().unwrap();
    assert_eq!(each(buckets, "count"), json!([2, 0, 1]));
    assert_eq!(buckets[1]["from"], "2027-01-05T11:30:00.000Z");
    let by_default = broker.get(&format!("{TOPIC}/forecast")).await.ok();
    assert_eq!(by_default["buckets"].as_array().unwrap().len(), 24);
}

#[tokio::test]
async fn a_schedule_survives_get_edit_put() {
    let broker = Broker::start().await;
    broker.post("/v1/clock", json!({"set": "2027-01-01T00:00:00Z"})).await.ok();
    let path = format!("{TOPIC}/schedules/daily");
    let settings = r#"{"cron": "0 9 * * *", "time_zone": "Asia/Shanghai", "start_at": "2027-02-01 00:00",
        "count": 2, "missed": "skip", "message": {"body": {"zz": 1, "a": 2}, "key": "k"}}"#;
    broker.put(&path, settings).await.ok();

    let got = broker.get(&path).await;
    assert!(got.text.contains(r#"{"zz": 1, "a": 2}"#));
    assert_eq!(
        got.ok()["upcoming"],
        json!(["2027-02-01T01:00:00.000Z", "2027-02-02T01:00:00.000Z"])
    );
    let edited = got.text.replace(r#""skip""#, r#""all""#);
    assert_eq!(broker.put(&path, &edited).await.text, edited);

    let listed = broker.get(&format!("{TOPIC}/schedules")).await.ok();
    assert_eq!(listed, json!({"schedules": [broker.get(&path).await.ok()], "next": null}));
    assert_eq!(broker.delete(&path).await.status, 204);
    broker.get(&path).await.refused(404, "schedule `daily`");
}

#[tokio::test]
async fn without_auto_create_only_a_put_creates() {
    let broker = Broker::with(|config| config.auto_create = false).await;
    let receive = format!("{GROUP}/receive");
    broker.post(MESSAGES, "{}").await.refused(404, "topic `t`");
    broker.post(&receive, "").await.refused(404, "topic `t`");
    broker.post(&format!("{TOPIC}/cancel"), json!({"keys": ["k"]})).await.refused(404, "topic `t`");

    broker.put(TOPIC, "").await.ok();
    broker.publish("t", "{}").await;
    broker.post(&receive, "").await.refused(404, "group `g`");
    broker.put(GROUP, "").await.ok();
    assert_eq!(broker.drain("t", "g").await.len(), 1);
}

#[tokio::test]
async fn upkeep_removes_what_has_outlived_its_retention() {
    let broker = Broker::start().await;
    broker.put(TOPIC, json!({"retention": "1h"})).await.ok();
    let id = broker.publish("t", json!({"delay": "3h"})).await["id"].clone();
    broker.advance("3h").await;
    assert_eq!(broker.settle("ack", &broker.drain("t", "g").await, json!({})).await["done"], 1);

    let path = format!("{MESSAGES}/{}", id.as_str().unwrap());
    broker.get(&path).await.ok();
    // Upkeep runs in the background, and may need to see a message finished before it counts.
    for _ in 0..1000 {
        broker.advance("1d").await;
        if broker.get(&path).await.status == 404 {
            return;
        }
    }
    panic!("the message is still there");
}
