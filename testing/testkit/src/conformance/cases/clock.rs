//! The test clock, and clocks that jump ahead and are put back.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn the_test_clock_moves_and_its_offset_survives(rig: &Rig) {
    let start = rig.now();
    let advanced = rig.store().move_clock(ClockMove::Advance { by_ms: DAY }).await.unwrap();
    assert_between(advanced.millis(), start + DAY, rig.now());
    for target in [start + AGES, start - AGES] {
        let set = rig.store().move_clock(ClockMove::Set(target)).await.unwrap();
        assert_between(set.millis(), target, target + HOUR);
        rig.crash().await;
        assert_between(rig.now(), set.millis(), target + HOUR);
        rig.restart().await;
        assert_between(rig.now(), set.millis(), target + HOUR);
    }
}

pub async fn without_a_test_clock_time_cannot_be_moved(rig: &Rig) {
    let fixture = rig.fresh_fixture();
    let store = fixture.open(false).await;
    let before = store.now().millis();
    for change in [ClockMove::Advance { by_ms: DAY }, ClockMove::Set(before + DAY)] {
        assert_fails(store.move_clock(change).await, ErrorKind::Forbidden);
    }
    assert!(store.now().millis() < before + HOUR);
    store.close().await.unwrap();
}

pub async fn new_messages_are_on_time_after_a_jump(rig: &Rig) {
    let group = rig.workers().await;
    jump_ahead(rig, &group, 30 * DAY).await;
    rig.put_clock_back(30 * DAY).await;
    let drafts = [("d", 40 * DAY), ("c", 3 * HOUR), ("b1", HOUR), ("b2", HOUR), ("a", 0)];
    let published = rig.publish_all(drafts.map(|(text, delay_ms)| rig.draft(text, delay_ms))).await;
    assert_eq!(rig.listed_texts(in_state(MessageState::Scheduled)).await, ["b1", "b2", "c", "d"]);
    assert_eq!((rig.scheduled().await, rig.forecast(2 * HOUR, 2).await), (4, vec![2, 1]));
    assert_eq!(group.counts().await, [1, 0, 0, 0]);
    assert_eq!(group.drain().await, ["a"]);
    assert!(group.assert_idle().await.is_some_and(|at| at <= published[2].due_at));
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["b1", "b2"]);
    rig.crash().await;
    group.assert_idle().await;
    rig.advance(AGES).await;
    assert_eq!(group.drain().await, ["c", "d"]);
}

pub async fn a_message_once_due_stays_due(rig: &Rig) {
    let group = rig.workers().await;
    let drafts = ["acked", "waiting"].map(|text| rig.draft(text, DAY).key("K"));
    let [_, waiting] = exactly(rig.publish_all(drafts).await);
    rig.advance(30 * DAY).await;
    group.ack(&group.one().await).await;
    rig.put_clock_back(30 * DAY).await;
    rig.restart().await;
    assert_eq!(rig.trace(&waiting.id).await.state, MessageState::Due);
    assert_eq!((rig.scheduled().await, rig.forecast(AGES, 1).await), (0, vec![0]));
    assert_eq!(rig.cancel(keys(&["K"])).await.too_late, 2);
    assert_eq!(group.drain().await, ["waiting"]);
    rig.advance(AGES).await;
    group.assert_idle().await;
}

pub async fn what_was_handed_out_cannot_be_cancelled_after_a_crash(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish(rig.draft("a", DAY).key("K")).await;
    rig.advance(30 * DAY).await;
    group.one().await;
    rig.put_clock_back(30 * DAY).await;
    rig.crash().await;
    assert_eq!(outcomes(&rig.cancel(keys(&["K"])).await), [ChangeOutcome::TooLate]);
}

pub async fn messages_published_after_a_jump_belong_to_the_producer(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish(rig.draft("from afar", 50 * DAY).key("from afar")).await;
    jump_ahead(rig, &group, 30 * DAY).await;
    rig.put_clock_back(30 * DAY).await;
    let fates = ["cancelled", "kept", "replaced", "postponed", "moved afar"];
    let published = rig.publish_all(fates.map(|key| rig.draft(key, HOUR).key(key))).await;
    rig.restart().await;
    assert_eq!(rig.cancel(keys(&["cancelled"])).await.changed, 1);
    assert_eq!(rig.publish(rig.draft("", HOUR).key("kept").keep()).await.id, published[1].id);
    rig.publish(rig.draft("replacement", 2 * HOUR).key("replaced").replace()).await;
    for (key, delay_ms) in [("postponed", DAY), ("moved afar", 40 * DAY), ("from afar", 3 * HOUR)] {
        assert_eq!(rig.reschedule(keys(&[key]), rig.now() + delay_ms).await.changed, 1);
    }
    group.assert_idle().await;
    rig.advance(4 * HOUR).await;
    assert_eq!(group.drain().await, ["kept", "replacement", "from afar"]);
    assert_eq!(rig.trace(&published[0].id).await.state, MessageState::Cancelled);
    assert_eq!(rig.cancel(ids(&[&published[1].id])).await.too_late, 1);
    rig.advance(AGES).await;
    assert_eq!(group.drain().await, ["postponed", "moved afar"]);
}

