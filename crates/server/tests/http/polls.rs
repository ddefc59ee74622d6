//! Long polls. Each waits for the longest time allowed, so a lost wake shows as an empty answer.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Broker, Reply, each, millis};
use crate::wire::Wire;
use crate::{GROUP, TOPIC};

async fn poll(broker: &Broker) -> Reply {
    broker.post(&format!("{GROUP}/receive"), json!({"wait": "60s", "lease": "1h"})).await
}

/// The answer to a poll that was already waiting when `event` began.
async fn poll_during<T>(broker: &Broker, event: impl Future<Output = T>) -> Reply {
    let later = async {
        broker.until_polls_wait(1).await;
        event.await
    };
    tokio::join!(poll(broker), later).0
}

fn bodies(reply: Reply) -> Value {
    each(&reply.messages(), "body")
}

#[tokio::test]
async fn a_short_delay_wakes_a_poll_that_sleeps_for_a_long_one() {
    let broker = Broker::start().await;
    broker.publish("t", json!({"body": "long", "delay": "6h"})).await;
    let short = broker.publish("t", json!({"body": "short", "delay": "50ms"}));
    assert_eq!(bodies(poll_during(&broker, short).await), json!(["short"]));
}

#[tokio::test]
async fn whatever_makes_a_message_ready_wakes_a_poll() {
    let broker = Broker::start().await;
    broker
        .publish("t", json!([{"body": 1, "delay": "5m"}, {"body": 2, "delay": "1d", "key": "k"}]))
        .await;
    let first = poll_during(&broker, broker.advance("5m")).await.messages();
    assert_eq!(each(&first, "body"), json!([1]));

    let nack = broker.settle("nack", &first, json!({"delay": "20ms"}));
    let second = poll_during(&broker, nack).await.messages();
    assert_eq!(each(&second, "attempt"), json!([2]));

    broker.settle("nack", &second, json!({"dead": true})).await;
    let post = async |path: String, request: Value| broker.post(&path, request).await.ok();
    let redrive = post(format!("{GROUP}/redrive"), json!({"all": true}));
    assert_eq!(bodies(poll_during(&broker, redrive).await), json!([1]));

    let reschedule = post(format!("{TOPIC}/reschedule"), json!({"keys": ["k"], "delay": "0s"}));
    assert_eq!(bodies(poll_during(&broker, reschedule).await), json!([2]));

    post(format!("{GROUP}/pause"), json!({})).await;
    broker.publish("t", json!({"body": 3})).await;
    let resume = post(format!("{GROUP}/resume"), json!({}));
    assert_eq!(bodies(poll_during(&broker, resume).await), json!([3]));
}

#[tokio::test]
async fn an_ended_lease_wakes_a_poll() {
    let broker = Broker::start().await;
    broker.put(GROUP, json!({"backoff": ["10ms"]})).await.ok();
    broker.publish("t", json!({})).await;
    broker.receive("t", "g", json!({"lease": "50ms"})).await;
    assert_eq!(each(&poll(&broker).await.messages(), "attempt"), json!([2]));
}

#[tokio::test]
async fn none_of_a_thousand_delays_arrives_early() {
    let broker = Broker::with(|config| config.test_clock = false).await;
    broker
        .publish("t", (1000..2000).map(|delay_ms| json!({"delay_ms": delay_ms})).collect::<Value>())
        .await;
    let mut due_times = Vec::new();
    while due_times.len() < 1000 {
        let deliveries =
            broker.receive("t", "g", json!({"max": 1000, "wait": "60s", "lease": "1h"})).await;
        let now = jiff::Timestamp::now().as_millisecond();
        due_times.extend(deliveries.iter().map(|delivery| millis(&delivery["due_at"])));
        assert!(!deliveries.is_empty() && due_times.iter().all(|&due_at| due_at <= now));
    }
    assert!(due_times.is_sorted_by(|earlier, later| earlier < later));
}

#[tokio::test]
async fn a_poll_whose_client_has_gone_takes_nothing() {
    let broker = Broker::start().await;
    let body = r#"{"wait": "60s"}"#;
    let length = format!("Content-Length: {}", body.len());
    let socket = Wire::post(&broker, &format!("{GROUP}/receive"), &length, body.as_bytes()).await;
    broker.until_polls_wait(1).await;
    drop(socket);
    let left = tokio::time::timeout(std::time::Duration::from_secs(30), broker.until_polls_wait(0));
    left.await.expect("the poll went on waiting");

    broker.publish("t", json!({})).await;
    assert_eq!(each(&broker.drain("t", "g").await, "attempt"), json!([1]));
}

#[tokio::test]
async fn waiting_polls_are_served_in_the_order_they_came() {
    const POLLS: usize = 50;
    let broker = &Broker::start().await;
    let polls = join_all((0..POLLS).map(|ahead| async move {
        broker.until_polls_wait(ahead).await;
        bodies(poll(broker).await)[0].clone()
    }));
    let publish = async {
        broker.until_polls_wait(POLLS).await;
        broker.publish("t", (0..POLLS).map(|body| json!({"body": body})).collect::<Value>()).await
    };
    assert_eq!(tokio::join!(polls, publish).0, (0..POLLS).collect::<Vec<_>>());
    assert_eq!(broker.server().engine().waiting_polls(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_wake_is_lost_when_a_publish_races_a_poll() {
    let broker = Broker::start().await;
    for body in 0..200 {
        let publish = broker.publish("t", json!({"body": body, "delay_ms": body % 2}));
        assert_eq!(bodies(tokio::join!(poll(&broker), publish).0), json!([body]));
    }
}

#[tokio::test]
async fn a_short_wait_ends_in_real_time_behind_a_longer_one() {
    let broker = Broker::start().await;
    let short_then_publish = async {
        let started = std::time::Instant::now();
        assert!(broker.receive("t", "g", json!({"wait": "30ms"})).await.is_empty());
        assert!(started.elapsed().as_millis() >= 30);
        broker.advance("1d").await;
        broker.publish("t", json!({"body": 1})).await
    };
    assert_eq!(bodies(poll_during(&broker, short_then_publish).await), json!([1]));
}

#[tokio::test]
async fn a_deletion_ends_the_polls_and_they_create_nothing() {
    let broker = Broker::start().await;
    poll_during(&broker, broker.delete(TOPIC)).await.refused(404, "topic `t`");
    assert_eq!(broker.get("/v1/topics").await.ok()["topics"], json!([]));
    poll_during(&broker, broker.delete(GROUP)).await.refused(404, "group `g`");
}
