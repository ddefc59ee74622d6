//! Nacks, backoff and snoozes.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn the_backoff_grows_and_its_last_entry_repeats(rig: &Rig) {
    let backoff_ms = vec![2 * HOUR, 6 * HOUR];
    let group =
        rig.group("workers", GroupSettings { backoff_ms, max_attempts: 4, ..plain() }).await;
    rig.publish_due(&["a"]).await;
    for (attempt, hours) in [(1, 2), (2, 6), (3, 6)] {
        let delivery = group.one().await;
        assert_eq!(delivery.attempt, attempt);
        group.settle(&delivery, nack()).await;
        rig.advance((hours - 1) * HOUR).await;
        assert!(group.assert_idle().await.is_some_and(|at| at <= rig.now() + HOUR + 1));
        rig.advance(HOUR).await;
    }
    group.settle(&group.one().await, nack()).await;
    assert_eq!(group.counts().await, [0, 0, 0, 1]);
}

pub async fn jitter_lengthens_a_backoff_by_up_to_its_share(rig: &Rig) {
    let settings = GroupSettings { backoff_ms: vec![10 * HOUR], jitter: 0.5, ..plain() };
    let group = rig.group("workers", settings).await;
    rig.publish_due(&["a"; 100]).await;
    group.settle_all(&group.all().await, nack()).await;
    rig.advance(9 * HOUR).await;
    assert_eq!(group.counts().await, [0, 0, 100, 0]);
    rig.advance(3 * HOUR + HOUR / 2).await;
    assert_between(group.counts().await[0] as i64, 1, 99);
    rig.advance(2 * HOUR + HOUR / 2).await;
    assert_eq!(group.counts().await, [100, 0, 0, 0]);
}

pub async fn a_short_retry_overtakes_a_long_one(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["long", "short"]).await;
    let [long, short] = exactly(group.all().await);
    group.settle(&long, nack_for(40 * HOUR)).await;
    group.settle(&short, nack_for(HOUR)).await;
    rig.publish_due(&["new"]).await;
    assert_eq!(group.drain().await, ["new"]);
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["short"]);
    rig.advance(39 * HOUR).await;
    assert_eq!(group.drain().await, ["long"]);
}

pub async fn a_retry_concerns_one_group_and_is_not_scheduled(rig: &Rig) {
    let (group, other) = (rig.workers().await, rig.group("other", plain()).await);
    let published = rig.publish(rig.draft("a", 0).key("K")).await;
    group.settle(&group.one().await, nack()).await;
    assert_eq!(other.drain().await, ["a"]);
    assert_eq!((rig.scheduled().await, rig.forecast(DAY, 1).await), (0, vec![0]));
    assert_eq!(outcomes(&rig.cancel(keys(&["K"])).await), [ChangeOutcome::TooLate]);
    rig.advance(BACKOFF).await;
    other.assert_idle().await;
    assert_eq!(group.one().await.message.due_at, published.due_at);
}

pub async fn the_last_error_is_kept(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { max_attempts: 9, ..plain() }).await;
    let id = rig.publish(rig.draft("a", 0)).await.id;
    let snooze = Settlement::Snooze { delay_ms: HOUR };
    for (settlement, error) in [
        (nack_with("1"), "1"),
        (nack(), "1"),
        (snooze, "1"),
        (nack_with("2"), "2"),
        (reject(), "2"),
    ] {
        group.settle(&group.one().await, settlement).await;
        assert_eq!(group.trace(&id).await.error.as_deref(), Some(error));
        rig.advance(BACKOFF).await;
    }
}

pub async fn a_snooze_spends_no_attempt(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { max_attempts: 1, ..plain() }).await;
    rig.publish_due(&["a"]).await;
    for _ in 0..3 {
        let delivery = group.one().await;
        assert_eq!(delivery.attempt, 1);
        group.settle(&delivery, Settlement::Snooze { delay_ms: 5 * HOUR }).await;
        rig.crash().await;
        rig.advance(4 * HOUR).await;
        group.assert_idle().await;
        assert_eq!(group.counts().await, [0, 0, 1, 0]);
        rig.advance(HOUR).await;
    }
}

pub async fn a_delay_does_not_buy_another_attempt(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a"]).await;
    for _ in 0..3 {
        group.settle(&group.one().await, nack_for(0)).await;
    }
    group.assert_idle().await;
    assert_eq!(only(group.dead().await).reason, DeadReason::Attempts);
}

pub async fn fewer_allowed_attempts_lose_no_waiting_retry(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a"]).await;
    group.settle(&group.one().await, nack()).await;
    group.put(GroupSettings { max_attempts: 1, ..plain() }).await;
    rig.advance(BACKOFF).await;
    group.settle_all(&group.all().await, nack()).await;
    assert_eq!(texts(&group.dead().await), ["a"]);
}
