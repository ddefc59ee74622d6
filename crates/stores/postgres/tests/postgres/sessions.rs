//! Settings that a role, a database or a URL gives to the nodes' sessions.

use futures_util::future::join_all;
use laterq_core::*;
use laterq_services::Postgres;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn no_message_is_skipped_under_another_default_isolation() {
    let url = new_database();
    let node = Node::open(&url).await;
    for level in ["repeatable read", "serializable"] {
        set_for_database(&url, &format!("default_transaction_isolation = '{level}'"));
        end_sessions(&url);
        node.recovered().await;
        let work = async || {
            let mut delivered = 0;
            for _ in 0..25 {
                node.publish("a", 0).await.unwrap();
                delivered += node.drain().await.len();
            }
            delivered
        };
        let delivered: usize = join_all((0..8).map(|_| work())).await.into_iter().sum();
        assert_eq!(delivered + node.drain().await.len(), 200, "{level}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn health_follows_what_a_new_session_would_get() {
    let url = new_database();
    let node = Node::open(&url).await;
    let becomes = async |level, named| {
        let is_shown = |it: Health| it.durability == level && it.weakness.contains(named);
        eventually(async || node.store.health().await.is_ok_and(is_shown)).await;
    };
    set_for_database(&url, "default_transaction_read_only = on");
    node.expect_outage("does not allow writes").await;
    set_for_database(&url, "default_transaction_read_only = off");
    becomes(Durability::Synced, "synchronous_standby_names").await;
    set_for_database(&url, "synchronous_commit = off");
    becomes(Durability::Buffered, "synchronous_commit").await;
    Postgres::sql(&url, "ALTER TABLE laterq.deliveries SET UNLOGGED").unwrap();
    becomes(Durability::Memory, "`deliveries` is unlogged").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_options_of_a_url_reach_its_sessions() {
    let schema = Schema::new();
    let options = "options=-c%20synchronous_commit%3Doff&target_session_attrs=read-write\
        &connect_timeout=30&keepalives=1&gssencmode=disable";
    let node = Node::open(&format!("{}&{options}", schema.url().await)).await;
    assert_eq!(node.store.health().await.unwrap().durability, Durability::Buffered);
}
