//! What a confirmation is worth, and what it waits for.

use futures_util::future::join_all;
use laterq_core::*;
use laterq_redis::RedisStore;
use laterq_services::Laterq;
use laterq_services::redis::{Cluster, Server};

use crate::support::*;

#[tokio::test]
#[ignore = "needs Redis and the laterq binary"]
async fn a_node_does_not_start_on_stock_settings_and_names_both_ways_out() {
    let server = Server::start("appendonly no\nappendfsync everysec").unwrap();
    let refusal = Laterq::start(&["--store", &server.url()]).err().expect("a refusal").to_string();
    for advice in ["appendonly yes and appendfsync always", "min_durability to `memory`"] {
        assert!(refusal.contains(advice), "{refusal}");
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_level_follows_the_settings_and_names_the_one_to_change() {
    let server = Server::start("").unwrap();
    let store = open_on(&server, "").await;
    for (command, level, advice) in [
        ("PING", "synced", "wait_replicas=1"),
        ("CONFIG SET no-appendfsync-on-rewrite yes", "buffered", "no-appendfsync-on-rewrite no"),
        ("CONFIG SET appendfsync everysec", "buffered", "appendfsync always"),
        ("CONFIG SET no-appendfsync-on-rewrite no appendfsync always", "synced", "replica"),
        ("ACL SETUSER default -config", "buffered", "wait_sync=true"),
    ] {
        server.command(command).unwrap();
        assert_level(&store, level, advice).await;
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_level_is_that_of_the_weakest_server() {
    let primary = Server::start("appendonly no").unwrap();
    let replica = primary.replica("appendonly no").unwrap();
    let store = open_on(&primary, "&wait_replicas=1").await;
    assert_level(&store, "memory", &format!("Redis at 127.0.0.1:{}", primary.port())).await;
    primary.command("CONFIG SET appendonly yes").unwrap();
    assert_level(&store, "memory", &format!("replica at 127.0.0.1:{}", replica.port())).await;
    replica.command("CONFIG SET appendonly yes").unwrap();
    assert_level(&store, "replicated", "").await;

    // Without its replica, the store takes no new messages but still hands out those it has.
    publish_numbered(&store, 1, 0).await;
    store.put_group(TOPIC, GROUP, GroupSettings::default()).await.unwrap();
    drop(replica);
    let danger = eventually("the replica is missed", async || store.health().await.unwrap().danger);
    assert!(danger.await.contains("0 of the 1 replicas"));
    assert_eq!(texts(&receive_all(&store).await), ["0"]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_cluster_is_healthy_while_any_primary_serves_and_counts_a_replica_that_is_away() {
    let mut cluster = Cluster::start(1, "cluster-require-full-coverage no").unwrap();
    let store = open(&format!("{}?timeout=2m", cluster.url()), false).await.unwrap();
    cluster.servers[3].kill();
    cluster.servers[0].wait_for("INFO replication", "connected_slaves:0").unwrap();
    assert_level(&store, "buffered", "wait_replicas=1").await;
    cluster.servers[2].kill();
    assert_level(&store, "buffered", "wait_replicas=1").await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn with_wait_sync_a_redis_that_hides_its_settings_proves_each_sync() {
    let primary = Server::start("rename-command CONFIG HIDDEN").unwrap();
    let _replica = primary.replica("rename-command CONFIG HIDDEN").unwrap();
    for (options, level) in [("", "synced"), ("&wait_replicas=1", "replicated")] {
        let store = open_on(&primary, &format!("&wait_sync=true{options}")).await;
        assert_level(&store, level, "").await;
        publish_numbered(&store, 1, 0).await;
    }
    let store = open(&format!("{}?wait_sync=true&timeout=2s", primary.url()), false).await.unwrap();
    primary.command("HIDDEN SET appendfsync no").unwrap();
    let unsynced = store.publish(TOPIC, vec![draft(&store, "", None, 0)], false).await;
    assert_eq!(unsynced.unwrap_err().kind, ErrorKind::Unavailable);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_redis_that_restarts_with_weaker_settings_confirms_nothing_before_that_is_reported() {
    let mut server = Server::start("").unwrap();
    let store = open_on(&server, "").await;
    publish_numbered(&store, 1, 0).await;
    assert_level(&store, "synced", "").await;
    let file = server.folder().join("redis.conf");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap() + "appendfsync no\n").unwrap();
    server.restart().unwrap();

    let refused = async || {
        let sent = store.publish(TOPIC, vec![draft(&store, "", None, 0)], false).await;
        sent.unwrap_err().detail.contains("less safe").then_some(())
    };
    eventually("the node has connected again", refused).await;
    assert_level(&store, "buffered", "appendfsync always").await;
    publish_numbered(&store, 1, 0).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_primary_that_has_been_replaced_hands_out_nothing_that_its_successor_cancelled() {
    let primary = Server::start("").unwrap();
    let [heir, other] = [(); 2].map(|()| primary.replica("").unwrap());
    let everywhere = open(&format!("{}?wait_replicas=2&timeout=2m", primary.url()), true).await;
    let everywhere = everywhere.unwrap();
    let cut_off = open(&format!("{}?wait_replicas=1&timeout=2s", primary.url()), false).await;
    let cut_off = cut_off.unwrap();
    everywhere.put_group(TOPIC, GROUP, GroupSettings::default()).await.unwrap();
    publish_numbered(&everywhere, 1, DAY_MS).await;

    heir.command("REPLICAOF NO ONE").unwrap();
    other.command(&format!("REPLICAOF 127.0.0.1 {}", heir.port())).unwrap();
    let successor = open_on(&heir, "&wait_replicas=1").await;
    assert_eq!(successor.cancel(TOPIC, &by_key("0"), false).await.unwrap().changed, 1);
    advance(&open(&format!("{}?timeout=2m", primary.url()), true).await.unwrap(), DAY_MS).await;
    let due = async || (cut_off.topic(TOPIC).await.ok()?.scheduled == 0).then_some(());
    eventually("it is due on the old primary", due).await;
    let received = cut_off.receive(TOPIC, GROUP, Receive::up_to(1)).await;
    assert_eq!(received.unwrap_err().kind, ErrorKind::Unavailable);
}

/// The repeats come from another node, and so over connections that have written nothing.
#[tokio::test]
#[ignore = "needs Redis"]
async fn a_repeat_is_no_more_confirmed_than_its_first_try() {
    let primary = Server::start("").unwrap();
    let replica = primary.replica("").unwrap();
    let patient = open_on(&primary, "&wait_replicas=1&shards=2").await;
    for group in [GROUP, "doomed"] {
        patient.put_group(TOPIC, group, GroupSettings::default()).await.unwrap();
    }
    patient.put_topic("doomed", TopicSettings::default()).await.unwrap();
    patient.save_schedule(unsaved(TOPIC, "doomed"), vec![]).await.unwrap();
    patient.publish(TOPIC, vec![draft(&patient, "", Some("C"), DAY_MS)], false).await.unwrap();
    publish_numbered(&patient, 2, 0).await;
    let [acked, dead] = receive_all(&patient).await.try_into().unwrap();
    settle_all(&patient, &[dead], &Settlement::Nack { error: None, delay_ms: None, dead: true })
        .await;

    let url = format!("{}?wait_replicas=1&timeout=2s", primary.url());
    let nodes = join_all((0..CALLS).map(|_| open(&url, false))).await;
    replica.pause();
    let unwaiting = open_on(&primary, "").await;
    for number in 0..CALLS {
        call(&unwaiting, number, &acked.receipt).await.unwrap();
    }
    let repeats = nodes.iter().enumerate().map(async |(number, node)| {
        (number, call(node.as_ref().unwrap(), number, &acked.receipt).await.map_err(|it| it.kind))
    });
    let mut confirmed = join_all(repeats).await;
    confirmed.retain(|(_, outcome)| *outcome != Err(ErrorKind::Unavailable));
    assert_eq!(confirmed, []);

    replica.resume();
    call(&patient, 0, "").await.unwrap();
    drop(primary);
    replica.command("REPLICAOF NO ONE").unwrap();
    assert_eq!(open_on(&replica, "").await.topic(TOPIC).await.unwrap().scheduled, 2);
}

const CALLS: usize = 13;

async fn call(store: &RedisStore, number: usize, receipt: &str) -> Result<()> {
    let once = NewMessage { dedup_id: Some("once".into()), ..draft(store, "", None, DAY_MS) };
    let kept = NewMessage { if_exists: IfExists::Keep, ..draft(store, "", Some("K"), DAY_MS) };
    let (all, new) = (DeadSelection::All(DeadFilter::default()), GroupSettings::default());
    match number {
        0 => store.publish(TOPIC, vec![once], false).await.map(drop),
        1 => store.publish(TOPIC, vec![kept], false).await.map(drop),
        2 => store.cancel(TOPIC, &by_key("C"), false).await.map(drop),
        3 => store.settle(TOPIC, GROUP, vec![receipt.into()], &Settlement::Ack).await.map(drop),
        4 => store.resolve_dead(TOPIC, GROUP, &all, DeadAction::Discard).await.map(drop),
        5 => store.put_topic("same", TopicSettings::default()).await.map(drop),
        6 => store.put_group_if(TOPIC, "new", &Expected::Nothing, new).await.map(drop),
        7 => store.delete_group(TOPIC, "doomed").await,
        8 => store.delete_topic("doomed").await,
        9 => store.delete_schedule(TOPIC, "doomed").await,
        10 => store.save_schedule(unsaved(TOPIC, "new"), vec![]).await.map(drop),
        11 => store.save_checkpoint(TOPIC, "new", Checkpoint::default(), vec![]).await.map(drop),
        _ => store.checkpoint(TOPIC, "new").await.map(drop),
    }
}

/// A replica that is slow to answer counts as it last was, so this may take more than one look.
async fn assert_level(store: &RedisStore, level: &str, advice: &str) {
    let is_so = async || {
        let Health { durability, weakness, .. } = store.health().await.unwrap();
        (durability.name() == level && weakness.contains(advice)).then_some(())
    };
    eventually(&format!("the level is {level}, with the advice `{advice}`"), is_so).await;
}
