//! What a topic refuses during a move, and what its dump lists.

use std::fmt::Debug;

use laterq_core::*;

use super::races::spawn;
use super::retention::let_time_pass;
use super::schedules::unsaved;
use crate::conformance::rig::*;

pub async fn a_moving_topic_refuses_every_change_and_can_be_read(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["dead", "ready"]).await;
    group.settle(&group.one().await, reject()).await;
    let id = rig.publish(rig.draft("scheduled", DAY).key("K")).await.id;
    for transfer in [LEAVING, ARRIVING] {
        rig.set_transfer(transfer).await;
        assert_refusals(rig).await;
        rig.crash().await;
        assert_refusals(rig).await;
        let (store, info) = (rig.store(), rig.store().topic(TOPIC).await.unwrap());
        assert_eq!((info.settings.transfer, info.scheduled, info.groups.len()), (transfer, 1, 1));
        assert_eq!((group.counts().await, group.dead().await.len()), ([1, 0, 0, 1], 1));
        assert_eq!(rig.history(&id).await, ["published"]);
        assert_not_found(store.schedule(TOPIC, "daily").await);
        assert_eq!(store.checkpoint(TOPIC, "bridge").await, Ok(Checkpoint::default()));
        store.publish("other", vec![rig.draft("", 0)], true).await.unwrap();
    }
    assert_eq!(rig.store().save_schedule(unsaved("daily", None), vec![]).await, Ok(true));
    rig.set_transfer(ARRIVED).await;
    assert_eq!(group.drain().await, ["ready"]);
    rig.set_transfer(LEAVING).await;
    rig.set_transfer(None).await;
    assert_eq!(rig.cancel(keys(&["K"])).await.changed, 1);
}

pub async fn deliveries_can_be_settled_and_extended(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["acked", "nacked", "snoozed", "rejected", "leased"]).await;
    let deliveries = group.all().await;
    rig.set_transfer(LEAVING).await;
    let hows = [Settlement::Ack, nack(), Settlement::Snooze { delay_ms: HOUR }, reject()];
    for (delivery, how) in deliveries.iter().zip(hows) {
        group.settle(delivery, how).await;
    }
    assert_eq!(group.counts().await, [0, 1, 2, 1]);
    rig.advance(LEASE - 30 * MINUTE).await;
    group.settle(&deliveries[4], Settlement::Extend { lease_ms: None }).await;
    rig.advance(HOUR).await;
    let trace = group.trace(&deliveries[4].message.id).await;
    assert_eq!((trace.state, trace.attempt), (DeliveryState::Leased, Some(1)));
}

pub async fn no_publish_commits_once_the_topic_is_leaving(rig: &Rig) {
    let draft = rig.draft("", DAY);
    let (began, mut has_begun) = tokio::sync::mpsc::unbounded_channel();
    let producers = [0, 1, 2, 3].map(|producer| {
        let (draft, began) = (draft.clone(), began.clone());
        spawn(rig, move |store| async move {
            let mut confirmed = Vec::new();
            // The bound only keeps a slow `put_topic` from making the dump long.
            while confirmed.len() < 100 {
                let draft = draft.clone().key(&format!("{producer}-{}", confirmed.len()));
                match store.publish(TOPIC, vec![draft], false).await {
                    Err(error) if error.kind == ErrorKind::Conflict => break,
                    answers => confirmed.push(only(answers?).id),
                }
                _ = began.send(());
            }
            Ok(confirmed)
        })
    });
    drop(began);
    has_begun.recv().await;
    let dumped =
        dumped_messages(&rig.dump().await).iter().map(|it| it.message.id.clone()).collect();
    let mut confirmed = Vec::new();
    for producer in producers {
        confirmed.extend(producer.await);
    }
    assert_eq!(sorted(dumped), sorted(confirmed));
}

pub async fn upkeep_removes_nothing_during_a_move(rig: &Rig) {
    let group = rig.workers().await;
    rig.set_retention(HOUR).await;
    rig.publish_all([0, DAY].map(|delay_ms| rig.draft("", delay_ms).key("K"))).await;
    rig.cancel(keys(&["K"])).await;
    group.drain().await;
    for transfer in [LEAVING, ARRIVING] {
        rig.set_transfer(transfer).await;
        let_time_pass(rig, 3 * HOUR).await;
        assert_eq!(rig.list(with_key("K")).await.len(), 2);
    }
    rig.set_transfer(ARRIVED).await;
    let_time_pass(rig, 3 * HOUR).await;
    assert_eq!(rig.list(with_key("K")).await, []);
}

pub async fn only_a_leaving_topic_is_dumped_and_only_an_arriving_one_restored(rig: &Rig) {
    let (store, page) = (rig.store(), PageRequest::first(10_000));
    let items = || vec![Dumped::DeletedGroup("gone".into())];
    assert_not_found(store.dump("missing", &page).await);
    assert_not_found(store.restore("missing", items()).await);
    for transfer in [None, ARRIVING, ARRIVED, LEAVING] {
        rig.set_transfer(transfer).await;
        if transfer != LEAVING {
            assert_fails(store.dump(TOPIC, &page).await, ErrorKind::Conflict);
        }
        if transfer != ARRIVING {
            assert_fails(store.restore(TOPIC, items()).await, ErrorKind::Conflict);
        }
    }
    assert_eq!(all_pages(10_000, async |page| store.dump(TOPIC, page).await).await, Ok(vec![]));
    let unreadable = PageRequest { cursor: Some("nonsense".into()), ..page };
    assert_fails(store.dump(TOPIC, &unreadable).await, ErrorKind::InvalidRequest);
}

