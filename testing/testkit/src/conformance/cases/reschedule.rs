//! Moving scheduled messages.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn a_postponed_message_arrives_once_at_the_new_time(rig: &Rig) {
    let group = rig.workers().await;
    let id = rig.publish(rig.draft("a", HOUR).key("K")).await.id;
    let (before, due_at) = (rig.trace(&id).await.message, rig.now() + 4 * HOUR);
    let outcome = ChangeOutcome::Rescheduled;
    let change = Change { id, key: Some("K".into()), tag: None, due_at, outcome };
    let expected = ChangeReport { changed: 1, too_late: 0, messages: vec![change] };
    assert_eq!(rig.reschedule(keys(&["K"]), due_at).await, expected);
    rig.crash().await;
    rig.advance(3 * HOUR).await;
    group.assert_idle().await;
    assert_eq!(rig.scheduled().await, 1);
    rig.advance(HOUR).await;
    assert_eq!(only(group.all().await).message, Message { due_at, ..before });
}

pub async fn a_message_brought_forward_does_not_come_again(rig: &Rig) {
    let group = rig.workers().await;
    let id = rig.publish(rig.draft("a", DAY)).await.id;
    group.assert_idle().await;
    rig.reschedule(ids(&[&id]), rig.now() + HOUR).await;
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["a"]);
    rig.advance(AGES).await;
    group.assert_idle().await;
    assert_eq!(rig.trace(&id).await.state, MessageState::Due);
}

pub async fn a_past_time_joins_the_end_of_the_timeline(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish(rig.draft("moved", DAY).key("K")).await;
    rig.publish_due(&["a", "b"]).await;
    group.ack(&group.one().await).await;
    let due_at = rig.now() - DAY;
    assert_eq!(rig.reschedule(keys(&["K"]), due_at).await.changed, 1);
    let deliveries = group.all().await;
    assert_eq!(texts(&deliveries), ["b", "moved"]);
    assert_eq!(deliveries[1].message.due_at, due_at);
}

pub async fn equal_due_times_keep_publish_order(rig: &Rig) {
    let (group, due_at) = (rig.workers().await, rig.now() + DAY);
    rig.publish(rig.draft("a", 3 * HOUR).key("K")).await;
    rig.publish(rig.draft("b", 0).due(due_at)).await;
    rig.publish(rig.draft("c", 2 * HOUR).key("K")).await;
    rig.publish(rig.draft("d", HOUR).key("J")).await;
    rig.reschedule(keys(&["J", "K"]), due_at).await;
    rig.advance(DAY).await;
    assert_eq!(group.drain().await, ["a", "b", "c", "d"]);
}

pub async fn moving_to_the_same_time_or_there_and_back_loses_nothing(rig: &Rig) {
    let group = rig.workers().await;
    let Published { id, due_at, .. } = rig.publish(rig.draft("a", HOUR).key("K")).await;
    for to in [due_at, due_at + DAY, due_at, due_at] {
        assert_eq!(rig.reschedule(ids(&[&id]), to).await.changed, 1);
        rig.restart().await;
        assert_eq!(only(rig.list(with_key("K")).await).message.due_at, to);
    }
    rig.advance(AGES).await;
    assert_eq!(group.drain().await, ["a"]);
}

pub async fn due_and_cancelled_messages_do_not_move(rig: &Rig) {
    let group = rig.workers().await;
    let cancelled = rig.publish(rig.draft("", HOUR).key("K")).await;
    rig.cancel(keys(&["K"])).await;
    let due = rig.publish(rig.draft("due", 0).key("K")).await;
    for selection in [keys(&["K"]), ids(&[&cancelled.id, &due.id, "unknown"])] {
        let report = rig.reschedule(selection, rig.now() + DAY).await;
        assert_eq!((report.changed, report.too_late), (0, 1));
        let change = only(report.messages);
        assert_eq!((change.outcome, change.due_at), (ChangeOutcome::TooLate, due.due_at));
    }
    assert_eq!(group.drain().await, ["due"]);
    rig.advance(AGES).await;
    group.assert_idle().await;
}

pub async fn a_tag_narrows_what_moves(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_all(["x", "y"].map(|tag| rig.draft(tag, HOUR).key("K").tag(tag))).await;
    rig.reschedule(Selection { tag: Some("x".into()), ..keys(&["K"]) }, rig.now() + DAY).await;
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["y"]);
}

pub async fn a_moved_message_can_be_kept_and_cancelled(rig: &Rig) {
    let group = rig.workers().await;
    let id = rig.publish(rig.draft("a", HOUR).key("K")).await.id;
    let due_at = rig.now() + DAY;
    rig.reschedule(keys(&["K"]), due_at).await;
    rig.advance(2 * HOUR).await;
    let kept = rig.publish(rig.draft("b", HOUR).key("K").keep()).await;
    assert_eq!(kept, Published { id: id.clone(), due_at, outcome: PublishOutcome::Kept });
    assert_eq!(rig.cancel(ids(&[&id])).await.changed, 1);
    rig.advance(AGES).await;
    group.assert_idle().await;
}
