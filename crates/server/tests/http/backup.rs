use laterq_engine::Caller;
use reqwest::Method;
use serde_json::json;

use crate::support::{Broker, each};

#[tokio::test]
async fn a_backup_unpacks_into_a_data_folder() {
    let mut broker = Broker::start().await;
    let long = "x".repeat(3 << 20);
    broker.publish("t", json!([{"body": long}, {"body": 2, "delay": "1h"}])).await;
    let response = broker.request(Method::GET, "/v1/backup").send().await.unwrap();
    assert_eq!(response.headers()["content-type"], "application/x-tar");
    let length = response.content_length().unwrap();
    let archive = response.bytes().await.unwrap();
    assert_eq!((archive.len() as u64, length % 512), (length, 0));
    broker.publish("t", json!({"body": "too late"})).await;

    broker.config.data.set_file_name("restored");
    tar::Archive::new(&*archive).unpack(&broker.config.data).unwrap();
    broker.restart().await;
    broker.advance("1h").await;
    assert!(each(&broker.drain("t", "g").await, "body") == json!([long, 2]));
}

#[tokio::test]
async fn one_backup_runs_at_a_time() {
    let broker = Broker::start().await;
    let running = broker.server().engine().backup(Caller::UNLIMITED).await.unwrap();
    broker.get("/v1/backup").await.refused(429, "another backup");
    drop(running);
    for _ in 0..3 {
        assert_eq!(broker.get("/v1/backup").await.status, 200);
    }
}
