//! Where events are kept, and for how long.

use laterq_core::*;

use crate::app::App;
use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn acks_share_a_row_for_each_call_and_each_message_finds_its_own() {
    let (app, node) = App::start().await;
    let published = node.store.publish(TOPIC, vec![node.draft("", 0); 12], true).await.unwrap();
    let request = Receive { create: true, lease_ms: Some(HOUR), ..Receive::up_to(6) };
    let mut leased = Vec::new();
    for _ in 0..2 {
        leased.extend(node.store.receive(TOPIC, "workers", request).await.unwrap().deliveries);
    }
    // Each call takes some of both receives, from between those of the other calls.
    let authors = ["a", "b\n\0\"", "c"];
    for (first, by) in authors.into_iter().enumerate() {
        let receipts = leased[first..].iter().step_by(3).map(|it| it.receipt.clone()).collect();
        node.store.settle_by(TOPIC, "workers", receipts, &Settlement::Ack, Some(by)).await.unwrap();
    }
    assert_eq!(rows(&app).await, [6, 0]);
    for (Published { id, .. }, by) in published.iter().zip(authors.into_iter().cycle()) {
        let [ack] = node.store.message(TOPIC, id).await.unwrap().events.try_into().unwrap();
        assert_eq!((ack.kind, ack.by.as_deref()), (EventKind::Acked, Some(by)));
    }
    node.store.delete_group(TOPIC, "workers").await.unwrap();
    assert_eq!(rows(&app).await, [0, 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_ack_outlasts_its_row_while_another_group_holds_the_message() {
    let (app, node) = App::start().await;
    let store = &node.store;
    let published = store.publish(TOPIC, vec![node.draft("", 0); 5], true).await.unwrap();
    let request = Receive { create: true, lease_ms: Some(HOUR), ..Receive::up_to(5) };
    let leased = store.receive(TOPIC, "audit", request).await.unwrap().deliveries;
    let reject = Settlement::Nack { error: None, delay_ms: None, dead: true };
    let receipts = Vec::from_iter(leased.into_iter().map(|it| it.receipt));
    store.settle(TOPIC, "audit", vec![receipts[2].clone()], &reject).await.unwrap();
    store.settle(TOPIC, "audit", receipts, &Settlement::Ack).await.unwrap();
    node.drain().await;
    let let_retention_pass = async || {
        for _ in 0..3 {
            node.advance(25 * HOUR).await;
            node.keep_up().await;
        }
    };
    let held = store.message(TOPIC, &published[2].id).await.unwrap();
    let_retention_pass().await;
    assert_eq!(store.message(TOPIC, &published[2].id).await, Ok(held));
    assert_eq!(rows(&app).await, [0, 2]);

    let all = DeadSelection::All(DeadFilter::default());
    store.resolve_dead(TOPIC, "audit", &all, DeadAction::Discard).await.unwrap();
    let_retention_pass().await;
    assert_eq!(rows(&app).await, [0, 0]);
}

async fn rows(app: &App) -> Vec<i64> {
    app.ask("SELECT ARRAY[(SELECT count(*) FROM acks), (SELECT count(*) FROM events)]").await
}
