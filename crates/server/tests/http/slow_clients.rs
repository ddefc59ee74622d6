use std::time::Duration;

use laterq_engine::Caller;
use serde_json::json;

use crate::support::{Broker, until};
use crate::wire::Wire;
use crate::{GROUP, MESSAGES};

const SHORT: Duration = Duration::from_millis(300);

async fn impatient() -> Broker {
    Broker::with(|config| config.capacity.client_timeout = SHORT).await
}

#[tokio::test]
async fn a_client_that_is_silent_or_trickles_is_cut_off() {
    let broker = impatient().await;
    let silent = Wire::connect(&broker).await;
    let mut first_head = Wire::connect(&broker).await;
    let mut later_head = Wire::get(&broker, "/healthz").await;
    assert_eq!(later_head.status().await, 200);
    for wire in [&mut first_head, &mut later_head] {
        wire.send("GET /healthz HTTP/1.1\r\nx: ").await;
    }
    let body = Wire::post(&broker, MESSAGES, "Content-Length: 999999", &[b' '; 9999]).await;
    tokio::join!(silent.until_closed(), first_head.trickle(), later_head.trickle(), body.trickle());
    assert_eq!(broker.server().engine().request_budget().used(), 0);
}

#[tokio::test]
async fn a_client_that_never_reads_is_cut_off() {
    let mut broker = Broker::start().await;
    let mut random = fastrand::Rng::with_seed(1);
    let body: String = std::iter::repeat_with(|| random.alphanumeric()).take(4 << 20).collect();
    broker.publish("t", json!(vec![json!({"body": body}); 3])).await;
    broker.config.capacity.client_timeout = SHORT;
    broker.restart().await;
    let engine = broker.server().engine();
    for path in [MESSAGES, "/v1/backup"] {
        let mut wire = Wire::get(&broker, path).await;
        assert_eq!(wire.status().await, 200);
        until(async || {
            engine.reply_budget().used() == 0 && engine.backup(Caller::UNLIMITED).await.is_ok()
        })
        .await;
        assert!(wire.until_closed().await < 12 << 20, "{path}");
    }
}

#[tokio::test]
async fn waiting_for_the_server_or_between_requests_is_not_slow() {
    let broker = impatient().await;
    let mut resting = Wire::get(&broker, "/healthz").await;
    assert_eq!(resting.status().await, 200);
    let mut poll =
        Wire::post_whole(&broker, &format!("{GROUP}/receive"), r#"{"wait": "1s"}"#).await;
    assert_eq!(poll.status().await, 200);
    resting
        .send("GET /openapi.json HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .await;
    assert!(resting.until_closed().await > 10_000);
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let broker = Broker::with(|config| config.capacity.idle_timeout = SHORT).await;
    let mut wire = Wire::get(&broker, "/healthz").await;
    assert_eq!(wire.status().await, 200);
    wire.until_closed().await;
}
