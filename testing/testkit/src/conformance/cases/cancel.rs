//! Cancelling, with and without force.

use laterq_core::ChangeOutcome::*;
use laterq_core::*;

use crate::conformance::rig::*;

pub async fn a_cancelled_message_leaves_a_record_and_never_arrives(rig: &Rig) {
    let group = rig.workers().await;
    let Published { id, due_at, .. } = rig.publish(rig.draft("a", DAY).key("K").tag("x")).await;
    let (key, tag) = (Some("K".to_owned()), Some("x".to_owned()));
    let change = Change { id: id.clone(), key, tag, due_at, outcome: Cancelled };
    let expected = ChangeReport { changed: 1, too_late: 0, messages: vec![change.clone()] };
    assert_eq!(rig.cancel(keys(&["K"])).await, expected);
    rig.crash().await;
    rig.advance(2 * DAY).await;

    let Traced { message, state, groups, .. } = rig.trace(&id).await;
    assert_eq!((state, groups, message.due_at), (MessageState::Cancelled, vec![], due_at));
    assert_eq!((message.content.key, message.content.tag), (change.key, change.tag));
    assert!(message.content.body.bytes.is_empty());
    assert_eq!(group.counts().await, [0; 4]);
    group.assert_idle().await;
    group.steer(Steer::Seek(Start::Earliest)).await;
    group.assert_idle().await;
}

pub async fn an_id_selects_one_message(rig: &Rig) {
    let group = rig.workers().await;
    let drafts =
        [rig.draft("a", HOUR).key("K"), rig.draft("b", HOUR).key("K"), rig.draft("c", HOUR)];
    let [a, _, c] = exactly(rig.publish_all(drafts).await);
    let report = rig.cancel(ids(&[&c.id, &a.id])).await;
    let reported: Vec<_> = report.messages.into_iter().map(|change| change.id).collect();
    assert_eq!((report.changed, reported), (2, vec![c.id, a.id]));
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["b"]);
}

pub async fn a_tag_narrows_the_selection(rig: &Rig) {
    let draft = |text| rig.draft(text, HOUR).key("K");
    let drafts = [draft("x").tag("x"), draft("y").tag("y"), draft("none")];
    let [_, y, none] = exactly(rig.publish_all(drafts).await);
    let tag = Some("x".to_owned());
    let by_id = Selection { tag: tag.clone(), ..ids(&[&y.id, &none.id]) };
    assert_eq!(rig.cancel(by_id).await, ChangeReport::default());
    assert_eq!(outcomes(&rig.cancel(Selection { tag, ..keys(&["K"]) }).await), [Cancelled]);
    assert_eq!(rig.listed_texts(everything()).await, ["y", "none"]);
}

pub async fn cancelling_twice_or_nothing_keeps_the_counts_right(rig: &Rig) {
    let [a, _] = exactly(rig.publish_all(["a", "b"].map(|k| rig.draft(k, HOUR).key(k))).await);
    rig.cancel(keys(&["a"])).await;
    for selection in [keys(&["a"]), ids(&[&a.id])] {
        let report = rig.cancel(selection).await;
        assert_eq!((report.changed, report.too_late), (0, 0));
        assert_eq!(outcomes(&report), [AlreadyCancelled]);
    }
    let longer_id = format!("{}0", a.id);
    for selection in [keys(&["unknown"]), ids(&["unknown", "", "订单", &longer_id]), keys(&[])] {
        assert_eq!(rig.cancel(selection).await, ChangeReport::default());
    }
    assert_eq!(rig.scheduled().await, 1);
    assert_eq!(rig.forecast(DAY, 1).await, [1]);
}

pub async fn a_due_message_is_too_late_and_stays(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_all(["done", "waiting"].map(|text| rig.draft(text, HOUR).key("K"))).await;
    rig.advance(HOUR).await;
    group.ack(&group.one().await).await;
    let report = rig.cancel(keys(&["K"])).await;
    assert_eq!((report.changed, report.too_late, outcomes(&report)), (0, 2, vec![TooLate; 2]));
    assert_eq!(group.drain().await, ["waiting"]);
}

pub async fn the_report_goes_by_key_then_timeline_then_earlier_cancellations(rig: &Rig) {
    let earlier = rig.publish(rig.draft("", HOUR).key("K")).await;
    rig.cancel(keys(&["K"])).await;
    let drafts = [("J", HOUR), ("K", 3 * HOUR), ("K", 2 * HOUR), ("K", 0)];
    let drafts = drafts.map(|(key, delay_ms)| rig.draft("", delay_ms).key(key));
    let [j, third, second, due] = exactly(rig.publish_all(drafts).await);
    let report = rig.cancel(keys(&["K", "J"])).await;
    assert_eq!(outcomes(&report), [TooLate, Cancelled, Cancelled, AlreadyCancelled, Cancelled]);
    let reported: Vec<_> = report.messages.into_iter().map(|change| change.id).collect();
    assert_eq!(reported, [due.id, second.id, third.id, earlier.id, j.id]);
}

pub async fn the_report_lists_a_thousand_and_counts_all(rig: &Rig) {
    for delay_ms in [0, HOUR, HOUR] {
        rig.publish_all((0..600).map(|_| rig.draft("", delay_ms).key("K"))).await;
    }
    let moved = rig.reschedule(keys(&["K"]), rig.now() + DAY).await;
    for report in [moved, rig.cancel(keys(&["K"])).await] {
        assert_eq!((report.changed, report.too_late), (1_200, 600));
        assert_eq!(report.messages.len(), REPORTED_MESSAGES);
    }
    assert_eq!(rig.scheduled().await, 0);
}

pub async fn force_ends_a_due_message_in_every_state(rig: &Rig) {
    let (group, other) = (rig.workers().await, rig.group("other", plain()).await);
    let states = ["leased", "retrying", "dead", "done", "waiting"];
    let published = rig.publish_all(states.map(|text| rig.draft(text, 0).key("K"))).await;
    rig.publish_due(&["bystander"]).await;
    let leased = group.one().await;
    for settlement in [nack(), reject(), Settlement::Ack] {
        group.settle(&group.one().await, settlement).await;
    }
    let report = rig.force_cancel(keys(&["K"])).await;
    assert_eq!((report.changed, report.too_late, outcomes(&report)), (0, 5, vec![TooLate; 5]));

    for _ in 0..2 {
        group.assert_stale(&leased.receipt).await;
        assert_eq!([group.counts().await, other.counts().await], [[1, 0, 0, 0]; 2]);
        assert_eq!(group.dead().await, []);
        assert_eq!(rig.list(with_key("K")).await, []);
        rig.crash().await;
    }
    for message in published {
        assert!(rig.is_gone(&message.id).await);
    }
    rig.advance(AGES).await;
    assert_eq!([group.drain().await, other.drain().await], [["bystander"]; 2]);
}

pub async fn force_cancels_a_scheduled_message_as_usual(rig: &Rig) {
    let id = rig.publish(rig.draft("a", HOUR)).await.id;
    assert_eq!(outcomes(&rig.force_cancel(ids(&[&id])).await), [Cancelled]);
    rig.advance(DAY).await;
    assert_eq!(outcomes(&rig.force_cancel(ids(&[&id])).await), [AlreadyCancelled]);
    assert_eq!(rig.trace(&id).await.state, MessageState::Cancelled);
}
