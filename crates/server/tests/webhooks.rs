//! Webhook groups on a real server, calling endpoints that the tests run.

#[path = "webhooks/endpoint.rs"]
mod endpoint;
#[path = "webhooks/failures.rs"]
mod failures;
#[path = "webhooks/https.rs"]
mod https;
mod support;

use std::time::Duration;

use endpoint::Endpoint;
use laterq_core::Store;
use serde_json::{Value, json};
use support::{Broker, PATIENCE, each};

const GROUP: &str = "/v1/topics/t/groups/g";
const SECRET: &str = "whsec_bGF0ZXJxIHRlc3RzIHNpZ24gd2l0aCB0aGlzIGtleSE=";

#[tokio::test]
async fn a_due_message_is_posted_signed_with_real_time_and_acked() {
    let (broker, mut endpoint) = start(json!({}), json!({})).await;
    let headers = r#"{"Trace-Id": "a+b\r\nx: y", "名 :": ""}"#;
    let fields = format!(r#""delay": "7d", "key": "订单 1", "tag": "50%", "headers": {headers}"#);
    let body = r#"{"z":9007199254740993, "a":[]}"#;
    let published = broker.publish("t", format!(r#"{{"body": {body}, {fields}}}"#)).await;
    broker.advance("7d").await;

    let call = endpoint.call().await;
    call.verify(SECRET).unwrap();
    call.verify("whsec_b3RoZXI=").unwrap_err();
    assert_eq!((call.method.as_str(), &call.body[..]), ("POST", body.as_bytes()));
    for (name, value) in [
        ("content-type", "application/json"),
        ("webhook-id", published["id"].as_str().unwrap()),
        ("laterq-topic", "t"),
        ("laterq-key", "%E8%AE%A2%E5%8D%95%201"),
        ("laterq-tag", "50%25"),
        ("laterq-attempt", "1"),
        ("laterq-due-at", published["due_at"].as_str().unwrap()),
        ("laterq-header-trace-id", "a%2Bb%0D%0Ax:%20y"),
        ("laterq-header-%E5%90%8D%20%3A", ""),
    ] {
        assert_eq!(call.header(name), value);
    }
    call.accept();
    until_state(&broker, &published, "done").await;
}

#[tokio::test]
async fn text_travels_without_quotes_and_bytes_as_they_are() {
    let (broker, mut endpoint) = start(json!({}), json!({})).await;
    for (message, content_type, body) in [
        (json!({"body": "say \"hi\"\n"}), "text/plain; charset=utf-8", &b"say \"hi\"\n"[..]),
        (json!({"body": ""}), "text/plain; charset=utf-8", b""),
        (json!({"body": null}), "application/json", b"null"),
        (json!({"body_base64": "AP8="}), "application/octet-stream", b"\0\xff"),
    ] {
        broker.publish("t", message).await;
        let call = endpoint.call().await;
        assert_eq!((call.header("content-type"), &call.body[..]), (content_type, body));
        assert_eq!(call.header("content-length"), body.len().to_string());
        assert!(!call.headers.contains_key("laterq-key"));
        call.accept();
    }
}

#[tokio::test]
async fn a_request_has_the_fixed_headers_and_the_fields_that_are_set() {
    let fixed = json!({"headers": {"Authorization": "Bearer a b", "User-Agent": "shop"}});
    let (broker, mut endpoint) = start(json!({}), fixed).await;
    broker.publish("t", json!({"order_key": "o 1", "tenant": "店", "priority": 7})).await;
    let call = endpoint.call().await;
    let names =
        ["authorization", "user-agent", "laterq-order-key", "laterq-tenant", "laterq-priority"];
    assert_eq!(
        names.map(|name| call.header(name)),
        ["Bearer a b", "shop", "o%201", "%E5%BA%97", "7"]
    );

    broker.publish("t", json!({})).await;
    let plain = endpoint.call().await;
    assert_eq!(
        names.map(|name| plain.headers.contains_key(name)),
        [true, true, false, false, false]
    );
}

#[tokio::test]
async fn both_secrets_sign_until_the_overlap_ends() {
    let (broker, mut endpoint) = start(json!({}), json!({})).await;
    let rotated =
        broker.post(&format!("{GROUP}/rotate-secret"), json!({"overlap": "1h"})).await.ok();
    let secrets = [rotated["secret"].as_str().unwrap(), SECRET];
    let mut signers = async || {
        let published = broker.publish("t", json!({"body": 1})).await;
        let call = endpoint.call().await;
        let signers = secrets.map(|secret| call.verify(secret).is_ok());
        call.accept();
        until_state(&broker, &published, "done").await;
        signers
    };
    // The relay follows the change a moment after the reply, and the old secret signs throughout.
    let mut first = signers().await;
    while first == [false, true] {
        first = signers().await;
    }
    assert_eq!(first, [true, true]);
    broker.advance("1h").await;
    assert_eq!(signers().await, [true, false]);
}

#[tokio::test]
async fn a_new_url_applies_at_once_and_keeps_the_secret() {
    let (broker, mut old) = start(json!({}), json!({})).await;
    let first = broker.publish("t", json!({"body": "first"})).await;
    let under_way = old.call().await;

    let mut new = Endpoint::start().await;
    let mut settings = broker.get(GROUP).await.ok();
    settings["webhook"]["url"] = json!(new.url());
    let reply = broker.put(GROUP, settings).await;
    assert!(!reply.ok().to_string().contains(&SECRET[6..]));

    broker.publish("t", json!({"body": "second"})).await;
    let call = new.call().await;
    assert_eq!(call.body, "second");
    call.verify(SECRET).unwrap();
    under_way.accept();
    until_state(&broker, &first, "done").await;
    assert!(!old.has_calls() && !new.has_calls());
}

#[tokio::test]
async fn a_new_secret_has_24_to_64_bytes_and_a_stored_one_keeps_working() {
    let (mut broker, mut endpoint) = start(json!({}), json!({})).await;
    let with = |secret: &str| json!({"webhook": {"url": endpoint.url(), "secret": secret}});
    // Four characters hold three bytes.
    let of_length = |characters| format!("whsec_{}", "A".repeat(characters));
    for characters in [2, 31, 87] {
        broker.put(GROUP, with(&of_length(characters))).await.refused(400, "24 to 64");
    }
    for characters in [32, 86] {
        broker.put(GROUP, with(&of_length(characters))).await.ok();
    }

    let short = "whsec_c2hvcnQ=";
    let shorten = async |store: &dyn Store| {
        let mut stored = store.group("t", "g").await?.settings;
        stored.webhook.as_mut().unwrap().secret = short.into();
        store.put_group("t", "g", stored).await
    };
    broker.plant(shorten).await;
    broker.put(GROUP, with(short)).await.ok();
    broker.put(GROUP, broker.get(GROUP).await.ok()).await.ok();
    broker.publish("t", json!({"body": 1})).await;
    endpoint.call().await.verify(short).unwrap();
}

#[tokio::test]
async fn delivery_follows_pause_removal_and_deletion() {
    let (broker, mut endpoint) = start(json!({}), json!({})).await;
    broker.post("/v1/topics/t/groups/g/pause", "").await.ok();
    let published = broker.publish("t", json!({"body": "paused"})).await;
    assert_eq!(trace(&broker, &published).await["state"], "waiting");
    broker.post("/v1/topics/t/groups/g/resume", "").await.ok();
    endpoint.call().await.accept();
    until_state(&broker, &published, "done").await;

    broker.until_polls_wait(1).await;
    broker.put(GROUP, json!({})).await.ok();
    broker.until_polls_wait(0).await;
    broker.publish("t", json!({"body": "pulled"})).await;
    assert_eq!(each(&broker.drain("t", "g").await, "body"), json!(["pulled"]));

    for _ in 0..2 {
        broker.delete("/v1/topics/t").await.ok();
        put_group(&broker, "g", &endpoint, json!({}), json!({})).await;
        broker.publish("t", json!({"body": "anew"})).await;
        let call = endpoint.call().await;
        assert_eq!(call.body, "anew");
        call.accept();
    }
}

#[tokio::test]
async fn an_ordered_group_sends_one_message_of_a_key_at_a_time() {
    let (broker, mut endpoint) = start(json!({"ordered": true}), json!({})).await;
    broker.publish("t", json!([{"key": "a", "body": "a1"}, {"key": "a", "body": "a2"}])).await;
    let first = endpoint.call().await;
    broker.publish("t", json!({"key": "b", "body": "b1"})).await;
    assert_eq!(first.body, "a1");
    let other_key = endpoint.call().await;
    assert_eq!(other_key.body, "b1");
    first.accept();
    assert_eq!(endpoint.call().await.body, "a2");
}

#[tokio::test]
async fn many_messages_arrive_once_each() {
    let (broker, mut endpoint) = start(json!({}), json!({})).await;
    let messages: Value = (0..300).map(|number| json!({"body": number})).collect();
    broker.publish("t", messages).await;
    let mut numbers = Vec::new();
    for _ in 0..300 {
        let call = endpoint.call().await;
        numbers.push(serde_json::from_slice::<u32>(&call.body).unwrap());
        call.accept();
    }
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..300));
    until(async || (broker.get(GROUP).await.ok()["leased"] == 0).then_some(())).await;
    assert!(!endpoint.has_calls());
}

#[tokio::test]
async fn a_request_that_a_shutdown_cuts_off_is_sent_again_with_no_attempt_spent() {
    let (mut broker, mut endpoint) = start(json!({}), json!({})).await;
    let published = broker.publish("t", json!({"body": 1})).await;
    let _hanging = endpoint.call().await;
    broker.restart().await;

    let call = endpoint.call().await;
    assert_eq!(call.header("webhook-id"), published["id"]);
    assert_eq!(call.header("laterq-attempt"), "1");
    call.verify(SECRET).unwrap();
}

/// A server whose group `g` of topic `t` calls the endpoint.
async fn start(settings: Value, webhook: Value) -> (Broker, Endpoint) {
    let broker = Broker::with(|config| config.webhook_hosts = vec!["127.0.0.1".into()]).await;
    let endpoint = Endpoint::start().await;
    put_group(&broker, "g", &endpoint, settings, webhook).await;
    (broker, endpoint)
}

/// `webhook` overrides the endpoint's URL, the secret, and a timeout that no test reaches.
async fn put_group(
    broker: &Broker,
    group: &str,
    endpoint: &Endpoint,
    mut settings: Value,
    webhook: Value,
) {
    settings["webhook"] = json!({"url": endpoint.url(), "secret": SECRET, "timeout": "5m"});
    for (field, value) in webhook.as_object().unwrap() {
        settings["webhook"][field] = value.clone();
    }
    broker.put(&format!("/v1/topics/t/groups/{group}"), settings).await.ok();
}

/// How far the first group has come with a message.
async fn trace(broker: &Broker, published: &Value) -> Value {
    let id = published["id"].as_str().unwrap();
    broker.get(&format!("/v1/topics/t/messages/{id}")).await.ok()["groups"][0].take()
}

async fn until_state(broker: &Broker, published: &Value, state: &str) -> Value {
    until(async || Some(trace(broker, published).await).filter(|it| it["state"] == state)).await
}

/// Asks until there is an answer, since the server signals a settlement to nobody.
async fn until<T>(ask: impl AsyncFn() -> Option<T>) -> T {
    let answered = async {
        loop {
            match ask().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(Duration::from_millis(2)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, answered).await.expect("the state was never reached")
}
