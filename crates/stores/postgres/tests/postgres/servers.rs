//! Servers of a test's own: behind PgBouncer, with other settings, full, and away.

use std::net::TcpListener;

use futures_util::future::join_all;
use laterq_core::*;
use laterq_services::{Postgres, Proxy, free_port};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn nodes_work_through_pgbouncer_with_and_without_a_direct_url() {
    let server = Postgres::start(&["synchronous_commit=off"]).unwrap();
    let (pooled, _pgbouncer) = server.pgbouncer(3).unwrap();
    let polling_url = format!("{pooled}?pgbouncer=true");
    let listening_url = format!("{polling_url}&listen_url={}", server.url().replace('@', "%40"));
    let (polling, listening) = tokio::join!(Node::open(&polling_url), Node::open(&listening_url));

    listening.wait_until_listening().await;
    polling.publish("woken", 0).await.unwrap();
    listening.expect_wake(r#"Receive { topic: "orders""#).await;
    assert_eq!(polling.drain_texts().await, ["woken"]);
    assert!(polling.receive().await.next_at <= Some(polling.store.now().millis() + 100));
    polling.forget_wakes();
    listening.store.put_group(TOPIC, "new", GroupSettings::default()).await.unwrap();
    polling.expect_wake("Everything").await;

    Postgres::sql(&pooled, "SELECT laterq.publish('orders', 'by SQL')").unwrap();
    let work = async |node: &Node| {
        node.publish("a", 0).await.unwrap();
        node.drain().await.len()
    };
    let drained = join_all([&polling, &listening].repeat(30).into_iter().map(work)).await;
    assert_eq!(drained.iter().sum::<usize>() + polling.drain().await.len(), 61);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn calls_fail_while_the_server_is_away_and_durability_follows_its_settings() {
    let mut server = Postgres::start(&[]).unwrap();
    let proxy = Proxy::start(server.port()).unwrap();
    let second_of_two_hosts = format!("@127.0.0.1:{},", free_port());
    let url = server.url_through(proxy.port()).replace('@', &second_of_two_hosts);
    let node = Node::open(&url).await;
    let is_unavailable = async || {
        node.store.topic(TOPIC).await.is_err_and(|error| error.kind == ErrorKind::Unavailable)
    };
    node.publish("confirmed", 0).await.unwrap();

    server.kill();
    assert!(is_unavailable().await);
    server.restart().unwrap();
    assert_eq!(node.recovered().await.loss, None);
    server.stop().unwrap();
    server.restart().unwrap();
    assert_eq!(node.recovered().await.loss, None);
    proxy.black_hole();
    assert!(is_unavailable().await && node.store.health().await.is_err());
    proxy.heal();
    assert_eq!(node.recovered().await.loss, None);
    assert_eq!(node.drain_texts().await, ["confirmed"]);

    for (setting, durability, named) in [
        ("synchronous_commit = local", Durability::Synced, "synchronous_standby_names"),
        ("synchronous_standby_names = 'standby'", Durability::Synced, "synchronous_commit = local"),
        ("synchronous_commit = off", Durability::Buffered, "synchronous_commit = off"),
        ("fsync = off", Durability::Memory, "fsync = off"),
    ] {
        server.set(setting).unwrap();
        let is_shown = |it: Health| it.durability == durability && it.weakness.contains(named);
        eventually(async || node.store.health().await.is_ok_and(is_shown)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_host_that_never_answers_is_passed_over() {
    let (schema, silent) = (Schema::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let hosts = format!("@{},", silent.local_addr().unwrap());
    let node = Node::open(&schema.url().await.replace('@', &hosts)).await;
    node.publish("a", 0).await.unwrap();
    assert_eq!(node.drain_texts().await, ["a"]);
    node.wait_until_listening().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_crash_with_the_clock_put_back_leaves_a_delivered_message_due() {
    // What waits for no sync stays in the server's memory.
    let mut server = Postgres::start(&["wal_writer_delay=10s", "bgwriter_lru_maxpages=0"]).unwrap();
    let node = Node::open(&server.url()).await;
    node.receive().await;
    node.publish("far", HOUR).await.unwrap();
    node.publish("delivered", 100).await.unwrap();
    eventually(async || !node.receive().await.deliveries.is_empty()).await;
    drop(node);
    server.restart().unwrap();
    let sql = "UPDATE laterq.clock SET offset_us = -600000000;
        SELECT laterq.cancel('orders', 'delivered')";
    assert_eq!(Postgres::sql(&server.url(), sql).unwrap(), "0");

    let node = Node::open(&server.url()).await;
    for (key, counts) in [("delivered", (0, 1)), ("far", (1, 0))] {
        let report = node.store.cancel(TOPIC, &by_key(key), false).await.unwrap();
        assert_eq!((report.changed, report.too_late), counts, "{key}");
    }
    node.publish("on time", 60_000).await.unwrap();
    assert!(!node.drain_texts().await.contains(&"on time".into()));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, and root or sudo"]
async fn a_full_disk_refuses_publishes_until_a_topic_is_deleted() {
    let mut server = Postgres::start(&["autovacuum=off"]).unwrap();
    server.use_small_disk(8).unwrap();
    let node = Node::open(&server.url()).await;
    let mut rng = fastrand::Rng::with_seed(1);
    let text: String = std::iter::repeat_with(|| rng.alphanumeric()).take(1000).collect();
    let content = Content { body: Body::text(text), ..Content::default() };
    let batch = vec![NewMessage { content, ..node.draft("", HOUR) }; 50];
    let publish = async || node.store.publish(TOPIC, batch.clone(), true).await;
    let vacuum = || Postgres::sql(&server.url(), "VACUUM laterq.messages, laterq.tallies").unwrap();
    publish().await.unwrap();
    // A table's first vacuum needs space.
    vacuum();
    let refusal = loop {
        if let Err(refusal) = publish().await {
            break refusal;
        }
    };
    assert_eq!(refusal.kind, ErrorKind::StorageFull, "{refusal}");
    assert_eq!(node.recovered().await.loss, None);

    node.store.delete_topic(TOPIC).await.unwrap();
    node.keep_up().await;
    vacuum();
    publish().await.unwrap();
}
