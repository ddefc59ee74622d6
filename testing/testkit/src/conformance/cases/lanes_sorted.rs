//! A message that waits in its lane is like any other that is ready.

use laterq_core::*;

use super::crowds::publish_numbered;
use super::lanes::{assert_in_turn, of_tenant, publish_backlogs, publish_tenants};
use super::lanes_limits::at_most;
use super::retention::let_time_pass;
use crate::conformance::rig::*;

pub async fn it_is_counted_as_ready_and_traced_as_waiting(rig: &Rig) {
    let group = rig.workers().await;
    let [a, _] = exactly(publish_tenants(rig, &["a", "b"]).await);
    sort(rig, &group).await;
    publish_tenants(rig, &["c-unsorted"]).await;
    assert_eq!(group.counts().await, [3, 0, 0, 0]);
    let trace = group.trace(&a.id).await;
    assert_eq!((trace.state, trace.attempt, trace.outcome), (DeliveryState::Waiting, None, None));
    assert_eq!(rig.trace(&a.id).await.events, []);
    assert_eq!(outcomes(&rig.cancel(ids(&[&a.id])).await), [ChangeOutcome::TooLate]);
    assert!(group.all().await.iter().all(|delivery| delivery.attempt == 1));
    assert_eq!(group.counts().await, [0, 3, 0, 0]);
}

pub async fn lag_is_the_age_of_the_oldest_in_any_lane(rig: &Rig) {
    let group = rig.workers().await;
    let drafts = [("m", 1, 1), ("a", 3, 0), ("z", 4, 2)];
    let drafts =
        drafts.map(|(text, hours, level)| of_tenant(rig, text, hours * HOUR).priority(level));
    rig.publish_all(drafts).await;
    rig.advance(6 * HOUR).await;
    for hours in [5, 5, 3] {
        assert_between(group.info().await.counts.lag_ms, hours * HOUR, (hours + 1) * HOUR - 1);
        group.ack(&group.one().await).await;
    }
    assert_eq!(group.info().await.counts, GroupCounts::default());
}

pub async fn the_tenants_split_ready_and_leased(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { ordered: true, ..at_most(2) }).await;
    assert_eq!(group.tenants().await, [""; 0]);
    rig.publish_due(&["_1", "_2", "_3"]).await;
    assert_eq!(group.tenants().await, ["_ 3 0"]);
    publish_tenants(rig, &["a1", "a2", "a3", "d-dead", "r-retrying", "x-done"]).await;
    rig.publish_all(["k1", "k2"].map(|text| of_tenant(rig, text, 0).key("K").priority(4))).await;
    rig.publish(of_tenant(rig, "s-scheduled", HOUR)).await;
    assert_eq!(group.tenants().await, ["_ 3 0", "a 3 0", "d 1 0", "k 2 0", "r 1 0", "x 1 0"]);
    for delivery in group.all().await {
        match &*delivery.text() {
            "d-dead" => group.settle(&delivery, reject()).await,
            "r-retrying" => group.settle(&delivery, nack()).await,
            "x-done" => group.ack(&delivery).await,
            _ => {}
        }
    }
    rig.publish(of_tenant(rig, "a-unsorted", 0).priority(1)).await;
    assert_eq!(group.tenants().await, ["_ 1 2", "a 2 2", "k 1 1"]);
    rig.advance(BACKOFF).await;
    assert_eq!(group.tenants().await, ["_ 1 2", "a 2 2", "k 1 1", "r 1 0", "s 1 0"]);
    rig.advance(LEASE).await;
    assert_eq!(group.tenants().await, ["_ 3 0", "a 4 0", "k 2 0", "r 1 0", "s 1 0"]);
    assert_eq!(group.counts().await, [11, 0, 0, 1]);
}

pub async fn the_tenants_of_a_group_that_does_not_sort_are_one(rig: &Rig) {
    let (store, group, page) = (rig.store(), rig.workers().await, PageRequest::first(9));
    rig.publish_due(&["a", "b", "c"]).await;
    group.one().await;
    assert_eq!(group.tenants().await, ["_ 2 1"]);
    assert_not_found(store.tenants(TOPIC, "missing", &page).await);
    assert_not_found(store.tenants("missing", group.name, &page).await);
    let unreadable = PageRequest { cursor: Some("nonsense".into()), ..page };
    assert_fails(store.tenants(TOPIC, group.name, &unreadable).await, ErrorKind::InvalidRequest);
}