pub async fn a_dump_lists_everything_in_its_order(rig: &Rig) {
    let group = rig.workers().await;
    rig.group("gone", plain()).await.delete().await;
    let checkpoint = Checkpoint { revision: 0, state: "offset".into() };
    rig.store().save_checkpoint(TOPIC, "bridge", checkpoint, vec![]).await.unwrap();
    rig.publish(rig.draft("scheduled", AGES).dedup("forgotten")).await;
    rig.advance(DEDUP_WINDOW).await;
    let draft = rig.draft("leased", HOUR).key("K").tag("x").dedup("D");
    let Published { id, due_at, .. } = rig.publish(draft.clone()).await;
    rig.advance(HOUR).await;
    let Delivery { message, lease_until, .. } = group.one().await;

    let [workers, gone, checkpoint, leased, scheduled, answer] = exactly(rig.dump().await);
    let dumped =
        DumpedGroup { name: "workers".into(), settings: plain(), paused: false, starts_at: None };
    assert_eq!(
        [workers, gone],
        [Dumped::Group(dumped.into()), Dumped::DeletedGroup("gone".into())]
    );
    assert!(
        matches!(&checkpoint, Dumped::Checkpoint(name, it) if name == "bridge" && it.state == "offset")
    );
    let open = Progress::Open {
        repeat_at: Some(lease_until),
        next_attempt: 1,
        error: None,
        can_expire: true,
    };
    let dumped = DumpedMessage {
        message,
        state: DumpedState::Due { joined_at: due_at },
        chain_began_at: draft.created_at,
        events: vec![],
        progress: vec![("workers".into(), open)],
    };
    assert_eq!(leased, Dumped::Message(dumped.into()));
    let Dumped::Message(scheduled) = scheduled else { panic!("{scheduled:?} is no message") };
    assert_eq!((scheduled.state, scheduled.progress), (DumpedState::Scheduled, vec![]));
    let Content { key, tag, .. } = draft.content;
    let first =
        FirstAnswer { key, tag, dedup_id: "D".into(), created_at: draft.created_at, id, due_at };
    assert_eq!(answer, Dumped::FirstAnswer(first));
    assert_eq!(group.counts().await, [0, 1, 0, 0]);
}

pub async fn a_cursor_outlasts_restarts_and_messages_that_fall_due(rig: &Rig) {
    for name in ["a", "b", "c"] {
        rig.group(name, plain()).await;
    }
    let drafts = (0..12).map(|n| rig.draft("", (n / 2) * DAY / 10).key(&n.to_string()).dedup("D"));
    rig.publish_all(drafts).await;
    rig.cancel(keys(&["5", "10"])).await;
    let outline = |items: &[Dumped]| {
        let names = items.iter().map(|item| match item {
            Dumped::Message(dumped) => dumped.message.id.clone(),
            other => format!("{other:?}"),
        });
        sorted(names.collect())
    };
    let expected = outline(&rig.dump().await);
    assert_eq!(expected.len(), 27);
    let (mut items, mut page) = (Vec::new(), PageRequest::first(4));
    for number in 0.. {
        let Page { items: more, next } = rig.store().dump(TOPIC, &page).await.unwrap();
        items.extend(more);
        page.cursor = next;
        if page.cursor.is_none() {
            break;
        } else if number < 6 {
            rig.advance(3 * HOUR).await;
            rig.crash().await;
        }
    }
    assert_eq!(outline(&items), expected);
}

pub async fn a_page_of_a_dump_ends_at_its_room(rig: &Rig) {
    let (store, text) = (rig.store(), "x".repeat(20_000));
    rig.publish_due(&[text.as_str(); 5]).await;
    rig.set_transfer(LEAVING).await;
    let items = all_pages(100, async |page| {
        let page = store.dump(TOPIC, &PageRequest { room: 30_000, ..page.clone() }).await?;
        assert_between(page.items.len() as i64, 0, 2);
        Ok(page)
    });
    assert_eq!(items.await.unwrap().len(), 5);
}

async fn assert_refusals(rig: &Rig) {
    #[track_caller]
    fn refused(reply: Result<impl Debug>) {
        assert_eq!(reply.unwrap_err(), Error::moving(TOPIC));
    }
    let (store, drafts) = (rig.store(), || vec![rig.draft("refused", DAY).key("K").replace()]);
    refused(store.publish(TOPIC, drafts(), true).await);
    refused(store.cancel(TOPIC, &keys(&["K"]), true).await);
    refused(store.reschedule(TOPIC, &keys(&["K"]), rig.now()).await);
    refused(store.receive(TOPIC, "workers", request(1)).await);
    refused(store.resolve_dead(TOPIC, "workers", &all_dead(), DeadAction::Discard).await);
    refused(store.steer_group(TOPIC, "workers", Steer::Seek(Start::Now)).await);
    refused(store.save_schedule(unsaved("daily", None), drafts()).await);
    for step in [Step::Publish(drafts()), Step::Cancel(keys(&["K"]))] {
        refused(store.save_checkpoint(TOPIC, "bridge", Checkpoint::default(), vec![step]).await);
    }
}
