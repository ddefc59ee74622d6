use std::net::TcpListener;

use laterq_core::Webhook;
use serde_json::{Value, json};

use crate::GROUP;
use crate::support::{Broker, each};

/// A broker whose one webhook host is the listener, and a URL there.
async fn broker_with_hook() -> (Broker, String, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let url = format!("http://{host}/hook");
    (Broker::with(|config| config.webhook_hosts = vec![host]).await, url, listener)
}

async fn stored_webhook(broker: &Broker) -> Webhook {
    broker
        .server()
        .engine()
        .own_group("t", "g")
        .unwrap()
        .info()
        .await
        .unwrap()
        .settings
        .webhook
        .unwrap()
}

#[tokio::test]
async fn a_put_declares_everything_but_the_pause() {
    let broker = Broker::start().await;
    let mut defaults = json!({"name": "g", "topic": "t", "start": "earliest", "tags": null,
        "lease": "30s", "max_attempts": 8, "backoff": ["1s", "5s", "30s", "2m", "10m", "30m", "1h"],
        "jitter": 0.1, "ordered": false, "rate": null, "tenant_concurrency": null,
        "tenant_rate": null, "timeout": null, "webhook": null, "paused": false,
        "pause_reason": null,
        "ready": 0, "leased": 0, "retrying": 0, "dead": 0, "lag_ms": 0});
    assert_eq!(broker.put(GROUP, "").await.ok(), defaults);

    broker.put(GROUP, json!({"lease": "1m", "tags": ["x"], "rate": 5})).await.ok();
    defaults["paused"] = broker.post(&format!("{GROUP}/pause"), "").await.ok()["paused"].clone();
    assert_eq!(defaults["paused"], true);
    assert_eq!(broker.put(GROUP, json!({"paused": false})).await.ok(), defaults);
}

#[tokio::test]
async fn get_edit_put_changes_the_edit_alone() {
    let (broker, url, _listener) = broker_with_hook().await;
    let secret = "whsec_bGF0ZXJxIHRlc3RzIHNpZ24gd2l0aCB0aGlzIGtleSE=";
    let settings = json!({"start": "2027-01-05T10:30:00.000Z", "tags": ["x", "y"], "lease": "1m 30s",
        "max_attempts": 3, "backoff": ["250ms", "7d"], "jitter": 0.5, "ordered": true, "rate": 0.25,
        "webhook": {"url": url, "secret": secret, "timeout": "3s", "concurrency": 2}});
    let put = broker.put(GROUP, &settings).await;
    let got = broker.get(GROUP).await;
    assert!(!put.text.contains("secret") && !got.text.contains("secret"));

    let mut group = got.ok();
    for (field, value) in
        settings.as_object().unwrap().iter().filter(|(field, _)| *field != "webhook")
    {
        assert_eq!(&group[field], value);
    }
    assert_eq!(group["webhook"], json!({"url": url, "timeout": "3s", "concurrency": 2}));
    group["max_attempts"] = json!(5);
    assert_eq!(broker.put(GROUP, &group).await.ok(), group);
    assert_eq!(stored_webhook(&broker).await.secret, secret);
}

#[tokio::test]
async fn a_webhook_without_a_secret_is_shown_a_new_one_once() {
    let (broker, url, _listener) = broker_with_hook().await;
    let settings = json!({"webhook": {"url": url}});
    let secret = broker.put(GROUP, &settings).await.ok()["webhook"]["secret"].clone();
    assert_eq!(laterq_engine::webhook_key(secret.as_str().unwrap()).unwrap().len(), 32);
    assert_eq!(broker.put(GROUP, &settings).await.ok()["webhook"].get("secret"), None);
    assert_eq!(stored_webhook(&broker).await.secret, secret);
}

#[tokio::test]
async fn a_bad_webhook_is_refused() {
    let (broker, url, _listener) = broker_with_hook().await;
    for (webhook, cause) in [
        (json!({}), "webhook: missing field `url`"),
        (
            json!({"url": url.replace("127.0.0.1", "localhost")}),
            "is not in the server's webhook_hosts",
        ),
        (json!({"url": url.replace("//", "//me:pw@")}), "webhook.url: has a user name"),
        (json!({"url": url.replace("http", "ftp")}), "webhook.url: is not an HTTP URL"),
        (json!({"url": url, "secret": "not base64!"}), "webhook.secret: "),
        (json!({"url": url, "secret": ""}), "webhook.secret: "),
        (json!({"url": url, "timeout": "1h"}), "webhook.timeout: "),
        (json!({"url": url, "concurrency": 0}), "webhook.concurrency: "),
        (json!({"url": url, "retries": 1}), "webhook.retries: unknown field"),
    ] {
        broker.put(GROUP, json!({"webhook": webhook})).await.refused(400, cause);
    }
    broker.get(GROUP).await.refused(404, "topic `t`");
}

#[tokio::test]
async fn each_group_gets_what_its_start_and_tags_let_through() {
    let broker = Broker::start().await;
    broker.publish("t", json!({"body": 1, "tag": "x"})).await;
    broker.put("/v1/topics/t/groups/late", json!({"start": "now"})).await.ok();
    broker.put("/v1/topics/t/groups/picky", json!({"tags": ["x"]})).await.ok();
    broker.publish("t", json!({"body": 2})).await;
    for (group, bodies) in [("all", json!([1, 2])), ("late", json!([2])), ("picky", json!([1]))] {
        assert_eq!(each(&broker.drain("t", group).await, "body"), bodies);
    }
}

#[tokio::test]
async fn a_long_run_of_other_tags_is_no_empty_answer() {
    let broker = Broker::start().await;
    broker.put(GROUP, json!({"tags": ["wanted"]})).await.ok();
    for _ in 0..40 {
        broker.publish("t", json!(vec![json!({}); 1000])).await;
    }
    broker.publish("t", json!({"tag": "wanted"})).await;
    assert_eq!(each(&broker.drain("t", "g").await, "tag"), json!(["wanted"]));
}

#[tokio::test]
async fn a_seek_replays_or_skips() {
    let broker = Broker::start().await;
    broker.publish("t", json!({"body": 1})).await;
    let second = broker.publish("t", json!({"body": 2, "delay": "1h"})).await;
    broker.advance("2h").await;
    broker.settle("ack", &broker.drain("t", "g").await, json!({})).await;
    let seek =
        async |to: Value| broker.post(&format!("{GROUP}/seek"), json!({"to": to})).await.ok();

    assert_eq!(seek(json!("earliest")).await["ready"], 2);
    assert_eq!(seek(json!("now")).await["ready"], 0);
    seek(second["due_at"].clone()).await;
    assert_eq!(each(&broker.drain("t", "g").await, "body"), json!([2]));
}

#[tokio::test]
async fn a_deleted_group_is_gone_until_it_is_put_again() {
    let broker = Broker::start().await;
    broker.publish("t", json!({})).await;
    broker.drain("t", "g").await;
    assert_eq!(broker.delete(GROUP).await.status, 204);
    broker.get(GROUP).await.refused(404, "group `g`");
    broker.post(&format!("{GROUP}/receive"), "").await.refused(404, "group `g`");
    broker.put(GROUP, "").await.ok();
    assert_eq!(broker.drain("t", "g").await.len(), 1);
}
