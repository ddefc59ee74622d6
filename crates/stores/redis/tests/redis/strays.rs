//! Messages whose `order_key` puts them on another shard than their key's.

use std::sync::Arc;

use futures_util::future::join_all;
use laterq_core::*;
use laterq_redis::RedisStore;
use laterq_testkit::{ManualClock, ModelData, ModelStore, all_pages};

use crate::support::*;

const KEYS: [&str; 3] = ["A", "B", "C"];

fn stray(store: &RedisStore, key: &str, order: usize) -> NewMessage {
    let mut message = draft(store, "", Some(key), DAY_MS);
    message.content.order_key = Some(order.to_string());
    message
}

#[tokio::test]
#[ignore = "needs a Redis cluster"]
async fn rivals_with_other_order_keys_leave_one_message() {
    let data = Data::on("REDIS_CLUSTER_URL");
    let nodes = [data.open(false).await, data.open(false).await];
    for (key, if_exists, dedup_id) in [
        ("kept", IfExists::Keep, None),
        ("replaced", IfExists::Replace, None),
        ("repeated", IfExists::Add, Some("D")),
    ] {
        let rivals = (0..24).map(|number| {
            let (node, dedup_id) = (&nodes[number % 2], dedup_id.map(Into::into));
            let message = NewMessage { if_exists, dedup_id, ..stray(node, key, number) };
            node.publish(TOPIC, vec![message], true)
        });
        let answers: Vec<_> = join_all(rivals).await.into_iter().flat_map(Result::unwrap).collect();
        let created = answers.iter().filter(|it| it.outcome == PublishOutcome::Created);
        assert_eq!(created.count(), 1, "{key}");
        assert_eq!(nodes[0].cancel(TOPIC, &by_key(key), false).await.unwrap().changed, 1, "{key}");
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_node_finds_out_that_the_topic_with_strays_was_replaced() {
    let data = Data::with_shards("REDIS_URL", 5);
    let (producer, other) = (data.open(false).await, data.open(false).await);
    for _ in 0..2 {
        let strays = (0..9).map(|order| stray(&producer, "K", order)).collect();
        producer.publish(TOPIC, strays, true).await.unwrap();
        assert_eq!(other.cancel(TOPIC, &by_key("K"), false).await.unwrap().changed, 9);
        other.delete_topic(TOPIC).await.unwrap();
        other.put_topic(TOPIC, TopicSettings::default()).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn publishes_and_steps_on_several_shards_match_the_model() {
    for seed in 0..6 {
        let (data, clock) =
            (Data::with_shards("REDIS_URL", 4), Arc::new(ManualClock::new(1 << 40)));
        let store = RedisStore::open_with_clock(&data.url, Default::default(), Some(clock.clone()));
        let (store, model) =
            (store.await.unwrap(), ModelStore::open(&ModelData::default(), clock.clone(), false));
        let sides: [&dyn Store; 2] = [&model, &store];
        let (mut random, mut number) = (fastrand::Rng::with_seed(seed), 0);
        for side in sides {
            side.put_topic(TOPIC, TopicSettings::default()).await.unwrap();
        }
        for round in 0..25 {
            clock.advance(SECOND_MS);
            let (is_save, now) = (random.bool(), clock.now().millis());
            let mut drafts = |random: &mut fastrand::Rng| -> Vec<_> {
                let numbers = number..number + random.i64(1..5);
                number = numbers.end;
                numbers.map(|number| random_draft(random, now, number, is_save)).collect()
            };
            let cancel = Step::Cancel(by_key(KEYS[random.usize(..KEYS.len())]));
            let (first, second) = (drafts(&mut random), drafts(&mut random));
            let mut seen = Vec::new();
            for side in sides {
                let reply = if is_save {
                    let steps = vec![
                        Step::Publish(first.clone()),
                        cancel.clone(),
                        Step::Publish(second.clone()),
                    ];
                    let checkpoint = side.checkpoint(TOPIC, "bridge").await.unwrap();
                    format!("{:?}", side.save_checkpoint(TOPIC, "bridge", checkpoint, steps).await)
                } else {
                    let answers = side.publish(TOPIC, [&first[..], &second].concat(), false);
                    let answers = answers.await.unwrap().into_iter();
                    format!("{:?}", Vec::from_iter(answers.map(|it| (it.outcome, it.due_at))))
                };
                seen.push((reply, contents(side).await));
            }
            assert_eq!(seen[0], seen[1], "seed {seed}, round {round}");
        }
    }
}

/// Each has a due time of its own, which tells it from the others.
fn random_draft(random: &mut fastrand::Rng, now: Millis, number: i64, is_step: bool) -> NewMessage {
    let content = Content {
        key: Some(KEYS[random.usize(..KEYS.len())].into()),
        tag: random.bool().then(|| "x".into()),
        order_key: (random.u8(..4) > 0).then(|| random.u8(..6).to_string()),
        ..Content::default()
    };
    let if_exists = IfExists::ALL[random.usize(..IfExists::ALL.len())];
    let has_max_wait = if_exists == IfExists::Replace && !is_step && random.bool();
    // A `keep` that yields to a twin of its own save leaves no answer to repeat.
    let has_dedup_id = !(is_step && if_exists == IfExists::Keep) && random.u8(..3) == 0;
    NewMessage {
        content,
        created_at: now,
        due_at: now + 2 * DAY_MS + random.i64(0..100) * HOUR_MS + number,
        if_exists,
        max_wait_ms: has_max_wait.then_some(DAY_MS + number),
        dedup_id: has_dedup_id.then(|| random.u8(..5).to_string()),
        ..NewMessage::default()
    }
}

async fn contents(store: &dyn Store) -> Vec<(Millis, MessageState)> {
    let mut contents = Vec::new();
    for key in KEYS {
        let filter = MessageFilter { key: Some(key.into()), ..MessageFilter::default() };
        let listed = all_pages(50, async |page| store.messages(TOPIC, &filter, page).await).await;
        contents.extend(listed.unwrap().into_iter().map(|it| (it.message.due_at, it.state)));
    }
    contents
}
