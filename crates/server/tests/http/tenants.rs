//! Tenants, priorities, and the other fields and settings that control the flow.

use serde_json::{Value, json};

use crate::support::{Broker, each, millis};
use crate::{GROUP, MESSAGES, TOPIC};

#[tokio::test]
async fn the_fields_show_only_where_they_are_set() {
    let broker = Broker::start().await;
    let full = json!({"key": "A-1", "order_key": "o", "tenant": "店\"", "priority": 9});
    broker.publish("t", json!([full, {"key": "B-1", "priority": 0, "tenant": null}])).await;
    let received = broker.drain("t", "g").await;
    broker.settle("nack", &received, json!({"dead": true})).await;
    let dead = broker.get(&format!("{GROUP}/dead")).await.messages();
    for messages in [broker.get(MESSAGES).await.messages(), received, dead] {
        for field in ["order_key", "tenant", "priority"] {
            assert_eq!((&messages[0][field], messages[1].get(field)), (&full[field], None));
        }
    }
    for (query, key) in [("tenant=店%22", "A-1"), ("key_prefix=B-", "B-1")] {
        let listed = broker.get(&format!("{MESSAGES}?{query}")).await.messages();
        assert_eq!(each(&listed, "key"), json!([key]));
    }
}

#[tokio::test]
async fn bad_fields_and_settings_are_refused_and_change_nothing() {
    let broker = Broker::start().await;
    for (message, cause) in [
        (json!({"priority": 10}), "priority: 10 is out of range; give 0 to 9"),
        (json!({"priority": -1}), "from 0 to 9"),
        (json!({"priority": 300}), "from 0 to 9"),
        (json!({"priority": "high"}), "from 0 to 9"),
        (json!({"tenant": ""}), "tenant: is empty"),
        (json!({"tenant": "t".repeat(129)}), "tenant: is 129 bytes"),
        (json!({"order_key": ""}), "order_key: is empty"),
        (json!({"order_key": "o".repeat(513)}), "order_key: is 513 bytes"),
    ] {
        broker.post(MESSAGES, json!([{}, message])).await.refused(400, cause);
        let schedule = json!({"every": "1h", "message": message});
        broker.put(&format!("{TOPIC}/schedules/s"), schedule).await.refused(400, cause);
    }
    for (if_exists, max_wait, cause) in [
        ("keep", "1m", "max_wait: bounds"),
        ("replace", "0s", "max_wait: 0s"),
        ("replace", "5", "no unit"),
    ] {
        let message = json!({"key": "k", "if_exists": if_exists, "max_wait": max_wait});
        broker.post(MESSAGES, message).await.refused(400, cause);
    }
    for (field, value) in [
        ("tenant_concurrency", json!(0)),
        ("tenant_concurrency", json!(1.5)),
        ("tenant_rate", json!(0)),
        ("tenant_rate", json!(-1)),
        ("timeout", json!("0s")),
        ("timeout", json!("400d")),
    ] {
        broker.put(GROUP, json!({field: value})).await.refused(400, &format!("{field}: "));
    }
    broker.get(TOPIC).await.refused(404, "topic `t`");
}

#[tokio::test]
async fn a_priority_goes_first_and_tenants_are_limited_and_listed() {
    let broker = Broker::start().await;
    let settings =
        json!({"tenant_concurrency": 1, "tenant_rate": 1000.5, "timeout": "2h", "lease": "1h"});
    broker.put(GROUP, &settings).await.ok();
    let group = broker.patch(GROUP, json!({"max_attempts": 3})).await.ok();
    assert!(settings.as_object().unwrap().iter().all(|(field, value)| group[field] == *value));
    let of = |tenant: Value, count| vec![json!({"tenant": tenant}); count];
    let urgent = vec![json!({"tenant": "urgent", "priority": 5})];
    let messages =
        [of(json!("big"), 5), of(json!("small"), 2), of(Value::Null, 3), urgent].concat();
    broker.publish("t", json!(messages)).await;

    let received = broker.drain("t", "g").await;
    assert_eq!((received.len(), &received[0]["tenant"]), (4, &json!("urgent")));
    let expected = json!({"tenants": [
        {"tenant": "big", "ready": 4, "leased": 1},
        {"tenant": null, "ready": 2, "leased": 1},
        {"tenant": "small", "ready": 1, "leased": 1},
    ]});
    assert_eq!(broker.get(&format!("{GROUP}/tenants?limit=3")).await.ok(), expected);
    broker.get(&format!("{GROUP}/tenants?limit=0")).await.refused(400, "limit: ");
    broker.get(&format!("{TOPIC}/groups/none/tenants")).await.refused(404, "group `none`");
}

#[tokio::test]
async fn a_debounce_fires_by_its_max_wait() {
    let broker = Broker::start().await;
    let touch = json!({"key": "k", "delay": "2h", "if_exists": "replace", "max_wait": "3h"});
    let first = millis(&broker.publish("t", &touch).await["due_at"]);
    broker.advance("90m").await;
    assert_eq!(millis(&broker.publish("t", &touch).await["due_at"]), first + 3_600_000);
}

#[tokio::test]
async fn an_attempt_is_not_extended_past_the_timeout() {
    let broker = Broker::start().await;
    broker.put(GROUP, json!({"timeout": "1h", "lease": "30m", "max_attempts": 1})).await.ok();
    broker.publish("t", json!({})).await;
    let received = broker.drain("t", "g").await;
    assert_eq!(broker.settle("extend", &received, json!({"lease": "12h"})).await["done"], 1);
    broker.advance("61m").await;
    assert_eq!(broker.get(GROUP).await.ok()["dead"], 1);
}
