//! A group's `timeout`.

use laterq_core::*;

use crate::conformance::rig::*;

const TIMEOUT: i64 = 15 * HOUR;
const EXTEND: Settlement = Settlement::Extend { lease_ms: None };

pub async fn it_shortens_a_longer_lease(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { timeout_ms: Some(HOUR), ..plain() }).await;
    rig.publish_due(&["a", "b", "c"]).await;
    for (lease_ms, expected_ms) in [(None, HOUR), (Some(DAY), HOUR), (Some(HOUR / 2), HOUR / 2)] {
        let before = rig.now();
        let delivery = only(group.receive(Receive { lease_ms, ..request(1) }).await.deliveries);
        assert_between(delivery.lease_until - expected_ms, before - MINUTE, rig.now() + MINUTE);
    }
    rig.advance(HOUR).await;
    assert_eq!(group.counts().await, [0, 0, 3, 0]);
}

pub async fn no_extension_goes_beyond_it_and_each_attempt_has_its_own(rig: &Rig) {
    let group = limited(rig).await;
    let id = rig.publish(rig.draft("a", 0)).await.id;
    for attempt in [1, 2] {
        let delivery = group.one().await;
        assert_eq!(delivery.attempt, attempt);
        for _ in 0..2 {
            rig.advance(7 * HOUR).await;
            group.settle(&delivery, EXTEND).await;
        }
        assert_eq!(group.counts().await, [0, 1, 0, 0]);
        rig.advance(HOUR + MINUTE).await;
        let trace = group.trace(&id).await;
        assert_eq!((trace.state, trace.error), (DeliveryState::Retrying, Some(LEASE_ENDED.into())));
        rig.advance(BACKOFF).await;
    }
}

pub async fn past_it_a_receipt_is_stale_only_for_an_extension(rig: &Rig) {
    let group = limited(rig).await;
    rig.publish_due(&["a", "b"]).await;
    let [a, b] = exactly(group.all().await);
    rig.advance(LEASE + HOUR).await;
    group.settle(&a, EXTEND).await;
    assert_eq!(group.counts().await, [0, 1, 1, 0]);
    rig.advance(TIMEOUT - LEASE).await;
    let settled = group.try_settle(&[&a.receipt, &b.receipt], EXTEND).await;
    assert_eq!(settled, Settled { done: 0, stale: vec![a.receipt.clone(), b.receipt.clone()] });
    assert_eq!(group.counts().await, [1, 0, 1, 0]);
    group.settle_all(&[a, b], Settlement::Ack).await;
    assert_eq!(group.counts().await, [0; 4]);
}

pub async fn a_restart_grants_no_more_time(rig: &Rig) {
    let group = limited(rig).await;
    rig.publish_due(&["a"]).await;
    let delivery = group.one().await;
    rig.advance(9 * HOUR).await;
    group.settle(&delivery, EXTEND).await;
    rig.restart().await;
    group.try_settle(&[&delivery.receipt], EXTEND).await;
    rig.advance(TIMEOUT - 8 * HOUR).await;
    assert_eq!(group.info().await.counts.leased, 0);
    assert_eq!(group.try_settle(&[&delivery.receipt], EXTEND).await.done, 0);
}

async fn limited(rig: &Rig) -> Consumer<'_> {
    rig.group("workers", GroupSettings { timeout_ms: Some(TIMEOUT), ..plain() }).await
}