pub async fn new_tags_skip_what_is_sorted_and_bring_back_nothing(rig: &Rig) {
    let group =
        rig.group("workers", GroupSettings { tenant_concurrency: Some(1), ..tagged(&["x"]) }).await;
    let publish = async |text: &str| rig.publish(of_tenant(rig, text, 0).tag(&text[2..3])).await;
    publish("a-x-holder").await;
    let holder = group.one().await;
    let sorted = publish("a-x-sorted").await;
    publish("a-y-sorted").await;
    group.assert_idle().await;
    publish("a-x-unsorted").await;
    publish("a-y-unsorted").await;
    // None of these sorts.
    group.receive(request(0)).await;
    group.tenants().await;
    group.steer(Steer::Pause).await;
    group.assert_idle().await;
    group.put(tagged(&["y"])).await;
    group.steer(Steer::Resume).await;
    group.ack(&holder).await;
    assert_eq!(group.drain().await, ["a-y-unsorted"]);
    assert_eq!(group.trace(&sorted.id).await.outcome, Some(Outcome::Skipped));
    assert_eq!(group.counts().await, [0; 4]);
}

pub async fn new_tags_skip_first_attempts_only_and_free_their_keys(rig: &Rig) {
    for tenant in [None, Some("T")] {
        let ordered = |tags| GroupSettings { ordered: true, start: Start::Now, ..tagged(tags) };
        let group = rig.group("workers", ordered(&["x", "y"])).await;
        let publish = async |text: &str| {
            let mut draft = rig.draft(text, 0).key("K").tag(&text[..1]);
            draft.content.tenant = tenant.map(Into::into);
            rig.publish(draft).await;
        };
        publish("x-redriven").await;
        group.reject_all().await;
        for text in ["x-retried", "x-1", "x-2", "y"] {
            publish(text).await;
        }
        let retried = only(group.all().await);
        group.redrive(all_dead()).await;
        group.put(ordered(&["y"])).await;
        group.settle(&retried, nack_for(0)).await;
        assert_eq!(group.drain().await, ["x-retried", "x-redriven", "y"], "{tenant:?}");
        assert_eq!(group.counts().await, [0; 4]);
        group.delete().await;
    }
}

pub async fn new_tags_skip_a_whole_backlog(rig: &Rig) {
    let (group, count) = (rig.workers().await, rig.crowd().min(600));
    publish_numbered(rig, count, |draft, n| draft.tenant(&(n % 3).to_string()).tag("x")).await;
    rig.publish(of_tenant(rig, "1-wanted", 0).tag("y")).await;
    sort(rig, &group).await;
    group.put(tagged(&["y"])).await;
    assert_eq!(group.drain().await, ["1-wanted"]);
    assert_eq!((group.counts().await, group.tenants().await.len()), ([0; 4], 0));
}

pub async fn a_seek_empties_the_lanes_and_a_replay_fills_them_once(rig: &Rig) {
    let group = rig.workers().await;
    publish_backlogs(rig, &[('a', 6), ('b', 2)]).await;
    sort(rig, &group).await;
    assert_eq!(group.steer(Steer::Seek(Start::Now)).await.counts, GroupCounts::default());
    assert_eq!(group.tenants().await, [""; 0]);
    group.assert_idle().await;
    for _ in 0..2 {
        assert_eq!(group.steer(Steer::Seek(Start::Earliest)).await.counts.ready, 9);
        assert_eq!(group.one().await.text(), "urgent");
    }
    let drained = group.drain().await;
    assert_eq!(drained.len(), 8);
    assert_in_turn(rig, &drained);
}

pub async fn a_deleted_group_or_topic_leaves_no_lane_and_no_slot(rig: &Rig) {
    for deletes_topic in [false, true] {
        let group = rig.group("workers", GroupSettings { start: Start::Now, ..at_most(1) }).await;
        publish_backlogs(rig, &[('a', 3)]).await;
        group.one().await;
        if deletes_topic {
            rig.store().delete_topic(TOPIC).await.unwrap()
        } else {
            group.delete().await
        }
        group.put(GroupSettings { start: Start::Now, ..at_most(1) }).await;
        assert_eq!(group.tenants().await, [""; 0]);
        publish_tenants(rig, &["a-new"]).await;
        assert_eq!(group.drain().await, ["a-new"]);
    }
}

