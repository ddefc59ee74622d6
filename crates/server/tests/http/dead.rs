use serde_json::{Value, json};

use crate::GROUP;
use crate::support::{Broker, each, millis};

/// One dead letter for each reason, keyed by it.
async fn broker_with_dead_letters() -> Broker {
    let broker = Broker::start().await;
    broker.put(GROUP, json!({"max_attempts": 1, "lease": "12h"})).await.ok();
    let messages = json!([
        {"key": "attempts", "body": {"n": 1}, "tag": "x"},
        {"key": "rejected"},
        {"key": "expired", "due_at": "2001-01-01T00:00:00Z", "expires_after": "1s"},
    ]);
    broker.publish("t", messages).await;
    let deliveries = broker.drain("t", "g").await;
    broker.settle("nack", &deliveries[..1], json!({"error": "it broke"})).await;
    broker.settle("nack", &deliveries[1..], json!({"dead": true})).await;
    broker
}

async fn dead(broker: &Broker, query: &str) -> Vec<Value> {
    broker.get(&format!("{GROUP}/dead{query}")).await.messages()
}

async fn resolve(broker: &Broker, route: &str, request: Value) -> Value {
    broker.post(&format!("{GROUP}/{route}"), request).await.ok()
}

#[tokio::test]
async fn dead_letters_say_why_and_can_be_filtered() {
    let broker = broker_with_dead_letters().await;
    let letters = dead(&broker, "").await;
    assert_eq!(each(&letters, "reason"), json!(["attempts", "rejected", "expired"]));
    assert_eq!(each(&letters, "attempt"), json!([1, 1, 0]));
    assert_eq!((&letters[0]["error"], &letters[0]["body"]), (&json!("it broke"), &json!({"n": 1})));
    assert!(millis(&letters[0]["died_at"]) >= millis(&letters[0]["due_at"]));

    for (query, key) in
        [("?reason=expired", "expired"), ("?key=rejected", "rejected"), ("?tag=x", "attempts")]
    {
        assert_eq!(each(&dead(&broker, query).await, "key"), json!([key]));
    }
    let next = broker.get(&format!("{GROUP}/dead?limit=2")).await.ok()["next"].clone();
    let rest = dead(&broker, &format!("?cursor={}", next.as_str().unwrap())).await;
    assert_eq!(each(&rest, "key"), json!(["expired"]));
}

#[tokio::test]
async fn a_redrive_spares_the_expired_unless_it_names_them() {
    let broker = broker_with_dead_letters().await;
    assert_eq!(resolve(&broker, "redrive", json!({"all": true})).await, json!({"done": 2}));
    assert_eq!(each(&broker.drain("t", "g").await, "attempt"), json!([1, 1]));

    let request = json!({"all": true, "reason": "expired", "spread": "1h"});
    assert_eq!(resolve(&broker, "redrive", request).await, json!({"done": 1}));
    broker.advance("1h").await;
    assert_eq!(each(&broker.drain("t", "g").await, "key"), json!(["expired"]));
}

#[tokio::test]
async fn a_discard_takes_ids_or_a_filter() {
    let broker = broker_with_dead_letters().await;
    let id = dead(&broker, "?key=rejected").await[0]["id"].clone();
    assert_eq!(
        resolve(&broker, "discard", json!({"ids": [id, id, "x"]})).await,
        json!({"done": 1})
    );
    assert_eq!(
        resolve(&broker, "discard", json!({"all": true, "tag": "x"})).await,
        json!({"done": 1})
    );
    assert_eq!(each(&dead(&broker, "").await, "key"), json!(["expired"]));
}

#[tokio::test]
async fn a_summary_counts_by_error_and_keeps_an_action_to_what_it_counted() {
    let broker = broker_with_dead_letters().await;
    let kill = async |count: usize| {
        broker.publish("t", json!(vec![json!({"tenant": "a"}); count])).await;
        broker.settle("nack", &broker.drain("t", "g").await, json!({"error": "it broke"})).await;
    };
    kill(2).await;
    let summary = broker.get(&format!("{GROUP}/dead-summary")).await.ok();
    let expected = json!({"count": 5, "died_by": summary["died_by"], "complete": true, "errors": [
        {"error": "it broke", "reason": "attempts", "count": 3},
        {"error": null, "reason": "rejected", "count": 1},
        {"error": null, "reason": "expired", "count": 1},
    ]});
    assert_eq!(summary, expected);
    kill(1).await;

    let died_by = summary["died_by"].as_str().unwrap();
    for (query, count) in [
        ("tenant=a", 3),
        ("error=it+broke", 4),
        ("error=it", 0),
        ("error=", 2),
        (&format!("died_by={died_by}"), 5),
    ] {
        assert_eq!(dead(&broker, &format!("?{query}")).await.len(), count, "{query}");
        assert_eq!(broker.get(&format!("{GROUP}/dead-summary?{query}")).await.ok()["count"], count);
    }
    let counted = json!({"all": true, "error": "it broke", "died_by": died_by});
    assert_eq!(resolve(&broker, "discard", counted).await, json!({"done": 3}));
    assert_eq!(
        resolve(&broker, "redrive", json!({"all": true, "tenant": "a"})).await,
        json!({"done": 1})
    );

    broker.get(&format!("{GROUP}/dead-summary?died_by=soon")).await.refused(400, "died_by: ");
    let mixed = json!({"ids": ["x"], "tenant": "a"});
    broker.post(&format!("{GROUP}/discard"), mixed).await.refused(400, "ids: cannot stand");
}

#[tokio::test]
async fn a_summary_says_when_it_leaves_errors_out() {
    let broker = Broker::start().await;
    broker.put(GROUP, json!({"lease": "12h"})).await.ok();
    broker.publish("t", json!(vec![json!({}); 101])).await;
    let (broker, deliveries) = (&broker, broker.drain("t", "g").await);
    let nacks = deliveries
        .chunks(1)
        .map(|one| broker.settle("nack", one, json!({"error": one[0]["id"], "dead": true})));
    futures_util::future::join_all(nacks).await;
    let summary = broker.get(&format!("{GROUP}/dead-summary")).await.ok();
    let listed = summary["errors"].as_array().unwrap().len();
    assert_eq!(
        (&summary["count"], &summary["complete"], listed),
        (&json!(101), &json!(false), 100)
    );
}
