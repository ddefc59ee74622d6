//! Calls that another session's locks hold up.

use std::time::Duration;

use futures_util::future::join_all;
use laterq_core::*;
use tokio::time::timeout;
use tokio_postgres::Client;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn calls_that_are_given_up_are_cancelled_and_never_exceed_the_pool() {
    let (schema, node, holder) = start().await;
    let (name, watcher) = (&schema.name, connect(&DATABASE_URL).await);
    node.publish("before", 0).await.unwrap();
    holder.batch_execute(&format!("BEGIN; LOCK {name}.messages")).await.unwrap();
    for _ in 0..10 {
        let give_up = || timeout(Duration::from_millis(100), node.publish("abandoned", 0));
        assert!(join_all((0..8).map(|_| give_up())).await.iter().all(Result::is_err));
        assert!(blocked_sessions(&watcher, name).await <= 4);
    }
    eventually(async || blocked_sessions(&watcher, name).await == 0).await;
    holder.batch_execute("COMMIT").await.unwrap();
    assert_eq!(node.drain_texts().await, ["before"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_topic_whose_rows_are_locked_holds_up_no_other() {
    let (schema, node, holder) = start().await;
    let (name, app) = (&schema.name, connect(&DATABASE_URL).await);
    let publish_by_sql = async |topic| {
        app.batch_execute(&format!("SELECT {name}.publish('{topic}', 'by SQL')")).await.unwrap();
    };
    node.store.publish("locked", vec![node.draft("", 0)], true).await.unwrap();
    holder.batch_execute(&format!("BEGIN; SELECT FROM {name}.lines FOR UPDATE")).await.unwrap();
    publish_by_sql("locked").await;
    let request = Receive { create: true, ..Receive::up_to(1) };
    let blocked = join_all((0..20).map(|_| node.store.receive("locked", "workers", request)));
    let others = async {
        eventually(async || blocked_sessions(&app, name).await >= 3).await;
        publish_by_sql(TOPIC).await;
        node.expect_wake(r#"Receive { topic: "orders""#).await;
        node.publish("by a node", 0).await.unwrap();
        assert_eq!(node.drain_texts().await, ["by SQL", "by a node"]);
        node.store.health().await.unwrap();
        holder.batch_execute("COMMIT").await.unwrap();
    };
    let (replies, ()) = tokio::join!(blocked, others);
    let delivered = replies.into_iter().map(|reply| reply.unwrap().deliveries.len());
    assert_eq!(delivered.sum::<usize>(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn four_topics_whose_rows_are_locked_leave_a_connection_of_the_default_pool() {
    let (schema, holder) = (Schema::new(), connect(&DATABASE_URL).await);
    let (name, watcher) = (&schema.name, connect(&DATABASE_URL).await);
    let url = schema.url().await.replace("pool_size=4", &format!("application_name={name}"));
    let (node, topics) = (Node::open(&url).await, ["a", "b", "c", "d"]);
    for topic in topics {
        node.store.publish(topic, vec![node.draft("", 0)], true).await.unwrap();
    }
    holder.batch_execute(&format!("BEGIN; SELECT FROM {name}.lines FOR UPDATE")).await.unwrap();
    let blocked = join_all(topics.repeat(20).into_iter().map(|topic| node.store.topic(topic)));
    let others = async {
        eventually(async || blocked_sessions(&watcher, name).await >= 15).await;
        node.publish("served", 0).await.unwrap();
        assert_eq!(node.drain_texts().await, ["served"]);
        holder.batch_execute("COMMIT").await.unwrap();
    };
    let (replies, ()) = tokio::join!(blocked, others);
    assert!(replies.iter().all(Result::is_ok));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_call_that_was_held_up_for_long_ends_no_lease() {
    let (schema, node, holder) = start().await;
    let (name, watcher) = (&schema.name, connect(&DATABASE_URL).await);
    node.publish("leased", HOUR / 2).await.unwrap();
    assert_eq!(node.receive().await.deliveries, []);
    let lock = format!("BEGIN; SELECT {name}.take_lock('ledger', id) FROM {name}.topics");
    holder.batch_execute(&lock).await.unwrap();
    let meanwhile = async {
        eventually(async || blocked_sessions(&watcher, name).await == 1).await;
        node.advance(HOUR).await;
        let request = Receive { lease_ms: Some(HOUR / 2), ..Receive::up_to(1) };
        node.store.receive(TOPIC, "workers", request).await.unwrap();
        holder.batch_execute("COMMIT").await.unwrap();
    };
    tokio::join!(node.store.topic(TOPIC), meanwhile).0.unwrap();
    assert_eq!(node.store.topic(TOPIC).await.unwrap().groups[0].counts.leased, 1);
}

/// The node has a pool of four, and its sessions have the schema's name.
async fn start() -> (Schema, Node, Client) {
    let schema = Schema::new();
    let url = format!("{}&application_name={}", schema.url().await, schema.name);
    (schema, Node::open(&url).await, connect(&DATABASE_URL).await)
}

async fn blocked_sessions(client: &Client, name: &str) -> i64 {
    let sql = "SELECT count(*) FROM pg_stat_activity
        WHERE application_name = $1 AND wait_event_type = 'Lock'";
    client.query_one_scalar(sql, &[&name]).await.unwrap()
}
