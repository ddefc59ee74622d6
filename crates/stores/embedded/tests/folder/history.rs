//! Lanes and history through merges and a salvage, and the space that they take.

use laterq_core::*;
use laterq_embedded::salvage;

use crate::support::*;

const REJECT: Settlement = Settlement::Nack { error: None, delay_ms: None, dead: true };

#[tokio::test]
async fn a_cancelled_message_keeps_short_and_long_headers_from_its_runs() {
    let site = Site::new(1 << 20);
    let store = site.open();
    let headers = |bytes| vec![("trace".to_owned(), noise(0, bytes))];
    let sizes = [0, 200, 300, 5000];
    let with_headers = |bytes| {
        let mut message = message("K", "body", START, START + HOUR);
        message.content.headers = headers(bytes);
        message
    };
    let published = store.publish("t", sizes.map(with_headers).into(), true).await.unwrap();
    store.settle_files().unwrap();
    assert_eq!(store.cancel("t", &by_keys(["K"]), false).await.unwrap().changed, 4);
    for (Published { id, .. }, bytes) in published.iter().zip(sizes) {
        let Traced { message, state, .. } = store.message("t", id).await.unwrap();
        assert_eq!((state, message.content.headers), (MessageState::Cancelled, headers(bytes)));
        assert_eq!(message.content.body, Body::default());
    }
}

#[tokio::test]
async fn a_history_stays_while_any_group_holds_its_message_and_goes_with_it() {
    let site = Site::new(1 << 20);
    let store = site.open();
    let tagged = GroupSettings { tags: Some(vec!["other".into()]), ..GroupSettings::default() };
    store.put_group("t", "tagged", tagged).await.unwrap();
    publish_many(&store, 1, |_| message("held", "", START, START)).await;
    assert_eq!(settle_all(&store, "rejects", &REJECT).await, 1);
    publish_many(&store, 20_000, |number| message(&number.to_string(), "", START, START)).await;
    let held = drain(&store, "t", "plain").await.unwrap().remove(0).message.id;
    assert_eq!(drain(&store, "t", "tagged").await.unwrap(), []);
    store.put_group("t", "tagged", GroupSettings::default()).await.unwrap();
    let limited = GroupSettings { tenant_concurrency: Some(1000), ..GroupSettings::default() };
    store.put_group("t", "rejects", limited).await.unwrap();
    assert_eq!(settle_all(&store, "rejects", &Settlement::Snooze { delay_ms: 1 }).await, 20_000);
    site.clock.advance(1);
    assert_eq!(settle_all(&store, "rejects", &Settlement::Ack).await, 20_000);
    assert!(site.settled_bytes(&store) > 1_000_000);

    site.clock.advance(YEAR);
    let bytes = site.settled_bytes(&store);
    assert!(bytes < 32 << 10, "{bytes} bytes are left");
    let traced = store.message("t", &held).await.unwrap();
    let outcomes = Vec::from_iter(traced.groups.iter().map(|group| group.outcome));
    assert_eq!(outcomes, [Some(Outcome::Acked), None, Some(Outcome::Filtered)]);
    let kinds = Vec::from_iter(traced.events.iter().map(|event| event.kind));
    assert_eq!(kinds, [EventKind::Acked, EventKind::Nacked, EventKind::Dead]);
}

#[tokio::test]
async fn sorted_messages_outlast_the_retention_and_a_salvage() {
    let (site, salvaged) = (Site::new(1 << 20), Site::new(1 << 20));
    let store = site.open();
    let ordered = GroupSettings { ordered: true, ..GroupSettings::default() };
    store.put_group("t", "g", ordered).await.unwrap();
    publish_many(&store, 300, |number| {
        let mut message = message(&number.to_string(), "", START, START);
        message.content.order_key = Some((number % 200).to_string());
        message.content.priority = (number == 7).into();
        message
    })
    .await;
    let first = store.receive("t", "g", Receive::up_to(1)).await.unwrap().deliveries.remove(0);
    store.settle_by("t", "g", vec![first.receipt], &Settlement::Ack, Some("ann")).await.unwrap();
    site.clock.advance(YEAR);
    store.settle_files().unwrap();
    let traced = store.message("t", &first.message.id).await.unwrap();
    assert_eq!(traced.events[0].by.as_deref(), Some("ann"));
    drop(store);

    salvage(site.path(), salvaged.path()).unwrap();
    salvaged.clock.advance(YEAR);
    for site in [site, salvaged] {
        let store = site.open();
        assert_eq!(store.message("t", &first.message.id).await.unwrap().events, traced.events);
        let deliveries = drain(&store, "t", "g").await.unwrap();
        let mut numbers: Vec<usize> =
            keys_of(&deliveries).iter().map(|key| key.parse().unwrap()).collect();
        let mut expected = Vec::from_iter((0..300).filter(|number| *number != 7));
        for numbers in [&mut numbers, &mut expected] {
            numbers.sort_by_key(|number| number % 200);
        }
        assert_eq!(numbers, expected);
    }
}

#[tokio::test]
async fn messages_that_stay_in_their_lanes_pin_only_themselves_and_keep_their_order() {
    let site = Site::new(1 << 20);
    let store = site.open();
    let ordered = GroupSettings { ordered: true, ..GroupSettings::default() };
    store.put_group("t", "g", ordered).await.unwrap();
    publish_many(&store, 10_100, |number| {
        let mut message = message(&number.to_string(), &"x".repeat(100), START, START);
        message.content.order_key = (number < 100).then(|| (number % 90).to_string());
        message.content.priority = (number >= 100).into();
        message
    })
    .await;
    for _ in 0..10 {
        let urgent = receive(&store, "t", "g").await.unwrap();
        let receipts = urgent.into_iter().map(|delivery| delivery.receipt).collect();
        assert_eq!(store.settle("t", "g", receipts, &Settlement::Ack).await.unwrap().done, 1000);
    }
    let next_at = store.upkeep().await.unwrap().unwrap();
    assert!(next_at < START + HOUR);
    site.clock.set(next_at);
    store.upkeep().await.unwrap();

    site.clock.advance(24 * HOUR);
    let bytes = site.settled_bytes(&store);
    assert!(bytes < 64 << 10, "{bytes} bytes are left");
    let left = drain(&store, "t", "g").await.unwrap();
    assert!(keys_of(&left).into_iter().eq((0..100).map(|number| number.to_string())));
}

#[tokio::test]
async fn a_slow_tenant_rate_holds_through_a_merge_and_a_restart() {
    let site = Site::new(1 << 20);
    let store = site.open();
    let settings = GroupSettings { tenant_rate: Some(0.125), ..GroupSettings::default() };
    store.put_group("t", "g", settings).await.unwrap();
    publish_many(&store, 3, |number| message(&number.to_string(), "", START, START)).await;
    assert_eq!(keys_of(&drain(&store, "t", "g").await.unwrap()), ["0"]);
    store.settle_files().unwrap();
    store.close().await.unwrap();
    drop(store);

    let store = site.open();
    site.clock.advance(4000);
    let received = store.receive("t", "g", Receive::up_to(9)).await.unwrap();
    assert_eq!((received.deliveries, received.next_at), (vec![], Some(START + 8000)));
    site.clock.advance(4000);
    assert_eq!(keys_of(&drain(&store, "t", "g").await.unwrap()), ["1"]);
}
