//! Messages that must not arrive late.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn expiry_counts_from_the_due_time(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish(rig.draft("delayed", 3 * HOUR).expires_after(HOUR)).await;
    rig.publish(rig.draft("moved", HOUR).key("K").expires_after(HOUR)).await;
    rig.reschedule(keys(&["K"]), rig.now() + 3 * HOUR).await;
    rig.publish(rig.draft("published too late", -2 * HOUR).expires_after(HOUR)).await;
    group.assert_idle().await;
    rig.advance(3 * HOUR).await;
    assert_eq!(group.drain().await, ["delayed", "moved"]);
    assert_eq!(texts(&group.dead().await), ["published too late"]);
}

pub async fn an_expired_message_dies_instead_of_going_out(rig: &Rig) {
    let (slow, prompt) = (rig.workers().await, rig.group("prompt", plain()).await);
    rig.publish_all([rig.draft("a", 0).expires_after(HOUR), rig.draft("b", 0)]).await;
    assert_eq!(prompt.drain().await, ["a", "b"]);
    rig.advance(2 * HOUR).await;
    assert_eq!(slow.one().await.text(), "b");
    let letter = only(slow.dead().await);
    assert_between(letter.died_at, letter.message.due_at + HOUR, rig.now());
    assert_eq!((letter.reason, letter.attempt, letter.error), (DeadReason::Expired, 0, None));
    assert_eq!(prompt.dead().await, []);
}

pub async fn it_is_checked_before_a_repeat_too(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish(rig.draft("a", 0).expires_after(HOUR)).await;
    group.settle(&group.one().await, nack_with("busy")).await;
    rig.advance(BACKOFF).await;
    group.assert_idle().await;
    let letter = only(group.dead().await);
    assert_eq!((letter.reason, letter.attempt), (DeadReason::Expired, 1));
    assert_eq!(letter.error.as_deref(), Some("busy"));
}

pub async fn it_never_cuts_a_lease_short(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish(rig.draft("a", 0).expires_after(HOUR)).await;
    let delivery = group.one().await;
    assert!(delivery.lease_until >= delivery.message.due_at + LEASE);
    rig.advance(2 * HOUR).await;
    group.assert_idle().await;
    group.settle(&delivery, Settlement::Extend { lease_ms: None }).await;
    group.ack(&delivery).await;
    assert_eq!(group.counts().await, [0; 4]);
}

pub async fn a_message_with_another_tag_does_not_die_in_a_group(rig: &Rig) {
    let group = rig.group("workers", tagged(&["x"])).await;
    rig.publish(rig.draft("a", -DAY).tag("y").expires_after(HOUR)).await;
    group.assert_idle().await;
    assert_eq!(group.counts().await, [0; 4]);
}

pub async fn expired_letters_are_redriven_only_by_id_or_reason(rig: &Rig) {
    let group = rig.workers().await;
    let drafts = ["a", "b"].map(|text| rig.draft(text, -DAY).expires_after(HOUR));
    let [a, _] = exactly(rig.publish_all(drafts).await);
    group.assert_idle().await;
    assert_eq!(group.redrive(all_dead()).await, 0);
    assert_eq!(group.redrive(dead_ids(&[&a.id])).await, 1);
    assert_eq!(group.drain().await, ["a"]);
    let expired = DeadFilter { reason: Some(DeadReason::Expired), ..Default::default() };
    assert_eq!(group.redrive(DeadSelection::All(expired)).await, 1);
    assert_eq!(group.drain().await, ["b"]);
}

pub async fn a_redriven_expired_message_no_longer_expires(rig: &Rig) {
    let (group, other) = (rig.workers().await, rig.group("other", plain()).await);
    let id = rig.publish(rig.draft("a", -DAY).expires_after(HOUR)).await.id;
    group.assert_idle().await;
    group.redrive(dead_ids(&[&id])).await;
    for attempt in 1..=3 {
        rig.crash().await;
        let delivery = group.one().await;
        assert_eq!(delivery.attempt, attempt);
        group.settle(&delivery, nack_for(0)).await;
    }
    assert_eq!(group.redrive(all_dead()).await, 1);
    assert_eq!(group.drain().await, ["a"]);
    other.assert_idle().await;
    assert_eq!(other.discard(all_dead()).await, 1);
}

pub async fn a_letter_that_died_otherwise_still_expires(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish(rig.draft("a", 0).expires_after(HOUR)).await;
    group.reject_all().await;
    rig.advance(2 * HOUR).await;
    assert_eq!(group.redrive(all_dead()).await, 1);
    group.assert_idle().await;
    assert_eq!(only(group.dead().await).reason, DeadReason::Expired);
}
