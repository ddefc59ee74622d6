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
    let (role, ask) = (unused_name(), |sql: &str| Postgres::sql(&DATABASE_URL, sql).unwrap());
    ask(&format!(
        "CREATE ROLE {role}; GRANT USAGE ON SCHEMA {schema} TO {role};
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {schema} TO {role};
        CREATE FUNCTION {role}() RETURNS text RETURN {schema}.publish('other', 'null'::json)"
    ));
    let files = format!(
        "SELECT relfilenode FROM pg_class
        WHERE relnamespace = '{schema}'::regnamespace AND relname LIKE 'messages%' ORDER BY 1"
    );
    let files_before = ask(&files);
    let node = Node::open(&format!("{}?schema={schema}", *DATABASE_URL)).await;
    assert_eq!(ask(&files), files_before, "the messages were rewritten or indexed");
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

    let done = store.message(TOPIC, &by_key("acked").await.message.id).await.unwrap();
    assert_eq!((done.groups[0].state, done.groups[0].outcome), (DeliveryState::Done, None));
    let leaving = TopicSettings { transfer: Some(Transfer::Leaving(1)), ..topic.settings };
    assert_eq!(store.put_topic(TOPIC, leaving).await.unwrap_err().kind, ErrorKind::Conflict);

    // An application keeps its grants, its calls, and a function that is bound to the old `publish`.
    ask(&format!(
        "SET ROLE {role}; SELECT {role}(), {schema}.publish('other', 'text', tenant => 'shop'),
            {schema}.publish('other', '1'::jsonb, '1 hour', 'K', 'x', NULL, NULL, NULL, 'keep', 'D')"
    ));
    node.advance(3 * DAY_MS).await;
    let other = store.put_group("other", "readers", GroupSettings::default()).await.unwrap();
    assert_eq!(other.counts.ready, 3);
    assert_eq!(node.drain_texts().await, ["retrying", "leased", "scheduled", "still in the inbox"]);
    assert_eq!(node.drain_texts().await, ["behind its key"]);
    store.put_topic(TOPIC, leaving).await.unwrap();
}

/// Each routine's name and a digest of its code. They differ if a migration has left one behind
/// that no other function is bound to.
fn routines(schema: &str) -> String {
    let sql = format!(
        "SELECT proname, md5(replace(prosrc, '{schema}', '')) FROM pg_proc
        WHERE pronamespace = '{schema}'::regnamespace AND oid NOT IN (
            SELECT refobjid FROM pg_depend WHERE classid = 'pg_proc'::regclass)
        ORDER BY 1, 2"
    );
    Postgres::sql(&DATABASE_URL, &sql).unwrap()
}
