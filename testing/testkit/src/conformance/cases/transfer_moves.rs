//! A topic goes on in another store where it left off.

use laterq_core::*;

use super::lanes::{assert_in_turn, publish_backlogs};
use super::lanes_limits::at_most;
use super::lanes_sorted::sort;
use super::retention::let_time_pass;
use crate::conformance::rig::*;

pub async fn all_that_can_be_read_arrives_and_delivery_goes_on(rig: &Rig) {
    rig.in_each_direction(async |from, to| {
        let published = fill(from).await;
        let before = describe(from, &published).await;
        from.move_to(to).await;
        assert_eq!(describe(from, &published).await, before);
        assert_eq!(describe(to, &published).await, before);
        to.crash().await;
        assert_eq!(describe(to, &published).await, before);
        assert_goes_on(to).await;
    })
    .await;
}

pub async fn a_restore_can_be_repeated_from_any_item(rig: &Rig) {
    rig.in_each_direction(async |from, to| {
        let published = fill(from).await;
        let (before, items) = (describe(from, &published).await, from.dump().await);
        to.catch_up_with(from).await;
        to.set_transfer(ARRIVING).await;
        let third = items.len() / 3;
        for part in [0..2 * third, third..2 * third + 1, 0..items.len()] {
            to.store().restore(TOPIC, items[part].to_vec()).await.unwrap();
            to.crash().await;
        }
        to.restore(&items).await;
        assert_eq!(describe(to, &published).await, before);
        assert_goes_on(to).await;
    })
    .await;
}

pub async fn a_topic_can_move_on_and_come_back(rig: &Rig) {
    rig.in_each_direction(async |from, to| {
        let published = fill(from).await;
        let before = describe(from, &published).await;
        from.move_to(to).await;
        from.empty().await;
        to.move_to(from).await;
        assert_eq!(describe(from, &published).await, before);
        assert_goes_on(from).await;
    })
    .await;
}

pub async fn a_lease_becomes_a_wait_that_spends_no_attempt(rig: &Rig) {
    rig.in_each_direction(async |from, to| {
        let group = from.workers().await;
        from.publish_due(&["ended", "leased"]).await;
        group.receive(Receive { lease_ms: Some(HOUR), ..request(1) }).await;
        let leased = group.one().await;
        from.advance(HOUR).await;
        from.move_to(to).await;
        let group = Consumer::new(to, "workers");
        group.assert_stale(&leased.receipt).await;
        assert_eq!(group.counts().await, [0, 0, 2, 0]);
        for (wait_ms, text, attempt) in [(BACKOFF + HOUR, "ended", 2), (LEASE, "leased", 1)] {
            group.assert_idle().await;
            to.advance(wait_ms).await;
            let delivery = only(group.all().await);
            assert_eq!((&*delivery.text(), delivery.attempt), (text, attempt));
            group.ack(&delivery).await;
        }
    })
    .await;
}

pub async fn lanes_and_held_keys_arrive(rig: &Rig) {
    rig.in_each_direction(async |from, to| {
        let group = from.group("workers", GroupSettings { ordered: true, ..at_most(9) }).await;
        from.publish_all(["k1", "k2", "k3"].map(|it| from.draft(it, 0).key(it).order_key("O")))
            .await;
        group.settle(&group.one().await, nack()).await;
        publish_backlogs(from, &[('a', 5), ('b', 2)]).await;
        sort(from, &group).await;
        from.publish(from.draft("unsorted", 0).priority(1)).await;
        from.group("idle", plain()).await;
        from.move_to(to).await;
        let group = Consumer::new(to, "workers");
        assert_eq!(group.tenants().await, ["_ 3 0", "a 5 0", "b 2 0"]);
        let drained = group.drain().await;
        assert_eq!((&*drained[0], drained.len()), ("unsorted", 8));
        assert_in_turn(to, &drained[1..]);
        to.advance(BACKOFF + HOUR).await;
        for text in ["k1", "k2", "k3"] {
            let delivery = only(group.all().await);
            assert_eq!(delivery.text(), text);
            group.ack(&delivery).await;
        }
        assert_eq!(Consumer::new(to, "idle").one().await.text(), "urgent");
    })
    .await;
}

pub async fn dead_letters_under_replay_are_neither_revived_nor_lost(rig: &Rig) {
    rig.in_each_direction(async |from, to| {
        let group = from.workers().await;
        let texts = ["replayed 1", "discarded", "replayed 2", "redriven", "replayed 3", "dead"];
        let published = publish_in_order(from, texts.map(|text| from.draft(text, 0))).await;
        for (index, delivery) in group.all().await.iter().enumerate() {
            group.settle(delivery, if index % 2 == 0 { Settlement::Ack } else { reject() }).await;
        }
        group.steer(Steer::Seek(Start::Earliest)).await;
        group.discard(dead_ids(&[&published[1]])).await;
        group.redrive(dead_ids(&[&published[3]])).await;
        from.move_to(to).await;
        to.advance(HOUR).await;
        let group = Consumer::new(to, "workers");
        assert_eq!(
            sorted(group.drain().await),
            ["redriven", "replayed 1", "replayed 2", "replayed 3"]
        );
        assert_eq!(group.counts().await, [0, 0, 0, 1]);
    })
    .await;
}

