//! `PATCH`, `ETag` and `If-Match`.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Broker, Reply};
use crate::{GROUP, TOPIC};

const SCHEDULE: &str = "/v1/topics/t/schedules/s";

fn etag(reply: &Reply) -> String {
    reply.ok();
    reply.headers["etag"].to_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_change_that_rests_on_an_old_read_is_refused() {
    let broker = Broker::start().await;
    let on_condition = async |method, path, (name, value): (&str, &str), body: &Value| {
        Reply::to(broker.request(method, path).header(name, value).body(body.to_string())).await
    };
    for (path, first, second) in [
        (GROUP, json!({"rate": 5}), json!({"rate": 6})),
        (SCHEDULE, json!({"every": "1h"}), json!({"every": "2h"})),
        ("/v1/topics/other", json!({"retention": "1h"}), json!({"retention": "2h"})),
    ] {
        let absent = ("if-none-match", "*");
        let old = etag(&on_condition(Method::PUT, path, absent, &first).await);
        on_condition(Method::PUT, path, absent, &second).await.refused(412, "exists already");
        broker.publish("t", json!({})).await;
        broker.advance("3h").await;
        assert_eq!(etag(&broker.get(path).await), old, "counts and ticks are no part of it");

        let new = etag(&on_condition(Method::PATCH, path, ("if-match", &old), &second).await);
        for (method, body) in
            [(Method::PUT, &first), (Method::PATCH, &first), (Method::DELETE, &json!({}))]
        {
            on_condition(method, path, ("if-match", &old), body).await.refused(412, "have changed");
        }
        assert_eq!(etag(&broker.get(path).await), new);
        let either = format!("{old}, W/{new}");
        on_condition(Method::DELETE, path, ("if-match", &either), &json!({})).await.ok();
        on_condition(Method::PUT, path, ("if-match", &new), &first).await.refused(412, "not exist");
        assert_eq!(broker.patch(path, &first).await.status, 404);
    }
}

#[tokio::test]
async fn a_patch_changes_only_what_it_names() {
    let broker = Broker::with(|config| config.webhook_hosts = vec!["127.0.0.1".into()]).await;
    let webhook = json!({"url": "http://127.0.0.1:9/hook", "concurrency": 3});
    let settings = json!({"ordered": true, "rate": 5, "lease": "1m", "webhook": webhook});
    let mut expected = broker.put(GROUP, settings).await.ok();
    expected["webhook"].as_object_mut().unwrap().remove("secret");
    let secret = async || {
        broker.server().engine().own_group("t", "g").unwrap().info().await.unwrap().settings.webhook
    };
    let first_secret = secret().await.unwrap().secret;

    let patch =
        json!({"max_attempts": 2, "rate": null, "lease": null, "webhook": {"timeout": "1s"}});
    (expected["max_attempts"], expected["rate"]) = (json!(2), json!(null));
    (expected["lease"], expected["webhook"]["timeout"]) = (json!("30s"), json!("1s"));
    assert_eq!(broker.patch(GROUP, patch).await.ok(), expected);
    assert_eq!(secret().await.unwrap().secret, first_secret);
    assert_eq!(broker.patch(GROUP, json!({"webhook": null})).await.ok()["webhook"], json!(null));

    broker.put(TOPIC, json!({"retention": "2h", "dedup_window": "3h"})).await.ok();
    let topic = broker.patch(TOPIC, json!({"retention": "4h"})).await.ok();
    assert_eq!([&topic["retention"], &topic["dedup_window"]], ["4h", "3h"]);
    for (patch, cause) in [
        (json!({"rat": null}), "unknown field `rat`"),
        (json!({"lease": "soon"}), "lease: "),
        (json!([]), "a JSON object"),
    ] {
        broker.patch(GROUP, patch).await.refused(400, cause);
    }
}

#[tokio::test]
async fn a_patch_leaves_a_schedule_s_body_and_ticks_as_they_were() {
    let broker = Broker::start().await;
    let body = r#"{"z": 1.10, "a": 123456789012345678901234567890}"#;
    let message = format!(r#"{{"body": {body}, "key": "k", "headers": {{"b": "1", "a": "2"}}}}"#);
    let first =
        broker.put(SCHEDULE, format!(r#"{{"every": "1h", "message": {message}}}"#)).await.ok();
    broker.advance("10m").await;
    let patch = json!({"message": {"key": null, "headers": {"b": null, "c": "3"}}});
    let patched = broker.patch(SCHEDULE, patch).await;
    assert!(patched.text.contains(body), "{}", patched.text);
    let patched = patched.ok();
    assert_eq!(patched["message"]["headers"], json!({"a": "2", "c": "3"}));
    assert_eq!(
        (&patched["message"]["key"], &patched["upcoming"]),
        (&json!(null), &first["upcoming"])
    );
}

#[tokio::test]
async fn patches_at_the_same_time_all_hold() {
    let broker = Broker::start().await;
    broker.put(GROUP, "{}").await.ok();
    let wanted =
        json!({"rate": 5.0, "ordered": true, "lease": "1m", "max_attempts": 2, "jitter": 0.5});
    let fields = wanted.as_object().unwrap();
    join_all(
        fields
            .iter()
            .map(async |(name, value)| broker.patch(GROUP, json!({name: value})).await.ok()),
    )
    .await;
    let group = broker.get(GROUP).await.ok();
    assert!(fields.iter().all(|(name, value)| group[name] == *value), "{group}");
}
