//! Disk use follows live data.

use std::ops::Range;

use laterq_core::*;

use crate::support::*;

const MEMTABLE_BYTES: usize = 1 << 20;
const BODY_BYTES: usize = 64;
/// Room for a few dozen messages and the store's own rows.
const NEARLY_EMPTY: usize = 32 << 10;

#[tokio::test]
async fn a_few_far_messages_pin_nothing_of_a_million_that_come_and_go() {
    let site = Site::new(4 * MEMTABLE_BYTES);
    let store = site.open();
    store
        .put_topic("t", TopicSettings { retention_ms: HOUR, dedup_window_ms: HOUR, transfer: None })
        .await
        .unwrap();
    let mut peak_bytes = 0;
    for round in 0..20 {
        let now = store.now().millis();
        store.publish("t", vec![message("far", "", now, START + YEAR)], true).await.unwrap();
        publish(&store, round * 50_000..(round + 1) * 50_000, HOUR, |it| it).await;
        site.clock.advance(HOUR);
        assert_eq!(drain(&store, "t", "g").await.unwrap().len(), 50_000);
        peak_bytes = peak_bytes.max(site.settled_bytes(&store));
    }
    // A round's messages take about 6 MB, and two rounds are within the retention at a time.
    assert!((6_000_000..30_000_000).contains(&peak_bytes), "{peak_bytes}");

    site.clock.advance(HOUR);
    assert_nearly_empty(&site, &store);
    site.clock.set(START + YEAR);
    assert_eq!(keys_of(&drain(&store, "t", "g").await.unwrap()), ["far"; 20]);
}

#[tokio::test]
async fn rescheduling_and_replacing_the_same_keys_levels_off() {
    let site = Site::new(MEMTABLE_BYTES);
    let store = site.open();
    publish(&store, 0..10_000, YEAR, |it| it).await;
    let first_bytes = site.settled_bytes(&store);
    for round in 1..=12 {
        if round % 2 == 0 {
            let replacing = |message| NewMessage { if_exists: IfExists::Replace, ..message };
            publish(&store, 0..10_000, YEAR + round, replacing).await;
        } else {
            let report = store.reschedule("t", &keys(0..10_000), START + YEAR + round).await;
            assert_eq!(report.unwrap().changed, 10_000);
        }
        let bytes = site.settled_bytes(&store);
        assert!(bytes < 3 * first_bytes, "{bytes} after round {round}, {first_bytes} at first");
    }
    assert_eq!(store.topic("t").await.unwrap().scheduled, 10_000);
}

#[tokio::test]
async fn cancelled_messages_give_back_their_bodies_at_once_and_their_records_in_time() {
    let site = Site::new(MEMTABLE_BYTES);
    let store = site.open();
    let large = |mut message: NewMessage| {
        message.content.body =
            Body::text(noise(message.content.key.as_ref().unwrap().parse().unwrap(), 2048));
        NewMessage { dedup_id: Some("once".into()), ..message }
    };
    publish(&store, 0..5_000, YEAR, large).await;
    let full_bytes = site.settled_bytes(&store);
    assert_eq!(store.cancel("t", &keys(0..5_000), false).await.unwrap().changed, 5_000);
    assert!(site.settled_bytes(&store) < full_bytes / 10);
    site.clock.advance(24 * HOUR);
    assert_nearly_empty(&site, &store);
}

#[tokio::test]
async fn a_dead_letter_and_a_long_snooze_pin_only_themselves() {
    let site = Site::new(MEMTABLE_BYTES);
    let store = site.open();
    publish(&store, 0..2, 0, |it| it).await;
    let reject = Settlement::Nack { error: None, delay_ms: None, dead: true };
    let settlements = [reject, Settlement::Snooze { delay_ms: YEAR }];
    for (delivery, settlement) in
        receive(&store, "t", "g").await.unwrap().into_iter().zip(settlements)
    {
        store.settle("t", "g", vec![delivery.receipt], &settlement).await.unwrap();
    }
    publish(&store, 2..20_000, 0, |it| it).await;
    drain(&store, "t", "g").await.unwrap();

    site.clock.advance(YEAR);
    assert_nearly_empty(&site, &store);
    let (all, redrive) =
        (DeadSelection::All(DeadFilter::default()), DeadAction::Redrive { spread_ms: 0 });
    assert_eq!(store.resolve_dead("t", "g", &all, redrive).await.unwrap(), 1);
    assert_eq!(keys_of(&drain(&store, "t", "g").await.unwrap()), ["0", "1"]);
}

