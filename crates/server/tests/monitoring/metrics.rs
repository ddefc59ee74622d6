use std::collections::HashMap;

use laterq_server::{Role, Token};
use reqwest::Method;
use serde_json::json;

use crate::make_dead_letters;
use crate::support::{Broker, Reply, each};

const GROUP: &str = r#"{topic="orders",group="closer"}"#;
const TOPIC: &str = r#"{topic="orders"}"#;

#[tokio::test]
async fn the_figures_follow_a_topic_s_life() {
    let broker = Broker::start().await;
    make_dead_letters(&broker, 2).await;
    let order = |key, delay| json!({"key": key, "delay": delay, "dedup_id": "once"});
    let orders =
        [order("paid", "1m"), order("unpaid", "1m"), order("far", "9d"), order("far", "9d")];
    broker.publish("orders", json!(orders)).await;
    broker.post("/v1/topics/orders/cancel", json!({"keys": ["paid"]})).await.ok();
    broker.advance("11m").await;
    assert!(scrape(&broker).await[&format!("laterq_lag_seconds{GROUP}")] >= 599.0);
    for (verb, mut body) in [("nack", json!({"delay": "0s"})), ("ack", json!({}))] {
        body["receipts"] = each(&broker.drain("orders", "closer").await, "receipt");
        broker.post(&format!("/v1/topics/orders/groups/closer/{verb}"), body).await.ok();
    }

    let figures = scrape(&broker).await;
    for (name, labels, value) in [
        ("published_messages_total", TOPIC, 5),
        ("cancelled_messages_total", TOPIC, 1),
        ("scheduled_messages", TOPIC, 1),
        ("delivered_messages_total", GROUP, 4),
        ("retried_messages_total", GROUP, 1),
        ("acked_messages_total", GROUP, 1),
        ("nacked_messages_total", GROUP, 3),
        ("dead_messages", GROUP, 2),
        ("lag_seconds", GROUP, 0),
        ("lateness_seconds_count", TOPIC, 3),
        ("lateness_seconds_bucket", r#"{le="300.0",topic="orders"}"#, 2),
        ("store_info", r#"{store="embedded",durability="synced"}"#, 1),
        ("store_up", "", 1),
    ] {
        let found = figures.get(&format!("laterq_{name}{labels}"));
        assert_eq!(found, Some(&f64::from(value)), "{name} in {figures:#?}");
    }
    for name in ["used_bytes", "free_bytes", "syncs_total", "sync_seconds_total"] {
        assert!(figures[&format!("laterq_store_{name}")] > 0.0, "{name}");
    }

    broker.delete("/v1/topics/orders").await.ok();
    assert!(!scrape(&broker).await.keys().any(|series| series.contains("orders")));
}

#[tokio::test]
async fn many_topics_share_one_label_and_are_all_counted() {
    let broker = Broker::start().await;
    for number in 0..520 {
        broker.publish(&format!("t{number}"), json!({"delay": "1h"})).await;
    }
    let mut published = scrape(&broker).await;
    published.retain(|series, _| series.starts_with("laterq_published_messages_total"));
    assert_eq!(published.len(), 501);
    assert_eq!(published[r#"laterq_published_messages_total{topic="(other)"}"#], 20.0);
}

#[tokio::test]
async fn a_store_that_is_away_shows_as_down() {
    let broker = Broker::start().await;
    broker.server().engine().close().await.unwrap();
    assert_eq!(scrape(&broker).await["laterq_store_up"], 0.0);
}

#[tokio::test]
async fn the_metrics_name_every_topic_and_so_need_a_token_for_all() {
    let [narrow, wide] = ["a-token-for-the-orders", "a-token-for-prometheus"];
    let token = |secret, topics: &str| Token::new(secret, &[Role::Read], &[topics]).unwrap();
    let broker =
        Broker::with(|it| it.tokens = vec![token(narrow, "orders"), token(wide, "*")]).await;
    let with = |secret| Reply::to(broker.request(Method::GET, "/metrics").bearer_auth(secret));
    assert_eq!(broker.get("/metrics").await.status, 401);
    with(narrow).await.refused(403, "on all topics");
    assert_eq!(with(wide).await.status, 200);
}

/// Each series with its value.
async fn scrape(broker: &Broker) -> HashMap<String, f64> {
    let reply = broker.get("/metrics").await;
    assert_eq!(reply.status, 200, "{}", reply.text);
    let lines = reply.text.lines().filter(|line| !line.starts_with('#'));
    let pairs = lines.map(|line| line.rsplit_once(' ').unwrap());
    pairs.map(|(series, value)| (series.replace("{}", ""), value.parse().unwrap())).collect()
}
