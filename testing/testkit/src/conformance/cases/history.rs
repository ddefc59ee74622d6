//! The events of a message.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn a_producers_changes_are_told_with_their_authors(rig: &Rig) {
    let mut draft = rig.draft("a", AGES).key("K");
    draft.content.publisher = Some("shop".into());
    let id = rig.publish(draft).await.id;
    assert_eq!(rig.history(&id).await, ["published by shop"]);
    let (longest, mut spans) = ("店\0".repeat(MAX_AUTHOR_BYTES / 4), Vec::new());
    let later = ChangeAction::Reschedule { to: NewDue::Shift(HOUR), mark: None };
    let cancel = ChangeAction::Cancel { force: false };
    for (action, by) in [(later, Some("support")), (later, None), (cancel, Some(&*longest))] {
        rig.advance(HOUR).await;
        let before = rig.now();
        rig.change(keys(&["K"]), action, by).await;
        spans.push((before, rig.now()));
    }
    for action in [cancel, later] {
        rig.change(keys(&["K"]), action, Some("changes nothing")).await;
    }
    rig.crash().await;
    let cancelled = format!("cancelled by {longest}");
    let expected = ["published by shop", "rescheduled by support", "rescheduled", &cancelled];
    assert_eq!(rig.history(&id).await, expected);
    for (event, (before, after)) in rig.trace(&id).await.events.iter().zip(spans) {
        assert_between(event.at, before - MINUTE, after + MINUTE);
    }
}

pub async fn every_end_of_a_delivery_is_told(rig: &Rig) {
    let group = rig.workers().await;
    let id = rig.publish(rig.draft("a", HOUR).key("K")).await.id;
    rig.reschedule(keys(&["K"]), rig.now()).await;
    for (how, by) in [
        (nack_with("busy"), Some("w1")),
        (Settlement::Snooze { delay_ms: HOUR }, Some("w2")),
        (nack(), None),
        (nack_with("gone"), Some("w1")),
    ] {
        let delivery = group.one().await;
        group.settle(&delivery, Settlement::Extend { lease_ms: None }).await;
        group.settle_by(&delivery, how, by).await;
        group.assert_stale(&delivery.receipt).await;
        rig.advance(BACKOFF).await;
    }
    rig.cancel(keys(&["K"])).await;
    group.resolve_by(all_dead(), DeadAction::Redrive { spread_ms: 0 }, Some("ops")).await;
    group.settle_by(&group.one().await, Settlement::Ack, Some("w3")).await;
    let expected = [
        "published",
        "rescheduled",
        "nacked in workers #1 by w1: busy",
        "snoozed in workers #2 by w2",
        "nacked in workers #2",
        "nacked in workers #3 by w1: gone",
        "dead in workers",
        "redriven in workers by ops",
        "acked in workers #1 by w3",
    ];
    assert_eq!(rig.history(&id).await, expected);
    rig.crash().await;
    assert_eq!(rig.history(&id).await, expected);
}

pub async fn plain_acks_are_told_each_with_its_author_and_time(rig: &Rig) {
    let (group, mut acks) = (rig.workers().await, Vec::new());
    rig.publish_due(&["a"; 9]).await;
    let deliveries = group.all().await;
    for (first, by) in [(2, Some("w1")), (0, None), (1, Some("w2"))] {
        let some: Vec<_> = deliveries.iter().skip(first).step_by(3).collect();
        let receipts = some.iter().map(|delivery| delivery.receipt.clone()).collect();
        rig.advance(HOUR).await;
        let before = rig.now();
        rig.store().settle_by(TOPIC, group.name, receipts, &Settlement::Ack, by).await.unwrap();
        acks.extend(some.iter().map(|delivery| (&delivery.message.id, by, before, rig.now())));
    }
    rig.crash().await;
    for (id, by, before, after) in acks {
        let event = only(rig.trace(id).await.events);
        assert_between(event.at, before - MINUTE, after + MINUTE);
        let (group, attempt) = (Some("workers".into()), Some(1));
        assert_eq!(event, Event { group, attempt, ..Event::new(EventKind::Acked, event.at, by) });
    }
}

pub async fn an_ended_lease_is_told_at_its_end_without_any_call(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { max_attempts: 2, ..plain() }).await;
    let id = rig.publish(rig.draft("a", 0)).await.id;
    let first = group.one().await;
    rig.advance(DAY).await;
    assert_eq!(rig.history(&id).await, ["published", "lease_ended in workers #1"]);
    let second = group.one().await;
    rig.advance(DAY).await;
    let times: Vec<_> = rig.trace(&id).await.events.iter().map(|event| event.at).collect();
    assert_eq!(times, [first.lease_until, second.lease_until, second.lease_until]);
    group.resolve_by(dead_ids(&[&id]), DeadAction::Discard, Some("ops")).await;
    let expected = ["lease_ended in workers #2", "dead in workers", "discarded in workers by ops"];
    assert_eq!(rig.history(&id).await[2..], expected);
}

