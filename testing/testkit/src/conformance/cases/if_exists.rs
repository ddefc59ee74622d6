//! Keeping or replacing a scheduled message with the same key and tag.

use laterq_core::PublishOutcome::*;
use laterq_core::*;

use crate::conformance::rig::*;

pub async fn add_stores_another(rig: &Rig) {
    let group = rig.workers().await;
    for text in ["a", "b"] {
        assert_eq!(rig.publish(rig.draft(text, HOUR).key("K")).await.outcome, Created);
    }
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["a", "b"]);
}

pub async fn keep_answers_with_the_one_due_first(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish(rig.draft("later", 3 * HOUR).key("K")).await;
    let first = rig.publish(rig.draft("sooner", 2 * HOUR).key("K")).await;
    rig.restart().await;
    let kept = rig.publish(rig.draft("new", HOUR).key("K").keep()).await;
    assert_eq!(kept, Published { outcome: Kept, ..first });
    rig.advance(DAY).await;
    assert_eq!(group.drain().await, ["sooner", "later"]);
}

pub async fn replace_removes_them_all_without_a_record(rig: &Rig) {
    let group = rig.workers().await;
    let old = rig.publish_all([HOUR, 5 * HOUR].map(|delay| rig.draft("old", delay).key("K"))).await;
    let draft = rig.draft("new", 3 * HOUR).key("K").replace();
    let new = rig.publish(draft.clone()).await;
    assert_eq!((new.outcome, new.due_at), (Replaced, draft.due_at));
    for old in old {
        assert!(old.id != new.id && rig.is_gone(&old.id).await);
        assert_eq!(rig.cancel(ids(&[&old.id])).await, ChangeReport::default());
    }
    assert_eq!(rig.listed_texts(with_key("K")).await, ["new"]);
    assert_eq!(rig.scheduled().await, 1);
    rig.advance(DAY).await;
    assert_eq!(group.drain().await, ["new"]);
}

pub async fn only_the_same_key_and_tag_match(rig: &Rig) {
    let drafts = [
        rig.draft("", HOUR).key("K").tag("x"),
        rig.draft("", HOUR).key("K"),
        rig.draft("", HOUR).key("K").tag("y"),
        rig.draft("", HOUR).key("Kx"),
    ];
    for (rule, outcome) in
        [(IfExists::Replace, Created), (IfExists::Keep, Kept), (IfExists::Replace, Replaced)]
    {
        for draft in &drafts {
            let published = rig.publish(NewMessage { if_exists: rule, ..draft.clone() }).await;
            assert_eq!(published.outcome, outcome, "{draft:?}");
        }
        assert_eq!(rig.scheduled().await, 4);
    }
}

pub async fn a_due_message_is_neither_kept_nor_replaced(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish(rig.draft("a", HOUR).key("K")).await;
    rig.advance(HOUR).await;
    assert_eq!(rig.publish(rig.draft("b", 0).key("K").keep()).await.outcome, Created);
    assert_eq!(rig.publish(rig.draft("c", 0).key("K").replace()).await.outcome, Created);
    assert_eq!(group.drain().await, ["a", "b", "c"]);
}

pub async fn a_cancelled_message_is_neither_kept_nor_replaced(rig: &Rig) {
    let group = rig.workers().await;
    for draft in [rig.draft("", HOUR).key("K").keep(), rig.draft("", HOUR).key("K").replace()] {
        assert_eq!(rig.publish(draft).await.outcome, Created);
        rig.cancel(keys(&["K"])).await;
    }
    assert_eq!(rig.publish(rig.draft("again", HOUR).key("K").keep()).await.outcome, Created);
    assert_eq!(rig.listed_texts(with_key("K")).await, ["", "", "again"]);
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["again"]);
}

pub async fn a_batch_sees_its_own_earlier_entries(rig: &Rig) {
    let group = rig.workers().await;
    let draft = |text| rig.draft(text, HOUR).key("K");
    let batch = [draft("a").keep(), draft("b").keep(), draft("c").replace(), draft("d").keep()];
    let [a, b, c, d] = exactly(rig.publish_all(batch).await);
    assert_eq!([a.outcome, b.outcome, c.outcome, d.outcome], [Created, Kept, Replaced, Kept]);
    assert_eq!((b.id, d.id), (a.id, c.id));
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["c"]);
}

pub async fn replacing_without_end_leaves_one(rig: &Rig) {
    let group = rig.workers().await;
    for round in 0..200 {
        let delay_ms = HOUR + round % 7 * HOUR;
        rig.publish(rig.draft(&round.to_string(), delay_ms).key("K").replace()).await;
        assert_eq!(rig.reschedule(keys(&["K"]), rig.now() + 2 * delay_ms).await.changed, 1);
    }
    assert_eq!(rig.scheduled().await, 1);
    assert_eq!(rig.forecast(DAY, 1).await, [1]);
    rig.advance(DAY).await;
    assert_eq!(group.drain().await, ["199"]);
}
