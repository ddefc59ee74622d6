//! A small store with a row of every kind, some in runs and some in the log, and the proof that
//! a folder still holds all of it. The first release's fixture was written by [`fill`].

use bytes::Bytes;
use laterq_core::*;
use laterq_embedded::EmbeddedStore;

use crate::support::*;

pub const FAR_MESSAGES: usize = 300;
const SETTINGS: TopicSettings =
    TopicSettings { retention_ms: 2 * YEAR, dedup_window_ms: 2 * HOUR, transfer: None };

pub async fn fill(site: &Site) {
    let store = site.open();
    store.put_topic("orders", SETTINGS).await.unwrap();
    store.put_group("orders", "closer", closer()).await.unwrap();
    store.put_group("orders", "gone", GroupSettings::default()).await.unwrap();
    store.delete_group("orders", "gone").await.unwrap();
    store.put_group("orders", "paused", GroupSettings::default()).await.unwrap();
    store.steer_group("orders", "paused", Steer::Pause).await.unwrap();
    store.save_schedule(schedule(0), Vec::new()).await.unwrap();

    let due = ["acked", "dead", "leased", "retried", "retried"].map(|key| timer(key, 0));
    let far = (0..FAR_MESSAGES).map(|number| timer(&format!("far-{number}"), YEAR + number as i64));
    let later = [timer("cancelled", HOUR), timer("moved", HOUR), unusual()];
    store
        .publish("orders", due.into_iter().chain(far).chain(later).collect(), false)
        .await
        .unwrap();
    store.settle_files().unwrap();

    store.cancel("orders", &by_keys(["cancelled"]), false).await.unwrap();
    let nack = |dead| Settlement::Nack { error: Some("no stock".into()), delay_ms: None, dead };
    let extend = Settlement::Extend { lease_ms: None };
    let settlements = [Settlement::Ack, nack(true), extend, nack(false)];
    for (delivery, settlement) in
        receive(&store, "orders", "closer").await.unwrap().into_iter().zip(settlements)
    {
        store.settle("orders", "closer", vec![delivery.receipt], &settlement).await.unwrap();
    }
    store.settle_files().unwrap();

    store.reschedule("orders", &by_keys(["moved"]), START + 3 * HOUR).await.unwrap();
    site.clock.set(START - 1000);
    store.publish("orders", vec![timer("aside", -1)], false).await.unwrap();
    store.close().await.unwrap();
}

/// Consumes the store. The site's clock must be at [`START`].
pub async fn verify(site: &Site, store: &EmbeddedStore) -> Result<()> {
    let topic = store.topic("orders").await?;
    assert_eq!((topic.settings, topic.scheduled), (SETTINGS, FAR_MESSAGES as u64 + 2));
    let groups: Vec<_> =
        topic.groups.iter().map(|it| (&*it.name, it.paused, it.counts.ready)).collect();
    assert_eq!(groups, [("closer", false, 3), ("paused", true, 6)]);
    assert_eq!(topic.groups[0].settings, closer());
    match receive(store, "orders", "gone").await.unwrap_err() {
        Error { kind: ErrorKind::NotFound, .. } => {}
        other => return Err(other),
    }
    let stored = store.schedule("orders", "nightly").await?;
    assert_eq!(stored, schedule(stored.revision));

    let by_key = MessageFilter { key: Some("cancelled".into()), ..MessageFilter::default() };
    let listed = store.messages("orders", &by_key, &PageRequest::first(9)).await?.items;
    assert_eq!(listed.iter().map(|it| it.state).collect::<Vec<_>>(), [MessageState::Cancelled]);
    let dead = store
        .dead_letters("orders", "closer", &DeadFilter::default(), &PageRequest::first(9))
        .await?;
    let dead: Vec<_> =
        dead.items.iter().map(|it| (&it.message.content, it.reason, it.error.as_deref())).collect();
    assert_eq!(dead, [(&timer("dead", 0).content, DeadReason::Rejected, Some("no stock"))]);
    let repeat = store.publish("orders", vec![unusual()], false).await?.remove(0);
    assert_eq!(repeat.outcome, PublishOutcome::Duplicate);
    let traced = store.message("orders", &repeat.id).await?.message;
    assert_eq!((traced.content, traced.expires_after_ms), (unusual().content, Some(YEAR)));

    assert_eq!(keys_of(&drain(store, "orders", "closer").await?), ["leased", "aside"]);
    site.clock.set(START + 3 * HOUR);
    let deliveries = drain(store, "orders", "closer").await?;
    assert_eq!(keys_of(&deliveries), ["retried", "订单-1", "moved", "retried"]);
    assert_eq!(deliveries.iter().map(|it| it.attempt).collect::<Vec<_>>(), [2, 1, 1, 1]);
    assert_eq!(store.cancel("orders", &by_keys(["far-0"]), false).await?.changed, 1);
    site.clock.set(START + 2 * YEAR);
    let far: Vec<_> =
        drain(store, "orders", "closer").await?.into_iter().map(|it| it.message.content).collect();
    let expected = (1..FAR_MESSAGES).map(|number| timer(&format!("far-{number}"), 0).content);
    assert_eq!(far, expected.collect::<Vec<_>>());
    Ok(())
}

pub fn timer(key: &str, delay_ms: i64) -> NewMessage {
    message(
        key,
        &format!("close order {key} unless it has been paid by now"),
        START,
        START + delay_ms,
    )
}

fn unusual() -> NewMessage {
    let content = Content {
        key: Some("订单-1".into()),
        tag: Some("timeout".into()),
        headers: vec![("traceparent".into(), "00-1-2-01".into())],
        body: Body { kind: BodyKind::Binary, bytes: Bytes::from_static(b"\0\xff") },
        envelope: Bytes::from_static(b"partition 3"),
        ..Content::default()
    };
    NewMessage {
        content,
        expires_after_ms: Some(YEAR),
        dedup_id: Some("d".into()),
        ..timer("", 2 * HOUR)
    }
}

fn closer() -> GroupSettings {
    GroupSettings { ordered: true, backoff_ms: vec![HOUR], jitter: 0.0, ..GroupSettings::default() }
}

fn schedule(revision: u64) -> StoredSchedule {
    let (topic, name, state) = ("orders".into(), "nightly".into(), Bytes::from_static(b"state"));
    StoredSchedule { topic, name, revision, next_at: Some(START + HOUR), valid_from: START, state }
}
