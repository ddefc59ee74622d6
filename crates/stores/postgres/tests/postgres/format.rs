//! Data of each released format must keep opening. A fixture is never rewritten.

use laterq_core::*;
use laterq_services::Postgres;

use crate::support::*;

/// A second after the fixtures were written, by their test clock.
const SAVED_AT: Millis = 1_893_456_001_000;
/// 1 July 2030.
const NEXT_TICK_AT: Millis = 1_909_094_400_000;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn format_1_opens() {
    check_fixture(1).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn format_2_opens() {
    check_fixture(2).await;
}

/// It has an ordered group, and each message's text says what became of it.
async fn check_fixture(version: u32) {
    let schema = format!("format_{version}");
    let dump = format!("{}/tests/fixtures/format-{version}.dump", env!("CARGO_MANIFEST_DIR"));
    Postgres::restore(&DATABASE_URL, dump.as_ref()).unwrap();
    // The stored offset is from the server's clock, which has run on since the dump.
    let rewind =
        format!("UPDATE {schema}.clock SET offset_us = {SAVED_AT} * 1000 - {schema}.server_us()");
    Postgres::sql(&DATABASE_URL, &rewind).unwrap();
    let node = Node::open(&format!("{}?schema={schema}", *DATABASE_URL)).await;
    let store = &node.store;
    let fresh = Schema::new();
    Node::open(&fresh.url().await).await;
    assert_eq!(routines(&schema), routines(&fresh.name));

    let totals = format!("SELECT count FROM {schema}.totals");
    assert_eq!(Postgres::sql(&DATABASE_URL, &totals).unwrap(), "1\n1");

    let topic = store.topic(TOPIC).await.unwrap();
    let GroupInfo { name, settings, counts, .. } = &topic.groups[0];
    let GroupCounts { ready, leased, retrying, dead, .. } = *counts;
    assert_eq!([topic.scheduled, ready, leased, retrying, dead], [2, 1, 1, 1, 1]);
    assert_eq!((settings.ordered, settings.lease_ms), (true, 12 * HOUR));
    assert_eq!(store.schedule(TOPIC, "yearly").await.unwrap().next_at, Some(NEXT_TICK_AT));
    let page = PageRequest::first(9);
    let dead = store.dead_letters(TOPIC, name, &Default::default(), &page).await.unwrap().items;
    assert_eq!((dead[0].reason, dead[0].error.as_deref()), (DeadReason::Rejected, Some("broken")));
    let by_key = async |key: &str| {
        let filter = MessageFilter { key: Some(key.into()), ..Default::default() };
        store.messages(TOPIC, &filter, &page).await.unwrap().items.remove(0)
    };
    assert_eq!(by_key("cancelled").await.state, MessageState::Cancelled);
    let scheduled = by_key("scheduled").await.message;
    assert_eq!(scheduled.content.headers, [("a".to_owned(), "订单".to_owned())]);
    let repeat = NewMessage { dedup_id: Some("D".into()), ..node.draft("scheduled", 0) };
    let repeat = store.publish(TOPIC, vec![repeat], false).await.unwrap().remove(0);
    assert_eq!((repeat.outcome, repeat.id), (PublishOutcome::Duplicate, scheduled.id));

    node.advance(3 * DAY_MS).await;
    assert_eq!(node.drain_texts().await, ["retrying", "leased", "scheduled", "still in the inbox"]);
    assert_eq!(node.drain_texts().await, ["behind its key"]);
}

/// Each routine's name and a digest of its code. They differ if a migration has left one behind.
fn routines(schema: &str) -> String {
    let sql = format!(
        "SELECT proname, md5(replace(prosrc, '{schema}', '')) FROM pg_proc
        WHERE pronamespace = '{schema}'::regnamespace ORDER BY 1, 2"
    );
    Postgres::sql(&DATABASE_URL, &sql).unwrap()
}