pub async fn jumps_within_jumps_keep_each_message_on_time(rig: &Rig) {
    let (group, start) = (rig.workers().await, rig.now());
    jump_ahead(rig, &group, 30 * DAY).await;
    rig.set_clock(start).await;
    rig.publish_all([rig.draft("day 5", 5 * DAY), rig.draft("day 20", 20 * DAY)]).await;
    rig.set_clock(start + 10 * DAY).await;
    assert_eq!(group.counts().await, [1, 0, 0, 0]);
    rig.set_clock(start).await;
    rig.publish_all([rig.draft("day 7", 7 * DAY), rig.draft("day 1", DAY)]).await;
    rig.restart().await;
    assert_eq!(group.drain().await, ["day 5"]);
    for day in [1, 7, 20] {
        rig.set_clock(start + day * DAY - HOUR).await;
        group.assert_idle().await;
        rig.advance(2 * HOUR).await;
        assert_eq!(group.drain().await, [format!("day {day}")]);
    }
    group.steer(Steer::Seek(Start::Earliest)).await;
    assert_eq!(group.drain().await, ["marker", "day 5", "day 1", "day 7", "day 20"]);
}

pub async fn leases_retries_and_new_groups_work_after_a_jump(rig: &Rig) {
    let group = rig.workers().await;
    jump_ahead(rig, &group, 30 * DAY).await;
    rig.put_clock_back(30 * DAY).await;
    rig.publish(rig.draft("a", HOUR).expires_after(2 * DAY)).await;
    let newcomer = rig.group("newcomer", starting(Start::Now)).await;
    rig.advance(HOUR).await;
    assert_eq!(newcomer.drain().await, ["a"]);
    group.settle(&group.one().await, nack()).await;
    group.assert_idle().await;
    rig.advance(BACKOFF).await;
    assert!(group.one().await.lease_until <= rig.now() + 1 + LEASE);
    group.assert_idle().await;
    rig.advance(LEASE + BACKOFF).await;
    assert_eq!(group.one().await.attempt, 3);
}

pub async fn waits_that_began_during_a_jump_start_again(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    rig.publish_due(&["snoozed before"]).await;
    group.settle(&group.one().await, Settlement::Snooze { delay_ms: 40 * DAY }).await;
    rig.advance(30 * DAY).await;
    rig.publish_all(["nacked", "blocked"].map(|text| rig.draft(text, 0).key("K"))).await;
    rig.publish_due(&["leased"]).await;
    let [nacked, _] = exactly(group.all().await);
    group.settle(&nacked, nack()).await;
    rig.put_clock_back(30 * DAY).await;
    assert!(group.assert_idle().await.is_some_and(|at| at <= rig.now() + BACKOFF + 1));
    assert_eq!(group.counts().await, [1, 1, 2, 0]);
    rig.advance(BACKOFF + 1).await;
    assert_eq!(group.drain().await, ["nacked", "blocked"]);
    rig.advance(LEASE).await;
    assert_eq!(group.drain().await, ["leased"]);
    rig.advance(39 * DAY).await;
    group.assert_idle().await;
    rig.advance(DAY).await;
    assert_eq!(group.drain().await, ["snoozed before"]);
}

pub async fn a_retry_from_a_jump_starts_again_after_a_restart_too(rig: &Rig) {
    let group = rig.workers().await;
    rig.advance(30 * DAY).await;
    rig.publish_due(&["a"]).await;
    group.settle(&group.one().await, nack()).await;
    rig.put_clock_back(30 * DAY).await;
    rig.crash().await;
    group.assert_idle().await;
    rig.advance(BACKOFF + 1).await;
    assert_eq!(group.drain().await, ["a"]);
}

pub async fn lag_grows_after_a_jump(rig: &Rig) {
    let group = rig.workers().await;
    jump_ahead(rig, &group, 30 * DAY).await;
    rig.put_clock_back(30 * DAY).await;
    rig.publish_all([rig.draft("late", -DAY), rig.draft("delayed", HOUR)]).await;
    rig.advance(5 * HOUR).await;
    for hours in [5, 4] {
        assert_between(group.info().await.counts.lag_ms, hours * HOUR, (hours + 1) * HOUR - 1);
        group.ack(&group.one().await).await;
    }
}

pub async fn dedup_holds_and_ends_after_a_jump(rig: &Rig) {
    jump_ahead(rig, &rig.workers().await, 30 * DAY).await;
    rig.put_clock_back(30 * DAY).await;
    let publish = async || rig.publish(rig.draft("", AGES).dedup("D")).await.outcome;
    assert_eq!(publish().await, PublishOutcome::Created);
    rig.restart().await;
    assert_eq!(publish().await, PublishOutcome::Duplicate);
    rig.advance(DEDUP_WINDOW).await;
    assert_eq!(publish().await, PublishOutcome::Created);
}

/// Jumps, and takes the group to the far side of the jump with a message called `marker`.
async fn jump_ahead(rig: &Rig, group: &Consumer<'_>, by_ms: i64) {
    rig.advance(by_ms).await;
    rig.publish_due(&["marker"]).await;
    assert_eq!(group.drain().await, ["marker"]);
}
