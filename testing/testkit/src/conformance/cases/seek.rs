//! Replaying and skipping.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn earliest_replays_for_one_group_from_attempt_one(rig: &Rig) {
    let (group, other) = (rig.workers().await, rig.group("other", plain()).await);
    rig.publish_due(&["a", "b"]).await;
    group.settle(&group.one().await, nack_for(0)).await;
    group.drain().await;
    other.drain().await;
    assert_eq!(group.steer(Steer::Seek(Start::Earliest)).await.counts.ready, 2);
    rig.crash().await;
    let [a, b] = exactly(group.all().await);
    assert_eq!([(a.text(), a.attempt), (b.text(), b.attempt)], [("a".into(), 1), ("b".into(), 1)]);
    other.assert_idle().await;
}

pub async fn now_skips_the_backlog_but_nothing_scheduled(rig: &Rig) {
    let group = rig.workers().await;
    let backlog = rig.publish(rig.draft("backlog", 0)).await;
    rig.publish(rig.draft("scheduled", HOUR)).await;
    assert_eq!(group.steer(Steer::Seek(Start::Now)).await.counts, GroupCounts::default());
    assert_eq!(group.trace(&backlog.id).await.state, DeliveryState::Done);
    rig.publish(rig.draft("late", -DAY)).await;
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["late", "scheduled"]);
}

pub async fn a_time_moves_the_group_back_or_ahead(rig: &Rig) {
    let (group, now) = (rig.workers().await, rig.now());
    rig.publish_all((1..=5).map(|n| rig.draft(&n.to_string(), 0).due(now + n * DAY))).await;
    rig.advance(3 * DAY + HOUR).await;
    for (to, expected) in [(2 * DAY, "23"), (2 * DAY + 1, "3"), (-AGES, "123"), (5 * DAY, "")] {
        let info = group.steer(Steer::Seek(Start::At(now + to))).await;
        assert_eq!(info.counts.ready, expected.len() as u64);
        assert_eq!(group.drain().await.concat(), expected);
    }
    rig.advance(2 * DAY).await;
    assert_eq!(group.counts().await, [1, 0, 0, 0]);
    assert_eq!(group.drain().await, ["5"]);
}

pub async fn leases_and_retries_are_dropped_and_dead_letters_stay(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["leased", "retrying", "dead"]).await;
    let [leased, retrying, dead] = exactly(group.all().await);
    group.settle(&retrying, nack()).await;
    group.settle(&dead, reject()).await;
    group.steer(Steer::Seek(Start::Now)).await;
    group.assert_stale(&leased.receipt).await;
    rig.advance(AGES).await;
    assert_eq!(group.counts().await, [0, 0, 0, 1]);

    group.steer(Steer::Seek(Start::Earliest)).await;
    assert_eq!(group.counts().await, [2, 0, 0, 1]);
    let replayed = group.all().await;
    assert_eq!(texts(&replayed), ["leased", "retrying"]);
    group.assert_stale(&leased.receipt).await;
    assert_eq!(group.counts().await, [0, 2, 0, 1]);
    assert_eq!(texts(&group.dead().await), ["dead"]);
}

pub async fn a_letter_redriven_under_replay_is_not_leased_twice(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a"]).await;
    group.reject_all().await;
    group.steer(Steer::Seek(Start::Earliest)).await;
    group.redrive(all_dead()).await;
    group.ack(&only(group.all().await)).await;
    assert_eq!(group.counts().await, [0; 4]);
}

pub async fn a_pause_and_the_settings_stay(rig: &Rig) {
    let group = rig.workers().await;
    group.steer(Steer::Pause).await;
    let info = group.steer(Steer::Seek(Start::Now)).await;
    assert_eq!((info.paused, info.settings), (true, plain()));
}
