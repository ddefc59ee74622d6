//! The firing loop on the reference store, whose clock moves only when a test moves it.

use std::sync::Arc;
use std::time::Duration;

use super::{Definition, Missed, Overlap, Rule, Schedule};
use crate::{Condition, Engine, Settings};
use laterq_core::*;
use laterq_testkit::{ManualClock, ModelData, ModelStore};
use tokio::sync::Notify;

const START: Millis = 1_800_000_000_000;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_nodes_and_repeated_puts_give_one_message_per_tick() {
    let (data, clock) = (ModelData::default(), Arc::new(ManualClock::new(START)));
    let nodes = [Node::start(&data, &clock), Node::start(&data, &clock)];
    nodes[0].put("t", "s", minutely(Missed::All)).await.unwrap();

    for round in 0..100 {
        clock.advance(MINUTE_MS);
        let racers = nodes.each_ref().map(|node| {
            let node = node.clone();
            let mut definition = minutely(Missed::All);
            // Some edits change the message, and so have to write.
            definition.message.body = Body::text((round / 2).to_string());
            node.engine.wake(Wake::Everything);
            tokio::spawn(async move {
                node.put("t", "s", definition).await.unwrap();
                node.engine.fire_due_schedules().await.unwrap();
            })
        });
        for racer in racers {
            racer.await.unwrap();
        }
    }
    assert_eq!(nodes[1].minutes_once_there_are(100).await, Vec::from_iter(1..=100));
    assert_eq!(nodes[1].get("t", "s").await.unwrap().fired, 100);
}

#[tokio::test]
async fn steps_of_the_system_clock_are_noticed_without_a_wake() {
    let clock = Arc::new(ManualClock::new(START));
    let node = Node::start(&ModelData::default(), &clock);
    let definition = Definition { end_at: Some(START + DAY_MS), ..minutely(Missed::Once) };
    node.put("t", "s", definition).await.unwrap();
    tokio::task::yield_now().await;

    clock.advance(30 * DAY_MS);
    assert_eq!(node.minutes_once_there_are(1).await, [1_440]);

    clock.set(START);
    while node.store.schedule("t", "s").await.unwrap().next_at != Some(START + MINUTE_MS) {
        node.next_wake().await;
    }
}

#[tokio::test]
async fn a_long_catch_up_goes_in_batches_and_loses_nothing() {
    let clock = Arc::new(ManualClock::new(START));
    let node = Node::start(&ModelData::default(), &clock);
    node.put("t", "s", minutely(Missed::All)).await.unwrap();
    node.put("other", "s", minutely(Missed::Once)).await.unwrap();

    clock.advance(2_500 * MINUTE_MS);
    node.engine.fire_due_schedules().await.unwrap();
    assert_eq!(node.get("other", "s").await.unwrap().fired, 1);
    assert!(node.get("t", "s").await.unwrap().fired < 2_500);
    assert_eq!(node.minutes_once_there_are(2_500).await, Vec::from_iter(1..=2_500));
}

#[tokio::test]
async fn a_stored_tick_moves_with_the_rules_of_its_zone() {
    for (cron, sent, pending, moved) in [
        ("0 9 * * *", "15T17:00", "16T17:00", "16T16:00"),
        ("0 9,10 * * *", "15T18:00", "16T17:00", "16T16:00"),
        ("*/5 9 * * *", "15T17:55", "16T17:00", "16T16:00"),
        // Nine o'clock has not come yet by the new rules, but has had its message.
        ("0 9 * * *", "15T15:00", "16T15:00", "16T16:00"),
        ("0 * * * *", "15T17:00", "15T18:00", "15T18:00"),
    ] {
        let (data, clock) = (ModelData::default(), Arc::new(ManualClock::new(time(sent))));
        let stored = stored_under_other_rules(cron, sent, pending);
        let earlier_node = ModelStore::open(&data, clock.clone(), false);
        assert!(earlier_node.save_schedule(stored, Vec::new()).await.unwrap());

        let node = Node::start(&data, &clock);
        assert_eq!(node.get("t", "s").await.unwrap().upcoming[0], time(moved), "{cron}");
        while node.store.schedule("t", "s").await.unwrap().next_at != Some(time(moved)) {
            node.next_wake().await;
        }
        clock.set(time(moved));
        node.engine.fire_due_schedules().await.unwrap();
        assert_eq!(node.minutes_once_there_are(1).await, [(time(moved) - START) / MINUTE_MS]);
    }
}

