//! A database that is emptied, or dumped and restored, under a running node.

use laterq_core::*;
use laterq_services::Postgres;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn an_applications_cancel_holds_after_a_move_to_another_server() {
    let (mut old, new) = (Postgres::start(&[]).unwrap(), Postgres::start(&[]).unwrap());
    let password = old.url().split([':', '@']).nth(2).unwrap().to_owned();
    Postgres::sql(&old.url(), USE_MANY_TRANSACTION_IDS).unwrap();
    let node = Node::open(&url_of_either(&old, &new)).await;
    Postgres::sql(&old.url(), "SELECT laterq.publish('orders', 'kept', '1 hour')").unwrap();
    node.publish("paid", HOUR).await.unwrap();
    node.keep_up().await;
    settle(&node).await;

    let dump = old.daemon().folder().join("dump");
    Postgres::dump(&old.url(), &dump).unwrap();
    Postgres::restore(&new.url(), &dump).unwrap();
    let sql =
        format!("ALTER ROLE laterq PASSWORD '{password}'; SELECT laterq.cancel('orders', 'paid')");
    assert_eq!(Postgres::sql(&new.url(), &sql).unwrap(), "1");
    old.kill();
    assert_eq!(node.recovered().await.loss, None);
    node.advance(2 * HOUR).await;
    assert_eq!(node.drain_texts().await, ["kept"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn an_empty_database_and_an_older_dump_are_each_a_loss() {
    let server = Postgres::start(&[]).unwrap();
    let (url, dump) = (server.url(), server.daemon().folder().join("dump"));
    let node = Node::open(&url).await;
    let next_loss = async |last: Option<&DataLoss>| {
        eventually(async || node.store.health().await.is_ok_and(|it| it.loss.as_ref() != last))
            .await;
        node.recovered().await.loss.unwrap()
    };
    let empty = || {
        // It can lose a deadlock with the node's pulse.
        eventually(async || Postgres::sql(&url, "DROP SCHEMA laterq CASCADE").is_ok())
    };
    node.publish("dumped", 0).await.unwrap();
    Postgres::dump(&url, &dump).unwrap();
    node.publish("lost", 0).await.unwrap();
    settle(&node).await;

    empty().await;
    Postgres::restore(&url, &dump).unwrap();
    let first = next_loss(None).await;
    assert!(first.detail.contains("older dump"), "{first:?}");
    assert_eq!(node.drain_texts().await, ["dumped"]);

    empty().await;
    let second = next_loss(Some(&first)).await;
    assert!(second.detail.contains("empty") && second.noticed_at > first.noticed_at, "{second:?}");
    node.publish("afterwards", 0).await.unwrap();
    assert_eq!(node.drain_texts().await, ["afterwards"]);
}

const USE_MANY_TRANSACTION_IDS: &str =
    "DO $$ BEGIN FOR n IN 1..5000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$";

/// Returns once the node has counted its writes so far, which it does at its next pulse.
async fn settle(node: &Node) {
    let pulses = || node.heard("Schedules");
    let before = pulses();
    eventually(async || pulses() >= before + 2).await;
}
