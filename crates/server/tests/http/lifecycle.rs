use laterq_server::{Config, Server};
use reqwest::Method;
use serde_json::json;

use crate::GROUP;
use crate::support::{Broker, Reply, each, millis};

#[tokio::test]
async fn health_is_reported_until_a_shutdown_begins() {
    let broker = Broker::start().await;
    let ready = broker.get("/readyz").await.ok();
    assert_eq!(
        [&ready["status"], &ready["store"], &ready["durability"]],
        ["ready", "embedded", "synced"]
    );
    assert_eq!(Reply::to(broker.request(Method::HEAD, "/healthz")).await.status, 200);

    broker.server().engine().stop();
    broker.get("/readyz").await.refused(503, "shutting down");
    assert_eq!(broker.get("/healthz").await.ok(), json!({"status": "ok"}));
}

#[tokio::test]
async fn a_shutdown_answers_the_waiting_polls() {
    let mut broker = Broker::start().await;
    let polls = [(); 3].map(|()| {
        let request = broker.request(Method::POST, &format!("{GROUP}/receive"));
        tokio::spawn(Reply::to(request.body(r#"{"wait": "60s"}"#)))
    });
    broker.until_polls_wait(3).await;
    broker.stop().await;
    for poll in polls {
        assert_eq!(poll.await.unwrap().ok(), json!({"messages": []}));
    }
}

#[tokio::test]
async fn messages_and_the_clock_survive_a_restart() {
    let mut broker = Broker::start().await;
    let published = broker.publish("t", json!({"delay": "400d"})).await;
    broker.advance("400d").await;
    broker.restart().await;
    assert!(millis(&broker.get("/v1/clock").await.ok()["now"]) >= millis(&published["due_at"]));
    assert_eq!(each(&broker.drain("t", "g").await, "id"), json!([published["id"]]));
}

#[tokio::test]
async fn new_messages_are_on_time_after_the_clock_is_put_back() {
    let broker = Broker::start().await;
    let before = broker.get("/v1/clock").await.ok()["now"].clone();
    broker.advance("30d").await;
    assert!(broker.drain("t", "g").await.is_empty());
    broker.post("/v1/clock", json!({"set": before})).await.ok();

    broker.publish("t", json!([{"body": 1, "delay": "30ms"}, {"body": 2, "delay": "1h"}])).await;
    let deliveries = broker.receive("t", "g", json!({"max": 2, "wait": "60s"})).await;
    assert_eq!(each(&deliveries, "body"), json!([1]));
}

#[tokio::test]
async fn a_real_clock_cannot_be_moved() {
    let mut broker = Broker::with(|config| config.test_clock = false).await;
    broker.post("/v1/clock", json!({"advance": "1h"})).await.refused(403, "--test-clock");
    broker.stop().await;
    let config = Config { test_clock: true, ..broker.config.clone() };
    assert!(refusal(config).await.contains("--test-clock"));
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let broker = Broker::start().await;
    let config = || broker.config.clone();
    assert!(refusal(config()).await.contains(broker.config.data.to_str().unwrap()));

    let data = broker.config.data.with_file_name("other");
    for (config, cause) in [
        (Config { listen: broker.address(), ..config() }, "cannot listen on"),
        (Config { listen: "0.0.0.0:0".parse().unwrap(), ..config() }, "--no-auth"),
        (Config { webhook_hosts: vec!["*".into()], ..config() }, "webhook_hosts: "),
    ] {
        let error = refusal(Config { data: data.clone(), ..config }).await;
        assert!(error.contains(cause), "{error}");
    }
    assert!(!data.exists());
}

async fn refusal(config: Config) -> String {
    format!("{:#}", Server::start(config).await.err().expect("the server started"))
}
