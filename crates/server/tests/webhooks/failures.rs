//! Endpoints that fail, hang, redirect or never stop talking.

use axum::http::{Method, StatusCode};
use serde_json::{Value, json};

use crate::endpoint::{Endpoint, endless_body};
use crate::support::{Broker, PATIENCE, Reply};
use crate::{GROUP, SECRET, put_group, start, trace, until, until_state};

#[tokio::test]
async fn a_failure_is_retried_after_the_backoff_or_retry_after_and_then_dead() {
    let settings = json!({"backoff": ["1h"], "jitter": 0, "max_attempts": 3});
    let (broker, mut endpoint) = start(settings, json!({})).await;
    let published = broker.publish("t", json!({"body": 1})).await;

    endpoint.call().await.answer((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "10800")]));
    until_state(&broker, &published, "retrying").await;
    broker.advance("2h").await;
    assert_eq!(trace(&broker, &published).await["state"], "retrying");
    broker.advance("1h").await;

    endpoint.call().await.answer(StatusCode::NOT_FOUND);
    until_state(&broker, &published, "retrying").await;
    broker.advance("1h").await;

    let call = endpoint.call().await;
    assert_eq!(call.header("laterq-attempt"), "3");
    assert_eq!(call.header("webhook-id"), published["id"]);
    call.answer((StatusCode::INTERNAL_SERVER_ERROR, "no route for ?token=private"));
    assert_dies_of(&broker, &published, "500").await;
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_is_not_followed() {
    let (broker, mut endpoint) = start(json!({"max_attempts": 1}), json!({})).await;
    let elsewhere = Endpoint::start().await;
    for status in [StatusCode::FOUND, StatusCode::TEMPORARY_REDIRECT] {
        let published = broker.publish("t", json!({"body": 1})).await;
        endpoint.call().await.answer((status, [("location", elsewhere.url())]));
        assert_dies_of(&broker, &published, "redirects are not followed").await;
    }
    assert!(!elsewhere.has_calls());
}

#[tokio::test]
async fn the_groups_timeout_cuts_a_request_short_and_makes_room_for_the_next() {
    let settings = json!({"timeout": "100ms", "max_attempts": 1});
    let (broker, _silent) = start(settings, json!({"concurrency": 1})).await;
    let published = broker.publish("t", json!([{}, {}])).await;
    until_state(&broker, &published[1], "dead").await;
}

#[tokio::test]
async fn a_hanging_endpoint_times_out() {
    let (broker, _silent) = start(json!({"max_attempts": 1}), json!({"timeout": "50ms"})).await;
    let published = broker.publish("t", json!({"body": 1})).await;
    assert_dies_of(&broker, &published, "timeout of 50ms").await;
}

#[tokio::test]
async fn a_failed_tls_handshake_is_reported_without_the_url() {
    let (broker, plain) = start(json!({}), json!({})).await;
    let https = json!({"url": plain.url().replace("http:", "https:")});
    put_group(&broker, "g", &plain, json!({"max_attempts": 1}), https).await;
    let published = broker.publish("t", json!({"body": 1})).await;
    assert_dies_of(&broker, &published, "the request failed").await;
    assert!(!plain.has_calls());
}

#[tokio::test]
async fn a_hanging_endpoint_holds_its_concurrency_and_delays_no_other_group() {
    let (broker, mut hanging) = start(json!({}), json!({"concurrency": 2})).await;
    let mut healthy = Endpoint::start().await;
    put_group(&broker, "healthy", &healthy, json!({}), json!({"concurrency": 1})).await;
    broker.publish("t", json!(vec![json!({"body": 1}); 20])).await;

    let _held = [hanging.call().await, hanging.call().await];
    for _ in 0..20 {
        healthy.call().await.accept();
    }
    let group = broker.get("/v1/topics/t/groups/g").await.ok();
    assert_eq!((&group["leased"], &group["ready"]), (&json!(2), &json!(18)));
    assert!(!hanging.has_calls());
}

#[tokio::test]
async fn an_endless_reply_is_cut_off_whether_it_floods_or_drips() {
    let (broker, mut endpoint) = start(json!({}), json!({"concurrency": 1})).await;
    for chunk in [&[b'x'; 16 << 10][..], b"x"] {
        let published = broker.publish("t", json!({"body": 1})).await;
        let (body, hung_up) = endless_body(chunk);
        endpoint.call().await.answer(body);
        until_state(&broker, &published, "done").await;
        tokio::time::timeout(PATIENCE, hung_up).await.unwrap().unwrap_err();
    }
}

#[tokio::test]
async fn an_endpoint_slower_than_the_lease_keeps_its_message() {
    let (broker, mut endpoint) = start(json!({"lease": "5s", "backoff": ["1h"]}), json!({})).await;
    let published = broker.publish("t", json!({"body": 1})).await;
    let call = endpoint.call().await;
    // This ends the lease, which nothing but a renewal can bring back.
    broker.advance("1m").await;
    assert_eq!(until_state(&broker, &published, "leased").await["attempt"], 1);
    call.accept();
    until_state(&broker, &published, "done").await;
}

