//! A server that is away, full or forgetful.

use laterq_client::{Message, Receive, Selection, TopicSettings};
use laterq_core::{DAY_MS, ErrorKind, Store, Wake};
use laterq_services::redis::Server;
use laterq_services::{Laterq, Proxy};

use crate::support::*;

#[tokio::test]
#[ignore = "needs Redis and the laterq binary"]
async fn the_answer_is_503_while_redis_is_away_and_the_node_then_recovers() {
    let mut server = Server::start("").unwrap();
    let proxy = Proxy::start(server.port()).unwrap();
    let url = format!("redis://127.0.0.1:{}?timeout=2s", proxy.port());
    let node = Laterq::start(&["--store", &url]).unwrap();
    let (client, topic) = (client(&node), client(&node).topic(TOPIC));
    let send = async || topic.send(Message::text("kept").delay("1h").dedup_id("once")).await;
    let first = eventually("a publish works", async || send().await.ok()).await;

    for is_killed in [true, false] {
        if is_killed {
            server.kill()
        } else {
            proxy.black_hole()
        }
        let group = topic.group(GROUP);
        let (sent, ready, received) =
            tokio::join!(send(), client.ready(), group.receive(Receive::default()));
        for error in [sent.unwrap_err(), ready.unwrap_err(), received.unwrap_err()] {
            assert_eq!(error.status(), Some(503), "{error}");
        }
        client.alive().await.unwrap();
        if is_killed {
            server.restart().unwrap()
        } else {
            proxy.heal()
        }
        assert_eq!(eventually("the node recovers", async || send().await.ok()).await.id, first.id);
    }
}

#[tokio::test]
#[ignore = "needs Redis and the laterq binary"]
async fn a_full_redis_refuses_messages_with_507_and_can_still_be_drained() {
    let server = Server::start("").unwrap();
    let node = Laterq::start(&["--store", &format!("{}?timeout=2m", server.url())]).unwrap();
    let topic = client(&node).topic(TOPIC);
    let message = || Message::text("x".repeat(100_000));
    topic.send_batch(&vec![message(); 100]).await.unwrap();
    topic.send(message().key("far").delay("1d")).await.unwrap();
    server.command("CONFIG SET maxmemory 10mb").unwrap();

    let refusal = topic.send(message()).await.unwrap_err();
    assert_eq!(refusal.status(), Some(507), "{refusal}");
    assert_eq!(topic.cancel(Selection::keys(["far"])).await.unwrap().cancelled, 1);
    let (group, mut drained) = (topic.group(GROUP), 0);
    while drained < 100 {
        let deliveries = group.receive(Receive::default().max(10)).await.unwrap();
        drained += group.ack(deliveries.iter().map(|it| &it.receipt)).await.unwrap().done;
    }
    assert_eq!(group.info().await.unwrap().ready, 0);
    topic.put(TopicSettings::default().retention("0s")).await.unwrap();
    eventually("there is room again", async || topic.send(message()).await.ok()).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn forgotten_scripts_a_dropped_subscription_and_lost_data_do_not_stop_a_node() {
    let server = Server::start("").unwrap();
    let store = open(&format!("{}?timeout=2m", server.url()), false).await.unwrap();
    let mut wakes = Wakes::of(&store);
    publish_numbered(&store, 1, 0).await;
    server.command("SCRIPT FLUSH").unwrap();
    let [before] = receive_all(&store).await.try_into().unwrap();

    server.command("CLIENT KILL TYPE pubsub").unwrap();
    wakes.expect(Wake::Everything).await;
    let later = draft(&store, "later", None, DAY_MS);
    store.publish(TOPIC, vec![later.clone()], false).await.unwrap();
    wakes.expect(Wake::Receive { topic: TOPIC, group: None, at: later.due_at }).await;

    server.command("FLUSHALL").unwrap();
    publish_numbered(&store, 1, 0).await;
    let [after] = receive_all(&store).await.try_into().unwrap();
    assert_ne!(after.message.id, before.message.id);
    let format = async || server.command("HGET laterq:{catalog}:meta format").ok();
    eventually("the format is stored again", async || format().await.filter(|it| it == "1")).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn with_wait_replicas_nothing_is_confirmed_that_the_replica_lacks() {
    let primary = Server::start("").unwrap();
    let replica = Server::start(&format!("replicaof 127.0.0.1 {}", primary.port())).unwrap();
    primary.wait_for("INFO replication", "state=online").unwrap();
    let store =
        open(&format!("{}?wait_replicas=1&timeout=2s", primary.url()), false).await.unwrap();
    assert_eq!(store.health().await.unwrap().durability, "replicated");
    let publish = async |dedup_id: &str| {
        let mut message = draft(&store, dedup_id, None, 0);
        message.dedup_id = Some(dedup_id.into());
        store.publish(TOPIC, vec![message], true).await
    };
    eventually("a publish is confirmed", async || publish("first").await.ok()).await;

    replica.pause();
    // The repeat finds its message stored, and is no more confirmed than the first try.
    for _ in 0..2 {
        assert_eq!(publish("second").await.unwrap_err().kind, ErrorKind::Unavailable);
    }
    replica.resume();
    eventually("the repeat is confirmed", async || publish("second").await.ok()).await;
    drop(primary);
    replica.command("REPLICAOF NO ONE").unwrap();
    let promoted = open(&replica.url(), false).await.unwrap();
    assert_eq!(texts(&receive_all(&promoted).await), ["first", "second"]);
}
