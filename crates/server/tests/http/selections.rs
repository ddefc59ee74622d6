//! Cancelling and rescheduling by `where`, `shift` and `dry_run`.

use laterq_server::{Role, Token};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Broker, Reply, each, millis};
use crate::{MESSAGES, TOPIC};

const HOUR_MS: i64 = 3_600_000;

async fn post(broker: &Broker, route: &str, request: &Value) -> Reply {
    broker.post(&format!("{TOPIC}/{route}"), request).await
}

/// The counts of a change, which a dry run must have foretold without changing anything.
async fn counts(broker: &Broker, route: &str, request: Value) -> Value {
    let before = broker.get(MESSAGES).await.messages();
    let mut dry = request.clone();
    dry["dry_run"] = json!(true);
    let foretold = post(broker, route, &dry).await.ok();
    assert_eq!(broker.get(MESSAGES).await.messages(), before);
    let mut report = post(broker, route, &request).await.ok();
    report["messages"] = json!([]);
    assert_eq!(report, foretold);
    json!([report.get("cancelled").or(report.get("rescheduled")), report["too_late"]])
}

async fn with_messages() -> (Broker, Value) {
    let broker = Broker::start().await;
    let messages = json!([
        {"key": "a-due", "tenant": "a"},
        {"key": "a-1", "tenant": "a", "tag": "x", "delay": "1h"},
        {"key": "a-2", "tenant": "a", "delay": "2h"},
        {"key": "b-3", "tenant": "b", "tag": "x", "delay": "3h"},
        {"delay": "4h"},
    ]);
    let published = broker.publish("t", messages).await;
    (broker, published)
}

async fn keys(broker: &Broker) -> Value {
    each(&broker.get(MESSAGES).await.messages(), "key")
}

#[tokio::test]
async fn a_where_takes_what_meets_all_its_conditions() {
    let (broker, published) = with_messages().await;
    let cancel =
        async |conditions: Value| counts(&broker, "cancel", json!({"where": conditions})).await;
    assert_eq!(cancel(json!({"tenant": "nobody"})).await, json!([0, 0]));
    assert_eq!(cancel(json!({"key_prefix": "a-", "tag": "x"})).await, json!([1, 0]));
    let span = json!({"from": published[3]["due_at"], "until": published[4]["due_at"]});
    assert_eq!(cancel(span).await, json!([1, 0]));
    assert_eq!(keys(&broker).await, json!(["a-due", "a-2", null]));

    assert_eq!(cancel(json!({"tenant": "a"})).await, json!([1, 1]));
    assert_eq!(keys(&broker).await, json!(["a-due", null]));
    let forced = json!({"where": {"tenant": "a"}, "force": true});
    assert_eq!(counts(&broker, "cancel", forced).await, json!([0, 1]));
    assert_eq!(keys(&broker).await, json!([null]));
}

#[tokio::test]
async fn a_shift_moves_each_message_from_its_own_time() {
    let (broker, published) = with_messages().await;
    let ids = json!([published[0]["id"], published[4]["id"], "unknown"]);
    for (request, expected) in [
        (json!({"where": {"tenant": "a"}, "shift": "+10h"}), json!([2, 1])),
        (json!({"keys": ["a-1", "a-2", "a-due"], "tag": "x", "shift": "-2h"}), json!([1, 0])),
        (json!({"ids": ids, "shift": "1h"}), json!([1, 1])),
    ] {
        assert_eq!(counts(&broker, "reschedule", request).await, expected);
    }
    for (published, hours) in published.as_array().unwrap().iter().zip([0, 8, 10, 0, 1]) {
        let now =
            broker.get(&format!("{MESSAGES}/{}", published["id"].as_str().unwrap())).await.ok();
        assert_eq!(millis(&now["due_at"]) - millis(&published["due_at"]), hours * HOUR_MS);
    }
}

