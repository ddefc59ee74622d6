//! A group's `tenant_concurrency` and `tenant_rate`.

use laterq_core::*;

use super::lanes::{of_tenant, publish_backlogs, publish_tenants};
use super::races::{spawn, take};
use super::rate::HOURLY;
use super::wakes::assert_wakes;
use crate::conformance::rig::*;

pub async fn each_tenant_holds_at_most_its_leases_in_one_group(rig: &Rig) {
    let (group, other) = (rig.group("limited", at_most(2)).await, rig.workers().await);
    publish_backlogs(rig, &[('a', 4), ('_', 3), ('b', 1)]).await;
    assert_eq!(sorted(texts(&group.all().await)), ["_00", "_01", "a00", "a01", "b00"]);
    assert_eq!(group.counts().await, [3, 5, 0, 0]);
    assert!(group.assert_idle().await.is_some_and(|at| at <= rig.now() + 1 + LEASE));
    assert_eq!(other.all().await.len(), 8);
}

pub async fn a_limit_holds_on_a_topic_without_tenants(rig: &Rig) {
    let (few, slow) = (rig.group("few", at_most(2)).await, rig.group("slow", hourly()).await);
    rig.publish_due(&["a", "b", "c"]).await;
    assert_eq!(texts(&few.all().await), ["a", "b"]);
    assert_eq!(slow.drain().await, ["a"]);
}

pub async fn a_limit_covers_all_priorities_and_holds_up_no_other_tenant(rig: &Rig) {
    for (name, settings) in [("few", at_most(1)), ("slow", hourly())] {
        let group = rig.group(name, GroupSettings { start: Start::Now, ..settings }).await;
        publish_tenants(rig, &["a-first"]).await;
        let first = group.one().await;
        let drafts = [("a-low", 1), ("a-high", 9), ("b", 0)];
        rig.publish_all(drafts.map(|(text, level)| of_tenant(rig, text, 0).priority(level))).await;
        assert_eq!(group.drain().await, ["b"], "{name}");
        group.ack(&first).await;
        rig.advance(HOUR).await;
        assert_eq!(texts(&group.all().await), ["a-high"], "{name}");
    }
}

pub async fn every_end_of_a_lease_frees_its_slot_and_wakes_a_receive(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { backoff_ms: vec![AGES], ..at_most(1) }).await;
    publish_backlogs(rig, &[('a', 7)]).await;
    for how in [Settlement::Ack, nack(), Settlement::Snooze { delay_ms: AGES }, reject()] {
        let holder = group.one().await;
        group.settle(&holder, Settlement::Extend { lease_ms: None }).await;
        assert_wakes(rig, &group, 0, group.settle(&holder, how)).await;
    }
    let holder = group.one().await;
    assert_wakes(rig, &group, 0, rig.force_cancel(ids(&[&holder.message.id]))).await;
    let holder = group.one().await;
    assert!(group.assert_idle().await.is_some_and(|at| at <= holder.lease_until));
    rig.advance(LEASE).await;
    assert_eq!(texts(&group.all().await), ["a06"]);
    group.steer(Steer::Seek(Start::Earliest)).await;
    assert_eq!(texts(&group.all().await), ["a00"]);
}

pub async fn a_repeat_needs_a_slot_too(rig: &Rig) {
    let group = rig.group("workers", at_most(1)).await;
    publish_tenants(rig, &["a-dead", "a-nacked", "a-holder", "a-last"]).await;
    group.reject_all().await;
    group.settle(&group.one().await, nack()).await;
    let mut holder = group.one().await;
    rig.advance(BACKOFF + HOUR).await;
    group.redrive(all_dead()).await;
    group.assert_idle().await;
    assert_eq!(group.counts().await, [3, 1, 0, 0]);
    for text in ["a-nacked", "a-dead", "a-last"] {
        group.ack(&holder).await;
        holder = only(group.all().await);
        assert_eq!(holder.text(), text);
    }
}

pub async fn settling_an_ended_lease_frees_no_second_slot(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { backoff_ms: vec![AGES], ..at_most(2) }).await;
    publish_backlogs(rig, &[('a', 9)]).await;
    let [acked, nacked] = exactly(group.all().await);
    rig.advance(LEASE).await;
    let [holder, _] = exactly(group.all().await);
    group.ack(&acked).await;
    group.settle(&nacked, nack()).await;
    group.assert_idle().await;
    group.ack(&holder).await;
    assert_eq!(texts(&group.all().await), ["a04"]);
}

pub async fn a_restart_neither_leaks_nor_adds_a_slot(rig: &Rig) {
    let group = rig.group("workers", at_most(2)).await;
    publish_backlogs(rig, &[('a', 6), ('b', 6)]).await;
    group.all().await;
    for is_clean in [true, false] {
        if is_clean {
            rig.restart().await
        } else {
            rig.crash().await
        }
        group.all().await;
        assert_eq!(group.tenants().await, ["a 4 2", "b 4 2"]);
    }
    rig.advance(LEASE + BACKOFF).await;
    assert_eq!(group.drain().await.len(), 12);
}

