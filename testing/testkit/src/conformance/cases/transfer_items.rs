//! Restoring ids that another store gave out, and items that no store would dump.

use std::collections::HashSet;

use laterq_core::*;

use super::crowds::publish_numbered;
use crate::conformance::rig::*;

pub async fn a_foreign_id_works_wherever_an_id_does(rig: &Rig) {
    let longest = "Z".repeat(MAX_ID_BYTES);
    let all = ["0", "1", "01", "a.b~c_d-e", "A", "a", "18446744073709551616", "-1", &longest];
    let due_at = rig.now() + DAY;
    let messages = (due_at..).zip(all).map(|(due_at, id)| item(scheduled(rig, id, due_at)));
    rig.restore(&[group_item()].into_iter().chain(messages).collect::<Vec<_>>()).await;
    rig.restart().await;
    let group = Consumer::new(rig, "workers");
    let reported =
        |report: ChangeReport| report.messages.into_iter().map(|it| it.id).collect::<Vec<_>>();
    for (due_at, id) in (due_at + HOUR..).zip(all) {
        assert_eq!(reported(rig.reschedule(ids(&[id]), due_at).await), [id]);
        let message = rig.trace(id).await.message;
        assert_eq!((&*message.id, message.content.body), (id, Body::text(id)));
        assert_eq!(only(rig.list(with_key(id)).await).message.id, id);
        assert_eq!(rig.publish(rig.draft("", HOUR).key(id).keep()).await.id, id);
    }
    assert!(rig.is_gone("2").await && rig.is_gone(&longest[1..]).await);
    assert_eq!(reported(rig.cancel(ids(&["0"])).await), ["0"]);
    assert_eq!(reported(rig.cancel(keys(&["0", "1"])).await), ["0", "1"]);
    assert_eq!(rig.history("1").await, ["published", "rescheduled", "cancelled"]);
    rig.publish(rig.draft("replacement", AGES).key("01").replace()).await;
    assert!(rig.is_gone("01").await);

    rig.advance(2 * DAY).await;
    let deliveries = group.all().await;
    assert_eq!(deliveries.iter().map(|it| &it.message.id).collect::<Vec<_>>(), all[3..]);
    deliveries.iter().for_each(|delivery| assert_url_safe(&delivery.receipt));
    group.settle_all(&deliveries, reject()).await;
    assert_eq!(group.dead().await.iter().map(|it| &it.message.id).collect::<Vec<_>>(), all[3..]);
    assert_eq!(group.redrive(dead_ids(&["A", &longest])).await, 2);
    assert_eq!(group.discard(dead_ids(&["a"])).await, 1);
    assert_eq!(reported(rig.force_cancel(ids(&["-1"])).await), ["-1"]);
    assert!(rig.is_gone("-1").await);
    assert_eq!(sorted(group.drain().await), ["A", &longest]);
    assert_eq!(group.counts().await, [0, 0, 0, 2]);
}

pub async fn later_ids_never_collide_with_those_that_arrived(rig: &Rig) {
    rig.in_each_direction(async |from, to| {
        let drafts = |rig: &Rig, text, count| {
            (0..count).map(|n| rig.draft(text, DAY).key(&n.to_string())).collect::<Vec<_>>()
        };
        let arrived = from.publish_all(drafts(from, "arrived", 30)).await;
        // The gaps are where a store that counted what arrives would go wrong.
        let gaps =
            (0..30).step_by(3).map(|n| from.draft("arrived", DAY).key(&n.to_string()).replace());
        let replacements = from.publish_all(gaps).await;
        let kept = arrived.into_iter().enumerate().filter(|(n, _)| n % 3 > 0).map(|(_, it)| it);
        let arrived: Vec<_> = kept.chain(replacements).map(|answer| answer.id).collect();
        from.move_to(to).await;
        to.publish(to.draft("new", DAY).key("29").replace()).await;
        let mut seen: HashSet<_> = arrived.iter().cloned().collect();
        for _ in 0..2 {
            let published = to.publish_all(drafts(to, "new", 60)).await;
            for Published { id, .. } in published.iter().step_by(10) {
                assert_eq!(to.trace(id).await.message.content.body, Body::text("new"));
            }
            assert!(published.into_iter().all(|answer| seen.insert(answer.id)));
            to.crash().await;
        }
        let report = to.cancel(ids(&arrived.iter().map(String::as_str).collect::<Vec<_>>())).await;
        assert_eq!((report.changed, to.scheduled().await), (29, 121));
        let left = to.store().messages(TOPIC, &everything(), &PageRequest::first(BATCH)).await;
        assert!(texts(&left.unwrap().items).iter().all(|text| text == "new"));
    })
    .await;
}

