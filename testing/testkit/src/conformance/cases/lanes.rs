//! Priorities, and tenants in turn.

use std::collections::BTreeMap;

use laterq_core::*;

use super::crowds::publish_numbered;
use super::schedules::unsaved;
use crate::conformance::rig::*;

pub async fn tenants_take_turns_within_a_receive(rig: &Rig) {
    let group = rig.workers().await;
    publish_backlogs(rig, &[('a', 40), ('b', 3), ('_', 5), ('c', 4)]).await;
    let drained = group.drain().await;
    assert_eq!(drained.len(), 52);
    assert_in_turn(rig, &drained);
}

pub async fn tenants_take_turns_from_one_receive_to_the_next(rig: &Rig) {
    publish_backlogs(rig, &[('b', 20), ('a', 4), ('c', 4), ('_', 2)]).await;
    for (name, max) in [("one", 1), ("two", 2), ("three", 3)] {
        let (group, mut all) = (rig.group(name, plain()).await, Vec::new());
        while all.len() < 30 {
            let deliveries = group.receive(request(max)).await.deliveries;
            assert!(!deliveries.is_empty(), "nothing came after {all:?}");
            all.extend(texts(&deliveries));
        }
        assert_in_turn(rig, &all);
    }
}

pub async fn hundreds_of_tenants_each_get_one_before_any_gets_two(rig: &Rig) {
    let group = rig.workers().await;
    let backlogs: Vec<_> = ('一'..).take(300).map(|tenant| (tenant, 2)).collect();
    publish_backlogs(rig, &backlogs).await;
    let mut all = texts(&group.receive(request(70)).await.deliveries);
    all.extend(group.drain().await);
    assert_eq!(all.len(), 600);
    assert_in_turn(rig, &all);
}

pub async fn a_newcomer_does_not_wait_for_another_tenants_backlog(rig: &Rig) {
    let group = rig.workers().await;
    publish_backlogs(rig, &[('m', 100)]).await;
    for newcomer in ["a", "z", "_", "a"] {
        group.one().await;
        rig.publish(of_tenant(rig, newcomer, HOUR)).await;
        rig.advance(HOUR).await;
        let mut ahead = 0;
        while group.one().await.text() != newcomer {
            ahead += 1;
            assert!(ahead <= rig.shards(), "{ahead} went before {newcomer}");
        }
    }
}

pub async fn a_higher_priority_goes_first_but_never_early(rig: &Rig) {
    let group = rig.workers().await;
    let drafts = [("0", 0), ("1a", 1), ("9", 9), ("5", 5), ("1b", 1)];
    rig.publish_all(drafts.map(|(text, priority)| rig.draft(text, 0).priority(priority))).await;
    let late = rig.publish(rig.draft("late", HOUR).priority(MAX_PRIORITY)).await;
    assert_eq!(texts(&group.receive(request(1)).await.deliveries), ["9"]);
    rig.publish(rig.draft("7", 0).priority(7).tenant("other")).await;
    assert_eq!(group.drain().await, ["7", "5", "1a", "1b", "0"]);
    assert!(group.assert_idle().await.is_some_and(|at| at <= late.due_at));
    rig.publish_due(&["plain"]).await;
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["late", "plain"]);
}

pub async fn urgent_messages_do_not_upset_the_turn_of_the_others(rig: &Rig) {
    let (group, mut others) = (rig.workers().await, Vec::new());
    publish_backlogs(rig, &[('a', 5), ('b', 5), ('c', 5)]).await;
    for _ in 0..15 {
        rig.publish(of_tenant(rig, "a-urgent", 0).priority(3)).await;
        assert_eq!(group.one().await.text(), "a-urgent");
        others.push(group.one().await.text());
    }
    assert_in_turn(rig, &others);
}

pub async fn a_repeat_goes_first_in_its_own_lane(rig: &Rig) {
    let group = rig.workers().await;
    publish_tenants(rig, &["a1", "a2", "a3", "a4"]).await;
    let [a1, a2, a3] = [group.one().await, group.one().await, group.one().await];
    group.settle(&a1, nack_for(3 * HOUR)).await;
    group.settle(&a2, Settlement::Snooze { delay_ms: HOUR }).await;
    group.settle(&a3, reject()).await;
    rig.advance(4 * HOUR).await;
    group.redrive(all_dead()).await;
    rig.publish(of_tenant(rig, "a-urgent", 0).priority(1)).await;
    assert_eq!(group.drain().await, ["a-urgent", "a2", "a1", "a3", "a4"]);
}

pub async fn repeats_keep_their_priority_and_wait_their_turn(rig: &Rig) {
    let group = rig.workers().await;
    publish_backlogs(rig, &[('a', 20)]).await;
    rig.publish(of_tenant(rig, "z-urgent", 0).priority(2)).await;
    assert_eq!(group.all().await.len(), 21);
    publish_backlogs(rig, &[('b', 3)]).await;
    rig.advance(LEASE + BACKOFF).await;
    let drained = group.drain().await;
    assert_eq!((drained[0].as_str(), drained.len()), ("z-urgent", 24));
    assert_in_turn(rig, &drained[1..]);
}

