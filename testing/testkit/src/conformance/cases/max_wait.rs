//! A debounce that fires even though it is touched for ever.

use laterq_core::*;

use crate::conformance::rig::*;

const WAIT: i64 = 10 * HOUR;

pub async fn a_chain_of_replacements_fires_and_the_next_starts_afresh(rig: &Rig) {
    let group = rig.workers().await;
    for _ in 0..2 {
        let first = touch(rig, "first");
        assert_eq!(rig.publish(first.clone()).await.due_at, first.due_at);
        for text in ["second", "third", "last"] {
            rig.advance(3 * HOUR).await;
            let draft = touch(rig, text);
            let Published { id, due_at, outcome } = rig.publish(draft.clone()).await;
            assert_eq!(outcome, PublishOutcome::Replaced);
            assert_eq!(due_at, draft.due_at.min(first.created_at + WAIT));
            assert_eq!(rig.trace(&id).await.message.due_at, due_at);
        }
        rig.crash().await;
        group.assert_idle().await;
        rig.advance(HOUR).await;
        assert_eq!(group.drain().await, ["last"]);
    }
}

pub async fn it_caps_a_first_message_and_may_make_one_due_at_once(rig: &Rig) {
    let (group, first) = (rig.workers().await, touch(rig, "first").due(rig.now() + AGES));
    assert_eq!(rig.publish(first.clone()).await.due_at, first.created_at + WAIT);
    rig.advance(3 * HOUR).await;
    let due_at = rig.publish(touch(rig, "impatient").max_wait(HOUR)).await.due_at;
    assert_eq!((due_at, rig.scheduled().await), (first.created_at + HOUR, 0));
    assert_eq!(group.drain().await, ["impatient"]);
}

pub async fn the_earliest_twin_begins_the_chain_however_it_came(rig: &Rig) {
    rig.publish(rig.draft("another tag", AGES).key("K").tag("x")).await;
    rig.advance(HOUR).await;
    let first = rig.draft("first", AGES).key("K");
    rig.publish(first.clone()).await;
    rig.advance(HOUR).await;
    rig.publish(rig.draft("due sooner", DAY).key("K")).await;
    rig.publish(rig.draft("without a max_wait", DAY).key("K").replace()).await;
    rig.reschedule(keys(&["K"]), rig.now() + 2 * DAY).await;
    rig.restart().await;
    let late = touch(rig, "late").due(rig.now() + AGES);
    for answer in rig.publish_all([late.clone(), late]).await {
        assert_eq!(answer.due_at, first.created_at + WAIT);
    }
}

pub async fn a_cancel_breaks_the_chain(rig: &Rig) {
    rig.publish(touch(rig, "first").due(rig.now() + AGES)).await;
    rig.advance(8 * HOUR).await;
    rig.cancel(keys(&["K"])).await;
    let fresh = touch(rig, "fresh");
    assert_eq!(rig.publish(fresh.clone()).await.due_at, fresh.due_at);
}

pub async fn a_duplicate_gets_the_capped_time(rig: &Rig) {
    let draft = touch(rig, "a").due(rig.now() + AGES).dedup("D");
    let [first, repeat] = [rig.publish(draft.clone()).await, rig.publish(draft.clone()).await];
    assert_eq!(first.due_at, draft.created_at + WAIT);
    assert_eq!(repeat, Published { outcome: PublishOutcome::Duplicate, ..first });
}

fn touch(rig: &Rig, text: &str) -> NewMessage {
    rig.draft(text, 5 * HOUR).key("K").replace().max_wait(WAIT)
}
