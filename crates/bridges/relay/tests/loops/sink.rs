//! A relay between the reference store and a sink that each test answers for.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use laterq_core::*;
use laterq_engine::{Engine, Settings};
use laterq_relay::{Outcome, Relay, Sink};
use laterq_testkit::{ManualClock, ModelData, ModelStore};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::rig::PATIENCE;

const LEASE_MS: i64 = 5_000;

#[tokio::test]
async fn each_outcome_settles_its_message_and_a_drain_waits_for_them() {
    let mut rig = Rig::start(3, 4).await;
    let attempts = [rig.attempt().await, rig.attempt().await, rig.attempt().await];
    assert_eq!(rig.counts().await, GroupCounts { ready: 1, leased: 3, ..Default::default() });

    rig.drain.notify_one();
    let reject = Outcome::Reject { error: "never".into() };
    let outcomes = [Outcome::Delivered, Outcome::retry("later"), reject];
    for ((_, answer), outcome) in attempts.into_iter().zip(outcomes) {
        answer.send(outcome).unwrap();
    }
    let expected = GroupCounts { ready: 1, retrying: 1, dead: 1, ..Default::default() };
    assert_eq!(rig.counts_at_the_end().await, expected);
}

#[tokio::test]
async fn more_results_than_one_request_may_hold_are_all_settled() {
    let mut rig = Rig::start(25, 25).await;
    let mut answers = Vec::new();
    for _ in 0..25 {
        answers.push(rig.attempt().await.1);
    }
    answers.into_iter().for_each(|answer| answer.send(Outcome::Delivered).unwrap());
    rig.drain.notify_one();
    assert_eq!(rig.counts_at_the_end().await, GroupCounts::default());
}

#[tokio::test]
async fn abandoning_hands_messages_back_with_no_attempt_spent() {
    let mut rig = Rig::start(1, 1).await;
    let (_, mut answer) = rig.attempt().await;
    rig.abandon.notify_one();
    assert_eq!(rig.counts_at_the_end().await.ready, 1);
    answer.closed().await;

    let request = Receive::up_to(1);
    let again =
        rig.engine.own_group("t", "g").unwrap().receive(request, Duration::ZERO).await.unwrap();
    assert_eq!(again[0].attempt, 1);
}

#[tokio::test]
async fn a_clock_jump_in_mid_attempt_causes_no_second_one() {
    let mut rig = Rig::start(3, 1).await;
    let (first, first_answer) = rig.attempt().await;
    rig.store.move_clock(ClockMove::Advance { by_ms: HOUR_MS }).await.unwrap();
    // A repeat goes out before a new message, so this one arrives after it.
    rig.publish(1).await;
    let (second, second_answer) = rig.attempt().await;
    assert_ne!(second.message.id, first.message.id);

    first_answer.send(Outcome::Delivered).unwrap();
    second_answer.send(Outcome::Delivered).unwrap();
    rig.drain.notify_one();
    assert_eq!(rig.counts_at_the_end().await, GroupCounts::default());
}

/// The store's clock stands still, and the relay's timer is on this thread, so no stall matters.
#[tokio::test]
async fn a_lease_is_renewed_before_half_of_it_has_passed() {
    let mut rig = Rig::start(1, 1).await;
    let _under_way = rig.attempt().await;
    let most_of_it = ClockMove::Advance { by_ms: LEASE_MS - 1 };
    rig.store.move_clock(most_of_it).await.unwrap();
    // The second sleep lets the relay run, should a stall have made both timers fire together.
    for millis in [LEASE_MS.unsigned_abs() / 2, 1] {
        sleep(Duration::from_millis(millis)).await;
    }
    rig.store.move_clock(most_of_it).await.unwrap();
    assert_eq!(rig.counts().await, GroupCounts { leased: 1, ..Default::default() });
}

type Attempt = (Delivery, oneshot::Sender<Outcome>);

struct AskingSink(mpsc::UnboundedSender<Attempt>);

#[async_trait]
impl Sink for AskingSink {
    async fn deliver(&self, delivery: &Delivery) -> Outcome {
        let (answer, outcome) = oneshot::channel();
        self.0.send((delivery.clone(), answer)).unwrap();
        outcome.await.unwrap()
    }
}

struct Rig {
    engine: Engine,
    store: Arc<ModelStore>,
    attempts: mpsc::UnboundedReceiver<Attempt>,
    drain: Arc<Notify>,
    abandon: Arc<Notify>,
    relay: JoinHandle<()>,
}

impl Rig {
    async fn start(concurrency: usize, messages: usize) -> Self {
        let clock = Arc::new(ManualClock::new(1_800_000_000_000));
        let store = Arc::new(ModelStore::open(&ModelData::default(), clock, true));
        store.put_group("t", "g", GroupSettings::default()).await.unwrap();
        let limits = Limits { array_entries: 10, ..Limits::default() };
        let engine =
            Engine::start(store.clone(), Settings { limits, ..Settings::default() }).unwrap();

        let (sink, attempts) = mpsc::unbounded_channel();
        let relay = Relay {
            engine: engine.clone(),
            topic: "t".into(),
            group: "g".into(),
            sink: Arc::new(AskingSink(sink)),
            concurrency,
            lease_ms: LEASE_MS,
        };
        let (drain, abandon) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let signals = (drain.clone(), abandon.clone());
        let run = async move { relay.run(signals.0.notified(), signals.1.notified()).await };
        let rig = Self { engine, store, attempts, drain, abandon, relay: tokio::spawn(run) };
        rig.publish(messages).await;
        rig
    }

    async fn publish(&self, count: usize) {
        let message = NewMessage { due_at: self.engine.now().millis(), ..NewMessage::default() };
        self.store.publish("t", vec![message; count], false).await.unwrap();
    }

    async fn attempt(&mut self) -> Attempt {
        timeout(PATIENCE, self.attempts.recv()).await.unwrap().unwrap()
    }

    async fn counts(&self) -> GroupCounts {
        self.store.group("t", "g").await.unwrap().counts
    }

    async fn counts_at_the_end(&mut self) -> GroupCounts {
        timeout(PATIENCE, &mut self.relay).await.unwrap().unwrap();
        self.counts().await
    }
}
