//! A server that is away, full or forgetful.

use laterq_client::{Message, Receive, Selection, TopicSettings};
use laterq_core::{Checkpoint, DAY_MS, ErrorKind, HOUR_MS, Settlement, Step, Store, Wake};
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
    eventually("the format is stored again", async || format().await.filter(|it| it == "2")).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn cancels_acks_and_deletes_each_lead_out_of_a_full_redis() {
    let server = Server::start("maxmemory-policy volatile-lru").unwrap();
    let store = open(&format!("{}?timeout=2m", server.url()), true).await.unwrap();
    let most_bytes = server.figure("used_memory").unwrap() + (6 << 20);
    server.command(&format!("CONFIG SET maxmemory {most_bytes}")).unwrap();
    let send = async |delay_ms| {
        let message = draft(&store, &"x".repeat(1_000), Some("K"), delay_ms);
        store.publish(TOPIC, vec![message; 100], true).await
    };
    for way in ["cancel", "ack", "delete"] {
        let refusal = loop {
            if let Err(refusal) = send(if way == "ack" { 0 } else { DAY_MS }).await {
                break refusal;
            }
        };
        assert_eq!(refusal.kind, ErrorKind::StorageFull);
        match way {
            "cancel" => {
                let steps = vec![Step::Cancel(by_key("K"))];
                store.save_checkpoint(TOPIC, "bridge", Checkpoint::default(), steps).await.unwrap();
            }
            "ack" => {
                settle_all(&store, &receive_all(&store).await, &Settlement::Ack).await;
                // The first upkeep after a topic's first group begins the retention anew.
                finish_upkeep(&store).await;
                advance(&store, 2 * HOUR_MS).await;
                finish_upkeep(&store).await;
            }
            _ => store.delete_topic(TOPIC).await.unwrap(),
        }
        // No key has an expiry, not even of a deleted topic, so this policy can evict none.
        assert!(server.command("INFO keyspace").unwrap().contains("expires=0"));
        // Lua's garbage counts too. It could fill so low a limit, and an idle server keeps it.
        server.command("EVAL collectgarbage() 0").unwrap();
        eventually(&format!("a {way} makes room"), async || send(DAY_MS).await.ok()).await;
    }
    assert_eq!(server.figure("evicted_keys").unwrap(), 0);
    assert_eq!(store.health().await.unwrap().danger, None);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_redis_that_takes_no_writes_is_not_healthy_and_the_cause_is_named() {
    let (server, other) = (Server::start("").unwrap(), Server::start("").unwrap());
    let store = open_on(&server, "").await;
    for (command, cause) in [
        ("CONFIG SET min-replicas-to-write 1".to_owned(), "NOREPLICAS"),
        (format!("REPLICAOF 127.0.0.1 {}", other.port()), "read-only replica"),
    ] {
        server.command(&command).unwrap();
        let named = async || store.health().await.unwrap_err().detail.contains(cause).then_some(());
        eventually(cause, named).await;
    }
}
