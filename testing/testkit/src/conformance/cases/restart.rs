//! Closing, crashing and opening again.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn every_confirmed_change_survives_a_crash(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["acked", "nacked"]).await;
    rig.crash().await;
    let [acked, nacked] = exactly(group.all().await);
    group.settle(&nacked, nack_with("busy")).await;
    group.ack(&acked).await;
    rig.crash().await;
    assert_eq!(group.counts().await, [0, 0, 1, 0]);
    assert_eq!(group.trace(&nacked.message.id).await.error.as_deref(), Some("busy"));
    rig.publish(rig.draft("old", HOUR).key("K")).await;
    rig.publish(rig.draft("new", HOUR).key("K").replace()).await;
    rig.crash().await;
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["new"]);
    rig.advance(HOUR).await;
    let retry = only(group.all().await);
    assert_eq!((retry.message, retry.attempt), (nacked.message, 2));
}

pub async fn a_restart_spends_no_attempt(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { max_attempts: 2, ..plain() }).await;
    rig.publish_due(&["a"]).await;
    group.settle(&group.one().await, nack_for(0)).await;
    let mut delivery = group.one().await;
    for round in 0..6 {
        if round % 2 == 0 {
            rig.restart().await
        } else {
            rig.crash().await
        }
        // A store may keep the lease or end it, but then the message is ready at once.
        if group.counts().await != [0, 1, 0, 0] {
            let again = group.one().await;
            group.assert_stale(&delivery.receipt).await;
            delivery = again;
        }
        assert_eq!(delivery.attempt, 2);
    }
    group.ack(&delivery).await;
}

pub async fn an_ack_after_a_restart_counts_or_the_message_comes_again(rig: &Rig) {
    let group = rig.workers().await;
    for is_clean in [true, false] {
        rig.publish_due(&["a"]).await;
        let delivery = group.one().await;
        if is_clean {
            rig.restart().await
        } else {
            rig.crash().await
        }
        let settled = group.try_settle(&[&delivery.receipt], Settlement::Ack).await;
        assert_eq!(group.drain().await.len(), settled.stale.len());
        assert_eq!(group.counts().await, [0; 4]);
    }
}

pub async fn gaps_between_acks_are_neither_lost_nor_widened(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_all((0..300).map(|n| rig.draft(&n.to_string(), 0))).await;
    let (unacked, acked): (Vec<_>, Vec<_>) =
        group.all().await.into_iter().partition(|delivery| delivery.text().ends_with(['0', '7']));
    group.settle_all(&acked, Settlement::Ack).await;
    rig.crash().await;
    rig.advance(LEASE + BACKOFF).await;
    assert_eq!(group.drain().await, texts(&unacked));
}

pub async fn a_closed_store_is_unavailable(rig: &Rig) {
    let (store, group) = (rig.store(), rig.workers().await);
    let health = store.health().await.unwrap();
    assert!(!health.store.is_empty());
    assert_eq!((health.require(Durability::Synced), health.loss), (Ok(()), None));
    store.close().await.unwrap();
    let unavailable = ErrorKind::Unavailable;
    assert_fails(store.health().await, unavailable);
    assert_fails(store.publish(TOPIC, vec![rig.draft("a", 0)], true).await, unavailable);
    assert_fails(store.receive(TOPIC, group.name, request(1)).await, unavailable);
    assert_fails(store.cancel(TOPIC, &keys(&["K"]), false).await, unavailable);
    assert_fails(store.topic(TOPIC).await, unavailable);
    assert_fails(store.topics(&PageRequest::first(1)).await, unavailable);
    assert_fails(store.delete_topic(TOPIC).await, unavailable);
    assert_fails(store.move_clock(ClockMove::Advance { by_ms: 1 }).await, unavailable);
    assert_fails(store.due_schedules(1).await, unavailable);
    assert_fails(store.upkeep().await, unavailable);
    drop(store);
    rig.crash().await;
    assert_eq!(rig.list(everything()).await, []);
}

pub async fn a_dropped_call_is_applied_in_whole_or_not_at_all(rig: &Rig) {
    let (store, group) = (rig.store(), rig.workers().await);
    rig.publish(rig.draft("first", HOUR).key("K")).await;
    for _ in 0..50 {
        let replacement = vec![rig.draft("later", HOUR).key("K").replace()];
        tokio::select! {
            biased;
            answer = store.publish(TOPIC, replacement, false) => assert!(answer.is_ok()),
            () = std::future::ready(()) => {}
        }
        assert_eq!(rig.scheduled().await, 1);
    }
    drop(store);
    rig.restart().await;
    rig.advance(DAY).await;
    assert_eq!(group.drain().await.len(), 1);
}
