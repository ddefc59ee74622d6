//! Moving topics between stores.

use std::process::Command;

use laterq_core::*;
use laterq_redis::RedisStore;
use laterq_services::{Laterq, tools};
use laterq_testkit::all_pages;

use crate::support::*;

#[tokio::test]
#[ignore = "needs Redis, a Redis cluster and the laterq binary"]
async fn export_piped_to_import_keeps_contents_and_due_times() {
    let [source, destination] = ["REDIS_CLUSTER_URL", "REDIS_URL"].map(Data::on);
    let store = source.open(false).await;
    let drafts = (0..1_300).map(|number| {
        let text = number.to_string().repeat(if number % 400 == 1 { 5_000 } else { 1 });
        let mut message = draft(&store, &text, Some(&format!("订单-{number}")), 0);
        message.content.headers = vec![("n".into(), number.to_string())];
        message.due_at += HOUR_MS + number * 7_919 % 1_300 * (DAY_MS + 1);
        NewMessage { expires_after_ms: Some(MINUTE_MS), ..message }
    });
    store.publish(TOPIC, drafts.collect(), true).await.unwrap();

    let on_redis = |data: &Data| Laterq::start(&["--store", &data.url]).unwrap();
    let stops = [on_redis(&source), Laterq::start(&[]).unwrap(), on_redis(&destination)];
    let pipe = r#""$0" export orders --url "$1" | "$0" import orders - --url "$2""#;
    for [from, to] in stops.array_windows() {
        let mut shell = Command::new("sh");
        shell.args(["-c", pipe]).arg(Laterq::binary().unwrap()).args([from.url(), to.url()]);
        tools::output(shell.env_clear().env("PATH", "/usr/bin:/bin")).unwrap();
    }

    let (sent, arrived) = (scheduled(&source).await, scheduled(&destination).await);
    assert_eq!((sent.len(), arrived.len()), (1_300, 1_300));
    assert!(sent == arrived, "the messages differ");
}

#[tokio::test]
#[ignore = "needs Redis and a Redis cluster"]
async fn a_topic_keeps_its_ids_and_its_order_through_other_numbers_of_shards() {
    let stops =
        [Data::on("REDIS_CLUSTER_URL"), Data::on("REDIS_URL"), Data::with_shards("REDIS_URL", 4)];
    let (mut ids, mut before) = (Vec::new(), None::<RedisStore>);
    for data in &stops {
        let store = data.open(false).await;
        if let Some(source) = before {
            move_topic(&source, &store).await;
        }
        store
            .put_group(TOPIC, GROUP, GroupSettings { ordered: true, ..Default::default() })
            .await
            .unwrap();
        let drafts = (ids.len()..ids.len() + 20).map(|number| {
            let mut message = draft(&store, &number.to_string(), Some(&number.to_string()), 0);
            message.content.order_key = Some((number % 4).to_string());
            message
        });
        let published = store.publish(TOPIC, drafts.collect(), false).await.unwrap();
        ids.extend(published.into_iter().map(|it| it.id));
        let next = receive_all(&store).await;
        let mut numbers: Vec<usize> = texts(&next).iter().map(|it| it.parse().unwrap()).collect();
        numbers.sort_unstable();
        let first = (ids.len() / 20 - 1) * 4;
        assert_eq!(numbers, Vec::from_iter(first..first + 4));
        settle_all(&store, &next, &Settlement::Ack).await;
        for (number, id) in ids.iter().enumerate() {
            let content = store.message(TOPIC, id).await.unwrap().message.content;
            assert_eq!(content.key, Some(number.to_string()));
            let report = store.cancel(TOPIC, &by_key(&number.to_string()), false).await.unwrap();
            assert_eq!(Vec::from_iter(report.messages.iter().map(|it| &it.id)), [id]);
        }
        before = Some(store);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_shard_whose_clock_was_ahead_takes_nothing_from_the_others() {
    let data = [Data::with_shards("REDIS_URL", 2), Data::on("REDIS_URL")];
    let (from, to) = (data[0].open(true).await, data[1].open(true).await);
    from.put_group(TOPIC, GROUP, GroupSettings::default()).await.unwrap();
    // Only the shard of this message comes to know of the later time.
    advance(&from, DAY_MS).await;
    publish_numbered(&from, 1, 0).await;
    settle_all(&from, &receive_all(&from).await, &Settlement::Ack).await;
    put_clock_back(&from, DAY_MS).await;
    publish_numbered(&from, 20, HOUR_MS).await;

    move_topic(&from, &to).await;
    assert_eq!(receive_all(&to).await, []);
    advance(&to, 2 * HOUR_MS).await;
    assert_eq!(receive_all(&to).await.len(), 20);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_dump_misses_no_overtaken_message_that_falls_due_meanwhile() {
    let data = Data::on("REDIS_URL");
    let store = data.open(true).await;
    store.put_topic(TOPIC, TopicSettings::default()).await.unwrap();
    put_clock_back(&store, DAY_MS).await;
    publish_numbered(&store, 6, HOUR_MS).await;
    set_transfer(&store, Some(Transfer::Leaving(1))).await;
    let items = all_pages(2, async |page| {
        let page = store.dump(TOPIC, page).await;
        advance(&store, 2 * HOUR_MS).await;
        page
    });
    assert_eq!(items.await.unwrap().len(), 6);

    // They are delivered if the move is called off, also once the clock has passed the watermark.
    advance(&store, DAY_MS).await;
    set_transfer(&store, None).await;
    assert_eq!(texts(&receive_all(&store).await).concat(), "012345");
}

async fn set_transfer(store: &RedisStore, transfer: Option<Transfer>) {
    store.put_topic(TOPIC, TopicSettings { transfer, ..TopicSettings::default() }).await.unwrap();
}

async fn move_topic(from: &RedisStore, to: &RedisStore) {
    set_transfer(from, Some(Transfer::Leaving(1))).await;
    set_transfer(to, Some(Transfer::Arriving(1))).await;
    let items = all_pages(7, async |page| from.dump(TOPIC, page).await).await.unwrap();
    to.restore(TOPIC, items).await.unwrap();
    set_transfer(to, Some(Transfer::Arrived(1))).await;
}

async fn scheduled(data: &Data) -> Vec<(Content, Millis, Option<i64>)> {
    let (store, filter) = (data.open(false).await, MessageFilter::default());
    let listed = all_pages(500, async |page| store.messages(TOPIC, &filter, page).await).await;
    let messages = listed.unwrap().into_iter().map(|listed| listed.message);
    messages.map(|message| (message.content, message.due_at, message.expires_after_ms)).collect()
}
