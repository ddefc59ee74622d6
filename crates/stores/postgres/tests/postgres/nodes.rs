//! Several nodes on one schema.

use laterq_core::*;
use laterq_postgres::PostgresStore;
use laterq_remote::Options;

use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn changes_through_one_node_wake_another_and_far_messages_send_nothing() {
    let (_schema, [one, other]) = pair().await;
    other.wait_until_listening().await;
    one.publish("far", HOUR).await.unwrap();
    let near = one.publish("near", 0).await.unwrap();
    other
        .expect_wake(&format!(r#"Receive {{ topic: "orders", group: None, at: {}"#, near.due_at))
        .await;
    assert_eq!((other.heard("Receive"), other.drain_texts().await), (1, vec!["near".into()]));

    one.store.put_group(TOPIC, "new", GroupSettings::default()).await.unwrap();
    other.expect_wake(r#"Settings { topic: "orders", group: Some("new")"#).await;
    let (topic, name, state) = (TOPIC.into(), "daily".into(), Default::default());
    let daily = StoredSchedule { topic, name, revision: 0, next_at: Some(7), valid_from: 0, state };
    assert!(one.store.save_schedule(daily.clone(), vec![]).await.unwrap());
    other.expect_wake("Schedules { at: 7 }").await;
    assert!(!other.store.save_schedule(daily, vec![]).await.unwrap());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_test_clock_and_a_rate_hold_for_all_nodes() {
    let (_schema, [one, other]) = pair().await;
    let hourly = GroupSettings { rate: Some(1.001 / 3_600.0), ..GroupSettings::default() };
    one.store.put_group(TOPIC, "workers", hourly).await.unwrap();
    for text in ["a", "b"] {
        one.publish(text, 0).await.unwrap();
    }
    assert_eq!([one.drain_texts().await, other.drain_texts().await], [vec!["a"], vec![]]);
    one.advance(HOUR).await;
    assert_eq!([other.drain_texts().await, one.drain_texts().await], [vec!["b"], vec![]]);
    eventually(async || (one.store.now().millis() - other.store.now().millis()).abs() < 1_000)
        .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn wakes_come_again_after_the_listening_connection_is_dropped() {
    let (schema, [one, other]) = pair().await;
    other.wait_until_listening().await;
    other.forget_wakes();
    let sql = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE query = $1";
    let (admin, listen) = (connect(&DATABASE_URL).await, format!("LISTEN \"{}\"", schema.name));
    assert!(admin.query_one_scalar::<i64, _>(sql, &[&listen]).await.unwrap() >= 1);
    other.expect_wake("Everything").await;
    one.publish("meanwhile", 0).await.unwrap();
    assert_eq!(other.drain_texts().await, ["meanwhile"]);
    other.wait_until_listening().await;
    let due_at = one.publish("afterwards", 1).await.unwrap().due_at;
    eventually(async || {
        let heard =
            other.heard(&format!(r#"Receive {{ topic: "orders", group: None, at: {due_at}"#));
        // It may have been merged with the wake before it.
        one.store
            .publish(TOPIC, vec![NewMessage { due_at, ..one.draft("", 0) }], false)
            .await
            .unwrap();
        heard > 0
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn quotas_refuse_only_what_is_new() {
    let schema = Schema::new();
    let quotas = Quotas { topics: 1, groups_per_topic: 1, schedules: 1 };
    let options = Options { quotas, ..Options::default() };
    let store = PostgresStore::open(&schema.url().await, options).await.unwrap();
    for (name, refusal) in [("a", None), ("b", Some(ErrorKind::Overloaded)), ("a", None)] {
        let (topic, state) = ("a".into(), Default::default());
        let schedule = StoredSchedule {
            topic,
            name: name.into(),
            revision: 0,
            next_at: None,
            valid_from: 0,
            state,
        };
        let errors = [
            store.publish(name, vec![NewMessage::default()], true).await.err(),
            store.put_group("a", name, GroupSettings::default()).await.err(),
            store.save_schedule(schedule, vec![]).await.err(),
        ];
        assert_eq!(errors.map(|error| error.map(|error| error.kind)), [refusal; 3], "{name}");
    }
}

async fn pair() -> (Schema, [Node; 2]) {
    let schema = Schema::new();
    let url = schema.url().await;
    (schema, tokio::join!(Node::open(&url), Node::open(&url)).into())
}
