//! Messages that are acked or cancelled together share one note of when their retention began.

use laterq_core::*;
use laterq_redis::RedisStore;
use laterq_testkit::all_pages;

use crate::support::*;

/// Enough for several bundles, and for more than one step of upkeep.
const MANY: usize = 700;
const RETENTION_MS: i64 = 4 * HOUR_MS;

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_last_ack_begins_the_retention_even_if_its_group_is_deleted() {
    for is_deleted in [false, true] {
        let data = Data::on("REDIS_URL");
        let store = open_with_retention(&data).await;
        store.put_group(TOPIC, "first", GroupSettings::default()).await.unwrap();
        publish_numbered(&store, MANY, 0).await;
        let first = store.receive(TOPIC, "first", Receive::up_to(MANY)).await.unwrap().deliveries;
        let receipts = first.into_iter().map(|delivery| delivery.receipt).collect();
        let acked = store.settle(TOPIC, "first", receipts, &Settlement::Ack).await.unwrap();
        assert_eq!(acked.done, MANY as u64);
        advance(&store, 3 * HOUR_MS).await;
        settle_all(&store, &receive_all(&store).await, &Settlement::Ack).await;
        if is_deleted {
            store.delete_group(TOPIC, GROUP).await.unwrap();
        }

        assert_eq!(kept_after(&data, &store, 3 * HOUR_MS).await, MANY);
        assert_eq!(kept_after(&data, &store, 2 * HOUR_MS).await, 0);
        let groups = if is_deleted { 1 } else { 2 };
        assert_eq!(
            data.sizes().await,
            [format!("groups {groups}"), format!("state {}", groups + 1)]
        );
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn messages_that_were_cancelled_together_are_each_dumped_once_and_then_go() {
    let data = Data::on("REDIS_URL");
    let store = open_with_retention(&data).await;
    publish_numbered(&store, MANY, DAY_MS).await;
    let mut keys: Vec<_> = (0..MANY).map(|number| number.to_string()).collect();
    for part in [&keys[..1], &keys[1..]] {
        let selection = Selection { by: SelectBy::Keys(part.into()), tag: None };
        let report = store.cancel(TOPIC, &selection, false).await.unwrap();
        assert_eq!(report.changed, part.len() as u64);
    }

    keys.sort();
    let settings = store.topic(TOPIC).await.unwrap().settings;
    let leaving = TopicSettings { transfer: Some(Transfer::Leaving(1)), ..settings };
    store.put_topic(TOPIC, leaving).await.unwrap();
    // Pages end inside a bundle, and at its end.
    for limit in [43, 129] {
        let items = all_pages(limit, async |page| store.dump(TOPIC, page).await).await.unwrap();
        let key = |item| match item {
            Dumped::Message(dumped) => dumped.message.content.key,
            _ => None,
        };
        let mut dumped: Vec<_> = items.into_iter().filter_map(key).collect();
        dumped.sort();
        assert_eq!(dumped, keys);
    }
    store.put_topic(TOPIC, settings).await.unwrap();

    assert_eq!(kept_after(&data, &store, 3 * HOUR_MS).await, MANY);
    assert_eq!(kept_after(&data, &store, 2 * HOUR_MS).await, 0);
    assert_eq!(data.sizes().await, ["groups 1", "state 2"]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn an_overtaken_message_goes_if_the_receive_that_admits_it_also_leases_it() {
    let data = Data::on("REDIS_URL");
    let store = open_with_retention(&data).await;
    let ordered = GroupSettings { ordered: true, ..GroupSettings::default() };
    store.put_group(TOPIC, GROUP, ordered).await.unwrap();
    put_clock_back(&store, DAY_MS).await;
    publish_numbered(&store, 1, HOUR_MS).await;
    assert_eq!(texts(&receive_all(&store).await), [""; 0]);
    advance(&store, 2 * HOUR_MS).await;
    let deliveries = receive_all(&store).await;
    assert_eq!(texts(&deliveries), ["0"]);
    settle_all(&store, &deliveries, &Settlement::Ack).await;
    assert_eq!(kept_after(&data, &store, 2 * DAY_MS).await, 0);
}

async fn open_with_retention(data: &Data) -> RedisStore {
    let store = data.open(true).await;
    let settings = TopicSettings { retention_ms: RETENTION_MS, ..store.topic_defaults() };
    store.put_topic(TOPIC, settings).await.unwrap();
    store.put_group(TOPIC, GROUP, GroupSettings::default()).await.unwrap();
    finish_upkeep(&store).await;
    store
}

/// Lets time pass, and counts the records that upkeep leaves. No list has all the cancelled ones.
async fn kept_after(data: &Data, store: &RedisStore, time_ms: i64) -> usize {
    finish_upkeep(store).await;
    advance(store, time_ms).await;
    finish_upkeep(store).await;
    let Some(key) = data.keys().await.into_iter().find(|key| key.ends_with(":messages")) else {
        return 0;
    };
    data.link().query(&key, redis::cmd("HLEN").arg(&key)).await.unwrap()
}