#[tokio::test]
async fn a_where_goes_through_many_pages() {
    let broker = Broker::start().await;
    for hour in 1..=3 {
        let message = |index: i64| json!({"tenant": (index % 2).to_string(), "delay_ms": hour * HOUR_MS + index});
        broker.publish("t", Value::from_iter((0..1000).map(message))).await;
    }
    for (route, request) in [
        ("reschedule", json!({"where": {"tenant": "1"}, "shift": "1h"})),
        ("reschedule", json!({"where": {"tenant": "1"}, "delay": "9h"})),
        ("cancel", json!({"where": {"tenant": "1"}})),
    ] {
        assert_eq!(counts(&broker, route, request).await, json!([1500, 0]));
    }
    assert_eq!(broker.get(TOPIC).await.ok()["scheduled"], 1500);
}

#[tokio::test]
async fn bad_input_is_refused_and_changes_nothing() {
    let (broker, _) = with_messages().await;
    let before = broker.get(MESSAGES).await.messages();
    let (early, late) = ("2030-01-01T00:00:00Z", "2031-01-01T00:00:00Z");
    for (mut request, cause) in [
        (json!({"where": {}}), "where: is empty"),
        (json!({"where": {"tenant": null}, "dry_run": true}), "where: is empty"),
        (json!({"where": null}), "give one of the three"),
        (json!({"where": []}), "where: "),
        (json!({"where": "all"}), "where: "),
        (json!({"where": {"key_prefix": ""}}), "where.key_prefix: is empty"),
        (json!({"where": {"tag": "x", "tenant": ""}}), "where.tenant: is empty"),
        (json!({"where": {"from": ""}}), "where.from: "),
        (json!({"where": {"from": "0001-01-01T00:00:00Z"}}), "never set"),
        (json!({"where": {"from": late, "until": early}}), "where.until: "),
        (json!({"where": {"tennant": "a"}}), "tennant"),
        (json!({"where": {"tenant": "a"}, "keys": ["a-1"]}), "give one of the three"),
        (json!({"where": {"tenant": "a"}, "tag": "x"}), "put it inside"),
    ] {
        post(&broker, "cancel", &request).await.refused(400, cause);
        request["shift"] = json!("1h");
        post(&broker, "reschedule", &request).await.refused(400, cause);
    }
    for (request, cause) in [
        (json!({"where": {"tag": "x"}}), "no new time"),
        (json!({"where": {"tag": "x"}, "shift": "1h", "delay": "1h"}), "shift: cannot stand"),
        (json!({"where": {"tag": "x"}, "shift": 5}), "no unit"),
        (json!({"where": {"tag": "x"}, "shift": "-4000d"}), "either way"),
        (json!({"where": {"tag": "x"}, "shift": "3652d 22h"}), "more than 3653d ahead"),
        (json!({"keys": ["b-3"], "shift": "3652d 22h"}), "more than 3653d ahead"),
    ] {
        post(&broker, "reschedule", &request).await.refused(400, cause);
    }
    assert_eq!(broker.get(MESSAGES).await.messages(), before);
    let fits = json!({"keys": ["a-1"], "shift": "3652d 22h"});
    assert_eq!(counts(&broker, "reschedule", fits).await, json!([1, 0]));
}

#[tokio::test]
async fn a_producer_may_use_where_but_not_force_and_creates_no_topic() {
    let token = Token::new("shop", &[Role::Publish], &["t"]).unwrap();
    let broker = Broker::with(|config| config.tokens = vec![token]).await;
    let post = async |route: &str, request: Value| {
        let request =
            broker.request(Method::POST, &format!("{TOPIC}/{route}")).body(request.to_string());
        Reply::to(request.bearer_auth("shop")).await
    };
    let shift = json!({"where": {"tag": "x"}, "shift": "1h"});
    assert_eq!(post("reschedule", shift.clone()).await.ok()["rescheduled"], 0);
    assert!(broker.server().engine().own_topic("t").unwrap().info().await.is_err());
    post("messages", json!({"tag": "x", "delay": "1h"})).await.ok();
    assert_eq!(post("reschedule", shift).await.ok()["rescheduled"], 1);
    post("cancel", json!({"where": {"tag": "x"}, "force": true})).await.refused(403, "admin");
}
