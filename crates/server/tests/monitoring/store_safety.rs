//! What an operator sees when a real store could lose data, or has.

use std::time::Duration;

use axum::http::StatusCode;
use laterq_server::{AlertSettings, Config, Durability, Server};
use laterq_services::redis;
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::support::{Broker, each};

const MESSAGES: &str = "/v1/topics/orders/messages";

struct Watched {
    broker: Broker,
    redis: redis::Server,
    endpoint: Endpoint,
}

impl Watched {
    async fn start() -> Self {
        let (redis, endpoint) = (redis::Server::start("").unwrap(), Endpoint::start().await);
        let mut alerts = AlertSettings::new(&endpoint.url()).unwrap();
        (alerts.interval, alerts.lag) = (Duration::from_millis(10), Duration::MAX);
        let store = Some(redis.url().into());
        let broker = Broker::with(|it| (it.store, it.alerts) = (store, Some(alerts))).await;
        Self { broker, redis, endpoint }
    }

    async fn next_alert(&mut self) -> Value {
        let call = self.endpoint.call().await;
        let body: Value = serde_json::from_slice(&call.body).unwrap();
        call.answer(StatusCode::OK);
        body["alerts"][0].clone()
    }

    async fn has_metric(&self, line: &str) -> bool {
        self.broker.get("/metrics").await.text.lines().any(|it| it == line)
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_store_below_the_level_is_refused_with_both_ways_out() {
    let redis = redis::Server::start("appendonly no").unwrap();
    let (listen, store) = ("127.0.0.1:0".parse().unwrap(), Some(redis.url().into()));
    let config = Config { listen, store, ..Config::default() };
    let error = Server::start(config.clone()).await.err().unwrap().to_string();
    assert!(
        error.contains("appendonly") && error.contains("min_durability to `memory`"),
        "{error}"
    );
    let accepting = Config { min_durability: Durability::Memory, ..config };
    Server::start(accepting).await.unwrap().shutdown().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_store_that_falls_below_the_level_takes_nothing_new_and_serves_consumers() {
    let mut watched = Watched::start().await;
    for (unsafe_setting, safe_setting, cause) in [
        ("appendfsync everysec", "appendfsync always", "min_durability"),
        (
            "maxmemory 1gb maxmemory-policy allkeys-lru",
            "maxmemory-policy noeviction",
            "maxmemory-policy",
        ),
    ] {
        watched.broker.publish("orders", json!([{}, {"key": "paid", "delay": "1h"}])).await;
        watched.redis.command(&format!("CONFIG SET {unsafe_setting}")).unwrap();
        assert_eq!(watched.next_alert().await["kind"], "store_unsafe");
        assert!(watched.has_metric("laterq_store_unsafe 1.0").await);

        let broker = &watched.broker;
        let ready = broker.get("/readyz").await.ok();
        assert!(
            ready["status"] == "degraded" && ready["refusal"].as_str().unwrap().contains(cause)
        );
        broker.post(MESSAGES, "{}").await.refused(503, cause);
        broker
            .put("/v1/topics/orders/schedules/s", json!({"every": "1h"}))
            .await
            .refused(503, cause);
        let cancel = broker.post("/v1/topics/orders/cancel", json!({"keys": ["paid"]})).await;
        assert_eq!(cancel.ok()["cancelled"], 1);
        let ack = json!({"receipts": each(&broker.drain("orders", "closer").await, "receipt")});
        assert_eq!(broker.post("/v1/topics/orders/groups/closer/ack", ack).await.ok()["done"], 1);

        watched.redis.command(&format!("CONFIG SET {safe_setting}")).unwrap();
        assert_eq!(watched.next_alert().await, json!({"kind": "store_safe"}));
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_loss_shows_in_the_alerts_the_metrics_and_readiness() {
    let mut watched = Watched::start().await;
    watched.broker.publish("orders", json!({"delay": "1h"})).await;
    assert!(watched.has_metric("laterq_store_data_losses_total 0.0").await);
    watched.redis.command("FLUSHALL").unwrap();
    let alert = watched.next_alert().await;
    assert_eq!(alert["kind"], "data_loss");
    assert!(watched.has_metric("laterq_store_data_losses_total 1.0").await);
    assert_eq!(watched.broker.get("/readyz").await.ok()["data_loss"]["detail"], alert["detail"]);
    watched.broker.publish("orders", json!({})).await;
}
