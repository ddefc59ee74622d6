//! Work that is too much for one script, and giving all the space back.

use futures_util::future::join_all;
use laterq_core::*;
use laterq_services::redis::Server;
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
    // Some have the new time already, and the others move ahead of those yet to be met.
    let later = store.now().after(4 * DAY_MS);
    let ids = SelectBy::Ids(vec![rare[0].id.clone()]);
    store.reschedule(TOPIC, &Selection { by: ids, tag: None }, later).await.unwrap();
    assert_eq!(store.reschedule(TOPIC, &selection, later).await.unwrap().changed, MANY as u64 + 2);
    let shift = ChangeAction::Reschedule { to: NewDue::Shift(HOUR_MS), mark: None };
    let shifted = store.change(TOPIC, &selection, shift, None).await.unwrap();
    assert_eq!(shifted.changed, MANY as u64 + 2);
    assert!(shifted.messages.iter().all(|change| change.due_at == later + HOUR_MS));
    let replaced = publish(vec![hot(DAY_MS, "common", IfExists::Replace)]).await;
    assert_eq!(replaced[0].outcome, PublishOutcome::Replaced);
    assert_eq!(store.topic(TOPIC).await.unwrap().scheduled, 3);

    publish(vec![hot(DAY_MS, "common", IfExists::Add); MANY]).await;
    assert_eq!(store.cancel(TOPIC, &selection, false).await.unwrap().changed, MANY as u64 + 3);
    assert_eq!(store.topic(TOPIC).await.unwrap().scheduled, 0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_keep_does_not_read_the_other_tags_of_a_crowded_key() {
    let server = Server::start("").unwrap();
    let store = open_on(&server, "").await;
    let publish = async |tags: std::ops::Range<usize>, if_exists| {
        let tagged = |tag: usize| {
            let mut message = NewMessage { if_exists, ..draft(&store, "", Some("hot"), DAY_MS) };
            message.content.tag = Some(tag.to_string());
            message
        };
        store.publish(TOPIC, tags.map(tagged).collect(), true).await.unwrap()
    };
    publish(0..MANY, IfExists::Add).await;
    let answers = publish(MANY - 20..MANY + 20, IfExists::Keep).await;
    assert_eq!(answers.iter().filter(|answer| answer.is_new()).count(), 20);
    assert!(server.figure("cmdstat_hget").unwrap() < MANY as u64);

    // The list by tag follows later changes.
    let added = publish(2 * MANY..2 * MANY + 1, IfExists::Add).await;
    assert_eq!(publish(2 * MANY..2 * MANY + 1, IfExists::Keep).await[0].id, added[0].id);
    let first = Selection { tag: Some("0".into()), ..by_key("hot") };
    assert_eq!(store.cancel(TOPIC, &first, false).await.unwrap().changed, 1);
    assert!(publish(0..1, IfExists::Keep).await[0].is_new());
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn long_errors_are_written_once_and_long_headers_are_moved_in_steps() {
    let server = Server::start("").unwrap();
    let (store, long) = (open_on(&server, "").await, "x".repeat(30_000));
    publish_numbered(&store, 30, 0).await;
    let nack = Settlement::Nack { error: Some(long.clone()), delay_ms: Some(0), dead: false };
    settle_all(&store, &receive_all(&store).await, &nack).await;
    let before = server.figure("aof_current_size").unwrap();
    let again = receive_all(&store).await;
    assert!(server.figure("aof_current_size").unwrap() - before < long.len() as u64);
    let traced = store.message(TOPIC, &again[0].message.id).await.unwrap();
    assert_eq!(traced.groups[0].error.as_ref(), Some(&long));

    let mut wide = draft(&store, "", Some("wide"), DAY_MS);
    wide.content.headers = vec![("long".into(), long)];
    store.publish(TOPIC, vec![wide; 600], false).await.unwrap();
    server.command("CONFIG RESETSTAT").unwrap();
    let moved = store.reschedule(TOPIC, &by_key("wide"), store.now().after(2 * DAY_MS)).await;
    assert_eq!(moved.unwrap().changed, 600);
    // Each step writes the timeline once.
    assert!(server.figure("cmdstat_zadd").unwrap() >= 6);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_names_of_deleted_groups_do_not_grow_what_a_node_reads() {
    let server = Server::start("").unwrap();
    let store = open_on(&server, "").await;
    let mut sizes = Vec::new();
    for name in ["a", "b", GROUP] {
        store.put_group(TOPIC, name, GroupSettings::default()).await.unwrap();
        store.delete_group(TOPIC, name).await.unwrap();
        sizes.push(server.command("HSTRLEN laterq:{catalog}:topics orders").unwrap());
    }
    assert_eq!(sizes[0], sizes[2]);
    let creating = Receive { create: true, ..Receive::up_to(1) };
    assert_eq!(store.receive(TOPIC, "a", creating).await.unwrap_err().kind, ErrorKind::NotFound);
    store.delete_topic(TOPIC).await.unwrap();
    store.receive(TOPIC, "a", creating).await.unwrap();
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
    put_clock_back(&store, DAY_MS).await;
    assert_eq!(counts().await, [0, many, 0]);
    // The timeline is past their time, so these are overtaken.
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
    let nack =
        |dead| Settlement::Nack { error: Some("e".repeat(300)), delay_ms: Some(DAY_MS), dead };
    for (part, how) in deliveries.chunks(250).zip([Settlement::Ack, nack(true), nack(false)]) {
        settle_all(&store, part, &how).await;
    }
    store
        .put_group(TOPIC, "late", GroupSettings { start: Start::Now, ..Default::default() })
        .await
        .unwrap();
    store.delete_group(TOPIC, GROUP).await.unwrap();
    store.put_topic("deleted", TopicSettings::default()).await.unwrap();
    store.delete_topic("deleted").await.unwrap();
    for _ in 0..2 {
        finish_upkeep(&store).await;
        advance(&store, 2 * HOUR_MS).await;
    }

    // The group `late`; the shard's own figures and that group's rules.
    assert_eq!(data.sizes().await, ["groups 1", "state 2"]);
}

#[tokio::test]
#[ignore = "needs a Redis cluster"]
async fn more_shards_than_a_receive_asks_at_once_hide_nothing() {
    let data = Data::with_shards("REDIS_CLUSTER_URL", 21);
    let store = data.open(false).await;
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