pub async fn a_start_yet_to_come_and_the_times_of_joining_arrive(rig: &Rig) {
    rig.in_each_direction(async |from, to| {
        let began_at = from.now();
        let drafts = [("early", 1), ("tie 1", 3), ("tie 2", 3), ("skipped", 20), ("awaited", 40)];
        let drafts =
            drafts.map(|(it, hours)| from.draft(it, 0).key("K").due(began_at + hours * HOUR));
        from.publish_all(drafts).await;
        from.group("future", starting(Start::At(began_at + DAY))).await;
        from.advance(5 * HOUR).await;
        from.publish(from.draft("late", -DAY)).await;
        from.move_to(to).await;
        to.publish(to.draft("new", -AGES)).await;
        let group = to.group("workers", starting(Start::At(began_at + 2 * HOUR))).await;
        assert_eq!(group.drain().await, ["tie 1", "tie 2", "late", "new"]);
        to.advance(2 * DAY).await;
        assert_eq!(Consumer::new(to, "future").drain().await, ["awaited"]);
    })
    .await;
}

pub async fn what_was_due_stays_due_under_a_clock_that_is_behind(rig: &Rig) {
    rig.in_each_direction(async |from, to| {
        let group = from.workers().await;
        let drafts = [("acked", 1), ("due", 2), ("scheduled", 9)];
        from.publish_all(drafts.map(|(it, days)| from.draft(it, days * DAY).key("K"))).await;
        from.advance(3 * DAY).await;
        group.ack(&group.one().await).await;
        to.restore(&from.dump().await).await;
        let (group, report) = (Consumer::new(to, "workers"), to.cancel(keys(&["K"])).await);
        assert_eq!((report.too_late, report.changed), (2, 1));
        to.publish(to.draft("new", HOUR)).await;
        assert_eq!(group.drain().await, ["due"]);
        to.advance(HOUR).await;
        assert_eq!(group.drain().await, ["new"]);
    })
    .await;
}

pub async fn what_falls_due_during_a_move_keeps_its_order(rig: &Rig) {
    rig.in_each_direction(async |from, to| {
        from.workers().await;
        let drafts = (1..=6).map(|hours| from.draft(&hours.to_string(), hours * HOUR).key("K"));
        from.publish_all(drafts).await;
        // The first pages are read before any is due, and the last ones after most are.
        let mut items = from.dump().await[..3].to_vec();
        from.advance(4 * HOUR).await;
        items.extend_from_slice(&from.dump().await[3..]);
        to.catch_up_with(from).await;
        to.advance(HOUR).await;
        to.restore(&items).await;
        assert_eq!(Consumer::new(to, "workers").drain().await.concat(), "12345");
        assert_eq!(to.scheduled().await, 1);
    })
    .await;
}

pub async fn what_was_finished_goes_after_the_retention(rig: &Rig) {
    rig.in_each_direction(async |from, to| {
        let group = from.workers().await;
        let drafts = [("done", 0), ("dead", 0), ("ready", 0), ("cancelled", AGES)];
        from.publish_all(drafts.map(|(text, delay_ms)| from.draft(text, delay_ms).key("K"))).await;
        group.ack(&group.one().await).await;
        group.settle(&group.one().await, reject()).await;
        from.cancel(keys(&["K"])).await;
        to.set_retention(3 * HOUR).await;
        from.move_to(to).await;
        let_time_pass(to, HOUR).await;
        assert_eq!(to.list(with_key("K")).await.len(), 4);
        let_time_pass(to, 5 * HOUR).await;
        assert_eq!(to.listed_texts(with_key("K")).await, ["dead", "ready"]);
    })
    .await;
}

