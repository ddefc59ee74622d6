//! Metrics, the rules and dashboard that read them, the alert webhook, and trace context.

mod alerts;
#[allow(dead_code, reason = "the tests of webhooks use the rest")]
#[path = "../webhooks/endpoint.rs"]
mod endpoint;
mod metrics;
mod prometheus;
mod set_alerts;
mod store_safety;
#[path = "../support/mod.rs"]
mod support;
mod traces;

use serde_json::json;
use support::{Broker, each};

/// Publishes `count` messages to `orders`, and has the group `closer` reject them.
async fn make_dead_letters(broker: &Broker, count: usize) {
    broker.publish("orders", json!(vec![json!({"body": "poison"}); count])).await;
    let receipts = each(&broker.drain("orders", "closer").await, "receipt");
    let nack = json!({"receipts": receipts, "dead": true});
    assert_eq!(broker.post("/v1/topics/orders/groups/closer/nack", nack).await.ok()["done"], count);
}