pub async fn a_new_limit_counts_the_leases_that_are_out(rig: &Rig) {
    let group = rig.workers().await;
    for tenant in ['_', 'a'] {
        publish_backlogs(rig, &[(tenant, 7)]).await;
        let held = [group.one().await, group.one().await, group.one().await];
        group.put(at_most(2)).await;
        group.ack(&held[0]).await;
        group.assert_idle().await;
        group.ack(&held[1]).await;
        assert_eq!(texts(&group.all().await), [format!("{tenant}03")]);
        assert_wakes(rig, &group, 0, group.put(at_most(3))).await;
        assert_eq!(texts(&group.all().await), [format!("{tenant}04")]);
        group.put(plain()).await;
        rig.publish(of_tenant(rig, &format!("{tenant}07"), 0)).await;
        assert_eq!(group.drain().await, [5, 6, 7].map(|number| format!("{tenant}0{number}")));
    }
}

pub async fn tenants_that_look_alike_are_apart(rig: &Rig) {
    let group = rig.group("workers", at_most(1)).await;
    let long = "t".repeat(Limits::default().tag_bytes);
    let tenants =
        ["a", "A", "a ", "a\0", "a\0b", "a:1", "\0", "-", "0", "null", "店", &long, &long[1..]];
    for _ in 0..2 {
        rig.publish_all(tenants.map(|tenant| rig.draft(tenant, 0).tenant(tenant))).await;
        rig.publish_due(&[""]).await;
    }
    let expected = sorted(tenants.iter().chain(&[""]).map(|&it| it.to_owned()).collect());
    assert_eq!(sorted(texts(&group.all().await)), expected);
    let listed = tenants.iter().chain(&["_"]).map(|tenant| format!("{tenant} 1 1"));
    assert_eq!(group.tenants().await, sorted(listed.collect()));
}

pub async fn rival_consumers_together_keep_to_the_limits(rig: &Rig) {
    let group = rig.workers().await;
    let drafts = (0..120).map(|n| of_tenant(rig, ["a", "b", "c"][n % 3], 0).key(&n.to_string()));
    rig.publish_all(drafts).await;
    for (settings, expected) in [(at_most(2), "aabbcc"), (hourly(), "abc")] {
        group.put(settings).await;
        for _ in 0..5 {
            let rivals =
                [(); 6].map(|()| spawn(rig, |store| async move { take(&*store, 2).await }));
            let mut held = Vec::new();
            for rival in rivals {
                held.extend(rival.await);
            }
            held.extend(group.all().await);
            assert_eq!(sorted(texts(&held)).concat(), expected);
            group.settle_all(&held, Settlement::Ack).await;
            rig.advance(HOUR).await;
        }
    }
}

pub async fn the_rate_paces_each_tenant_and_says_when_it_ends(rig: &Rig) {
    let group = rig.group("workers", hourly()).await;
    publish_backlogs(rig, &[('a', 3), ('_', 2), ('b', 1)]).await;
    for expected in ["_00 a00 b00", "_01 a01"] {
        assert_eq!(sorted(group.drain().await).join(" "), expected);
        assert!(group.assert_idle().await.is_some_and(|at| at <= rig.now() + HOUR));
        group.put(hourly()).await;
        rig.advance(HOUR / 2).await;
        group.assert_idle().await;
        rig.advance(HOUR / 2).await;
    }
    assert_eq!(group.drain().await, ["a02"]);
    assert_wakes(rig, &group, HOUR, publish_tenants(rig, &["a03"])).await;
    assert_wakes(rig, &group, 0, publish_tenants(rig, &["c00"])).await;
    assert_eq!(group.drain().await, ["c00"]);
    group.put(plain()).await;
    assert_eq!(group.drain().await, ["a03"]);
}

pub async fn repeats_use_the_rate_and_filtered_or_expired_messages_do_not(rig: &Rig) {
    let settings = GroupSettings { tenant_rate: Some(HOURLY), ..tagged(&["x"]) };
    let group = rig.group("workers", settings).await;
    let expired = of_tenant(rig, "a-expired", -DAY).tag("x").expires_after(HOUR);
    let drafts = [of_tenant(rig, "a-filtered", 0), expired, of_tenant(rig, "a", 0).tag("x")];
    rig.publish_all(drafts).await;
    group.settle(&group.one().await, nack_for(0)).await;
    group.assert_idle().await;
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["a"]);
}

pub async fn a_tenant_saves_up_no_burst(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { tenant_rate: Some(100.0), ..plain() }).await;
    publish_backlogs(rig, &[('a', 99)]).await;
    group.ack(&group.one().await).await;
    rig.advance(DAY).await;
    let began_at = rig.now();
    let count = group.receive(request(BATCH)).await.deliveries.len();
    assert_between(count as i64, 1, 12 + (rig.now() - began_at) / 10);
}

pub async fn all_three_limits_hold_together(rig: &Rig) {
    let limits =
        GroupSettings { rate: Some(HOURLY), tenant_rate: Some(HOURLY / 3.0), ..at_most(1) };
    let group = rig.group("workers", limits).await;
    rig.publish(of_tenant(rig, "a1", 0).priority(1)).await;
    publish_tenants(rig, &["a2", "b1", "b2"]).await;
    let mut held = Vec::new();
    for expected in ["a1", "b1", "", "a2", ""] {
        let deliveries = group.all().await;
        assert_eq!(texts(&deliveries).concat(), expected);
        held.extend(deliveries);
        if expected == "a1" {
            group.ack(&held[0]).await;
        }
        rig.advance(HOUR).await;
    }
    group.ack(&held[1]).await;
    assert_eq!(group.drain().await, ["b2"]);
}

pub(super) fn at_most(leases: u32) -> GroupSettings {
    GroupSettings { tenant_concurrency: Some(leases), ..plain() }
}

fn hourly() -> GroupSettings {
    GroupSettings { tenant_rate: Some(HOURLY), ..plain() }
}
