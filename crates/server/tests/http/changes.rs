use serde_json::{Value, json};

use crate::support::{Broker, each, millis};
use crate::{MESSAGES, TOPIC};

async fn change(broker: &Broker, route: &str, request: Value) -> Value {
    broker.post(&format!("{TOPIC}/{route}"), request).await.ok()
}

fn outcomes(report: &Value) -> Value {
    each(report["messages"].as_array().unwrap(), "outcome")
}

#[tokio::test]
async fn a_cancel_takes_its_key_alone() {
    let broker = Broker::start().await;
    let keys = ["a", "a:b", "a/b", "{a}", "订单-1", "a\0b"];
    broker.publish("t", json!(keys.map(|key| json!({"key": key, "delay": "1h"})))).await;
    for (index, key) in keys.iter().enumerate() {
        let report = change(&broker, "cancel", json!({"keys": [key]})).await;
        assert_eq!((&report["cancelled"], &report["messages"][0]["key"]), (&json!(1), &json!(key)));
        assert_eq!(each(&broker.get(MESSAGES).await.messages(), "key"), json!(keys[index + 1..]));
    }
}

#[tokio::test]
async fn a_cancel_reports_each_match_once_and_leaves_a_record() {
    let broker = Broker::start().await;
    let messages =
        json!([{"key": "k", "body": "due"}, {"key": "k", "body": "later", "delay": "1h"}]);
    let id = broker.publish("t", messages).await[1]["id"].clone();

    let report = change(&broker, "cancel", json!({"keys": ["k", "k", "unknown"]})).await;
    assert_eq!((&report["cancelled"], &report["too_late"]), (&json!(1), &json!(1)));
    assert_eq!(outcomes(&report), json!(["too_late", "cancelled"]));
    let again = change(&broker, "cancel", json!({"ids": [id, id, "unknown"]})).await;
    assert_eq!((&again["cancelled"], outcomes(&again)), (&json!(0), json!(["already_cancelled"])));
    assert_eq!(broker.get(TOPIC).await.ok()["scheduled"], 0);

    let record = broker.get(&format!("{MESSAGES}/{}", id.as_str().unwrap())).await.ok();
    assert_eq!((&record["state"], record.get("body")), (&json!("cancelled"), None));
    let listed = broker.get(&format!("{MESSAGES}?key=k")).await.messages();
    assert_eq!(each(&listed, "state"), json!(["due", "cancelled"]));
    assert!(listed[1].get("body").is_none());
}

#[tokio::test]
async fn a_tag_narrows_a_cancel_and_force_removes_what_is_due() {
    let broker = Broker::start().await;
    broker.publish("t", json!([{"key": "k", "tag": "x"}, {"key": "k", "tag": "y"}])).await;
    let report = change(&broker, "cancel", json!({"keys": ["k"], "tag": "x", "force": true})).await;
    assert_eq!(outcomes(&report), json!(["too_late"]));
    assert_eq!(each(&broker.drain("t", "g").await, "tag"), json!(["y"]));
}

#[tokio::test]
async fn a_rescheduled_message_arrives_once_at_its_new_time() {
    let broker = Broker::start().await;
    let published = broker.publish("t", json!({"key": "k", "delay": "1h"})).await;
    let report = change(&broker, "reschedule", json!({"keys": ["k", "k"], "delay": "4h"})).await;
    assert_eq!((&report["rescheduled"], outcomes(&report)), (&json!(1), json!(["rescheduled"])));
    let due_at = &report["messages"][0]["due_at"];
    assert!(millis(due_at) - millis(&published["due_at"]) >= 3 * 3_600_000);

    broker.advance("3h").await;
    assert!(broker.drain("t", "g").await.is_empty());
    broker.advance("1h").await;
    let deliveries = broker.drain("t", "g").await;
    assert_eq!(each(&deliveries, "id"), json!([published["id"]]));
    assert_eq!(&deliveries[0]["due_at"], due_at);
    let late =
        change(&broker, "reschedule", json!({"ids": [published["id"]], "delay_level": 1})).await;
    assert_eq!((&late["rescheduled"], &late["too_late"]), (&json!(0), &json!(1)));
}

#[tokio::test]
async fn a_topic_that_was_never_used_has_no_match() {
    let broker = Broker::start().await;
    let report = change(&broker, "cancel", json!({"keys": ["k"]})).await;
    assert_eq!(report, json!({"cancelled": 0, "too_late": 0, "messages": []}));
    let report = change(&broker, "reschedule", json!({"keys": ["k"], "delay": "1s"})).await;
    assert_eq!(report, json!({"rescheduled": 0, "too_late": 0, "messages": []}));
    broker.get(TOPIC).await.refused(404, "topic `t`");
}
