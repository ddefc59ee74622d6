//! Topics, their counts and their forecast.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn publishing_creates_the_topic_if_allowed(rig: &Rig) {
    let (store, drafts) = (rig.store(), vec![rig.draft("a", HOUR)]);
    assert_not_found(store.publish("new", drafts.clone(), false).await);
    assert_not_found(store.topic("new").await);
    store.publish("new", drafts, true).await.unwrap();
    let settings = store.topic_defaults();
    let expected = TopicInfo { name: "new".into(), settings, scheduled: 1, groups: vec![] };
    assert_eq!(store.topic("new").await.unwrap(), expected);
    assert_eq!(rig.publish_all([]).await, []);
}

pub async fn a_put_changes_the_settings_and_nothing_else(rig: &Rig) {
    rig.workers().await;
    rig.publish(rig.draft("a", HOUR)).await;
    let before = rig.store().topic(TOPIC).await.unwrap();
    let settings = TopicSettings { retention_ms: 123, dedup_window_ms: 456, transfer: None };
    let after = rig.store().put_topic(TOPIC, settings).await.unwrap();
    assert_eq!(after, TopicInfo { settings, ..before });
    rig.crash().await;
    assert_eq!(rig.store().topic(TOPIC).await.unwrap(), after);
}

pub async fn names_that_look_alike_are_apart_and_listed_in_order(rig: &Rig) {
    let [long_a, long_b] = ["a", "b"].map(|last| "x".repeat(199) + last);
    let mut names = [&long_b, &long_a, "Orders", "orders.eu", "orders-eu", "..a", "_", "0", TOPIC];
    for name in names {
        rig.store().publish(name, vec![rig.draft(name, HOUR).key("K").keep()], true).await.unwrap();
        rig.store().put_group(TOPIC, name, plain()).await.unwrap();
    }
    rig.restart().await;
    names.sort();
    let store = rig.store();
    let topics = all_pages(2, async |page| store.topics(page).await).await.unwrap();
    assert_eq!(topics.iter().map(|topic| &topic.name).collect::<Vec<_>>(), names);
    let groups = store.topic(TOPIC).await.unwrap().groups;
    assert_eq!(groups.iter().map(|group| &group.name).collect::<Vec<_>>(), names);
    for topic in topics {
        assert_eq!(store.topic(&topic.name).await.unwrap(), topic);
        let listed =
            all_pages(9, async |page| store.messages(&topic.name, &everything(), page).await);
        assert_eq!(texts(&listed.await.unwrap()), [topic.name.as_str()]);
    }
}

pub async fn every_call_on_a_missing_topic_is_not_found(rig: &Rig) {
    let (store, page) = (rig.store(), PageRequest::first(1));
    let id = rig.publish(rig.draft("a", HOUR)).await.id;
    let buckets = Buckets { from: 0, step_ms: MINUTE, count: 1 };
    assert_not_found(store.message("missing", &id).await);
    assert_not_found(store.messages("missing", &everything(), &page).await);
    assert_not_found(store.cancel("missing", &keys(&["K"]), true).await);
    assert_not_found(store.reschedule("missing", &keys(&["K"]), rig.now()).await);
    assert_not_found(store.forecast("missing", buckets).await);
    assert_not_found(store.schedule("missing", "name").await);
    assert_not_found(store.schedules("missing", &page).await);
    assert_not_found(store.delete_schedule("missing", "name").await);
    assert_not_found(store.delete_topic("missing").await);
    assert_not_found(store.topic("missing").await);
}

pub async fn a_deleted_topic_leaves_nothing_to_its_successor(rig: &Rig) {
    let group = rig.workers().await;
    rig.group("deleted", plain()).await.delete().await;
    rig.store().publish("bystander", vec![rig.draft("", DAY)], true).await.unwrap();
    let drafts = [rig.draft("old", 0), rig.draft("old", HOUR).key("K").dedup("D")];
    let [_, old] = exactly(rig.publish_all(drafts).await);
    let leased = group.one().await;
    rig.store().delete_topic(TOPIC).await.unwrap();
    assert_not_found(rig.store().topic(TOPIC).await);

    let drafts = vec![rig.draft("new", 0), rig.draft("new", HOUR).key("K").keep().dedup("D")];
    let [_, new] = exactly(rig.store().publish(TOPIC, drafts, true).await.unwrap());
    assert_eq!(new.outcome, PublishOutcome::Created);
    rig.crash().await;
    let info = rig.store().topic(TOPIC).await.unwrap();
    assert_eq!((info.settings, info.scheduled), (rig.store().topic_defaults(), 1));
    assert_eq!(info.groups, []);
    assert!(rig.is_gone(&old.id).await);
    Consumer::new(rig, "deleted").receive(Receive { create: true, ..request(1) }).await;
    rig.advance(HOUR).await;
    assert_eq!(texts(&rig.workers().await.all().await), ["new", "new"]);
    group.assert_stale(&leased.receipt).await;
    assert_eq!(rig.store().topic("bystander").await.unwrap().scheduled, 1);
}

