//! An engine with a bridge, in the test's own process.

use laterq_api as api;
use laterq_core::{DeadLetter, Limits, Listed, MAX_PAGE, MessageFilter, PageRequest, Published};
use laterq_engine::telemetry::{BridgeReport, LinkState};
use laterq_engine::{Engine, Settings};
use laterq_relay::{Bridge, Bridges};

use crate::stores::Data;
use crate::{Config, Fixture, eventually};

/// Below every broker's own limit, so that a test can pass it.
pub(crate) const BODY_BYTES: usize = 200_000;

pub struct Node {
    pub engine: Engine,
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
        node.run(F::bridge(config.settings()).unwrap());
        node
    }

    /// `json` is a message as the HTTP API takes it.
    pub async fn publish(&self, json: serde_json::Value) -> Published {
        let message: api::Publish = serde_json::from_str(&json.to_string()).unwrap();
        self.engine.publish_one(&self.topic, message).await.unwrap()
    }

    /// Waits until the topic lists `count` messages or more, and gives them in due order.
    pub async fn stored(&self, count: usize) -> Vec<Listed> {
        self.listed(&MessageFilter::default(), count).await
    }

    /// Waits until the bridge's group has `count` dead letters or more.
    pub async fn dead_letters(&self, count: usize) -> Vec<DeadLetter> {
        let look = || async {
            let page = self.engine.dead_letters(&self.topic, &self.name, Default::default()).await;
            page.ok().map(|page| page.items).filter(|items| items.len() >= count)
        };
        eventually("the dead letters", look).await
    }

    /// Waits until an attempt to deliver a message has failed, and gives the error.
    pub async fn failure_of(&self, id: &str) -> String {
        let look =
            || async { self.engine.message(&self.topic, id).await.ok()?.groups.pop()?.error };
        eventually("a failed attempt", look).await
    }

    /// Makes a key's messages due now.
    pub async fn hasten(&self, key: &str) {
        let (keys, delay_ms) = (Some(vec![key.to_owned()]), Some(0));
        let request = api::Reschedule { keys, delay_ms, ..api::Reschedule::default() };
        assert_ne!(self.engine.reschedule(&self.topic, request).await.unwrap().changed, 0);
    }

    pub fn report(&self) -> BridgeReport {
        self.engine.telemetry().bridges().remove(0)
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
        for bridges in self.running.drain(..) {
            bridges.shutdown().await;
        }
        _ = self.engine.close().await;
    }

    pub(crate) async fn open(data: Data, config: &Config) -> Self {
        let settings = config.settings();
        let (topic, name) = (settings.topic, settings.name);
        Self { engine: engine(&data).await, topic, name, running: Vec::new(), data }
    }

    /// On the same data, with no bridge.
    pub(crate) async fn reopen(&mut self) {
        self.stop().await;
        self.engine = engine(&self.data).await;
    }

    pub(crate) fn run(&mut self, bridge: Bridge) {
        self.running.push(Bridges::start(&self.engine, vec![bridge]));
    }

    pub(crate) async fn listed(&self, filter: &MessageFilter, count: usize) -> Vec<Listed> {
        let look = || async {
            let first = PageRequest::first(MAX_PAGE);
            let page = self.engine.store().messages(&self.topic, filter, &first).await;
            page.ok().map(|page| page.items).filter(|items| items.len() >= count)
        };
        eventually("the stored messages", look).await
    }
}

async fn engine(data: &Data) -> Engine {
    let limits = Limits { body_bytes: BODY_BYTES, ..Limits::default() };
    Engine::start(data.open().await, Settings { limits, ..Settings::default() }).unwrap()
}
