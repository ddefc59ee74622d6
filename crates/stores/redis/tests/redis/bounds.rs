//! Work that is too much for one script, and giving all the space back.

use futures_util::future::join_all;
use laterq_core::*;
use laterq_testkit::all_pages;

use crate::support::*;

/// More than two scripts may touch.
const MANY: usize = 5_500;

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_key_with_very_many_messages_is_kept_moved_replaced_and_cancelled() {
    let data = Data::on("REDIS_URL");
    let store = data.open(false).await;
    let hot = |delay_ms, tag: &str, if_exists| {
        let mut message = NewMessage { if_exists, ..draft(&store, "", Some("hot"), delay_ms) };
        message.content.tag = Some(tag.into());
        message
    };
    let publish = async |messages| store.publish(TOPIC, messages, true).await.unwrap();
    let selection = Selection { by: SelectBy::Keys(vec!["hot".into(), "cold".into()]), tag: None };
    publish(vec![hot(DAY_MS, "common", IfExists::Add); MANY]).await;
    let rare = publish(vec![hot(2 * DAY_MS, "rare", IfExists::Add)]).await;
    publish(vec![draft(&store, "", Some("cold"), DAY_MS)]).await;
    assert_eq!(publish(vec![hot(DAY_MS, "rare", IfExists::Keep)]).await[0].id, rare[0].id);

    let moved = store.reschedule(TOPIC, &selection, store.now().after(3 * DAY_MS)).await.unwrap();
    assert_eq!((moved.changed, moved.messages.len()), (MANY as u64 + 2, REPORTED_MESSAGES));
    let replaced = publish(vec![hot(DAY_MS, "common", IfExists::Replace)]).await;
    assert_eq!(replaced[0].outcome, PublishOutcome::Replaced);
    assert_eq!(store.topic(TOPIC).await.unwrap().scheduled, 3);

    publish(vec![hot(DAY_MS, "common", IfExists::Add); MANY]).await;
    assert_eq!(store.cancel(TOPIC, &selection, false).await.unwrap().changed, MANY as u64 + 3);
    assert_eq!(store.topic(TOPIC).await.unwrap().scheduled, 0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn very_many_leases_start_again_end_and_are_dropped() {
    let data = Data::on("REDIS_URL");
    let (store, many) = (data.open(true).await, MANY as u64);
    let settings = GroupSettings { lease_ms: HOUR_MS, max_attempts: 1, ..GroupSettings::default() };
    store.put_group(TOPIC, GROUP, settings).await.unwrap();
    let counts = async || {
        let counts = store.group(TOPIC, GROUP).await.unwrap().counts;
        [counts.ready, counts.leased, counts.dead]
    };
    publish_numbered(&store, MANY, 0).await;
    receive_all(&store).await;
    store.move_clock(ClockMove::Set(store.now().millis() - DAY_MS)).await.unwrap();
    assert_eq!(counts().await, [0, many, 0]);
    // The line has passed their time, so these wait aside.
    publish_numbered(&store, MANY, HOUR_MS).await;
    advance(&store, 2 * HOUR_MS).await;
    assert_eq!(counts().await, [many, 0, many]);

    let (all, redrive) =
        (DeadSelection::All(Default::default()), DeadAction::Redrive { spread_ms: 0 });
    assert_eq!(store.resolve_dead(TOPIC, GROUP, &all, redrive).await, Ok(many));
    store.steer_group(TOPIC, GROUP, Steer::Seek(Start::Now)).await.unwrap();
    assert_eq!(counts().await, [0; 3]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn whatever_became_of_the_messages_their_space_comes_back() {
    let data = Data::on("REDIS_URL");
    let store = data.open(true).await;
    store
        .put_group(TOPIC, GROUP, GroupSettings { ordered: true, ..Default::default() })
        .await
        .unwrap();
    let drafts = (0..3_000).map(|number| {
        let text = "x".repeat(if number % 100 == 0 { 5_000 } else { 5 });
        let (key, delay_ms) = ((number % 1_000).to_string(), number / 2_000 * DAY_MS);
        NewMessage {
            dedup_id: Some(number.to_string()),
            ..draft(&store, &text, Some(&key), delay_ms)
        }
    });
    store.publish(TOPIC, drafts.collect(), false).await.unwrap();
    let keys = SelectBy::Keys((0..1_000).map(|key| key.to_string()).collect());
    store.cancel(TOPIC, &Selection { by: keys, tag: None }, false).await.unwrap();
    let deliveries = receive_all(&store).await;
    let nack = |dead| Settlement::Nack { error: None, delay_ms: Some(DAY_MS), dead };
    for (part, how) in deliveries.chunks(250).zip([Settlement::Ack, nack(true), nack(false)]) {
        settle_all(&store, part, &how).await;
    }
    store
        .put_group(TOPIC, "late", GroupSettings { start: Start::Now, ..Default::default() })
        .await
        .unwrap();
    store.delete_group(TOPIC, GROUP).await.unwrap();
    for _ in 0..2 {
        finish_upkeep(&store).await;
        advance(&store, 2 * HOUR_MS).await;
    }

    let mut left = data.keys().await;
    left.retain(|key| !key.contains("{catalog}"));
    left.sort();
    let mut sizes = Vec::new();
    for key in &left {
        let size: u64 = data.link().query(key, redis::cmd("HLEN").arg(key)).await.unwrap();
        sizes.push((key.rsplit(':').next().unwrap(), size));
    }
    // The group `late`; the shard's own figures and that group's rules.
    assert_eq!(sizes, [("groups", 1), ("state", 2)]);
}

#[tokio::test]
#[ignore = "needs a Redis cluster"]
async fn more_shards_than_a_receive_asks_at_once_hide_nothing() {
    let data = Data::on("REDIS_CLUSTER_URL");
    let store = open(&format!("{}&shards=21", data.url), false).await.unwrap();
    let singles = (0..500).map(|number: usize| {
        let message = draft(&store, &format!("{number:03}"), Some(&number.to_string()), 0);
        store.publish(TOPIC, vec![message], true)
    });
    let mut ids: Vec<_> =
        join_all(singles).await.into_iter().map(|it| it.unwrap().remove(0).id).collect();
    let filter = MessageFilter::default();
    let listed =
        all_pages(70, async |page| store.messages(TOPIC, &filter, page).await).await.unwrap();
    assert_eq!(listed.len(), 500);

    let mut deliveries = receive_all(&store).await;
    deliveries.sort_by_key(|delivery| delivery.message.content.body.bytes.clone());
    assert!(deliveries.into_iter().map(|delivery| delivery.message.id).eq(ids.drain(..)));
}
