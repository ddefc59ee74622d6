//! Whoever sleeps until a `next_at` is woken when that is no longer early enough.

use laterq_core::*;

use super::schedules::{saved, unsaved};
use crate::conformance::rig::*;

pub async fn an_earlier_message_wakes_a_receive(rig: &Rig) {
    let group = rig.workers().await;
    assert_wakes(rig, &group, 6 * DAY, rig.publish(rig.draft("long", 6 * DAY).key("K"))).await;
    assert_wakes(rig, &group, DAY, rig.publish(rig.draft("short", DAY))).await;
    assert_wakes(rig, &group, HOUR, rig.reschedule(keys(&["K"]), rig.now() + HOUR)).await;
    assert_wakes(rig, &group, 0, rig.publish(rig.draft("late", -DAY))).await;
    group.drain().await;
    let store = rig.store();
    let tick = store.save_schedule(unsaved("daily", None), vec![rig.draft("tick", 0)]);
    assert_wakes(rig, &group, 0, async { assert!(tick.await.unwrap()) }).await;
}

pub async fn a_sooner_repeat_wakes_a_receive(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a", "b", "c", "d"]).await;
    let [a, b, c, d] = exactly(group.all().await);
    let shorten = Settlement::Extend { lease_ms: Some(5 * HOUR) };
    assert_wakes(rig, &group, 5 * HOUR + BACKOFF, group.settle(&a, shorten)).await;
    assert_wakes(rig, &group, BACKOFF, group.settle(&b, nack())).await;
    assert_wakes(rig, &group, HOUR, group.settle(&c, Settlement::Snooze { delay_ms: HOUR })).await;
    group.settle(&d, reject()).await;
    assert_wakes(rig, &group, 0, group.redrive(all_dead())).await;
}

pub async fn a_freed_key_wakes_a_receive(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    rig.publish_all((0..4).map(|_| rig.draft("", 0).key("K"))).await;
    for settlement in [Settlement::Ack, reject()] {
        let holder = group.one().await;
        assert_wakes(rig, &group, 0, group.settle(&holder, settlement)).await;
    }
    let holder = group.one().await;
    assert_wakes(rig, &group, 0, rig.force_cancel(ids(&[&holder.message.id]))).await;
}

pub async fn steering_and_the_clock_wake_a_receive(rig: &Rig) {
    let group = rig.workers().await;
    group.steer(Steer::Pause).await;
    rig.publish_all([rig.draft("a", 0), rig.draft("b", DAY)]).await;
    assert_wakes(rig, &group, 0, group.steer(Steer::Resume)).await;
    group.drain().await;
    assert_wakes(rig, &group, 0, group.steer(Steer::Seek(Start::Earliest))).await;

    let mark = rig.wakes.mark();
    rig.advance(DAY).await;
    rig.wakes.expect(mark, Sleeper::Settings { topic: "any", group: "any" }, Millis::MIN).await;
}

pub async fn a_put_or_a_deletion_tells_of_new_settings(rig: &Rig) {
    let (store, sleeper) = (rig.store(), Sleeper::Settings { topic: TOPIC, group: "workers" });
    for step in ["create", "put", "delete group", "create", "delete topic"] {
        let mark = rig.wakes.mark();
        match step {
            "delete group" => store.delete_group(TOPIC, "workers").await.unwrap(),
            "delete topic" => store.delete_topic(TOPIC).await.unwrap(),
            _ => _ = rig.workers().await,
        }
        rig.wakes.expect(mark, sleeper, Millis::MIN).await;
    }
}

pub async fn an_earlier_schedule_wakes_the_engine(rig: &Rig) {
    let mut schedule = unsaved("daily", None);
    for next_at in [rig.now() + DAY, rig.now() + HOUR] {
        let mark = rig.wakes.mark();
        rig.store().due_schedules(1).await.unwrap();
        schedule = saved(rig, StoredSchedule { next_at: Some(next_at), ..schedule }).await;
        rig.wakes.expect(mark, Sleeper::Schedules, next_at).await;
    }
}

pub async fn a_finished_message_brings_upkeep_back(rig: &Rig) {
    let group = rig.workers().await;
    rig.set_retention(HOUR).await;
    rig.publish_due(&["a"]).await;
    let (delivery, mark) = (group.one().await, rig.wakes.mark());
    let next_at = upkeep_through(&*rig.store()).await.unwrap();
    group.ack(&delivery).await;
    let needed_by = rig.now() + 2 * HOUR;
    if next_at.is_none_or(|at| at > needed_by) {
        rig.wakes.expect(mark, Sleeper::Upkeep, needed_by).await;
    }
    let next_at = upkeep_through(&*rig.store()).await.unwrap();
    assert!(next_at.is_some_and(|at| at <= needed_by), "{next_at:?}");
}

/// Asserts that a receive which slept through `change` would ask again `within_ms` of it.
pub(super) async fn assert_wakes(
    rig: &Rig,
    group: &Consumer<'_>,
    within_ms: i64,
    change: impl Future,
) {
    let mark = rig.wakes.mark();
    let next_at = group.assert_idle().await;
    change.await;
    let by = rig.now() + 1 + within_ms;
    if next_at.is_none_or(|at| at > by) {
        rig.wakes.expect(mark, Sleeper::Receive { topic: TOPIC, group: group.name }, by).await;
    }
}