pub async fn an_outcome_arrives_without_its_events_and_may_be_unknown(rig: &Rig) {
    let outcomes: Vec<_> = Outcome::ALL.iter().copied().map(Some).chain([None]).collect();
    let mut items = vec![group_item()];
    for (number, &outcome) in outcomes.iter().enumerate() {
        items.push(item(due(rig, &number.to_string(), "workers", Progress::Done(outcome))));
    }
    rig.restore(&items).await;
    let group = Consumer::new(rig, "workers");
    group.assert_idle().await;
    for (number, &outcome) in outcomes.iter().enumerate() {
        let trace = group.trace(&number.to_string()).await;
        assert_eq!((trace.state, trace.outcome), (DeliveryState::Done, outcome));
    }
}

pub async fn an_item_that_cannot_stand_is_refused_and_leaves_nothing(rig: &Rig) {
    let store = rig.store();
    rig.set_transfer(ARRIVING).await;
    store.restore(TOPIC, vec![group_item()]).await.unwrap();
    let done = || due(rig, "bad", "workers", Progress::Done(Some(Outcome::Acked)));
    let later = scheduled(rig, "bad", rig.now() + DAY);
    for bad in [
        due(rig, "bad", "unknown", Progress::Done(None)),
        DumpedMessage { progress: done().progress, ..later },
        DumpedMessage { state: DumpedState::Cancelled { at: rig.now() }, ..done() },
    ] {
        assert_fails(store.restore(TOPIC, vec![item(bad)]).await, ErrorKind::InvalidRequest);
        assert!(rig.is_gone("bad").await);
        assert_eq!(rig.list(with_key("bad")).await, []);
    }
    rig.restore(&[item(DumpedMessage { progress: vec![], ..done() })]).await;
    assert_eq!(Consumer::new(rig, "workers").drain().await, ["bad"]);
}

pub async fn odd_times_and_orders_are_refused_or_stored_and_break_nothing(rig: &Rig) {
    const YEAR_0: Millis = -62_167_219_200_000;
    const YEAR_9999: Millis = 253_402_300_799_999;
    let (store, mut rng) = (rig.store(), fastrand::Rng::with_seed(1));
    for latest in [rig.now() + DAY, YEAR_9999] {
        let times = [YEAR_0, -1, 0, rig.now() - DAY, rig.now() + HOUR, latest];
        rig.set_transfer(ARRIVING).await;
        store.restore(TOPIC, vec![group_item()]).await.unwrap();
        for number in 0..40 {
            let dumped = odd(rig, &number.to_string(), &times, &mut rng);
            let message = dumped.message.clone();
            let has_outlived =
                matches!(dumped.state, DumpedState::Cancelled { at } if at < rig.now());
            match store.restore(TOPIC, vec![item(dumped)]).await {
                Ok(()) if has_outlived && rig.is_gone(&message.id).await => {}
                Ok(()) => assert_eq!(rig.trace(&message.id).await.message, message),
                refusal => {
                    assert_fails(refusal, ErrorKind::InvalidRequest);
                    assert!(rig.is_gone(&message.id).await);
                }
            }
        }
        rig.set_transfer(ARRIVED).await;
        let group = Consumer::new(rig, "workers");
        rig.list(everything()).await;
        group.settle_all(&group.all().await, nack_for(0)).await;
        group.redrive(all_dead()).await;
        rig.publish(rig.draft("new", HOUR)).await;
        rig.advance(2 * HOUR).await;
        assert!(group.drain().await.contains(&"new".into()));
        assert_eq!(group.counts().await[..2], [0, 0]);
        upkeep_through(&*store).await.unwrap();
        rig.dump().await;
        rig.empty().await;
    }
}