#[tokio::test]
async fn a_stored_expression_keeps_its_ticks_though_schedulers_disagree_on_it() {
    let clock = Arc::new(ManualClock::new(time("05T16:00")));
    let node = Node::start(&ModelData::default(), &clock);
    let stored = stored_under_other_rules("0 0 9 1-7 * MON", "05T16:00", "06T16:00");
    assert!(node.store.save_schedule(stored, Vec::new()).await.unwrap());
    let read = node.get("t", "s").await.unwrap();
    assert_eq!(read.upcoming[..3], ["06T16:00", "07T16:00", "11T16:00"].map(time));

    assert_eq!(node.put("t", "s", read.definition.clone()).await.unwrap(), read);
    let edited = Definition { missed: Missed::All, ..read.definition.clone() };
    assert_eq!(node.put("t", "s", edited).await.unwrap().upcoming, read.upcoming);
    let refusal = node.put("t", "new", read.definition).await.unwrap_err();
    assert!(refusal.detail.contains("`cron_dialect`"), "{refusal}");
}

#[tokio::test]
async fn an_unreadable_schedule_is_kept_and_holds_up_no_other() {
    let clock = Arc::new(ManualClock::new(START));
    let node = Node::start(&ModelData::default(), &clock);
    let newer = StoredSchedule {
        topic: "t".into(),
        name: "newer".into(),
        revision: 0,
        next_at: Some(START),
        valid_from: START,
        state: "\x02".into(),
    };
    assert!(node.store.save_schedule(newer, Vec::new()).await.unwrap());
    node.put("t", "s", minutely(Missed::Once)).await.unwrap();

    clock.advance(MINUTE_MS);
    node.engine.fire_due_schedules().await.unwrap();
    assert_eq!(node.minutes_once_there_are(1).await, [1]);
    assert_eq!(node.store.due_schedules(10).await.unwrap().schedules, []);
    assert_eq!(node.store.schedule("t", "newer").await.unwrap().state, "\x02");
}

#[tokio::test]
async fn a_tick_is_skipped_until_each_group_that_takes_the_last_has_finished_it() {
    let (data, clock) = (ModelData::default(), Arc::new(ManualClock::new(START)));
    let nodes = [Node::start(&data, &clock), Node::start(&data, &clock)];
    let (store, name) = (&nodes[0].store, "s".repeat(MAX_NAME_LENGTH));
    let settings = GroupSettings { lease_ms: HOUR_MS, ..GroupSettings::default() };
    let tags = Some(vec!["other".to_owned()]);
    for (group, tags) in [("a", None), ("b", None), ("idle", tags)] {
        store.put_group("t", group, GroupSettings { tags, ..settings.clone() }).await.unwrap();
    }
    let mut definition = Definition { overlap: Overlap::Skip, ..minutely(Missed::All) };
    nodes[0].put("t", &name, definition.clone()).await.unwrap();
    let fired_after = async |minutes: i64| {
        clock.advance(minutes * MINUTE_MS);
        for node in nodes.iter().chain(&nodes) {
            node.engine.fire_due_schedules().await.unwrap();
        }
        nodes[1].get("t", &name).await.unwrap().fired
    };
    let finish = async |group, how: Settlement| {
        let delivery =
            store.receive("t", group, Receive::up_to(9)).await.unwrap().deliveries.remove(0);
        store.settle("t", group, vec![delivery.receipt], &how).await.unwrap();
    };

    assert_eq!([fired_after(3).await, fired_after(1).await], [1, 1]);
    finish("a", Settlement::Ack).await;
    definition.message.key = Some("new".into());
    nodes[1].put("t", &name, definition).await.unwrap();
    assert_eq!(fired_after(1).await, 1);
    finish("b", Settlement::Nack { error: None, delay_ms: None, dead: true }).await;
    assert_eq!([fired_after(1).await, fired_after(1).await], [2, 2]);
    assert_eq!(nodes[0].minutes_once_there_are(2).await, [1, 6]);

    let by = SelectBy::Keys(vec!["new".into()]);
    store.cancel("t", &Selection { by, tag: None }, true).await.unwrap();
    assert_eq!(fired_after(1).await, 3);
}

#[tokio::test]
async fn a_tick_behind_a_crowd_is_searched_for_once_and_outside_the_round() {
    let clock = Arc::new(ManualClock::new(START));
    let store: Arc<dyn Store> =
        Arc::new(ModelStore::open(&ModelData::default(), clock.clone(), false));
    let engine = Engine::new(store.clone(), Settings::default()).unwrap();
    let node = Node { store, engine, woken: Arc::default() };
    let crowd = vec![NewMessage { due_at: START + MINUTE_MS, ..Default::default() }; MAX_PAGE];
    node.store.publish("t", crowd, true).await.unwrap();
    node.store.put_group("t", "g", GroupSettings::default()).await.unwrap();
    node.put("t", "s", Definition { overlap: Overlap::Skip, ..minutely(Missed::All) })
        .await
        .unwrap();
    node.put("other", "s", minutely(Missed::All)).await.unwrap();

    for (minute, searches) in [(1, 0), (2, 1), (3, 0)] {
        clock.advance(MINUTE_MS);
        let round = node.engine.fire_batch().await.unwrap();
        assert_eq!(round.searches.len(), searches);
        assert_eq!(node.get("other", "s").await.unwrap().fired, minute);
        node.engine.clone().finish_searches(round.searches).await;
        node.engine.fire_due_schedules().await.unwrap();
        let Schedule { fired, upcoming, .. } = node.get("t", "s").await.unwrap();
        assert_eq!((fired, upcoming[0]), (1, START + (minute as i64 + 1) * MINUTE_MS));
    }
    node.store.steer_group("t", "g", Steer::Seek(Start::Now)).await.unwrap();
    clock.advance(MINUTE_MS);
    node.engine.fire_due_schedules().await.unwrap();
    assert_eq!(node.get("t", "s").await.unwrap().fired, 2);
}