pub async fn lanes_outlast_a_restart(rig: &Rig) {
    let group = rig.workers().await;
    publish_backlogs(rig, &[('a', 20), ('b', 3)]).await;
    rig.publish_all([9, 8].map(|level| rig.draft(&level.to_string(), 0).priority(level))).await;
    group.ack(&group.one().await).await;
    rig.crash().await;
    assert_eq!(group.counts().await, [24, 0, 0, 0]);
    rig.publish(rig.draft("4", 0).priority(4)).await;
    rig.restart().await;
    let drained = group.drain().await;
    assert_eq!((&drained[..2].concat()[..], drained.len()), ("84", 25));
    assert_in_turn(rig, &drained[2..]);
}

pub async fn a_busy_group_begins_to_sort_however_the_first_lane_comes(rig: &Rig) {
    for way in ["publish", "tick", "step"] {
        let (store, group) = (rig.store(), rig.workers().await);
        rig.publish_due(&["leased", "nacked", "waiting"]).await;
        let [leased, nacked] = [group.one().await, group.one().await];
        group.settle(&nacked, nack_for(0)).await;
        let urgent = vec![rig.draft("urgent", HOUR).priority(1)];
        match way {
            "publish" => _ = rig.publish_all(urgent).await,
            "tick" => assert!(store.save_schedule(unsaved("daily", None), urgent).await.unwrap()),
            _ => {
                let steps = vec![Step::Publish(urgent)];
                store.save_checkpoint(TOPIC, "bridge", Checkpoint::default(), steps).await.unwrap();
            }
        }
        rig.advance(HOUR).await;
        assert_eq!(group.drain().await, ["urgent", "nacked", "waiting"], "{way}");
        group.ack(&leased).await;
        assert_eq!(group.counts().await, [0; 4]);
        store.delete_topic(TOPIC).await.unwrap();
    }
}

pub async fn one_receive_looks_past_a_backlog_of_the_size_that_it_must_sort(rig: &Rig) {
    let group = rig.workers().await;
    publish_numbered(rig, rig.crowd().min(SORTED_AT_ONCE - 1), |draft, _| draft).await;
    rig.publish(rig.draft("urgent", 0).priority(1)).await;
    assert_eq!([group.one().await.text(), group.one().await.text()], ["urgent", "0"]);
}

pub async fn upkeep_sorts_what_a_receive_left_unsorted(rig: &Rig) {
    let (group, count) = (rig.workers().await, rig.crowd().min(3 * SORTED_AT_ONCE));
    publish_numbered(rig, count, |draft, _| draft.tenant("crowd")).await;
    rig.publish_all(["first", "second"].map(|text| rig.draft(text, 0).priority(1))).await;
    let mark = rig.wakes.mark();
    let next_at = upkeep_through(&*rig.store()).await.unwrap();
    let mut urgent = vec![group.one().await.text()];
    if urgent != ["first"] {
        assert_eq!(urgent.pop().unwrap(), "0");
        let needed_by = rig.now() + MINUTE;
        if next_at.is_none_or(|at| at > needed_by) {
            rig.wakes.expect(mark, Sleeper::Upkeep, needed_by).await;
        }
    }
    assert_eq!(group.counts().await, [count as u64 + 1, 1, 0, 0]);
    upkeep_through(&*rig.store()).await.unwrap();
    assert_eq!(group.counts().await, [count as u64 + 1, 1, 0, 0]);
    urgent.extend(texts(&group.receive(request(2 - urgent.len())).await.deliveries));
    assert_eq!(urgent, ["first", "second"]);
}

/// The text's first letter is its tenant, and `_` stands for none.
pub(super) fn of_tenant(rig: &Rig, text: &str, delay_ms: i64) -> NewMessage {
    match tenant_in(text) {
        '_' => rig.draft(text, delay_ms),
        tenant => rig.draft(text, delay_ms).tenant(&tenant.to_string()),
    }
}

pub(super) async fn publish_tenants(rig: &Rig, texts: &[&str]) -> Vec<Published> {
    rig.publish_all(texts.iter().map(|text| of_tenant(rig, text, 0))).await
}

/// One tenant's messages after another's, each numbered from `00`.
pub(super) async fn publish_backlogs(rig: &Rig, backlogs: &[(char, usize)]) {
    let texts = backlogs
        .iter()
        .flat_map(|&(tenant, count)| (0..count).map(move |number| format!("{tenant}{number:02}")));
    rig.publish_all(texts.map(|text| of_tenant(rig, &text, 0))).await;
}

/// For the texts of one priority that were all ready at once: each tenant's are in order, and a
/// tenant that still waits is never a round behind. With several shards, the shards may take turns of
/// their own, so there it is only never passed over for long.
#[track_caller]
pub(super) fn assert_in_turn(rig: &Rig, texts: &[String]) {
    let mut places = BTreeMap::<char, Vec<usize>>::new();
    for (place, text) in texts.iter().enumerate() {
        places.entry(tenant_in(text)).or_default().push(place);
    }
    for (tenant, own) in &places {
        assert!(
            own.is_sorted_by_key(|&place| &texts[place]),
            "{tenant} is out of order: {texts:?}"
        );
        for (round, &place) in own.iter().enumerate() {
            let (since, most) = match rig.shards() {
                1 => (0, round + 1),
                shards => (round.checked_sub(1).map_or(0, |last| own[last]), 2 * shards),
            };
            let went =
                |other: &Vec<usize>| other.iter().filter(|at| (since..place).contains(at)).count();
            assert!(
                places.values().all(|other| went(other) <= most),
                "{} is late: {texts:?}",
                texts[place]
            );
        }
    }
}

fn tenant_in(text: &str) -> char {
    text.chars().next().expect("a text that names its tenant")
}
