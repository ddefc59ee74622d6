//! An engine with a bridge, in the test's own process.

use std::sync::Arc;

use laterq_core::{
    ClockMove, DeadLetter, GroupSettings, Limits, Listed, MAX_PAGE, MessageFilter, MessageState,
    PageRequest, Published, SelectBy, Selection, Store, TopicSettings, parse_duration,
};
use laterq_engine::telemetry::{BridgeReport, LinkState};
use laterq_engine::{Caller, Engine, Settings, Topic, When};
use laterq_relay::{Bridge, Bridges};

use crate::stores::Data;
use crate::{Config, Fixture, eventually};

/// Below every broker's own limit, so that a test can pass it.
pub(crate) const BODY_BYTES: usize = 200_000;

pub struct Node {
    pub engine: Engine,
    pub store: Arc<dyn Store>,
    pub topic: String,
    /// The bridge's, which is its group's too.
    pub name: String,
    running: Vec<Bridges>,
    data: Data,
}

impl Node {
    /// On the embedded store.
    pub async fn start<F: Fixture>(config: &Config) -> Self {
        let mut node = Self::open(Data::new("embedded"), config).await;
        node.start_bridge::<F>(config);
        node
    }

    pub fn start_bridge<F: Fixture>(&mut self, config: &Config) {
        self.run(F::bridge(config.settings()).unwrap());
    }

    pub fn own_topic(&self) -> Topic<'_> {
        self.engine.own_topic(&self.topic).unwrap()
    }

    /// The store stays open.
    pub async fn stop_bridge(&mut self) {
        for bridges in self.running.drain(..) {
            bridges.shutdown().await;
        }
    }

    /// Has the topic remember no dedup id, as if each redelivery came hours later.
    pub async fn forget_ids(&self) {
        let settings = TopicSettings { dedup_window_ms: 0, ..self.store.topic_defaults() };
        self.store.put_topic(&self.topic, settings).await.unwrap();
    }

    /// Moves the clock of the embedded store.
    pub async fn advance(&self, duration: &str) {
        let by_ms = parse_duration("advance", duration).unwrap();
        self.engine.move_clock(Caller::UNLIMITED, ClockMove::Advance { by_ms }).await.unwrap();
    }

    pub async fn allow_one_attempt(&self) {
        let settings = GroupSettings { max_attempts: 1, ..GroupSettings::default() };
        self.store.put_group(&self.topic, &self.name, settings).await.unwrap();
    }

    /// The sorted bodies of what is not yet due.
    pub async fn scheduled(&self) -> Vec<String> {
        let filter = MessageFilter { state: Some(MessageState::Scheduled), ..Default::default() };
        let body = |it: Listed| String::from_utf8_lossy(&it.message.content.body.bytes).into();
        let mut bodies: Vec<_> = self.listed(&filter, 0).await.into_iter().map(body).collect();
        bodies.sort();
        bodies
    }

    /// `json` is a message as the HTTP API takes it.
    pub async fn publish(&self, json: serde_json::Value) -> Published {
        let message = laterq_routes::draft(serde_json::from_str(&json.to_string()).unwrap());
        self.own_topic().publish_one(message.unwrap()).await.unwrap()
    }

    /// Waits until the topic lists `count` messages or more, and gives them in due order.
    pub async fn stored(&self, count: usize) -> Vec<Listed> {
        self.listed(&MessageFilter::default(), count).await
    }

    /// Waits until the bridge's group has `count` dead letters or more.
    pub async fn dead_letters(&self, count: usize) -> Vec<DeadLetter> {
        let look = || async {
            let (all, first) = (Default::default(), PageRequest::first(MAX_PAGE));
            let page = self.store.dead_letters(&self.topic, &self.name, &all, &first).await;
            page.ok().map(|page| page.items).filter(|items| items.len() >= count)
        };
        eventually("the dead letters", look).await
    }

    /// Waits until an attempt to deliver a message has failed, and gives the error.
    pub async fn failure_of(&self, id: &str) -> String {
        let look = || async { self.store.message(&self.topic, id).await.ok()?.groups.pop()?.error };
        eventually("a failed attempt", look).await
    }

    /// Makes a key's messages due now.
    pub async fn hasten(&self, key: &str) {
        self.make_due(SelectBy::Keys(vec![key.into()])).await;
    }

    pub async fn make_due(&self, by: SelectBy) {
        let now = When { delay_ms: Some(0), ..When::default() };
        let report = self.own_topic().reschedule(Selection { by, tag: None }, &now).await;
        assert_ne!(report.unwrap().changed, 0);
    }

    pub async fn cancel(&self, key: &str) {
        let selection = Selection { by: SelectBy::Keys(vec![key.into()]), tag: None };
        self.own_topic().cancel(selection, false).await.unwrap();
    }

    pub fn report(&self) -> BridgeReport {
        self.engine.telemetry().bridges().pop().unwrap()
    }

    /// Waits until the intake is connected, and so declared.
    pub async fn intake_is_up(&self) {
        let is_up = || async { self.report().intake.filter(|state| *state == LinkState::Up) };
        eventually("the intake connect", is_up).await;
    }

    /// Waits until an end of the bridge is down, and gives the reason.
    pub async fn outage(&self) -> String {
        let reason = |state| if let Some(LinkState::Down(why)) = state { Some(why) } else { None };
        let look = || async { reason(self.report().intake).or(reason(self.report().target)) };
        eventually("an outage", look).await
    }

    pub async fn stop(&mut self) {
        self.stop_bridge().await;
        _ = self.engine.close().await;
    }

    pub(crate) async fn open(data: Data, config: &Config) -> Self {
        let settings = config.settings();
        let (topic, name) = (settings.topic, settings.name);
        let store = data.open().await;
        Self { engine: engine(&store), store, topic, name, running: Vec::new(), data }
    }

    /// On the same data, with no bridge.
    pub(crate) async fn reopen(&mut self) {
        self.stop().await;
        self.store = self.data.open().await;
        self.engine = engine(&self.store);
    }

    pub(crate) fn run(&mut self, bridge: Bridge) {
        self.running.push(Bridges::start(&self.engine, vec![bridge]));
    }

    pub(crate) async fn listed(&self, filter: &MessageFilter, count: usize) -> Vec<Listed> {
        let look = || async {
            let first = PageRequest::first(MAX_PAGE);
            let page = self.store.messages(&self.topic, filter, &first).await;
            page.ok().map(|page| page.items).filter(|items| items.len() >= count)
        };
        eventually("the stored messages", look).await
    }
}

fn engine(store: &Arc<dyn Store>) -> Engine {
    let limits = Limits { body_bytes: BODY_BYTES, ..Limits::default() };
    Engine::start(store.clone(), Settings { limits, ..Settings::default() }).unwrap()
}