/// Gives a topic some of everything, and returns the ids of its messages.
async fn fill(rig: &Rig) -> Vec<String> {
    let (workers, picky) = (rig.workers().await, rig.group("picky", tagged(&["x"])).await);
    rig.group("gone", plain()).await.delete().await;
    let checkpoint = Checkpoint { revision: 0, state: vec![0, 255].into() };
    rig.store().save_checkpoint(TOPIC, "bridge", checkpoint, vec![]).await.unwrap();
    let mut full =
        rig.draft(&"acked ".repeat(1_000), 0).key("K\0").tag("x").order_key("O").dedup("D");
    full.content.publisher = Some("shop".into());
    (full.content.headers, full.content.envelope) = (vec![("跟".into(), "踪".into())], "E".into());
    let expired = rig.draft("redriven", 0).expires_after(1);
    let others = ["retrying", "dead", "discarded"].map(|text| rig.draft(text, 0));
    let mut published = publish_in_order(rig, [expired, full].into_iter().chain(others)).await;
    let [acked, retrying, dead, discarded] = exactly(workers.all().await);
    workers.settle_by(&acked, Settlement::Ack, Some("worker")).await;
    workers
        .settle(
            &retrying,
            Settlement::Nack { error: Some("busy".into()), delay_ms: Some(DAY), dead: false },
        )
        .await;
    workers
        .settle(&dead, Settlement::Nack { error: Some("fatal".into()), delay_ms: None, dead: true })
        .await;
    workers.settle(&discarded, reject()).await;
    workers.discard(dead_ids(&[&discarded.message.id])).await;
    workers.redrive(dead_ids(&[&published[0]])).await;
    picky.drain().await;
    rig.group("paused", starting(Start::Now)).await.steer(Steer::Pause).await;
    let drafts = [("ready", HOUR), ("cancelled", 2 * DAY), ("replaced", 3 * DAY)];
    let answers =
        rig.publish_all(drafts.map(|(it, delay_ms)| rig.draft(it, delay_ms).key(it))).await;
    published.extend(answers[..2].iter().map(|answer| answer.id.clone()));
    rig.change(keys(&["cancelled"]), ChangeAction::Cancel { force: false }, Some("support")).await;
    rig.advance(5 * HOUR).await;
    published.push(rig.publish(rig.draft("scheduled", AGES).key("replaced").replace()).await.id);
    rig.reschedule(keys(&["replaced"]), rig.now() + 2 * AGES).await;
    published
}

async fn assert_goes_on(rig: &Rig) {
    let (store, workers) = (rig.store(), Consumer::new(rig, "workers"));
    assert_not_found(store.receive(TOPIC, "gone", Receive { create: true, ..request(1) }).await);
    let checkpoint = store.checkpoint(TOPIC, "bridge").await.unwrap();
    assert_eq!(checkpoint.state, [0, 255][..]);
    store.save_checkpoint(TOPIC, "bridge", checkpoint, vec![]).await.unwrap();
    let Message { id, due_at, .. } = only(rig.list(with_key("K\0")).await).message;
    let repeat = rig.publish(rig.draft("", 0).key("K\0").tag("x").dedup("D")).await;
    assert_eq!(repeat, Published { id, due_at, outcome: PublishOutcome::Duplicate });
    assert_eq!(
        outcomes(&rig.cancel(keys(&["cancelled"])).await),
        [ChangeOutcome::AlreadyCancelled]
    );
    let chain_began_at = only(rig.list(with_key("ready")).await).message.created_at;
    let debounce = rig.draft("debounce", AGES).key("replaced").replace().max_wait(DAY);
    assert_between(rig.publish(debounce).await.due_at - chain_began_at, DAY, DAY + HOUR);

    assert_eq!(workers.drain().await, ["redriven", "ready"]);
    assert_eq!(workers.redrive(all_dead()).await, 1);
    rig.advance(AGES).await;
    let attempts: Vec<_> =
        workers.all().await.iter().map(|it| format!("{} {}", it.text(), it.attempt)).collect();
    assert_eq!(attempts, ["dead 1", "retrying 2", "debounce 1"]);
    let paused = Consumer::new(rig, "paused");
    paused.assert_idle().await;
    paused.steer(Steer::Resume).await;
    assert_eq!(paused.drain().await, ["ready", "debounce"]);
}

/// All that a move must keep, a line for each thing.
async fn describe(rig: &Rig, ids: &[String]) -> Vec<String> {
    let TopicInfo { scheduled, groups, .. } = rig.store().topic(TOPIC).await.unwrap();
    let mut lines = vec![format!("{scheduled} scheduled")];
    for GroupInfo { name, settings, paused, counts } in groups {
        lines.push(format!("{name} {settings:?} {paused} {} {}", counts.retrying, counts.dead));
    }
    let listed = rig.list(everything()).await;
    lines.extend(listed.iter().map(|listed| format!("{} {:?}", listed.message.id, listed.state)));
    lines.extend(Consumer::new(rig, "workers").dead().await.iter().map(|it| format!("{it:?}")));
    for id in ids {
        let Traced { message, state, groups, events } = rig.trace(id).await;
        lines.push(format!("{message:?} {state:?} {:?}", message.history(events)));
        for GroupTrace { name, state, error, outcome, .. } in groups {
            let error = error.filter(|_| state != DeliveryState::Done);
            lines.push(format!("{id} {name} {state:?} {error:?} {outcome:?}"));
        }
    }
    lines
}

/// Has each fall due at a time of its own, so that their order holds across shards. Returns the ids.
async fn publish_in_order(rig: &Rig, drafts: impl IntoIterator<Item = NewMessage>) -> Vec<String> {
    let times = (rig.now() + HOUR..).step_by(1_000);
    let published = rig.publish_all(drafts.into_iter().zip(times).map(|(it, at)| it.due(at))).await;
    rig.advance(2 * HOUR).await;
    published.into_iter().map(|answer| answer.id).collect()
}
