//! The one budget that connections and all kinds of work share.

use laterq_engine::{Charge, Priority};
use serde_json::json;

use crate::support::{Broker, each, until};
use crate::wire::Wire;
use crate::{GROUP, MESSAGES, TOPIC};

fn fill(broker: &Broker, priority: Priority) -> Vec<Charge> {
    let budget = broker.server().engine().budget();
    std::iter::from_fn(|| budget.take(4096, priority)).collect()
}

#[tokio::test]
async fn work_is_admitted_by_what_it_will_cause_and_small_work_always() {
    let broker = Broker::with(|config| config.max_memory = Some(256 << 20)).await;
    broker.publish("t", json!(vec![json!({}); 10])).await;
    broker.publish("t", json!({"key": "K", "delay": "1h"})).await;
    broker.publish("large", json!({"body": "x".repeat(1 << 20)})).await;
    let receipts = each(&broker.drain("t", "g").await, "receipt");
    let nack = json!({"receipts": receipts, "error": "x".repeat(2000)});

    let full = fill(&broker, Priority::Urgent);
    // None of these requests is large.
    for (path, body) in [
        (MESSAGES, json!(vec![json!({}); 1000])),
        (&format!("{GROUP}/nack"), nack.clone()),
        (&format!("{TOPIC}/cancel"), json!({"keys": ["K"]})),
        ("/v1/topics/large/groups/g/receive", json!({})),
    ] {
        broker.post(path, body).await.refused(429, "max_memory");
    }
    let group = broker.get("/v1/topics/large/groups/g").await.ok();
    assert_eq!([&group["ready"], &group["leased"]], [1, 0]);
    broker.publish("t", json!({"body": "small"})).await;
    let small = broker.drain("t", "g").await;
    assert_eq!(broker.settle("ack", &small, json!({})).await["done"], 1);

    drop(full);
    assert_eq!(broker.post(&format!("{GROUP}/nack"), nack).await.ok()["done"], 10);
    assert_eq!(each(&broker.drain("large", "g").await, "attempt"), json!([1]));
}

#[tokio::test]
async fn a_nack_with_a_long_error_reaches_every_receipt() {
    let broker = Broker::start().await;
    broker.publish("t", json!(vec![json!({}); 100])).await;
    let mut deliveries = broker.drain("t", "g").await;
    deliveries.insert(70, json!({"receipt": "unknown"}));
    let nack = json!({"error": "x".repeat(32 << 10), "dead": true});
    let settled = broker.settle("nack", &deliveries, nack).await;
    assert_eq!(settled, json!({"done": 100, "stale": ["unknown"]}));
    assert_eq!(broker.get(GROUP).await.ok()["dead"], 100);
}

#[tokio::test]
async fn connections_count_towards_the_budget() {
    let broker = Broker::start().await;
    let budget = broker.server().engine().budget();
    let mut seated = Wire::get(&broker, "/v1/clock").await;
    assert_eq!(seated.status().await, 200);
    assert!(budget.used() >= laterq_engine::CONNECTION_BYTES);
    let full = fill(&broker, Priority::Urgent);
    broker.get("/v1/clock").await.refused(429, "max_memory");
    broker.get("/healthz").await.ok();
    drop((full, seated));
    until(async || budget.used() == 0).await;
}

#[tokio::test]
async fn a_connection_outlives_the_refusal_of_a_long_body() {
    let broker = Broker::start().await;
    let mut wire = Wire::get(&broker, "/v1/clock").await;
    assert_eq!(wire.status().await, 200);
    let _full = fill(&broker, Priority::Urgent);
    let head =
        format!("POST {MESSAGES} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n\r\n");
    wire.send(head + &" ".repeat(100_000)).await;
    wire.send("GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").await;
    let replies = wire.rest().await;
    assert!(
        replies.contains("HTTP/1.1 429") && replies.ends_with(r#"{"status":"ok"}"#),
        "{replies}"
    );
}
