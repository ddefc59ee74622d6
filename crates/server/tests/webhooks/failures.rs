//! Endpoints that fail, hang, redirect or never stop talking.

use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::endpoint::{Endpoint, endless_body};
use crate::support::{Broker, PATIENCE};
use crate::{SECRET, put_group, start, trace, until_state};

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
    let settings = json!({"lease": "5s", "max_attempts": 1});
    let (broker, mut endpoint) = start(settings, json!({})).await;
    let published = broker.publish("t", json!({"body": 1})).await;
    let call = endpoint.call().await;
    // Renewals follow real time, so the test clock cannot stand in for this slowness.
    tokio::time::sleep(Duration::from_millis(5_200)).await;
    assert_eq!(trace(&broker, &published).await["state"], "leased");
    call.accept();
    until_state(&broker, &published, "done").await;
}

#[tokio::test]
async fn only_a_host_that_is_still_listed_is_called() {
    let (mut broker, endpoint) = start(json!({"max_attempts": 1}), json!({})).await;
    let by_another_name = format!("http://localhost:{}/", endpoint.address.port());
    let unlisted = json!({"webhook": {"url": by_another_name, "secret": SECRET}});
    broker.put("/v1/topics/t/groups/other", unlisted).await.refused(400, "webhook_hosts");

    broker.config.webhook_hosts.clear();
    broker.restart().await;
    let published = broker.publish("t", json!({"body": 1})).await;
    assert_dies_of(&broker, &published, "webhook_hosts").await;
    assert!(!endpoint.has_calls());
}

/// The error names `cause`, and gives away neither the secret nor the token in the URL.
async fn assert_dies_of(broker: &Broker, published: &Value, cause: &str) {
    let dead = until_state(broker, published, "dead").await;
    let error = dead["error"].as_str().unwrap();
    assert!(error.contains(cause), "expected {cause:?} in {error:?}");
    assert!(!error.contains("private") && !error.contains(&SECRET[6..]), "{error}");
}
