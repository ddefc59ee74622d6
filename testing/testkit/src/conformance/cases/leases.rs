//! Leases, receipts and acks.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn a_lease_lasts_as_the_group_or_the_request_says(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a", "b"]).await;
    for (lease_ms, expected_ms) in [(None, LEASE), (Some(HOUR), HOUR)] {
        let earliest = rig.store().now().after(expected_ms);
        let delivery = only(group.receive(Receive { lease_ms, ..request(1) }).await.deliveries);
        assert_between(delivery.lease_until, earliest, rig.store().now().after(expected_ms));
        assert!(delivery.attempt == 1 && delivery.lease_until > rig.now());
    }
    assert!(group.assert_idle().await.is_some_and(|at| at <= rig.now() + HOUR + 1));
}

pub async fn an_ack_finishes_a_message_in_any_order(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a", "b", "c", "d", "e"]).await;
    let [a, _, c, _, e] = exactly(group.all().await);
    group.settle_all(&[e, a, c.clone()], Settlement::Ack).await;
    group.assert_stale(&c.receipt).await;
    assert_eq!(group.counts().await, [0, 2, 0, 0]);
    rig.advance(AGES).await;
    assert_eq!(group.drain().await, ["b", "d"]);
}

pub async fn an_ended_lease_is_a_nack_at_its_end(rig: &Rig) {
    let group = rig.workers().await;
    let id = rig.publish(rig.draft("a", 0)).await.id;
    let first = group.one().await;
    rig.set_clock(first.lease_until + BACKOFF / 2).await;
    assert_eq!(group.counts().await, [0, 0, 1, 0]);
    let trace = group.trace(&id).await;
    assert_eq!((trace.state, trace.attempt), (DeliveryState::Retrying, Some(1)));
    assert_eq!(trace.error.as_deref(), Some(LEASE_ENDED));
    assert!(group.assert_idle().await.is_some_and(|at| at <= first.lease_until + BACKOFF));
    rig.set_clock(first.lease_until + BACKOFF).await;
    let second = group.one().await;
    assert!(second.attempt == 2 && second.receipt != first.receipt);
}

pub async fn every_call_sees_that_a_lease_has_ended(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { max_attempts: 1, ..plain() }).await;
    for observer in 0..6 {
        rig.publish_due(&["a"]).await;
        let delivery = group.one().await;
        rig.advance(LEASE + HOUR).await;
        match observer {
            0 => assert_eq!(group.trace(&delivery.message.id).await.state, DeliveryState::Dead),
            1 => assert_eq!(only(rig.store().topic(TOPIC).await.unwrap().groups).counts.dead, 2),
            2 => group.assert_stale(&delivery.receipt).await,
            3 => assert_eq!(group.steer(Steer::Seek(Start::Now)).await.counts.dead, 4),
            4 => assert_eq!(group.dead().await.len(), 5),
            _ => assert_eq!(group.discard(all_dead()).await, 6),
        }
    }
}

pub async fn a_late_ack_counts_until_the_next_delivery(rig: &Rig) {
    let group = rig.workers().await;
    for late_ms in [HOUR, BACKOFF + HOUR] {
        rig.publish_due(&["a"]).await;
        let delivery = group.one().await;
        rig.advance(LEASE + late_ms).await;
        assert_eq!(group.counts().await[1], 0);
        group.ack(&delivery).await;
        assert_eq!(group.counts().await, [0; 4]);
    }
    rig.advance(AGES).await;
    group.assert_idle().await;
}

pub async fn a_late_nack_snooze_or_extend_counts_and_spends_no_second_attempt(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["nacked", "snoozed", "extended"]).await;
    let [nacked, snoozed, extended] = exactly(group.all().await);
    rig.advance(LEASE + BACKOFF + HOUR).await;
    assert_eq!(group.counts().await, [3, 0, 0, 0]);
    group.settle(&nacked, nack_for(HOUR)).await;
    group.settle(&snoozed, Settlement::Snooze { delay_ms: 2 * HOUR }).await;
    group.settle(&extended, Settlement::Extend { lease_ms: None }).await;
    assert_eq!(group.counts().await, [0, 1, 2, 0]);
    rig.advance(3 * HOUR).await;
    let [nacked, snoozed] = exactly(group.all().await);
    assert_eq!((nacked.attempt, snoozed.attempt), (2, 1));
    group.ack(&extended).await;
}

pub async fn the_next_delivery_makes_a_receipt_stale(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a"]).await;
    let first = group.one().await;
    rig.advance(LEASE + BACKOFF).await;
    let second = group.one().await;
    group.assert_stale(&first.receipt).await;
    assert_eq!(group.counts().await, [0, 1, 0, 0]);
    group.ack(&second).await;
}

pub async fn a_settled_receipt_stays_stale_when_the_attempt_repeats(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a"]).await;
    let snoozed = group.one().await;
    group.settle(&snoozed, Settlement::Snooze { delay_ms: 0 }).await;
    group.assert_stale(&snoozed.receipt).await;
    let rejected = group.one().await;
    group.assert_stale(&snoozed.receipt).await;
    group.settle(&rejected, reject()).await;
    group.redrive(all_dead()).await;
    group.assert_stale(&rejected.receipt).await;
    let nacked = group.one().await;
    group.assert_stale(&rejected.receipt).await;
    group.settle(&nacked, nack()).await;
    group.assert_stale(&nacked.receipt).await;
    assert_eq!(group.counts().await, [0, 0, 1, 0]);
}

pub async fn stale_receipts_are_reported_in_request_order(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a", "b"]).await;
    let [a, b] = exactly(group.all().await);
    let (a, b, id) = (a.receipt.as_str(), b.receipt.as_str(), a.message.id.as_str());
    let settled = group.try_settle(&["订单", b, "", id, b, a, &a[1..]], Settlement::Ack).await;
    assert_eq!(settled.done, 2);
    assert_eq!(settled.stale, ["订单", "", id, b, &a[1..]]);
}

pub async fn a_receipt_is_good_only_in_its_own_group_and_topic(rig: &Rig) {
    let store = rig.store();
    let (group, other) = (rig.workers().await, rig.group("other", plain()).await);
    store.put_group("twin", group.name, plain()).await.unwrap();
    let draft = rig.draft("a", HOUR);
    store.publish("twin", vec![draft.clone()], false).await.unwrap();
    rig.publish(draft).await;
    rig.advance(HOUR).await;
    let twin = receive_through(&*store, "twin", group.name, request(1)).await.unwrap();
    let own = group.one().await;
    group.assert_stale(&other.one().await.receipt).await;
    group.assert_stale(&only(twin.deliveries).receipt).await;
    group.ack(&own).await;
    assert_eq!(other.counts().await, [0, 1, 0, 0]);
}

pub async fn extend_counts_from_now_and_keeps_the_receipt(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a"]).await;
    let delivery = group.one().await;
    for _ in 0..3 {
        rig.advance(LEASE - HOUR).await;
        assert_eq!(group.counts().await, [0, 1, 0, 0]);
        group.settle(&delivery, Settlement::Extend { lease_ms: None }).await;
    }
    group.settle(&delivery, Settlement::Extend { lease_ms: Some(HOUR) }).await;
    rig.advance(HOUR).await;
    assert_eq!(group.counts().await, [0, 0, 1, 0]);
    rig.advance(BACKOFF).await;
    assert_eq!(group.one().await.attempt, 2);
}
