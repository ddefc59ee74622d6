//! What is kept, for how long, and that the rest goes.

use laterq_core::*;

use crate::conformance::rig::*;

const RETENTION: i64 = 4 * HOUR;

pub async fn a_finished_message_stays_for_the_retention_and_then_goes(rig: &Rig) {
    let group = rig.workers().await;
    rig.set_retention(RETENTION).await;
    let id = rig.publish(rig.draft("a", 0).key("K")).await.id;
    let_time_pass(rig, 3 * RETENTION).await;
    assert_eq!(group.drain().await, ["a"]);
    let_time_pass(rig, RETENTION - HOUR).await;
    assert!(!rig.is_gone(&id).await);
    let_time_pass(rig, RETENTION).await;
    assert!(rig.is_gone(&id).await);
    rig.restart().await;
    assert_eq!([rig.list(everything()).await, rig.list(with_key("K")).await], [[], []]);
    assert_eq!(rig.cancel(keys(&["K"])).await, ChangeReport::default());
    assert_eq!(group.steer(Steer::Seek(Start::Earliest)).await.counts.ready, 0);
    group.assert_idle().await;
}

pub async fn a_delay_longer_than_the_retention_is_delivered(rig: &Rig) {
    let group = rig.workers().await;
    rig.set_retention(RETENTION).await;
    rig.publish_all([rig.draft("a", 3 * RETENTION), rig.draft("b", 0)]).await;
    assert_eq!(group.drain().await, ["b"]);
    let_time_pass(rig, 3 * RETENTION).await;
    assert_eq!(group.drain().await, ["a"]);
}

pub async fn nothing_goes_while_the_topic_has_no_group(rig: &Rig) {
    rig.set_retention(RETENTION).await;
    rig.publish_due(&["a"]).await;
    let_time_pass(rig, 3 * RETENTION).await;
    let group = rig.workers().await;
    assert_eq!(group.drain().await, ["a"]);
    let_time_pass(rig, HOUR).await;
    group.delete().await;
    let_time_pass(rig, 3 * RETENTION).await;
    assert_eq!(rig.workers().await.drain().await, ["a"]);
}

pub async fn the_slowest_group_holds_a_message_until_it_is_deleted(rig: &Rig) {
    let (group, slow) = (rig.workers().await, rig.group("slow", plain()).await);
    rig.set_retention(RETENTION).await;
    let id = rig.publish(rig.draft("a", 0)).await.id;
    group.drain().await;
    let_time_pass(rig, 3 * RETENTION).await;
    assert!(!rig.is_gone(&id).await);
    slow.delete().await;
    let_time_pass(rig, 2 * RETENTION).await;
    assert!(rig.is_gone(&id).await);
}

pub async fn a_new_group_or_a_seek_holds_what_was_about_to_go(rig: &Rig) {
    let group = rig.workers().await;
    rig.set_retention(RETENTION).await;
    rig.publish_due(&["a"]).await;
    group.drain().await;
    let_time_pass(rig, RETENTION - HOUR).await;
    group.steer(Steer::Seek(Start::Earliest)).await;
    let_time_pass(rig, 3 * RETENTION).await;
    assert_eq!(group.drain().await, ["a"]);
    let_time_pass(rig, RETENTION - HOUR).await;
    let newcomer = rig.group("newcomer", plain()).await;
    let_time_pass(rig, 3 * RETENTION).await;
    assert_eq!(newcomer.drain().await, ["a"]);
}

