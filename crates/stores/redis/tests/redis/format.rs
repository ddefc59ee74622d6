//! Data of each released format must keep opening. A fixture is never rewritten.

use std::sync::Arc;

use laterq_core::*;
use laterq_redis::RedisStore;
use laterq_services::redis::Server;
use laterq_testkit::{ManualClock, all_pages};

use crate::support::*;

/// Shortly after `format-1.rdb` was saved.
const SAVED_AT: Millis = 1_798_218_000_000;

/// It has two shards and an ordered group, and each message's text says what became of it.
#[tokio::test]
#[ignore = "needs Redis"]
async fn format_1_opens() {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    let server =
        Server::start(&format!("appendonly no\ndir {fixtures:?}\ndbfilename format-1.rdb"))
            .unwrap();
    let (url, clock) =
        (format!("{}?timeout=2m", server.url()), Arc::new(ManualClock::new(SAVED_AT)));
    let store =
        RedisStore::open_with_clock(&url, Default::default(), Some(clock.clone())).await.unwrap();

    // A node that is refused for its `min_durability` has come no further than this.
    store.health().await.unwrap();
    let format = || server.command("HGET laterq:{catalog}:meta format").unwrap();
    assert_eq!(format(), "1");
    let topic = store.topic(TOPIC).await.unwrap();
    assert_eq!(format(), "2");
    let GroupCounts { ready, leased, retrying, dead, .. } = topic.groups[0].counts;
    assert_eq!([topic.scheduled, ready, leased, retrying, dead], [2, 1, 1, 1, 1]);
    assert!(store.schedule(TOPIC, "yearly").await.unwrap().next_at.is_some());
    let page = PageRequest::first(9);
    let dead = store.dead_letters(TOPIC, GROUP, &Default::default(), &page).await.unwrap().items;
    assert_eq!((dead[0].reason, dead[0].error.as_deref()), (DeadReason::Rejected, Some("broken")));
    let by_key = MessageFilter { key: Some("cancelled".into()), ..Default::default() };
    let cancelled = store.messages(TOPIC, &by_key, &page).await.unwrap().items;
    assert_eq!(cancelled[0].state, MessageState::Cancelled);
    let repeat =
        NewMessage { dedup_id: Some("D".into()), ..draft(&store, "", Some("scheduled"), 0) };
    let repeat = store.publish(TOPIC, vec![repeat], false).await.unwrap();
    assert_eq!(repeat[0].outcome, PublishOutcome::Duplicate);

    clock.advance(3 * DAY_MS);
    let deliveries = receive_all(&store).await;
    assert_eq!(texts(&deliveries), ["retrying", "leased", "scheduled", &"long".repeat(2_000)]);
    settle_all(&store, &deliveries, &Settlement::Ack).await;
    assert_eq!(texts(&receive_all(&store).await), ["behind its key"]);

    let settings = GroupSettings { max_attempts: 3, ..topic.groups[0].settings.clone() };
    let as_read = Expected::Exactly(topic.groups[0].settings.clone());
    store.put_group_if(TOPIC, GROUP, &as_read, settings).await.unwrap();
    let steps = vec![Step::Publish(vec![draft(&store, "new", None, 0)])];
    store.save_checkpoint(TOPIC, "bridge", Checkpoint::default(), steps).await.unwrap();
    let mut urgent = draft(&store, "urgent", Some("urgent"), 0);
    urgent.content.priority = 1;
    store.publish(TOPIC, vec![urgent], false).await.unwrap();
    assert_eq!(texts(&receive_all(&store).await), ["urgent", "new"]);
    let acked = store.message(TOPIC, &deliveries[1].message.id).await.unwrap();
    assert_eq!(acked.groups[0].outcome, Some(Outcome::Acked));

    let leaving = TopicSettings { transfer: Some(Transfer::Leaving(1)), ..topic.settings };
    store.put_topic(TOPIC, leaving).await.unwrap();
    let dumped = all_pages(9, async |page| store.dump(TOPIC, page).await).await.unwrap();
    let progress = dumped.iter().flat_map(|item| match item {
        Dumped::Message(dumped) => &dumped.progress[..],
        _ => &[],
    });
    // Format 1 kept no outcome, which must not pass for `Filtered`.
    assert!(progress.clone().any(|(_, it)| matches!(it, Progress::Dead { .. })));
    assert!(progress.into_iter().all(|(_, it)| *it != Progress::Done(Some(Outcome::Filtered))));
    assert_eq!(store.health().await.unwrap().loss, None);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_large_retry_of_format_1_does_not_block_its_lane() {
    /// Format 1 had only the first 13 values of an open message, and its size is not among them.
    const DOWNGRADE: &str = "
        local found = 0
        for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
          if field:sub(1, 1) == 'o' then
            local values = { cmsgpack.unpack(redis.call('HGET', KEYS[1], field)) }
            redis.call('HSET', KEYS[1], field, cmsgpack.pack(unpack(values, 1, 13)))
            found = found + 1
          end
        end
        return found";
    let data = Data::with_shards("REDIS_URL", 2);
    let store = data.open(false).await;
    store.publish(TOPIC, vec![draft(&store, &"x".repeat(1 << 20), None, 0)], true).await.unwrap();
    settle_all(&store, &receive_all(&store).await, &Settlement::Snooze { delay_ms: 0 }).await;
    let mut found = 0;
    for key in data.keys().await.iter().filter(|key| key.ends_with(":state")) {
        let mut downgrade = redis::cmd("EVAL");
        found +=
            data.link().query::<u8>(key, downgrade.arg(DOWNGRADE).arg(1).arg(key)).await.unwrap();
    }
    assert_eq!(found, 1);

    let limited = GroupSettings { tenant_concurrency: Some(1), ..GroupSettings::default() };
    store.put_group(TOPIC, GROUP, limited).await.unwrap();
    assert_eq!(store.receive(TOPIC, GROUP, Receive::up_to(1)).await.unwrap().deliveries.len(), 1);
}
