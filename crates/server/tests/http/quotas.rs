use laterq_server::Quotas;
use serde_json::json;

use crate::support::Broker;
use crate::{GROUP, TOPIC};

#[tokio::test]
async fn nothing_is_created_past_a_quota_and_what_exists_goes_on() {
    let quotas = Quotas { topics: 2, groups_per_topic: 1, schedules: 1 };
    let broker = Broker::with(|config| config.quotas = quotas).await;
    let hourly = json!({"every": "1h", "message": {}});
    broker.put(GROUP, "").await.ok();
    broker.put("/v1/topics/u/schedules/s", &hourly).await.ok();

    for reply in [
        broker.put("/v1/topics/v", "").await,
        broker.post("/v1/topics/v/messages", "{}").await,
        broker.put("/v1/topics/v/groups/g", "").await,
        broker.post("/v1/topics/v/groups/g/receive", "").await,
    ] {
        reply.refused(429, "max_topics");
    }
    broker.put(&format!("{GROUP}2"), "").await.refused(429, "max_groups_per_topic");
    broker.post(&format!("{GROUP}2/receive"), "").await.refused(429, "max_groups_per_topic");
    broker.put(&format!("{TOPIC}/schedules/s"), &hourly).await.refused(429, "max_schedules");

    broker.put(GROUP, json!({"lease": "1m"})).await.ok();
    broker.put("/v1/topics/u/schedules/s", json!({"every": "2h", "message": {}})).await.ok();
    broker.advance("2h").await;
    assert_eq!(broker.drain("u", "g").await.len(), 1);

    broker.delete("/v1/topics/u").await.ok();
    broker.put("/v1/topics/v/schedules/s", &hourly).await.ok();
    broker.delete(GROUP).await.ok();
    broker.put(&format!("{GROUP}2"), "").await.ok();
}

#[tokio::test]
async fn a_lowered_quota_removes_nothing() {
    let mut broker = Broker::start().await;
    for topic in ["t", "u"] {
        broker.publish(topic, json!({})).await;
    }
    broker.config.quotas.topics = 1;
    broker.restart().await;
    for topic in ["t", "u"] {
        broker.publish(topic, json!({})).await;
        assert_eq!(broker.drain(topic, "g").await.len(), 2);
    }
}