#[tokio::test]
async fn the_schedules_of_a_moving_topic_hold_up_no_other_and_lose_no_tick() {
    let clock = Arc::new(ManualClock::new(START));
    let node = Node::start(&ModelData::default(), &clock);
    node.put("t", "s", minutely(Missed::All)).await.unwrap();
    node.put("other", "s", minutely(Missed::All)).await.unwrap();
    let leaving = TopicSettings { transfer: Some(Transfer::Leaving(1)), ..Default::default() };
    node.store.put_topic("t", leaving).await.unwrap();

    clock.advance(3 * MINUTE_MS);
    node.engine.fire_due_schedules().await.unwrap();
    assert_eq!(node.get("other", "s").await.unwrap().fired, 3);
    assert_eq!(node.get("t", "s").await.unwrap().fired, 0);
    assert_eq!(node.store.due_schedules(10).await.unwrap().schedules, []);

    node.store.put_topic("t", TopicSettings::default()).await.unwrap();
    assert_eq!(node.minutes_once_there_are(3).await, [1, 2, 3]);
}

/// A schedule as it is stored by a node whose rules for Vancouver make `sent` and
/// `pending` its ticks. The present rules keep it 7 hours behind UTC.
fn stored_under_other_rules(cron: &str, sent: &str, pending: &str) -> StoredSchedule {
    let (sent, pending) = (time(sent), time(pending));
    let head = serde_json::json!({
        "rule": {"cron": {"expression": cron, "time_zone": "America/Vancouver"}},
        "missed": "skip", "headers": [], "body_kind": "text", "envelope": [],
        "progress":
            {"origin": sent, "pending": pending, "seen_at": sent, "fired": 1, "sent": [[sent, sent]]},
    });
    let (topic, name, state) = ("t".into(), "s".into(), format!("\x01{head}\n").into());
    StoredSchedule { topic, name, revision: 0, next_at: Some(pending), valid_from: sent, state }
}

/// A day of January 2027 and a time in UTC, such as `15T16:00`.
fn time(text: &str) -> Millis {
    parse_time("time", &format!("2027-01-{text}Z"), None).unwrap()
}

fn minutely(missed: Missed) -> Definition {
    Definition {
        missed,
        ..Definition::new(Rule::Every { interval_ms: MINUTE_MS }, Content::default())
    }
}

#[derive(Clone)]
struct Node {
    store: Arc<dyn Store>,
    engine: Engine,
    woken: Arc<Notify>,
}

impl Node {
    fn start(data: &ModelData, clock: &Arc<ManualClock>) -> Self {
        let store: Arc<dyn Store> = Arc::new(ModelStore::open(data, clock.clone(), false));
        let engine = Engine::new(store.clone(), Settings::default()).unwrap();
        let woken = Arc::new(Notify::new());
        let (listener, signal, runner) = (engine.clone(), woken.clone(), engine.clone());
        store.watch(Arc::new(move |wake| {
            listener.wake(wake);
            signal.notify_one();
        }));
        tokio::spawn(async move { runner.run_schedules().await });
        Self { store, engine, woken }
    }

    async fn put(&self, topic: &str, name: &str, definition: Definition) -> Result<Schedule> {
        let define = |_| Ok(definition.clone());
        self.engine.own_topic(topic)?.edit_schedule(name, &Condition::Always, define).await
    }

    async fn get(&self, topic: &str, name: &str) -> Result<Schedule> {
        self.engine.own_topic(topic)?.schedule(name).await
    }

    async fn next_wake(&self) {
        let woken = tokio::time::timeout(Duration::from_secs(60), self.woken.notified());
        woken.await.expect("the store changes");
    }

    /// The due times in topic `t`, in minutes from the start.
    async fn minutes_once_there_are(&self, count: usize) -> Vec<i64> {
        let (filter, page) = (MessageFilter::default(), PageRequest::first(count + 1));
        loop {
            let listed = self.store.messages("t", &filter, &page).await.unwrap().items;
            if listed.len() >= count {
                return listed.iter().map(|it| (it.message.due_at - START) / MINUTE_MS).collect();
            }
            self.next_wake().await;
        }
    }
}
