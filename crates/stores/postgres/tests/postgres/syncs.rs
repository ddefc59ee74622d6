//! What a receive does and does not wait for while a publish is being synced.

use laterq_core::*;
use tokio_postgres::Client;

use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_slow_sync_of_a_delayed_publish_delays_no_earlier_message() {
    let (node, admin) = start().await;
    for delay_ms in [HOUR, 1_000] {
        // The timeline has not been moved over these yet.
        node.publish("at once", 0).await.unwrap();
        let mut delayed = node.draft("delayed", 0);
        delayed.created_at -= HOUR;
        node.store.publish(TOPIC, vec![delayed], false).await.unwrap();
        during_sync(&node, &admin, node.draft("slow", delay_ms), async || {
            // On a stalled machine, the slow one may be due as well.
            assert_eq!(node.drain_texts().await[..2], ["at once", "delayed"]);
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_publish_without_a_delay_holds_the_timeline_until_it_is_synced() {
    let (node, admin) = start().await;
    let sql = "SELECT NOT pg_try_advisory_xact_lock(laterq.lock_id('line', id)) FROM laterq.topics";
    during_sync(&node, &admin, node.draft("K", 0), async || assert!(is_so(&admin, sql).await))
        .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_message_that_falls_due_before_its_sync_goes_out_only_after_another() {
    let (node, admin) = start().await;
    // An ordered group takes its messages by other code.
    for (count, ordered) in (1..).zip([false, false, true, true]) {
        let settings = GroupSettings { ordered, ..GroupSettings::default() };
        node.store.put_group(TOPIC, "workers", settings).await.unwrap();
        let mut early = node.draft("unsynced", 0);
        early.created_at -= HOUR;
        during_sync(&node, &admin, early, async || {
            assert_eq!(node.drain_texts().await, ["unsynced"]);
            let sql = format!("SELECT max(messages) = {count} FROM confirmed");
            assert!(is_so(&admin, &sql).await);
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_long_transaction_makes_no_confirmed_message_look_recent() {
    let (node, admin) = start().await;
    let bystander = connect(&DATABASE_URL).await;
    bystander.batch_execute("BEGIN").await.unwrap();
    let sql = "SELECT pg_current_xact_id()::xid::text";
    let open: String = bystander.query_one_scalar(sql, &[]).await.unwrap();
    node.publish("confirmed", HOUR).await.unwrap();
    let epoch: i64 = admin.query_one_scalar("SELECT laterq.current_epoch()", &[]).await.unwrap();
    let sql = format!("CALL laterq.confirm('local', {epoch}, 2000, false, NULL, NULL, NULL)");
    let recent: String = admin.query_one(&sql, &[]).await.unwrap().get("recent");
    node.publish("later", HOUR).await.unwrap();
    let sql = format!(
        "SELECT array_agg(laterq.is_recent(xmin, '{recent}') ORDER BY id) = '{{false, true}}'
            AND laterq.is_recent('{open}', '{recent}') FROM laterq.messages"
    );
    assert!(is_so(&admin, &sql).await);
}

/// A call is synced by the commit that follows `require_sync`. Here a publish then waits for the
/// lock 7, and a confirmation notes how many messages it covers.
async fn start() -> (Node, Client) {
    let url = new_database();
    let (node, admin) = (Node::open(&url).await, connect(&url).await);
    node.store.put_group(TOPIC, "workers", GroupSettings::default()).await.unwrap();
    let sql = "CREATE TABLE confirmed (messages bigint);
        CREATE OR REPLACE FUNCTION laterq.require_sync() RETURNS bigint LANGUAGE sql AS $$
            SELECT pg_advisory_xact_lock_shared(7) WHERE current_query() LIKE '%publish_drafts%';
            INSERT INTO confirmed SELECT count(*) FROM laterq.messages
            HAVING current_query() LIKE '%.confirm(%';
            SELECT setval('laterq.synced_xid', pg_current_xact_id()::text::bigint)
        $$";
    admin.batch_execute(sql).await.unwrap();
    (node, admin)
}

/// Publishes the message, and keeps its sync from ending until `check` has.
async fn during_sync(node: &Node, admin: &Client, message: NewMessage, check: impl AsyncFn()) {
    let is_syncing = "SELECT count(*) > 0 FROM pg_locks l JOIN pg_database d ON d.oid = l.database
        WHERE d.datname = current_database() AND l.objid = 7 AND NOT l.granted";
    admin.batch_execute("SELECT pg_advisory_lock(7)").await.unwrap();
    let (published, ()) = tokio::join!(node.store.publish(TOPIC, vec![message], false), async {
        eventually(async || is_so(admin, is_syncing).await).await;
        check().await;
        admin.batch_execute("SELECT pg_advisory_unlock(7)").await.unwrap();
    });
    published.unwrap();
}

async fn is_so(admin: &Client, sql: &str) -> bool {
    admin.query_one_scalar(sql, &[]).await.unwrap()
}
