//! A Redis that comes back without what it had confirmed.

use laterq_core::*;
use laterq_redis::RedisStore;
use laterq_services::redis::{Cluster, Server};

use crate::support::*;

#[tokio::test]
#[ignore = "needs Redis"]
async fn an_older_snapshot_and_a_flush_are_each_reported_and_a_clean_restart_is_not() {
    let mut server = Server::start("appendonly no").unwrap();
    let (writer, idle) = (open_on(&server, "").await, open_on(&server, "").await);
    publish_numbered(&writer, 1, DAY_MS).await;
    server.command("SAVE").unwrap();
    server.restart().unwrap();
    assert_eq!([loss(&writer).await, loss(&idle).await], [None, None]);

    writer.cancel(TOPIC, &by_key("0"), false).await.unwrap();
    assert_eq!(loss(&idle).await, None);
    server.restart().unwrap();
    assert!(loss(&idle).await.expect("a loss").detail.contains("older state"));
    // Later changes do not hide it from the node that made the lost one.
    for _ in 0..3 {
        let send = async || writer.publish(TOPIC, vec![draft(&writer, "", None, 0)], false).await;
        eventually("a publish works", async || send().await.ok()).await;
    }
    let first = loss(&writer).await.expect("a loss");
    assert_eq!(loss(&writer).await.as_ref(), Some(&first));

    server.command("FLUSHALL").unwrap();
    let second = loss(&writer).await.unwrap();
    assert!(second.noticed_at > first.noticed_at && second.detail.contains("empty"), "{second:?}");
    publish_numbered(&writer, 1, 0).await;
    assert_eq!(loss(&writer).await, Some(second));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_flush_of_one_primary_of_a_cluster_is_reported() {
    let cluster = Cluster::start(0, "").unwrap();
    let store = open(&format!("{}?timeout=2m", cluster.url()), false).await.unwrap();
    publish_numbered(&store, 50, 0).await;
    assert_eq!(loss(&store).await, None);
    cluster.servers[2].command("FLUSHALL").unwrap();
    assert!(loss(&store).await.expect("a loss").detail.contains("shard"));
}

/// The primary takes its former replica's data, as if that had been promoted at its address.
#[tokio::test]
#[ignore = "needs Redis"]
async fn a_failover_is_reported_only_if_it_loses_more_than_leases() {
    let primary = Server::start("").unwrap();
    let store = open_on(&primary, "").await;
    store.put_group(TOPIC, GROUP, GroupSettings::default()).await.unwrap();
    publish_numbered(&store, 1, 0).await;
    for (how, is_loss) in [(Settlement::Extend { lease_ms: None }, false), (Settlement::Ack, true)]
    {
        let heir = primary.replica("").unwrap();
        heir.command("REPLICAOF NO ONE").unwrap();
        settle_all(&store, &receive_all(&store).await, &how).await;
        assert_eq!(loss(&store).await, None);
        primary.command(&format!("REPLICAOF 127.0.0.1 {}", heir.port())).unwrap();
        primary.wait_for("INFO replication", "master_link_status:up").unwrap();
        primary.command("REPLICAOF NO ONE").unwrap();
        assert_eq!(loss(&store).await.is_some(), is_loss);
        assert_eq!(store.group(TOPIC, GROUP).await.unwrap().counts.ready, 1);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_policy_that_evicts_is_a_danger_and_an_eviction_a_loss() {
    let server = Server::start("").unwrap();
    let store = open_on(&server, "").await;
    publish_numbered(&store, 2, 0).await;
    server.command("CONFIG SET maxmemory-policy allkeys-lru").unwrap();
    let health = store.health().await.unwrap();
    assert!(health.danger.expect("a danger").contains("noeviction") && health.loss.is_none());
    assert_eq!(receive_all(&store).await.len(), 2);

    server.command("CONFIG SET maxmemory 1").unwrap();
    server.wait_for("DBSIZE", "0").unwrap();
    server.command("CONFIG SET maxmemory 0 maxmemory-policy noeviction").unwrap();
    assert!(loss(&store).await.is_some());
    assert_eq!(store.health().await.unwrap().danger, None);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn consumers_go_on_whichever_key_is_evicted() {
    let server = Server::start("").unwrap();
    let fill = async |prefix: &str| {
        let store = open_on(&server, &format!("&prefix={prefix}")).await;
        store.put_group(TOPIC, GROUP, GroupSettings::default()).await.unwrap();
        let schedule = StoredSchedule { next_at: Some(1), ..unsaved(TOPIC, "daily") };
        store.save_schedule(schedule, vec![]).await.unwrap();
        publish_numbered(&store, 3, 0).await;
        let deliveries = receive_all(&store).await;
        for (delivery, dead) in deliveries.chunks(1).zip([false, true]) {
            settle_all(
                &store,
                delivery,
                &Settlement::Nack { error: None, delay_ms: Some(0), dead },
            )
            .await;
        }
        publish_numbered(&store, 3, 0).await;
        (store, deliveries)
    };
    fill("all").await;
    for (number, key) in server.command("KEYS all:*").unwrap().lines().enumerate() {
        let (store, deliveries) = fill(&number.to_string()).await;
        server.command(&format!("DEL {}", key.replacen("all", &number.to_string(), 1))).unwrap();
        let go_on = async {
            store.receive(TOPIC, GROUP, Receive { create: true, ..Receive::up_to(0) }).await?;
            let snooze = Settlement::Snooze { delay_ms: 0 };
            store.settle(TOPIC, GROUP, vec![deliveries[2].receipt.clone()], &snooze).await?;
            store.dead_letters(TOPIC, GROUP, &Default::default(), &PageRequest::first(9)).await?;
            store.topics(&PageRequest::first(9)).await?;
            store.due_schedules(9).await?;
            store.upkeep().await?;
            store.publish(TOPIC, vec![draft(&store, "new", Some("0"), 0)], true).await?;
            store.receive(TOPIC, GROUP, Receive::up_to(100)).await
        };
        let received = go_on.await.unwrap_or_else(|error| panic!("without {key}: {error}"));
        assert_eq!(texts(&received.deliveries).last(), Some(&"new"), "without {key}");
    }
}

async fn loss(store: &RedisStore) -> Option<DataLoss> {
    eventually("the store is healthy", async || store.health().await.ok()).await.loss
}
