//! A repeated `dedup_id` stores nothing.

use laterq_core::PublishOutcome::*;
use laterq_core::*;

use crate::conformance::rig::*;

pub async fn a_repeat_gets_the_first_answer(rig: &Rig) {
    let group = rig.workers().await;
    let batch = [rig.draft("a", HOUR).dedup("D"), rig.draft("b", 2 * HOUR).dedup("D")];
    let [first, second] = exactly(rig.publish_all(batch).await);
    assert_eq!(first.outcome, Created);
    assert_eq!(second, Published { outcome: Duplicate, ..first });
    rig.crash().await;
    assert_eq!(rig.publish(rig.draft("c", 0).dedup("D")).await, second);
    rig.advance(DAY).await;
    assert_eq!(group.drain().await, ["a"]);
}

pub async fn key_tag_id_and_topic_must_all_match(rig: &Rig) {
    let draft = || rig.draft("", HOUR);
    let drafts = [
        draft().dedup("ab"),
        draft().dedup("b").key("a"),
        draft().dedup("b").tag("a"),
        draft().dedup("b").key("a").tag("a"),
        draft().dedup("b").key("aa"),
        draft().dedup("ab").key("a"),
        draft().dedup("b"),
    ];
    for outcome in [Created, Duplicate] {
        for draft in &drafts {
            assert_eq!(rig.publish(draft.clone()).await.outcome, outcome, "{draft:?}");
        }
    }
    let elsewhere = rig.store().publish("other", vec![drafts[0].clone()], true).await.unwrap();
    assert_eq!(only(elsewhere).outcome, Created);
}

pub async fn it_holds_whatever_became_of_the_message(rig: &Rig) {
    let group = rig.workers().await;
    rig.set_retention(HOUR).await;
    let fates = ["finished", "cancelled", "forced", "replaced", "moved"];
    let drafts = || fates.map(|fate| rig.draft(fate, HOUR).key(fate).dedup("D"));
    let first = rig.publish_all(drafts()).await;
    rig.cancel(keys(&["cancelled"])).await;
    rig.publish(rig.draft("far", AGES).key("replaced").replace()).await;
    rig.reschedule(keys(&["moved"]), rig.now() + AGES).await;
    rig.advance(HOUR).await;
    rig.force_cancel(keys(&["forced"])).await;
    assert_eq!(group.drain().await, ["finished"]);
    for _ in 0..3 {
        upkeep_through(&*rig.store()).await.unwrap();
        rig.advance(2 * HOUR).await;
    }
    rig.restart().await;
    let expected = first.into_iter().map(|first| Published { outcome: Duplicate, ..first });
    assert_eq!(rig.publish_all(drafts()).await, expected.collect::<Vec<_>>());
}

pub async fn the_window_counts_from_the_first_publish(rig: &Rig) {
    let draft = || rig.draft("", AGES).dedup("D");
    let first = rig.publish(draft()).await;
    rig.advance(DEDUP_WINDOW - HOUR).await;
    assert_eq!(rig.publish(draft()).await.outcome, Duplicate);
    rig.advance(HOUR).await;
    let second = rig.publish(draft()).await;
    assert!(second.outcome == Created && second.id != first.id);
    assert_eq!(rig.publish(draft()).await, Published { outcome: Duplicate, ..second });
}

pub async fn it_is_checked_before_if_exists(rig: &Rig) {
    rig.publish(rig.draft("first", HOUR).key("K").replace().dedup("1")).await;
    rig.publish(rig.draft("second", HOUR).key("K").replace().dedup("2")).await;
    let retry = rig.publish(rig.draft("first", HOUR).key("K").replace().dedup("1")).await;
    assert_eq!(retry.outcome, Duplicate);
    assert_eq!(rig.listed_texts(everything()).await, ["second"]);
}

pub async fn a_kept_answer_is_remembered_too(rig: &Rig) {
    let old = rig.publish(rig.draft("old", HOUR).key("K")).await;
    let draft = rig.draft("new", 2 * HOUR).key("K").keep().dedup("D");
    assert_eq!(rig.publish(draft.clone()).await.outcome, Kept);
    rig.crash().await;
    rig.cancel(keys(&["K"])).await;
    assert_eq!(rig.publish(draft).await, Published { outcome: Duplicate, ..old });
    assert_eq!(rig.scheduled().await, 0);
}
