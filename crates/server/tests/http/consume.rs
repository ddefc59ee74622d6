use serde_json::{Value, json};

use crate::support::{Broker, each, millis};
use crate::{GROUP, MESSAGES};

/// A broker with `count` due messages, and a group whose own times lie far off.
async fn broker_with(count: usize) -> Broker {
    let broker = Broker::start().await;
    broker.put(GROUP, json!({"lease": "1h", "backoff": ["40m"], "jitter": 0})).await.ok();
    broker.publish("t", (0..count).map(|body| json!({"body": body})).collect::<Value>()).await;
    broker
}

async fn trace(broker: &Broker, delivery: &Value) -> Value {
    let path = format!("{MESSAGES}/{}", delivery["id"].as_str().unwrap());
    broker.get(&path).await.ok()["groups"][0].clone()
}

#[tokio::test]
async fn a_bare_receive_takes_one_and_an_ack_counts_once() {
    let broker = broker_with(2).await;
    let deliveries = broker.post(&format!("{GROUP}/receive"), "").await.messages();
    assert_eq!(each(&deliveries, "body"), json!([0]));
    let leased =
        json!({"name": "g", "state": "leased", "attempt": 1, "error": null, "outcome": null});
    assert_eq!(trace(&broker, &deliveries[0]).await, leased);

    assert_eq!(broker.settle("ack", &deliveries, json!({})).await, json!({"done": 1, "stale": []}));
    assert_eq!(trace(&broker, &deliveries[0]).await["state"], "done");
    let receipts = json!([deliveries[0]["receipt"], "nonsense", "订", ""]);
    let again = broker.post(&format!("{GROUP}/ack"), json!({"receipts": receipts})).await.ok();
    assert_eq!(again, json!({"done": 0, "stale": receipts}));
}

#[tokio::test]
async fn a_nack_waits_its_backoff_or_its_own_delay() {
    let broker = broker_with(2).await;
    let deliveries = broker.drain("t", "g").await;
    broker.settle("nack", &deliveries[..1], json!({"error": "no\0 luck"})).await;
    broker.settle("nack", &deliveries[1..], json!({"delay": "10m"})).await;
    let retrying = json!({"name": "g", "state": "retrying", "attempt": 1, "error": "no\0 luck", "outcome": null});
    assert_eq!(trace(&broker, &deliveries[0]).await, retrying);

    for (by, body) in [("10m", 1), ("30m", 0)] {
        broker.advance(by).await;
        let again = broker.drain("t", "g").await;
        assert_eq!((each(&again, "body"), each(&again, "attempt")), (json!([body]), json!([2])));
    }
}

#[tokio::test]
async fn a_snooze_spends_no_attempt() {
    let broker = broker_with(1).await;
    broker.settle("snooze", &broker.drain("t", "g").await, json!({"delay": "10m"})).await;
    assert!(broker.drain("t", "g").await.is_empty());
    broker.advance("10m").await;
    assert_eq!(each(&broker.drain("t", "g").await, "attempt"), json!([1]));
}

#[tokio::test]
async fn an_extended_lease_outlasts_the_one_asked_for() {
    let broker = broker_with(1).await;
    let deliveries = broker.receive("t", "g", json!({"lease": "2h"})).await;
    let held_ms = millis(&deliveries[0]["lease_until"]) - millis(&deliveries[0]["due_at"]);
    assert!((7_200_000..7_500_000).contains(&held_ms));

    assert_eq!(broker.settle("extend", &deliveries, json!({"lease": "12h"})).await["done"], 1);
    broker.advance("11h").await;
    assert!(broker.drain("t", "g").await.is_empty());
    assert_eq!(broker.settle("ack", &deliveries, json!({})).await["done"], 1);
}

#[tokio::test]
async fn a_receipt_is_stale_once_the_message_is_handed_out_again() {
    let broker = broker_with(1).await;
    let first = broker.drain("t", "g").await;
    broker.advance("2h").await;
    let second = broker.drain("t", "g").await;
    for route in ["ack", "nack", "extend"] {
        let stale = json!({"done": 0, "stale": each(&first, "receipt")});
        assert_eq!(broker.settle(route, &first, json!({})).await, stale);
    }
    assert_eq!(broker.settle("ack", &second, json!({})).await["done"], 1);
}
