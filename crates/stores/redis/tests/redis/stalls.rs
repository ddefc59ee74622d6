//! A Redis that hangs, and callers that give up.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use laterq_core::*;
use laterq_services::Proxy;
use laterq_services::redis::{Sentinels, Server};
use tokio::time::timeout;

use crate::support::*;

const BRIEFLY: Duration = Duration::from_millis(10);

#[tokio::test]
#[ignore = "needs Redis"]
async fn callers_that_give_up_leave_neither_their_bodies_nor_a_connection_each() {
    let server = Server::start("").unwrap();
    let store = open(&format!("{}?timeout=1h", server.url()), false).await.unwrap();
    publish_numbered(&store, 1, 0).await;
    server.command("CLIENT KILL TYPE normal").unwrap();
    let before = server.figure("total_connections_received").unwrap();
    server.pause();
    let body: Arc<[u8]> = vec![0; 1 << 20].into();
    for _ in 0..10 {
        let send = async |number: usize| {
            let mut message = draft(&store, "", None, 0);
            message.content.body.bytes = Bytes::from_owner(body.clone());
            let topic = (number % 4).to_string();
            let both = async {
                tokio::join!(store.publish(&topic, vec![message], true), store.topic(TOPIC))
            };
            _ = timeout(BRIEFLY, both).await;
        };
        join_all((0..16).map(send)).await;
    }
    eventually("the bodies are let go", async || (Arc::strong_count(&body) == 1).then_some(()))
        .await;
    server.resume();
    eventually("the store is back", async || store.topic(TOPIC).await.ok()).await;
    let made = server.figure("total_connections_received").unwrap() - before;
    assert!(made <= 5, "{made} connections");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn callers_that_give_up_on_sentinels_that_hang_start_no_search_each() {
    let mut servers = Sentinels::start().unwrap();
    let store = open(&format!("{}?timeout=2m", servers.url()), false).await.unwrap();
    let before = servers.sentinels[0].figure("total_connections_received").unwrap();
    servers.sentinels.iter().for_each(|sentinel| sentinel.pause());
    servers.primary.kill();
    for _ in 0..50 {
        _ = timeout(BRIEFLY, store.topic(TOPIC)).await;
    }
    servers.sentinels[0].resume();
    let made = servers.sentinels[0].figure("total_connections_received").unwrap() - before;
    assert!(made <= 10, "{made} connections");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_receive_whose_reply_reaches_nobody_gives_its_messages_back() {
    let server = Server::start("").unwrap();
    let proxy = Proxy::start(server.port()).unwrap();
    let store =
        open(&format!("redis://127.0.0.1:{}?timeout=2m", proxy.port()), false).await.unwrap();
    let settings = GroupSettings { lease_ms: HOUR_MS, ..GroupSettings::default() };
    store.put_group(TOPIC, GROUP, settings).await.unwrap();
    assert_eq!(receive_all(&store).await, []);
    publish_numbered(&store, 3, 0).await;

    proxy.black_hole();
    timeout(BRIEFLY, store.receive(TOPIC, GROUP, Receive::up_to(9))).await.unwrap_err();
    proxy.heal();
    let again = async || Some(receive_all(&store).await).filter(|all| !all.is_empty());
    let deliveries = eventually("the messages are back", again).await;
    assert_eq!(deliveries.iter().map(|it| it.attempt).collect::<Vec<_>>(), [1; 3]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn changes_that_wait_for_a_replica_hold_up_no_receive() {
    let primary = Server::start("").unwrap();
    let replica = primary.replica("").unwrap();
    let store = open_on(&primary, "&wait_replicas=1").await;
    store.put_group(TOPIC, GROUP, GroupSettings::default()).await.unwrap();
    publish_numbered(&store, 1, 0).await;
    replica.pause();
    let topics: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    let changes = join_all(topics.iter().map(|it| store.put_topic(it, TopicSettings::default())));
    let meanwhile = async {
        let blocked = async || (primary.figure("blocked_clients").unwrap() > 0).then_some(());
        eventually("changes wait", blocked).await;
        assert_eq!(texts(&receive_all(&store).await), ["0"]);
        assert!(primary.figure("connected_clients").unwrap() <= 24);
        replica.resume();
    };
    assert!(tokio::join!(changes, meanwhile).0.iter().all(Result::is_ok));
}