pub async fn a_late_ack_follows_the_end_of_its_lease(rig: &Rig) {
    let group = rig.workers().await;
    let id = rig.publish(rig.draft("a", 0)).await.id;
    let delivery = group.one().await;
    rig.advance(LEASE + HOUR).await;
    group.ack(&delivery).await;
    assert_eq!(rig.history(&id).await[1..], ["lease_ended in workers #1", "acked in workers #1"]);
}

pub async fn a_rejection_and_an_expiry_are_told_and_a_restart_is_not(rig: &Rig) {
    let group = rig.workers().await;
    let drafts = [
        rig.draft("expired", -DAY).expires_after(HOUR),
        rig.draft("rejected", 0),
        rig.draft("leased", 0),
    ];
    let [expired, rejected, leased] = exactly(rig.publish_all(drafts).await);
    group.settle_by(&group.all().await[0], reject(), Some("w")).await;
    rig.restart().await;
    assert_eq!(rig.history(&expired.id).await[1..], ["dead in workers"]);
    assert_eq!(
        rig.history(&rejected.id).await[1..],
        ["nacked in workers #1 by w", "dead in workers"]
    );
    assert_eq!(rig.history(&leased.id).await, ["published"]);
}

pub async fn a_groups_events_outlast_a_seek_and_go_with_the_group(rig: &Rig) {
    let (b, a) = (rig.group("b", plain()).await, rig.group("a", plain()).await);
    let id = rig.publish(rig.draft("", HOUR).key("K")).await.id;
    rig.reschedule(keys(&["K"]), rig.now()).await;
    for (group, how) in [(&b, Settlement::Ack), (&a, nack()), (&b, Settlement::Ack)] {
        rig.advance(HOUR).await;
        group.settle(&group.one().await, how).await;
        group.steer(Steer::Seek(Start::Earliest)).await;
    }
    rig.restart().await;
    let expected = ["published", "rescheduled", "acked in b #1", "nacked in a #1", "acked in b #1"];
    assert_eq!(rig.history(&id).await, expected);
    b.delete().await;
    assert_eq!(rig.history(&id).await, ["published", "rescheduled", "nacked in a #1"]);
    b.put(starting(Start::Now)).await;
    assert_eq!(rig.history(&id).await, ["published", "rescheduled", "nacked in a #1"]);
    assert_eq!(b.trace(&id).await.outcome, Some(Outcome::Skipped));
}

pub async fn only_the_latest_events_are_kept(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { max_attempts: 99, ..plain() }).await;
    let id = rig.publish(rig.draft("a", HOUR)).await.id;
    let count = HISTORY_EVENTS + 5;
    for number in 1..=count {
        let action = ChangeAction::Reschedule { to: NewDue::Shift(1), mark: None };
        rig.change(ids(&[&id]), action, Some(&number.to_string())).await;
    }
    let latest = (6..=count).map(|number| format!("rescheduled by {number}"));
    assert_eq!(rig.history(&id).await[1..], latest.collect::<Vec<_>>());
    assert_eq!(rig.trace(&id).await.events.len(), HISTORY_EVENTS);
    rig.advance(DAY).await;
    for _ in 0..count {
        group.settle(&group.one().await, nack_for(0)).await;
    }
    rig.restart().await;
    let latest = (6..=count).map(|attempt| format!("nacked in workers #{attempt}"));
    assert_eq!(rig.history(&id).await[1..], latest.collect::<Vec<_>>());
    assert!(rig.trace(&id).await.events.len() <= 2 * HISTORY_EVENTS);
}

pub async fn an_event_keeps_the_start_of_a_long_error(rig: &Rig) {
    let (group, error) = (rig.workers().await, "\0订单".repeat(1_000));
    let id = rig.publish(rig.draft("a", 0)).await.id;
    group.settle(&group.one().await, nack_with(&error)).await;
    assert_eq!(only(rig.trace(&id).await.events).error.as_deref(), Some(event_error(&error)));
    assert_eq!(group.trace(&id).await.error, Some(error));
}

pub async fn a_replacement_starts_afresh_and_a_steps_cancel_is_told(rig: &Rig) {
    rig.publish(rig.draft("old", HOUR).key("K")).await;
    rig.reschedule(keys(&["K"]), rig.now() + DAY).await;
    let id = rig.publish(rig.draft("new", HOUR).key("K").replace()).await.id;
    rig.publish(rig.draft("ignored", HOUR).key("K").keep()).await;
    let steps = vec![Step::Cancel(keys(&["K"]))];
    rig.store().save_checkpoint(TOPIC, "bridge", Checkpoint::default(), steps).await.unwrap();
    assert_eq!(rig.history(&id).await, ["published", "cancelled"]);
}
