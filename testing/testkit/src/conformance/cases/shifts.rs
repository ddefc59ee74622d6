//! Moving messages from their own due times, and each only once.

use laterq_core::*;

use super::crowds::publish_numbered;
use super::wakes::assert_wakes;
use crate::conformance::rig::*;

pub async fn each_message_moves_from_its_own_due_time(rig: &Rig) {
    let group = rig.workers().await;
    let drafts =
        [("a", 2), ("b", 4), ("c", 6)].map(|(text, hours)| rig.draft(text, hours * HOUR).key("K"));
    let published = rig.publish_all(drafts).await;
    rig.publish(rig.draft("other", 6 * HOUR)).await;
    for (by_ms, total_ms) in [(DAY, DAY), (0, DAY), (3 * HOUR - DAY, 3 * HOUR)] {
        let report = shift(rig, keys(&["K"]), by_ms, None).await;
        let reported: Vec<_> = report.messages.iter().map(|it| (&it.id, it.due_at)).collect();
        let expected: Vec<_> = published.iter().map(|it| (&it.id, it.due_at + total_ms)).collect();
        assert_eq!((report.changed, reported), (3, expected));
    }
    rig.crash().await;
    assert_eq!(rig.trace(&published[1].id).await.message.due_at, published[1].due_at + 3 * HOUR);
    assert_eq!(rig.forecast(4 * HOUR, 3).await, [0, 3, 1]);
    rig.advance(8 * HOUR).await;
    assert_eq!(group.drain().await, ["a", "other", "b"]);
}

pub async fn what_is_shifted_into_the_past_joins_the_end_in_its_order(rig: &Rig) {
    let group = rig.workers().await;
    let drafts =
        [("b", 3), ("a", 2), ("c", 30)].map(|(text, hours)| rig.draft(text, hours * HOUR).key("K"));
    let [_, a, _] = exactly(rig.publish_all(drafts).await);
    rig.publish(rig.draft("due", 0).key("K")).await;
    let report = shift(rig, keys(&["K"]), -DAY, None).await;
    assert_eq!((report.changed, report.too_late, rig.scheduled().await), (3, 1, 1));
    assert_eq!(rig.trace(&a.id).await.message.due_at, a.due_at - DAY);
    assert_eq!(group.drain().await, ["due", "a", "b"]);
    assert_wakes(rig, &group, 2 * HOUR, shift(rig, keys(&["K"]), -4 * HOUR, None)).await;
}

pub async fn no_shift_goes_before_the_earliest_due_time(rig: &Rig) {
    let group = rig.workers().await;
    let id = rig.publish(rig.draft("a", HOUR)).await.id;
    assert_eq!(
        only(shift(rig, ids(&[&id]), -CENTURY_MS, None).await.messages).due_at,
        EARLIEST_DUE_AT
    );
    assert_eq!(group.one().await.message.due_at, EARLIEST_DUE_AT);
}

pub async fn a_mark_moves_a_message_once(rig: &Rig) {
    let first = rig.publish(rig.draft("first", HOUR).key("K")).await;
    for mark in [0, u32::MAX] {
        assert_eq!(shift(rig, keys(&["K"]), HOUR, Some(mark)).await.changed, 1);
        rig.crash().await;
        for selection in [keys(&["K"]), ids(&[&first.id])] {
            assert_eq!(shift(rig, selection, HOUR, Some(mark)).await, ChangeReport::default());
        }
    }
    let Traced { message, events, .. } = rig.trace(&first.id).await;
    assert_eq!((message.due_at, events.len()), (first.due_at + 2 * HOUR, 2));
    let second = rig.publish(rig.draft("second", HOUR).key("K")).await;
    assert_eq!(only(shift(rig, keys(&["K"]), HOUR, Some(u32::MAX)).await.messages).id, second.id);
    assert_eq!(rig.cancel(keys(&["K"])).await.changed, 2);
}

pub async fn only_the_latest_mark_counts(rig: &Rig) {
    rig.publish(rig.draft("a", HOUR).key("K")).await;
    for mark in [Some(1), Some(2), Some(1), None, None, Some(2)] {
        assert_eq!(shift(rig, keys(&["K"]), HOUR, mark).await.changed, 1, "{mark:?}");
    }
}

pub async fn a_mark_outlasts_reschedules_without_one(rig: &Rig) {
    let (count, due_at) = (rig.crowd().min(2_700), rig.now() + DAY);
    publish_numbered(rig, count, |draft, n| draft.key("crowd").due(due_at + n as i64)).await;
    rig.publish(rig.draft("", DAY).key("alone")).await;
    let all = || keys(&["alone", "crowd"]);
    for mark in [Some(1), None] {
        assert_eq!(shift(rig, all(), HOUR, mark).await.changed, count as u64 + 1);
    }
    assert_eq!(shift(rig, all(), HOUR, Some(1)).await, ChangeReport::default());
}

pub async fn what_a_mark_made_due_is_not_reported_as_too_late(rig: &Rig) {
    rig.publish(rig.draft("a", HOUR).key("K")).await;
    let action = ChangeAction::Reschedule { to: NewDue::At(rig.now() - HOUR), mark: Some(5) };
    assert_eq!(rig.change(keys(&["K"]), action, None).await.changed, 1);
    assert_eq!(rig.change(keys(&["K"]), action, None).await, ChangeReport::default());
    assert_eq!(shift(rig, keys(&["K"]), HOUR, Some(6)).await.too_late, 1);
}

pub async fn a_crowded_key_moves_once_without_a_mark(rig: &Rig) {
    let (count, due_at) = (rig.crowd().min(2_700), rig.now() + DAY);
    publish_numbered(rig, count, |draft, n| draft.key("K").due(due_at + n as i64)).await;
    // Each lands among those that are yet to move, or beyond them.
    assert_eq!(shift(rig, keys(&["K"]), 700, None).await.changed, count as u64);
    let store = rig.store();
    let listed = all_pages(BATCH, async |page| store.messages(TOPIC, &everything(), page).await);
    let times: Vec<_> = listed.await.unwrap().iter().map(|it| it.message.due_at - due_at).collect();
    assert_eq!(times, (700..).take(count).collect::<Vec<_>>());
}

async fn shift(rig: &Rig, selection: Selection, by_ms: i64, mark: Option<u32>) -> ChangeReport {
    rig.change(selection, ChangeAction::Reschedule { to: NewDue::Shift(by_ms), mark }, None).await
}
