//! Servers of a test's own: behind PgBouncer, with TLS, with other settings, and away.

use futures_util::future::join_all;
use laterq_core::*;
use laterq_postgres::PostgresStore;
use laterq_remote::Options;
use laterq_services::{Certificates, Postgres, Proxy, free_port};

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
async fn tls_verifies_the_server_and_shows_a_client_certificate() {
    let (certificates, strangers) = (Certificates::new().unwrap(), Certificates::new().unwrap());
    let server = Postgres::with_tls(&certificates, true).unwrap();
    let Certificates { ca, cert, key, .. } = &certificates;
    let identity = format!("sslcert={}&sslkey={}", cert.display(), key.display());
    let url = format!("{}?sslmode=verify-full&sslrootcert={}", server.url(), ca.display());
    let node = Node::open(&format!("{url}&{identity}")).await;
    node.wait_until_listening().await;
    node.publish("a", 0).await.unwrap();
    assert_eq!(node.drain_texts().await, ["a"]);

    let distrusting = format!("{}?{identity}&sslrootcert={}", server.url(), strangers.ca.display());
    for (url, cause) in [
        (server.url(), "no encryption"),
        (url, "client certificate"),
        (distrusting, "invalid peer certificate"),
    ] {
        let detail = PostgresStore::open(&url, Options::default()).await.err().unwrap().detail;
        assert!(detail.contains(cause), "{detail}");
    }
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
    let recovers = || eventually(async || node.store.topic(TOPIC).await.is_ok());
    node.publish("confirmed", 0).await.unwrap();

    server.kill();
    assert!(is_unavailable().await);
    server.restart().unwrap();
    recovers().await;
    proxy.black_hole();
    assert!(is_unavailable().await && node.store.health().await.is_err());
    proxy.heal();
    recovers().await;
    assert_eq!(node.drain_texts().await, ["confirmed"]);

    for (setting, durability) in [
        ("synchronous_commit = on", "synced"),
        ("synchronous_standby_names = 'standby'", "replicated"),
        ("synchronous_commit = local", "synced"),
        ("synchronous_commit = off", "buffered"),
        ("fsync = off", "memory"),
    ] {
        Postgres::sql(&server.url(), &format!("ALTER SYSTEM SET {setting}")).unwrap();
        Postgres::sql(&server.url(), "SELECT pg_reload_conf()").unwrap();
        eventually(async || node.store.health().await.is_ok_and(|it| it.durability == durability))
            .await;
    }
}
