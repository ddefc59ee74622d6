//! Dead letters, redrive and discard.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn the_last_nack_makes_a_dead_letter(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { max_attempts: 2, ..plain() }).await;
    rig.publish_due(&["a"]).await;
    group.settle(&group.one().await, nack_for(0)).await;
    let (last, before) = (group.one().await, rig.now());
    group.settle(&last, nack_with("still broken")).await;
    let letter = only(group.dead().await);
    assert_between(letter.died_at, before, rig.now());
    assert_eq!((letter.reason, letter.attempt), (DeadReason::Attempts, 2));
    assert_eq!(letter.error.as_deref(), Some("still broken"));
    rig.crash().await;
    rig.advance(AGES).await;
    group.assert_idle().await;
    group.assert_stale(&last.receipt).await;
    assert_eq!(group.dead().await, [letter]);
}

pub async fn the_last_lease_dies_at_its_end(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { max_attempts: 1, ..plain() }).await;
    rig.publish_due(&["a"]).await;
    let Delivery { message, lease_until: died_at, .. } = group.one().await;
    rig.advance(AGES).await;
    let (reason, error) = (DeadReason::Attempts, Some(LEASE_ENDED.to_owned()));
    assert_eq!(group.dead().await, [DeadLetter { message, reason, attempt: 1, error, died_at }]);
}

pub async fn a_rejection_ends_the_attempts_for_one_group(rig: &Rig) {
    let (group, other) = (rig.workers().await, rig.group("other", plain()).await);
    rig.publish_due(&["a"]).await;
    group.reject_all().await;
    let letter = only(group.dead().await);
    assert_eq!((letter.reason, letter.attempt, letter.error), (DeadReason::Rejected, 1, None));
    assert_eq!(other.dead().await, []);
    assert_eq!(other.redrive(dead_ids(&[&letter.message.id])).await, 0);
    assert_eq!(other.drain().await, ["a"]);
}

pub async fn they_are_listed_in_timeline_order_and_filtered(rig: &Rig) {
    let group = assorted_dead_letters(rig).await;
    let (key, tag) = (Some("K".to_owned()), Some("x".to_owned()));
    let reason = Some(DeadReason::Rejected);
    for (filter, expected) in [
        (DeadFilter::default(), "abcde"),
        (DeadFilter { key: key.clone(), ..Default::default() }, "abd"),
        (DeadFilter { tag: tag.clone(), ..Default::default() }, "acd"),
        (DeadFilter { reason, ..Default::default() }, "bde"),
        (DeadFilter { key, tag, reason, ..DeadFilter::default() }, "d"),
    ] {
        assert_eq!(texts(&group.dead_where(filter.clone()).await).concat(), expected, "{filter:?}");
    }
}

pub async fn filters_choose_what_is_redriven_or_discarded(rig: &Rig) {
    let group = assorted_dead_letters(rig).await;
    let by_reason = DeadFilter { reason: Some(DeadReason::Attempts), ..Default::default() };
    assert_eq!(group.discard(DeadSelection::All(by_reason)).await, 2);
    let by_key = DeadFilter { key: Some("K".into()), ..Default::default() };
    assert_eq!(group.redrive(DeadSelection::All(by_key)).await, 2);
    assert_eq!(group.drain().await, ["b", "d"]);
    assert_eq!(texts(&group.dead().await), ["e"]);
}

pub async fn a_redrive_starts_again_at_attempt_one_for_this_group(rig: &Rig) {
    let (group, other) = (rig.workers().await, rig.group("other", plain()).await);
    let id = rig.publish(rig.draft("a", 0)).await.id;
    other.drain().await;
    for _ in 0..2 {
        for attempt in 1..=3 {
            let delivery = group.one().await;
            assert_eq!((&delivery.message.id, delivery.attempt), (&id, attempt));
            group.settle(&delivery, nack_for(0)).await;
        }
        assert_eq!(group.redrive(dead_ids(&[&id])).await, 1);
        rig.crash().await;
        assert_eq!(group.counts().await, [1, 0, 0, 0]);
        other.assert_idle().await;
    }
}

pub async fn only_dead_letters_are_counted_and_each_once(rig: &Rig) {
    let group = rig.workers().await;
    let published = rig.publish_due(&["dead", "leased", "retrying", "waiting"]).await;
    let [dead, _, retrying] = [group.one().await, group.one().await, group.one().await];
    group.settle(&dead, reject()).await;
    group.settle(&retrying, nack()).await;
    let mut all_ids: Vec<_> = published.iter().map(|message| message.id.as_str()).collect();
    all_ids.extend(["unknown", &dead.message.id]);
    assert_eq!(group.redrive(dead_ids(&all_ids)).await, 1);
    assert_eq!(group.discard(dead_ids(&all_ids)).await, 0);
    assert_eq!(group.counts().await, [2, 1, 1, 0]);
}

pub async fn a_redrive_can_be_spread(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a"; 100]).await;
    group.reject_all().await;
    assert_eq!(group.resolve(all_dead(), DeadAction::Redrive { spread_ms: DAY }).await, 100);
    rig.advance(DAY / 2).await;
    let [ready, _, retrying, _] = group.counts().await;
    assert_eq!(ready + retrying, 100);
    assert_between(ready as i64, 1, 99);
    rig.advance(DAY / 2).await;
    assert_eq!(group.drain().await.len(), 100);
}

pub async fn a_discard_is_final(rig: &Rig) {
    let group = rig.workers().await;
    let [a, _, _] = exactly(rig.publish_due(&["a", "b", "c"]).await);
    group.reject_all().await;
    assert_eq!(group.discard(dead_ids(&[&a.id])).await, 1);
    rig.crash().await;
    assert_eq!(texts(&group.dead().await), ["b", "c"]);
    assert_eq!(group.discard(all_dead()).await, 2);
    rig.restart().await;
    assert_eq!(group.redrive(all_dead()).await, 0);
    assert_eq!(group.trace(&a.id).await.state, DeliveryState::Done);
    group.assert_idle().await;
}

/// `a` to `e`, which died in reverse order.
async fn assorted_dead_letters(rig: &Rig) -> Consumer<'_> {
    let group = rig.group("workers", GroupSettings { max_attempts: 1, ..plain() }).await;
    let rows =
        [("a", "K", "x"), ("b", "K", "y"), ("c", "J", "x"), ("d", "K", "x"), ("e", "J", "y")];
    rig.publish_all(rows.map(|(text, key, tag)| rig.draft(text, 0).key(key).tag(tag))).await;
    let settlements = [nack(), reject(), nack(), reject(), reject()];
    for (delivery, settlement) in group.all().await.iter().zip(settlements).rev() {
        group.settle(delivery, settlement).await;
    }
    group
}