pub async fn force_takes_it_out_of_its_lane(rig: &Rig) {
    let group = rig.workers().await;
    let published = publish_tenants(rig, &["a1", "a2", "a3", "a4", "b1"]).await;
    sort(rig, &group).await;
    let removed = [0, 2, 4].map(|index| &*published[index].id);
    assert_eq!(rig.force_cancel(ids(&removed)).await.too_late, 3);
    assert_eq!(group.tenants().await, ["a 2 0"]);
    rig.crash().await;
    assert_eq!(group.counts().await, [2, 0, 0, 0]);
    assert_eq!(group.drain().await, ["a2", "a4"]);
}

pub async fn it_outlasts_the_retention_and_goes_once_finished(rig: &Rig) {
    let group = rig.workers().await;
    rig.set_retention(2 * HOUR).await;
    let id = rig.publish(of_tenant(rig, "a", 0).key("K")).await.id;
    let urgent = sort(rig, &group).await;
    let_time_pass(rig, 5 * HOUR).await;
    assert_eq!([rig.is_gone(&id).await, rig.is_gone(&urgent).await], [false, true]);
    assert_eq!(rig.listed_texts(with_key("K")).await, ["a"]);
    assert_eq!(group.drain().await, ["a"]);
    let_time_pass(rig, HOUR).await;
    assert!(!rig.is_gone(&id).await);
    let_time_pass(rig, 3 * HOUR).await;
    assert!(rig.is_gone(&id).await);
}

pub async fn expiry_is_checked_at_the_hand_out(rig: &Rig) {
    let group = rig.workers().await;
    let drafts = [("a-expired", HOUR), ("a-fresh", DAY), ("b-expired", HOUR)];
    rig.publish_all(drafts.map(|(text, ms)| of_tenant(rig, text, 0).expires_after(ms))).await;
    sort(rig, &group).await;
    rig.advance(2 * HOUR).await;
    assert_eq!(group.drain().await, ["a-fresh"]);
    let letters = group.dead().await;
    assert_eq!(texts(&letters), ["a-expired", "b-expired"]);
    assert!(letters.iter().all(|it| (it.reason, it.attempt) == (DeadReason::Expired, 0)));
    assert_eq!(group.counts().await, [0, 0, 0, 2]);
}

pub async fn one_that_does_not_fit_keeps_its_place_and_takes_no_slot(rig: &Rig) {
    let group = rig.group("workers", at_most(1)).await;
    let large = "a".repeat(20_000);
    rig.publish_all([of_tenant(rig, "a-small", 0), of_tenant(rig, &large, 0).priority(1)]).await;
    let refused = group.receive(Receive { room: 1_000, ..request(100) }).await;
    assert_eq!((refused.deliveries.len(), group.counts().await), (0, [2, 0, 0, 0]));
    let room = refused.needs_room.expect("the room that it needs");
    let delivery = only(group.receive(Receive { room, ..request(100) }).await.deliveries);
    assert_eq!((delivery.text().len(), delivery.attempt), (large.len(), 1));
}

pub async fn it_stays_ready_when_the_clock_is_put_back(rig: &Rig) {
    let group = rig.workers().await;
    rig.advance(30 * DAY).await;
    publish_tenants(rig, &["a1", "a2"]).await;
    sort(rig, &group).await;
    rig.put_clock_back(30 * DAY).await;
    rig.publish_all([of_tenant(rig, "a3", 0), of_tenant(rig, "a4", HOUR).priority(1)]).await;
    assert_eq!(group.drain().await, ["a1", "a2", "a3"]);
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["a4"]);
}

/// Has the group sort all that is due, by way of an urgent message. Returns that one's id.
pub(super) async fn sort(rig: &Rig, group: &Consumer<'_>) -> String {
    let id = rig.publish(rig.draft("urgent", 0).priority(MAX_PRIORITY)).await.id;
    let delivery = group.one().await;
    assert_eq!(delivery.message.id, id);
    group.ack(&delivery).await;
    id
}