#[tokio::test]
async fn retry_after_never_shortens_the_backoff() {
    let settings = json!({"backoff": ["1h", "3h"], "jitter": 0});
    let (broker, mut endpoint) = start(settings, json!({})).await;
    let published = broker.publish("t", json!({"body": 1})).await;
    for (attempt, retry_after, too_soon) in [(1, "0", "50m"), (2, "7200", "170m")] {
        let reply = (StatusCode::TOO_MANY_REQUESTS, [("retry-after", retry_after)]);
        endpoint.call().await.answer(reply);
        until_state(&broker, &published, "retrying").await;
        broker.advance(too_soon).await;
        let waiting = trace(&broker, &published).await;
        assert_eq!((&waiting["state"], &waiting["attempt"]), (&json!("retrying"), &json!(attempt)));
        broker.advance("10m").await;
    }
    assert_eq!(endpoint.call().await.header("laterq-attempt"), "3");
}

#[tokio::test]
async fn an_endpoint_that_is_gone_pauses_the_group_and_nothing_dies() {
    let (mut broker, mut endpoint) = start(json!({"max_attempts": 1}), json!({})).await;
    let etag = broker.get(GROUP).await.headers["etag"].clone();
    broker.publish("t", json!([{"body": 1}, {"body": 2}])).await;
    for call in [endpoint.call().await, endpoint.call().await] {
        call.answer(StatusCode::GONE);
    }
    until(async || (broker.get(GROUP).await.ok()["leased"] == 0).then_some(())).await;
    broker.restart().await;

    let paused = broker.get(GROUP).await;
    let mut group = paused.ok();
    assert_eq!(json!([group["paused"], group["ready"], group["dead"]]), json!([true, 2, 0]));
    assert!(group["pause_reason"].as_str().unwrap().contains("410"), "{group}");
    assert_eq!(paused.headers["etag"], etag);
    group["lease"] = json!("1m");
    let put = broker.request(Method::PUT, GROUP).header("if-match", etag).body(group.to_string());
    assert_eq!(Reply::to(put).await.ok()["pause_reason"], group["pause_reason"]);
    assert!(!endpoint.has_calls());

    assert_eq!(broker.post(&format!("{GROUP}/resume"), "").await.ok()["pause_reason"], Value::Null);
    for call in [endpoint.call().await, endpoint.call().await] {
        assert_eq!(call.header("laterq-attempt"), "1");
        call.accept();
    }
    assert_eq!(broker.post(&format!("{GROUP}/pause"), "").await.ok()["pause_reason"], Value::Null);
}

#[tokio::test]
async fn a_former_endpoint_that_is_gone_pauses_nothing() {
    let (broker, mut old) = start(json!({"backoff": ["1h"], "jitter": 0}), json!({})).await;
    let published = broker.publish("t", json!({"body": 1})).await;
    let under_way = old.call().await;
    let mut new = Endpoint::start().await;
    put_group(&broker, "g", &new, json!({}), json!({})).await;

    under_way.answer(StatusCode::GONE);
    until(async || (trace(&broker, &published).await["state"] != "leased").then_some(())).await;
    assert_eq!(broker.get(GROUP).await.ok()["paused"], false);
    broker.advance("1h").await;
    assert_eq!(new.call().await.header("laterq-attempt"), "1");
}

#[tokio::test]
async fn messages_wait_unharmed_while_their_host_is_not_listed() {
    let (mut broker, mut endpoint) = start(json!({"max_attempts": 1}), json!({})).await;
    let by_another_name = format!("http://localhost:{}/", endpoint.address.port());
    let unlisted = json!({"webhook": {"url": by_another_name, "secret": SECRET}});
    broker.put("/v1/topics/t/groups/other", unlisted).await.refused(400, "webhook_hosts");

    let listed = broker.config.clone();
    broker.until_polls_wait(1).await;
    broker.config.webhook_hosts.clear();
    broker.server().reload(&broker.config).unwrap();
    broker.publish("t", json!({"body": "while the relay stops"})).await;
    broker.until_polls_wait(0).await;
    broker.restart().await;
    broker.publish("t", json!({"body": "on a node without the host"})).await;
    broker.advance("1m").await;
    let group = broker.get(GROUP).await.ok();
    assert_eq!(json!([group["ready"], group["dead"]]), json!([2, 0]));
    assert!(!endpoint.has_calls());

    broker.server().reload(&listed).unwrap();
    for call in [endpoint.call().await, endpoint.call().await] {
        assert_eq!(call.header("laterq-attempt"), "1");
    }
}

/// The error names `cause`, and gives away neither the secret nor the token in the URL.
async fn assert_dies_of(broker: &Broker, published: &Value, cause: &str) {
    let dead = until_state(broker, published, "dead").await;
    let error = dead["error"].as_str().unwrap();
    assert!(error.contains(cause), "expected {cause:?} in {error:?}");
    assert!(!error.contains("private") && !error.contains(&SECRET[6..]), "{error}");
}