#[tokio::test]
async fn long_errors_and_large_bodies_stay_as_long_as_their_messages() {
    let (site, salvaged) = (Site::new(MEMTABLE_BYTES), Site::new(MEMTABLE_BYTES));
    let (store, large) = (site.open(), noise(0, 32_000));
    let nack =
        |error: &str, dead| Settlement::Nack { error: Some(error.into()), delay_ms: Some(1), dead };
    publish(&store, 0..4, HOUR, |_| message("K", &large, START, START + HOUR)).await;
    store.reschedule("t", &by_keys(["K"]), START).await.unwrap();
    for round in 0..6 {
        assert_eq!(settle_all(&store, "g", &nack(&format!("{round}{large}"), false)).await, 4);
        site.clock.advance(1);
        store.settle_files().unwrap();
    }

    let reject = Settlement::Nack { error: None, delay_ms: None, dead: true };
    assert_eq!(settle_all(&store, "g", &reject).await, 4);
    store.steer_group("t", "g", Steer::Seek(Start::Now)).await.unwrap();
    site.clock.advance(YEAR);
    assert!(site.settled_bytes(&store) < 7 * large.len());
    drop(store);

    laterq_embedded::salvage(site.path(), salvaged.path()).unwrap();
    for site in [site, salvaged] {
        let store = site.open();
        let page =
            store.dead_letters("t", "g", &DeadFilter::default(), &PageRequest::first(9)).await;
        let letters = page.unwrap().items.into_iter().map(|it| (it.message.content.body, it.error));
        assert!(letters.eq(vec![(Body::text(&large), Some(format!("5{large}"))); 4]));
        let all = DeadSelection::All(DeadFilter::default());
        assert_eq!(store.resolve_dead("t", "g", &all, DeadAction::Discard).await, Ok(4));
        site.clock.advance(YEAR);
        assert!(site.settled_bytes(&store) < large.len());
    }
}

#[tokio::test]
async fn what_bodies_share_takes_little_space_in_the_log_and_in_runs() {
    let site = Site::new(32 * MEMTABLE_BYTES);
    let body = |number| noise(number, 100) + &noise(0, 900);
    let store = site.open();
    publish_many(&store, 5_000, |number| message("K", &body(number), START, START)).await;
    drop(store);
    assert!(site.files().values().map(Vec::len).sum::<usize>() < 2_000_000);

    let store = site.open();
    assert!(site.settled_bytes(&store) < 2_000_000);
    let bodies =
        drain(&store, "t", "g").await.unwrap().into_iter().map(|it| it.message.content.body);
    assert!(bodies.eq((0..5_000).map(|number| Body::text(body(number)))));
}

#[tokio::test]
async fn a_deleted_topic_gives_back_everything() {
    let site = Site::new(MEMTABLE_BYTES);
    let store = site.open();
    publish(&store, 0..20_000, YEAR, |it| it).await;
    assert!(site.settled_bytes(&store) > 1_000_000);
    store.delete_topic("t").await.unwrap();
    assert_nearly_empty(&site, &store);
}

async fn publish(
    store: &dyn Store,
    keys: Range<u32>,
    delay_ms: i64,
    edit: impl Fn(NewMessage) -> NewMessage,
) {
    let now = store.now().millis();
    for batch in Vec::from_iter(keys).chunks(1000) {
        let messages = batch.iter().map(|key| {
            edit(message(&key.to_string(), &noise(*key as usize, BODY_BYTES), now, now + delay_ms))
        });
        store.publish("t", messages.collect(), true).await.unwrap();
    }
}

fn keys(keys: Range<u32>) -> Selection {
    by_keys(keys.map(|key| key.to_string()))
}

#[track_caller]
fn assert_nearly_empty(site: &Site, store: &laterq_embedded::EmbeddedStore) {
    let bytes = site.settled_bytes(store);
    assert!(bytes < NEARLY_EMPTY, "{bytes} bytes are left");
}
