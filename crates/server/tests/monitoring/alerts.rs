use std::time::Duration;

use axum::http::StatusCode;
use laterq_server::AlertSettings;
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::make_dead_letters;
use crate::support::Broker;

#[tokio::test]
async fn dead_letters_and_lag_are_each_told_once_and_a_failed_post_is_repeated() {
    let mut endpoint = Endpoint::start().await;
    let mut alerts = AlertSettings::new(&endpoint.url()).unwrap();
    alerts.interval = Duration::from_millis(10);
    let broker = Broker::with(|config| config.alerts = Some(alerts)).await;
    let mut next = async |status: StatusCode| {
        let call = endpoint.call().await;
        assert_eq!(call.header("content-type"), "application/json");
        let body: Value = serde_json::from_slice(&call.body).unwrap();
        call.answer(status);
        body
    };

    make_dead_letters(&broker, 1).await;
    let expected = json!({
        "text": "laterq: group closer of topic orders gained a dead letter, and has 1",
        "alerts": [{"topic": "orders", "group": "closer", "kind": "dead_letters", "gained": 1, "dead": 1}],
        "more": 0,
    });
    assert_eq!(next(StatusCode::BAD_GATEWAY).await, expected);
    assert_eq!(next(StatusCode::OK).await, expected);

    // These wait for the end of the quiet hour, so the lag is the next thing told.
    make_dead_letters(&broker, 5).await;
    broker.publish("orders", json!({"body": "waits"})).await;
    broker.advance("6m").await;
    let lag = next(StatusCode::OK).await;
    assert_eq!(lag["alerts"].as_array().unwrap().len(), 1, "{lag}");
    assert_eq!((&lag["alerts"][0]["kind"], &lag["alerts"][0]["ready"]), (&json!("lag"), &json!(1)));

    broker.receive("orders", "closer", json!({"lease": "1h"})).await;
    let text = "laterq: group closer of topic orders has caught up";
    assert_eq!(next(StatusCode::OK).await["text"], text);
}