pub async fn counts_follow_a_message_through_its_life(rig: &Rig) {
    let group = rig.workers().await;
    let counts = async || (rig.scheduled().await, group.counts().await);
    rig.publish_all((1..=6).map(|hours| rig.draft("", hours * HOUR))).await;
    assert_eq!(counts().await, (6, [0; 4]));
    rig.advance(5 * HOUR).await;
    assert_eq!(counts().await, (1, [5, 0, 0, 0]));
    for settlement in [nack(), reject(), Settlement::Ack, Settlement::Extend { lease_ms: None }] {
        group.settle(&group.one().await, settlement).await;
    }
    assert_eq!(counts().await, (1, [1; 4]));
    rig.advance(BACKOFF).await;
    assert_eq!(counts().await, (0, [3, 1, 0, 1]));
}

pub async fn lag_is_the_age_of_the_oldest_ready_message(rig: &Rig) {
    let group = rig.workers().await;
    let assert_lag = async |hours: i64| {
        assert_between(group.info().await.counts.lag_ms, hours * HOUR - 1, (hours + 1) * HOUR - 2);
    };
    rig.publish_all([rig.draft("a", HOUR), rig.draft("b", 3 * HOUR)]).await;
    assert_eq!(group.info().await.counts.lag_ms, 0);
    rig.advance(6 * HOUR).await;
    assert_lag(5).await;
    group.settle(&group.one().await, nack()).await;
    assert_lag(3).await;
    group.drain().await;
    assert_eq!(group.info().await.counts.lag_ms, 0);
    rig.advance(BACKOFF + 2 * HOUR).await;
    assert_lag(2).await;
    group.drain().await;
    rig.publish(rig.draft("late", -DAY)).await;
    assert_lag(0).await;
}

pub async fn forecast_buckets_include_their_start_and_not_their_end(rig: &Rig) {
    let from = (rig.now() + HOUR) / MINUTE * MINUTE;
    let offsets = [-1, 0, MINUTE - 1, MINUTE, 7 * MINUTE - 1, 7 * MINUTE, 21 * MINUTE, 400 * DAY];
    rig.publish_all(offsets.map(|offset| rig.draft("", 0).due(from + offset))).await;
    rig.restart().await;
    for (from, step_ms, expected) in [
        (from, MINUTE, vec![2, 1, 0]),
        (from, 7 * MINUTE, vec![4, 1, 0]),
        (from, 200 * DAY, vec![6, 0, 1]),
        (from + 400 * DAY - MINUTE, MINUTE, vec![0, 1]),
    ] {
        let buckets = Buckets { from, step_ms, count: expected.len() };
        assert_eq!(rig.store().forecast(TOPIC, buckets).await.unwrap(), expected, "{buckets:?}");
    }
}

pub async fn the_forecast_counts_only_what_is_still_scheduled(rig: &Rig) {
    let fates = ["stays", "cancelled", "moved", "replaced"];
    rig.publish_all(fates.map(|key| rig.draft("", HOUR).key(key))).await;
    rig.publish_due(&["due in this minute"]).await;
    assert_eq!(rig.forecast(DAY, 3).await, [4, 0, 0]);
    rig.cancel(keys(&["cancelled"])).await;
    rig.reschedule(keys(&["moved"]), rig.now() + DAY + 2 * HOUR).await;
    rig.publish(rig.draft("", 2 * DAY + 2 * HOUR).key("replaced").replace()).await;
    assert_eq!(rig.forecast(DAY, 3).await, [1, 1, 1]);
    rig.advance(HOUR).await;
    assert_eq!(rig.forecast(DAY, 3).await, [0, 1, 1]);
}
