//! The firing loop on the reference store, whose clock moves only when a test moves it.

use std::sync::Arc;
use std::time::Duration;

use laterq_core::*;
use laterq_schedules::{Definition, Missed, Rule, Schedules};
use laterq_testkit::{ManualClock, ModelData, ModelStore};
use tokio::sync::Notify;

const START: Millis = 1_800_000_000_000;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_nodes_and_repeated_puts_give_one_message_per_tick() {
    let (data, clock) = (ModelData::default(), Arc::new(ManualClock::new(START)));
    let nodes = [Node::start(&data, &clock), Node::start(&data, &clock)];
    nodes[0].schedules.put("t", "s", minutely(Missed::All)).await.unwrap();

    for round in 0..100 {
        clock.advance(MINUTE_MS);
        let racers = nodes.each_ref().map(|node| {
            let schedules = node.schedules.clone();
            let mut definition = minutely(Missed::All);
            // Some PUTs change the message, and so have to write.
            definition.message.body = Body::text((round / 2).to_string());
            schedules.wake(Wake::Everything);
            tokio::spawn(async move {
                schedules.put("t", "s", definition).await.unwrap();
                schedules.fire_due().await.unwrap();
            })
        });
        for racer in racers {
            racer.await.unwrap();
        }
    }
    assert_eq!(nodes[1].minutes_once_there_are(100).await, Vec::from_iter(1..=100));
    assert_eq!(nodes[1].schedules.get("t", "s").await.unwrap().fired, 100);
}

#[tokio::test]
async fn steps_of_the_system_clock_are_noticed_without_a_wake() {
    let clock = Arc::new(ManualClock::new(START));
    let node = Node::start(&ModelData::default(), &clock);
    let definition = Definition { end_at: Some(START + DAY_MS), ..minutely(Missed::Once) };
    node.schedules.put("t", "s", definition).await.unwrap();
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
    node.schedules.put("t", "s", minutely(Missed::All)).await.unwrap();
    node.schedules.put("other", "s", minutely(Missed::Once)).await.unwrap();

    clock.advance(2_500 * MINUTE_MS);
    node.schedules.fire_due().await.unwrap();
    assert_eq!(node.schedules.get("other", "s").await.unwrap().fired, 1);
    assert!(node.schedules.get("t", "s").await.unwrap().fired < 2_500);
    assert_eq!(node.minutes_once_there_are(2_500).await, Vec::from_iter(1..=2_500));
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
    node.schedules.put("t", "s", minutely(Missed::Once)).await.unwrap();

    clock.advance(MINUTE_MS);
    node.schedules.fire_due().await.unwrap();
    assert_eq!(node.minutes_once_there_are(1).await, [1]);
    assert_eq!(node.store.due_schedules(10).await.unwrap().schedules, []);
    assert_eq!(node.store.schedule("t", "newer").await.unwrap().state, "\x02");
}

fn minutely(missed: Missed) -> Definition {
    let rule = Rule::Every { interval_ms: MINUTE_MS };
    let message = Content::default();
    Definition { rule, message, start_at: None, end_at: None, count: None, missed }
}

struct Node {
    store: Arc<dyn Store>,
    schedules: Arc<Schedules>,
    woken: Arc<Notify>,
}

impl Node {
    fn start(data: &ModelData, clock: &Arc<ManualClock>) -> Self {
        let store: Arc<dyn Store> = Arc::new(ModelStore::open(data, clock.clone(), false));
        let schedules = Arc::new(Schedules::new(store.clone()));
        let woken = Arc::new(Notify::new());
        let (listener, signal, runner) = (schedules.clone(), woken.clone(), schedules.clone());
        store.watch(Arc::new(move |wake| {
            listener.wake(wake);
            signal.notify_one();
        }));
        tokio::spawn(async move { runner.run().await });
        Self { store, schedules, woken }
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
