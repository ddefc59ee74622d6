//! Standbys that are away, and failovers.

use futures_util::future::join_all;
use laterq_core::*;
use laterq_services::Postgres;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn no_reply_vouches_for_what_the_standby_lacks() {
    let (mut primary, mut standby) = Postgres::with_synchronous_standby().unwrap();
    let node = Node::open(&url_of_either(&primary, &standby)).await;
    let store = &node.store;
    assert_eq!(store.health().await.unwrap().durability, Durability::Replicated);
    for topic in ["deleted", "once", "kept", "fresh"] {
        store.put_group(topic, "workers", GroupSettings::default()).await.unwrap();
    }
    store.publish("cancelled", vec![node.draft("K", HOUR)], true).await.unwrap();
    node.publish("acked", 0).await.unwrap();
    let receipt = node.receive().await.deliveries.remove(0).receipt;

    standby.kill();
    // Each call is on a topic of its own, so that none waits for another's locks.
    let call = async |which| match which {
        0 => {
            let once = NewMessage { dedup_id: Some("D".into()), ..node.draft("K", HOUR) };
            store.publish("once", vec![once], false).await.err()
        }
        1 => {
            let kept = NewMessage { if_exists: IfExists::Keep, ..node.draft("K", HOUR) };
            store.publish("kept", vec![kept], false).await.err()
        }
        2 => store.cancel("cancelled", &by_key("K"), false).await.err(),
        3 => store.settle(TOPIC, "workers", vec![receipt.clone()], &Settlement::Ack).await.err(),
        4 => store.delete_topic("deleted").await.err(),
        5 => store.publish("fresh", vec![node.draft("K", 0)], false).await.err(),
        6 => store.receive("fresh", "workers", Receive::up_to(1)).await.err(),
        _ => store.topic("once").await.err(),
    };
    let admin = connect(&primary.url()).await;
    // This is what a statement_timeout does, without depending on the machine's speed.
    let cancel_waits = eventually(async || {
        let sql = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
            WHERE wait_event = 'SyncRep' AND query NOT LIKE '%.confirm(%'";
        admin.batch_execute(sql).await.is_err()
    });
    let first_and_repeated =
        async { [join_all((0..6).map(call)).await, join_all((0..8).map(call)).await].concat() };
    let errors = tokio::select! {
        errors = first_and_repeated => errors,
        () = cancel_waits => panic!("the primary has gone"),
    };
    let kinds = Vec::from_iter(errors.into_iter().map(|error| Some(error?.kind)));
    assert_eq!(kinds, [Some(ErrorKind::Unavailable); 14]);
    node.expect_outage("no synchronous standby").await;

    primary.kill();
    standby.restart().unwrap();
    standby.promote().unwrap();
    assert_eq!(node.recovered().await.loss, None);
    assert_eq!(store.topic("once").await.unwrap().scheduled, 0);
    assert_eq!(join_all((0..8).map(call)).await, vec![None; 8]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_failover_to_a_standby_that_was_behind_is_a_loss() {
    let (mut primary, mut standby) = Postgres::with_synchronous_standby().unwrap();
    let node = Node::open(&url_of_either(&primary, &standby)).await;
    node.publish("replicated", 0).await.unwrap();
    standby.kill();
    node.expect_outage("no synchronous standby").await;
    primary.set("synchronous_commit = local").unwrap();
    assert_eq!(node.recovered().await.durability, Durability::Synced);

    node.publish("lost", 0).await.unwrap();
    primary.kill();
    standby.restart().unwrap();
    standby.promote().unwrap();
    let loss = node.recovered().await.loss.unwrap();
    assert!(loss.detail.contains("lacks commits that it had confirmed"), "{loss:?}");
    assert_eq!(node.drain_texts().await, ["replicated"]);
    standby.restart().unwrap();
    assert_eq!(node.recovered().await.loss, Some(loss));
}
