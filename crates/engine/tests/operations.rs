//! What holds for every caller, whichever protocol it serves.

use std::sync::Arc;

use laterq_core::*;
use laterq_engine::schedules::{Definition, Missed, Rule};
use laterq_engine::{Caller, Changes, Condition, Draft, Engine, Role, Settings, Token, Tokens};
use laterq_testkit::{ManualClock, ModelData, ModelStore};

fn start(limits: Limits) -> Engine {
    let clock = Arc::new(ManualClock::new(1_800_000_000_000));
    let store = Arc::new(ModelStore::open(&ModelData::default(), clock, true));
    Engine::start(store, Settings { limits, ..Settings::default() }).unwrap()
}

fn refusal<T>(outcome: Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind)
}

#[tokio::test]
async fn each_operation_requires_its_role_on_its_topic() {
    let engine = start(Limits::default());
    let tokens = Tokens::new([Token::new("secret", &[Role::Publish], &["orders"]).unwrap()]);
    let producer = tokens.caller(b"secret").unwrap();
    let topic = |name| engine.topic(producer, name).unwrap();
    let by_key = || Selection { by: SelectBy::Keys(vec!["k".into()]), tag: None };
    topic("orders").publish_one(Draft::default()).await.unwrap();
    topic("orders").cancel(by_key(), false).await.unwrap();

    let group = topic("orders").group("g").unwrap();
    let refusals = [
        refusal(topic("other").publish_one(Draft::default()).await),
        refusal(topic("orders").cancel(by_key(), true).await),
        refusal(topic("orders").info().await),
        refusal(topic("orders").delete(&Condition::Always).await),
        refusal(topic("orders").checkpoint("c").await),
        refusal(group.poll(Receive::up_to(1), 0).await),
        refusal(group.settle(Vec::new(), &Settlement::Ack).await),
        refusal(engine.metrics(producer).await),
    ];
    assert_eq!(refusals, [Some(ErrorKind::Forbidden); 8]);
}

#[tokio::test]
async fn the_servers_own_work_is_checked_too() {
    let engine = start(Limits { key_bytes: 4, ..Limits::default() });
    let topic = engine.own_topic("t").unwrap();
    topic.create().await.unwrap();
    let content = Content { key: Some("too long".into()), ..Content::default() };
    let steps = vec![Step::Publish(vec![NewMessage { content, ..NewMessage::default() }])];
    let changes = Changes { steps, markers: Vec::new() };
    let refusals = [
        refusal(engine.own_topic("a/b")),
        refusal(engine.own_group("t", "")),
        refusal(topic.schedule("a b").await),
        refusal(topic.save_checkpoint("c", Checkpoint::default(), changes).await),
    ];
    assert_eq!(refusals, [Some(ErrorKind::InvalidRequest); 4]);
}

#[tokio::test]
async fn ticks_count_as_published_and_markers_do_not() {
    let engine = start(Limits::default());
    let topic = engine.own_topic("t").unwrap();
    let minutely = Definition::new(Rule::Every { interval_ms: MINUTE_MS }, Content::default());
    let define = |_| Ok(Definition { missed: Missed::All, ..minutely.clone() });
    topic.edit_schedule("s", &Condition::Always, define).await.unwrap();
    let changes = Changes { steps: Vec::new(), markers: vec!["left".into()] };
    topic.save_checkpoint("c", Checkpoint::default(), changes).await.unwrap();
    let advance = ClockMove::Advance { by_ms: 3 * MINUTE_MS };
    engine.move_clock(Caller::UNLIMITED, advance).await.unwrap();

    let found = topic.find_markers(&["left".into(), "other".into()]).await.unwrap();
    assert_eq!(found, ["left".to_owned()].into());
    let metrics = engine.metrics(Caller::UNLIMITED).await.unwrap();
    for series in
        [r#"published_messages_total{topic="t"} 3"#, r#"cancelled_messages_total{topic="t"} 0"#]
    {
        assert!(metrics.contains(series), "{metrics}");
    }
}

#[tokio::test]
async fn a_clients_own_dedup_id_fits_however_short_keys_must_be() {
    let engine = start(Limits { key_bytes: 4, ..Limits::default() });
    let topic = engine.own_topic("t").unwrap();
    let with_id = |bytes| Draft { dedup_id: Some("d".repeat(bytes)), ..Draft::default() };
    assert_eq!(refusal(topic.publish_one(with_id(64)).await), None);
    assert_eq!(refusal(topic.publish_one(with_id(65)).await), Some(ErrorKind::InvalidRequest));
}
