//! Very many messages at once. These cases assert on work done and on order, never on time.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn a_burst_in_one_millisecond_drains_in_order_while_others_are_served(rig: &Rig) {
    let (group, due_at) = (rig.workers().await, rig.now() + DAY);
    rig.store().put_group("other", "workers", plain()).await.unwrap();
    publish_crowd(rig, |draft, number| draft.key(&number.to_string()).due(due_at)).await;
    let crowd = rig.crowd() as u64;
    assert_eq!((rig.scheduled().await, rig.forecast(2 * DAY, 1).await), (crowd, vec![crowd]));
    assert_eq!(rig.listed_texts(with_key("777")).await, ["777"]);
    let store = rig.store();
    let first_page = store.messages(TOPIC, &everything(), &PageRequest::first(3)).await.unwrap();
    assert!(first_page.next.is_some() && "012".starts_with(&texts(&first_page.items).concat()));
    rig.set_clock(due_at).await;
    assert_eq!((rig.scheduled().await, group.counts().await), (0, [crowd, 0, 0, 0]));

    let mut next = 0;
    while next < rig.crowd() {
        next = ack_next_batch(&group, next).await;
        if next % (50 * BATCH) <= BATCH {
            store.publish("other", vec![rig.draft("urgent", 0)], false).await.unwrap();
            let received = receive_through(&*store, "other", "workers", request(9)).await.unwrap();
            assert_eq!(texts(&received.deliveries), ["urgent"]);
            assert_eq!(group.counts().await, [crowd - next as u64, 0, 0, 0]);
        }
    }
    group.assert_idle().await;
}

pub async fn a_crowd_behind_a_blocked_key_does_not_stall_other_keys(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    rig.publish(rig.draft("blocker", 0).key("hot")).await;
    group.settle(&group.one().await, nack_for(DAY)).await;
    publish_crowd(rig, |draft, _| draft.key("hot")).await;
    let crowd = rig.crowd() as u64;
    for _ in 0..2 {
        rig.publish_all([rig.draft("cold", 0).key("cold"), rig.draft("keyless", 0)]).await;
        assert_eq!(group.drain().await, ["cold", "keyless"]);
        assert_eq!(group.counts().await, [crowd, 0, 1, 0]);
        rig.restart().await;
    }
    rig.advance(DAY).await;
    let blocker = only(group.all().await);
    assert_eq!(blocker.text(), "blocker");
    group.ack(&blocker).await;
    for next in 0..500 {
        assert_eq!(ack_next_batch(&group, next).await, next + 1);
    }
    assert_eq!(group.counts().await, [crowd - 500, 0, 0, 0]);
}

pub async fn one_message_is_found_behind_a_crowd_that_does_not_count(rig: &Rig) {
    let group = rig.group("workers", tagged(&["rare"])).await;
    publish_crowd(rig, |draft, _| draft.tag("common")).await;
    rig.publish(rig.draft("needle", 0).tag("rare")).await;
    let (store, rare) = (rig.store(), MessageFilter { tag: Some("rare".into()), ..everything() });
    let listed = all_pages(BATCH, async |page| store.messages(TOPIC, &rare, page).await).await;
    assert_eq!(texts(&listed.unwrap()), ["needle"]);
    assert_eq!(group.drain().await, ["needle"]);
    assert_eq!(group.counts().await, [0; 4]);
}

pub async fn a_group_holds_a_bounded_number_of_leases(rig: &Rig) {
    let group = rig.workers().await;
    let count = rig.crowd().min(MAX_LEASES_PER_GROUP + BATCH);
    publish_numbered(rig, count, |draft, _| draft).await;
    let held = group.all().await;
    assert_eq!(held.len(), count.min(MAX_LEASES_PER_GROUP));
    group.settle_all(&held[..BATCH], Settlement::Ack).await;
    assert_eq!(held.len() + group.all().await.len(), count);
}

/// Publishes the fixture's crowd of messages, whose texts count from 0.
async fn publish_crowd(rig: &Rig, shape: impl Fn(NewMessage, usize) -> NewMessage) {
    publish_numbered(rig, rig.crowd(), shape).await;
}

pub(super) async fn publish_numbered(
    rig: &Rig,
    count: usize,
    shape: impl Fn(NewMessage, usize) -> NewMessage,
) {
    for first in (0..count).step_by(BATCH) {
        let numbers = first..count.min(first + BATCH);
        rig.publish_all(numbers.map(|n| shape(rig.draft(&n.to_string(), 0), n))).await;
    }
}

/// Acks one reply, whose texts must count on from `next`, and returns the number after them.
async fn ack_next_batch(group: &Consumer<'_>, next: usize) -> usize {
    let deliveries = group.receive(request(BATCH)).await.deliveries;
    assert!(!deliveries.is_empty(), "message {next} did not come");
    for (number, delivery) in (next..).zip(&deliveries) {
        assert_eq!((delivery.text(), delivery.attempt), (number.to_string(), 1));
    }
    group.settle_all(&deliveries, Settlement::Ack).await;
    next + deliveries.len()
}
