//! What the alert webhook tells of a replicated set on a real journal.

use std::time::Duration;

use axum::http::StatusCode;
use laterq_server::AlertSettings;
use laterq_services::Postgres;
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::support::Broker;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_lone_node_its_relief_and_a_lost_journal_are_told() {
    let (mut postgres, mut endpoint) = (Postgres::unsynced(&[]).unwrap(), Endpoint::start().await);
    let mut alerts = AlertSettings::new(&endpoint.url()).unwrap();
    (alerts.interval, alerts.lag) = (Duration::from_millis(10), Duration::ZERO);
    // A busy machine can cause other alerts in between.
    let mut next = async |kind: &str| loop {
        let call = endpoint.call().await;
        let body: Value = serde_json::from_slice(&call.body).unwrap();
        call.answer(StatusCode::OK);
        if body["alerts"][0]["kind"] == kind {
            break body;
        }
    };

    let journal = Some(postgres.url().into());
    let first = Broker::with(|it| (it.journal, it.alerts) = (journal.clone(), Some(alerts))).await;
    let (alone, url) = (next("one_node").await, first.url());
    assert_eq!(alone["alerts"], json!([{"kind": "one_node", "url": url}]));
    assert_eq!(alone["text"], format!("laterq: {url} is the only running node of its set"));

    let _second = Broker::with(|it| it.journal = journal).await;
    next("set_healthy").await;

    postgres.kill();
    let outage = next("no_leader").await;
    assert!(outage["text"].as_str().unwrap().contains("reaches no leader"), "{outage}");
}
