//! Requests that touch very many messages go in steps, and still give exact answers.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::task::{Context, Waker};

use laterq_core::*;
use laterq_embedded::EmbeddedStore;

use crate::support::*;

const CROWD: usize = 30_000;

#[tokio::test]
async fn a_crowded_key_is_cancelled_in_steps_and_an_ordinary_one_at_once() {
    let (_site, store) = crowded_key().await;
    publish_many(&store, 2000, |_| message("ordinary", "", START, START + HOUR)).await;
    let (ordinary, crowded) = (by_keys(["ordinary"]), by_keys(["K"]));
    take_a_step(&mut store.cancel("t", &ordinary, false));
    assert_eq!(scheduled(&store).await, CROWD);

    let mut cancel = store.cancel("t", &crowded, false);
    take_a_step(&mut cancel);
    assert!((CROWD / 2..CROWD).contains(&scheduled(&store).await));
    assert_eq!(cancel.await.unwrap().changed as usize, CROWD);
    assert_eq!(scheduled(&store).await, 0);
}

#[tokio::test]
async fn one_tag_of_a_crowded_key_is_reported_once() {
    let (_site, store) = crowded_key().await;
    let selection = Selection { tag: Some("7".into()), ..by_keys(["K"]) };
    for outcome in [ChangeOutcome::Cancelled, ChangeOutcome::AlreadyCancelled] {
        let report = store.cancel("t", &selection, false).await.unwrap();
        assert_eq!(report.messages.iter().map(|it| it.outcome).collect::<Vec<_>>(), [outcome]);
    }
    let last = MessageFilter {
        key: Some("K".into()),
        tag: Some((CROWD - 1).to_string()),
        ..Default::default()
    };
    let listed = laterq_testkit::all_pages(9, async |page| store.messages("t", &last, page).await);
    assert_eq!(listed.await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_reschedule_in_steps_moves_each_message_once() {
    let (_site, store) = crowded_key().await;
    for due_at in [START + HOUR + CROWD as i64 / 2, START + YEAR, START + YEAR, START - HOUR] {
        let report = store.reschedule("t", &by_keys(["K"]), due_at).await.unwrap();
        assert_eq!((report.changed as usize, report.too_late), (CROWD, 0));
        let ids: BTreeSet<_> = report.messages.iter().map(|change| &change.id).collect();
        assert_eq!(ids.len(), REPORTED_MESSAGES);
    }
    let deliveries = drain(&store, "t", "g").await.unwrap();
    let tags = deliveries.into_iter().map(|it| it.message.content.tag.unwrap());
    assert!(tags.eq((0..CROWD).map(|number| number.to_string())));
}

#[tokio::test]
async fn racing_keeps_on_a_key_with_many_tags_store_each_tag_once() {
    let (_site, store) = crowded_key().await;
    let keeps = || {
        (CROWD - 500..CROWD + 500)
            .map(|tag| NewMessage { if_exists: IfExists::Keep, ..tagged(tag) })
    };
    let mut first = store.publish("t", keeps().collect(), false);
    take_a_step(&mut first);
    assert_eq!(scheduled(&store).await, CROWD);

    // These are due before all others, so they land where the first request has searched already.
    let early = keeps().map(|message| NewMessage { due_at: START + 1, ..message });
    let (first, second) = tokio::join!(first, store.publish("t", early.collect(), false));
    let (first, second) = (first.unwrap(), second.unwrap());
    assert_eq!(first.iter().chain(&second).filter(|answer| answer.is_new()).count(), 500);
    assert!(first.iter().zip(&second).all(|(first, second)| first.id == second.id));
    assert_eq!(scheduled(&store).await, CROWD + 500);
}

#[tokio::test]
async fn a_replace_removes_a_crowd_unless_it_is_a_duplicate() {
    let site = Site::new(1 << 20);
    let store = site.open();
    let plain = message("K", "", START, START + HOUR);
    let replace =
        NewMessage { if_exists: IfExists::Replace, dedup_id: Some("once".into()), ..plain.clone() };
    for (outcome, left) in [(PublishOutcome::Replaced, 1), (PublishOutcome::Duplicate, CROWD + 1)] {
        publish_many(&store, CROWD, |_| plain.clone()).await;
        let answers = store.publish("t", vec![replace.clone()], false).await.unwrap();
        assert_eq!((answers[0].outcome, scheduled(&store).await), (outcome, left));
    }
}

#[tokio::test]
async fn a_checkpoint_cancels_a_crowded_key_in_order_with_its_publishes() {
    let (_site, store) = crowded_key().await;
    let keep = || Step::Publish(vec![NewMessage { if_exists: IfExists::Keep, ..tagged(0) }]);
    let steps =
        vec![keep(), Step::Publish(vec![tagged(1)]), Step::Cancel(by_keys(["K"])), keep(), keep()];
    let applied = store.save_checkpoint("t", "bridge", Checkpoint::default(), steps).await;
    assert_eq!(applied, Ok(Applied { published: 2, cancelled: CROWD as u64 + 1 }));
    assert_eq!(scheduled(&store).await, 1);
}

#[tokio::test]
async fn a_seek_over_many_old_retries_outlasts_a_merge_and_a_crash() {
    let site = Site::new(1 << 20);
    let store = site.open();
    store
        .put_topic("t", TopicSettings { retention_ms: HOUR, dedup_window_ms: 0, transfer: None })
        .await
        .unwrap();
    publish_many(&store, CROWD, |number| message(&number.to_string(), "", START, START)).await;
    settle_all(&store, "g", &Settlement::Snooze { delay_ms: YEAR }).await;
    site.clock.advance(2 * HOUR);
    store.settle_files().unwrap();

    take_a_step(&mut store.steer_group("t", "g", Steer::Seek(Start::Earliest)));
    // The snoozes of the earlier generation are all that keeps most messages now.
    store.settle_files().unwrap();
    drop(store);
    let deliveries = drain(&site.open(), "t", "g").await.unwrap();
    assert!(keys_of(&deliveries).into_iter().eq((0..CROWD).map(|number| number.to_string())));
}

#[tokio::test]
async fn many_leases_hold_up_no_group_after_a_restart() {
    let site = Site::new(32 << 20);
    let store = site.open();
    publish_many(&store, 2 * CROWD, |_| message("K", "", START, START)).await;
    while !receive(&store, "t", "busy").await.unwrap().is_empty() {}
    store.put_group("t", "other", GroupSettings::default()).await.unwrap();
    store.close().await.unwrap();

    let store = site.open();
    take_a_step(&mut store.receive("t", "other", Receive::up_to(1)));
    take_a_step(&mut store.receive("t", "busy", Receive::up_to(1)));
    let topic = store.topic("t").await.unwrap();
    let counts: Vec<_> =
        topic.groups.iter().map(|it| (it.counts.ready as usize, it.counts.leased)).collect();
    assert_eq!(counts, [(2 * CROWD - 1, 1); 2]);
}

#[tokio::test]
async fn each_of_many_leases_is_a_retry_after_a_restart() {
    for memory_bytes in [1 << 30, 8 << 10] {
        let mut site = Site::new(1 << 20);
        site.memory_bytes = memory_bytes;
        let store = site.open();
        publish_many(&store, CROWD, |number| message(&number.to_string(), "", START, START)).await;
        let mut leased = Vec::new();
        while leased.len() < CROWD {
            leased.extend(receive(&store, "t", "g").await.unwrap());
        }
        let settle = async |store: &dyn Store, index: usize, how| {
            let receipts = vec![leased[CROWD - index].receipt.clone()];
            assert_eq!(store.settle("t", "g", receipts, &how).await.unwrap().done, 1);
        };
        settle(&store, 1, Settlement::Snooze { delay_ms: 1 }).await;
        settle(&store, 2, Settlement::Snooze { delay_ms: 3 }).await;
        drop(store);
        site.clock.advance(2);

        let store = site.open();
        site.clock.advance(2);
        settle(&store, 3, Settlement::Ack).await;
        settle(&store, 4, Settlement::Extend { lease_ms: None }).await;
        store.cancel("t", &by_keys([(CROWD - 5).to_string()]), true).await.unwrap();
        let trace =
            store.message("t", &leased[CROWD - 6].message.id).await.unwrap().groups.remove(0);
        assert_eq!((trace.state, trace.attempt), (DeliveryState::Waiting, Some(1)));
        let counts = store.group("t", "g").await.unwrap().counts;
        assert_eq!((counts.ready as usize, counts.leased, counts.retrying), (CROWD - 3, 1, 0));

        let deliveries = drain(&store, "t", "g").await.unwrap();
        let in_order = [CROWD - 1].into_iter().chain(0..CROWD - 5).chain([CROWD - 2]);
        assert!(keys_of(&deliveries).into_iter().eq(in_order.map(|number| number.to_string())));
        assert!(deliveries.iter().all(|delivery| delivery.attempt == 1));
        settle(&store, 4, Settlement::Ack).await;
        assert_eq!(store.group("t", "g").await.unwrap().counts, GroupCounts::default());
    }
}

#[tokio::test]
async fn a_topic_with_many_groups_shows_each_once() {
    let site = Site::new(1 << 20);
    let store = site.open();
    let names: Vec<_> = (100..150).map(|number| number.to_string()).collect();
    for name in &names {
        store.put_group("t", name, GroupSettings::default()).await.unwrap();
    }
    let info = store.put_topic("t", TopicSettings::default()).await.unwrap();
    assert_eq!(info.groups.into_iter().map(|group| group.name).collect::<Vec<_>>(), names);
}

/// The key `K` has [`CROWD`] messages, each with a tag and a due time of its own.
async fn crowded_key() -> (Site, EmbeddedStore) {
    let site = Site::new(32 << 20);
    let store = site.open();
    publish_many(&store, CROWD, tagged).await;
    store.settle_files().unwrap();
    (site, store)
}

fn tagged(number: usize) -> NewMessage {
    let mut message = message("K", "", START, START + HOUR + number as i64);
    message.content.tag = Some(number.to_string());
    message
}

async fn scheduled(store: &dyn Store) -> usize {
    store.topic("t").await.unwrap().scheduled as usize
}

/// Lets a call run until it first gives way to others.
fn take_a_step(call: &mut Pin<Box<impl Future + ?Sized>>) {
    _ = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
}