pub async fn unfinished_messages_and_dead_letters_outlast_the_retention(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { lease_ms: AGES, ..ordered() }).await;
    rig.set_retention(RETENTION).await;
    let rows = [("retrying", "R"), ("blocked", "R"), ("dead", "D"), ("done", "X"), ("leased", "L")];
    let published = rig.publish_all(rows.map(|(text, key)| rig.draft(text, 0).key(key))).await;
    let [retrying, dead, done, leased] = exactly(group.all().await);
    group.settle(&retrying, nack_for(AGES / 2)).await;
    group.settle(&dead, reject()).await;
    group.ack(&done).await;
    let_time_pass(rig, 3 * RETENTION).await;
    group.settle(&leased, nack_for(0)).await;
    rig.restart().await;
    for index in [0, 1, 2, 4] {
        assert!(!rig.is_gone(&published[index].id).await, "{:?}", rows[index]);
    }
    assert_eq!(rig.listed_texts(with_key("R")).await, ["retrying", "blocked"]);
    assert_eq!(texts(&group.dead().await), ["dead"]);
    group.redrive(all_dead()).await;
    rig.advance(AGES / 2).await;
    let mut drained = group.drain().await;
    drained.sort();
    assert_eq!(drained, ["blocked", "dead", "leased", "retrying"]);
}

pub async fn the_retention_of_a_retried_message_counts_from_its_ack(rig: &Rig) {
    let group = rig.workers().await;
    rig.set_retention(RETENTION).await;
    let id = rig.publish(rig.draft("a", 0).key("K")).await.id;
    group.settle(&group.one().await, nack_for(3 * RETENTION)).await;
    let_time_pass(rig, 3 * RETENTION).await;
    assert_eq!(group.drain().await, ["a"]);
    let_time_pass(rig, RETENTION - HOUR).await;
    assert!(!rig.is_gone(&id).await);
    let_time_pass(rig, RETENTION).await;
    assert!(rig.is_gone(&id).await);
}

pub async fn a_dead_letter_pins_no_other_message_and_goes_once_discarded(rig: &Rig) {
    let group = rig.workers().await;
    rig.set_retention(RETENTION).await;
    let [dead, done] = exactly(rig.publish_due(&["dead", "done"]).await);
    group.settle(&group.one().await, reject()).await;
    group.drain().await;
    let_time_pass(rig, 2 * RETENTION).await;
    assert_eq!([rig.is_gone(&dead.id).await, rig.is_gone(&done.id).await], [false, true]);
    group.discard(all_dead()).await;
    let_time_pass(rig, 2 * RETENTION).await;
    assert!(rig.is_gone(&dead.id).await);
}

pub async fn a_cancelled_record_stays_for_the_retention_and_then_goes(rig: &Rig) {
    rig.set_retention(RETENTION).await;
    let drafts = [3 * RETENTION + HOUR, AGES].map(|delay_ms| rig.draft("", delay_ms).key("K"));
    rig.publish_all(drafts).await;
    let_time_pass(rig, 3 * RETENTION).await;
    assert_eq!(rig.cancel(keys(&["K"])).await.changed, 2);
    let_time_pass(rig, RETENTION - HOUR).await;
    assert_eq!(rig.list(with_key("K")).await.len(), 2);
    let_time_pass(rig, RETENTION).await;
    assert_eq!(rig.list(with_key("K")).await, []);
    assert_eq!(rig.cancel(keys(&["K"])).await, ChangeReport::default());
}

pub async fn a_changed_retention_applies_to_what_is_finished_already(rig: &Rig) {
    let group = rig.workers().await;
    rig.set_retention(RETENTION).await;
    let id = rig.publish(rig.draft("a", 0)).await.id;
    group.drain().await;
    let_time_pass(rig, HOUR).await;
    rig.set_retention(3 * RETENTION).await;
    let_time_pass(rig, 2 * RETENTION).await;
    assert!(!rig.is_gone(&id).await);
    rig.set_retention(0).await;
    let_time_pass(rig, 2 * HOUR).await;
    assert!(rig.is_gone(&id).await);
}

/// Lets time pass with upkeep running, as the engine would.
pub(super) async fn let_time_pass(rig: &Rig, time_ms: i64) {
    for _ in 0..time_ms / HOUR {
        upkeep_through(&*rig.store()).await.unwrap();
        rig.advance(HOUR).await;
    }
    upkeep_through(&*rig.store()).await.unwrap();
}