pub async fn a_crowd_moves_in_the_largest_pages(rig: &Rig) {
    let (store, group, count) = (rig.store(), rig.workers().await, rig.crowd().min(3_000));
    let due_at = rig.now() + HOUR;
    let shape = |draft: NewMessage, n: usize| {
        draft.key(&(n % 50).to_string()).due(due_at + n as i64).dedup(&n.to_string())
    };
    publish_numbered(rig, count, shape).await;
    rig.advance(2 * HOUR).await;
    let acked = group.receive(request(300)).await.deliveries;
    group.settle_all(&acked, Settlement::Ack).await;
    rig.set_transfer(LEAVING).await;
    let items = all_pages(10_000, async |page| store.dump(TOPIC, page).await).await.unwrap();
    assert_eq!(items.len(), 1 + 2 * count);
    rig.empty().await;
    rig.set_transfer(ARRIVING).await;
    store.restore(TOPIC, items).await.unwrap();
    rig.set_transfer(ARRIVED).await;
    assert_eq!(group.counts().await, [(count - acked.len()) as u64, 0, 0, 0]);
    assert_eq!(group.one().await.text(), acked.len().to_string());
    assert_eq!(
        rig.publish(shape(rig.draft("", 0), count - 1)).await.outcome,
        PublishOutcome::Duplicate
    );
}

fn group_item() -> Dumped {
    let settings = starting(Start::Now);
    Dumped::Group(
        DumpedGroup { name: "workers".into(), settings, paused: false, starts_at: None }.into(),
    )
}

fn item(message: DumpedMessage) -> Dumped {
    Dumped::Message(message.into())
}

/// Its id is its key and its text too.
fn scheduled(rig: &Rig, id: &str, due_at: Millis) -> DumpedMessage {
    let message = rig.draft(id, 0).key(id).due(due_at).into_message(id.to_owned());
    let (chain_began_at, state) = (message.created_at, DumpedState::Scheduled);
    DumpedMessage { message, state, chain_began_at, events: vec![], progress: vec![] }
}

fn odd(rig: &Rig, id: &str, times: &[Millis], rng: &mut fastrand::Rng) -> DumpedMessage {
    let [due_at, created_at, at, then] = [(); 4].map(|()| times[rng.usize(..times.len())]);
    let attempt = [1, 4, i32::MAX as u32][rng.usize(..3)];
    let progress = match rng.u8(..4) {
        0 => Progress::Done(None),
        1 => Progress::Dead { reason: DeadReason::Attempts, died_at: then, attempt, error: None },
        _ => {
            let repeat_at = rng.bool().then_some(then);
            Progress::Open { repeat_at, next_attempt: attempt, error: None, can_expire: true }
        }
    };
    let mut dumped = scheduled(rig, id, due_at);
    (dumped.message.created_at, dumped.chain_began_at) = (created_at, then);
    match rng.u8(..5) {
        0 => {}
        1 => {
            (dumped.state, dumped.message.content.body) =
                (DumpedState::Cancelled { at }, Body::default())
        }
        _ => {
            dumped.state = DumpedState::Due { joined_at: at };
            dumped.progress.extend((rng.u8(..4) > 0).then(|| ("workers".into(), progress)));
        }
    }
    dumped
}

fn due(rig: &Rig, id: &str, group: &str, progress: Progress) -> DumpedMessage {
    let joined_at = rig.now() - DAY;
    let (state, progress) = (DumpedState::Due { joined_at }, vec![(group.to_owned(), progress)]);
    DumpedMessage { state, progress, ..scheduled(rig, id, joined_at) }
}
