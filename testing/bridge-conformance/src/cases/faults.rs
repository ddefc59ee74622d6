//! Lost acknowledgements, a store that is away, and nodes that share an intake.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use bytes::Bytes;
use laterq_engine::telemetry::LinkState;
use laterq_relay::{Arrival, Bridge, Connector, Outage, Refusal, Source, Target};
use parking_lot::Mutex;

use super::keys::{KEY, cancel, last, waiting};
use crate::scene::Scene;
use crate::{Letter, Node, eventually};

pub async fn a_batch_that_is_delivered_again_changes_nothing(mut scene: Scene) -> Node {
    let mut node = scene.open().await;
    let (bridge, counts) = watched(scene.bridge(), true);
    node.run(bridge);
    scene.send([waiting("cancelled"), cancel(), waiting("new"), last()]).await;
    assert_eq!(scene.inbox.take().await.text(), "last");

    counts.is_forgetful.store(false, SeqCst);
    scene.send([last()]).await;
    scene.inbox.take().await;
    assert_eq!(node.scheduled().await, ["new"]);
    assert_eq!(node.stored(3).await.len(), 3);
    node
}

pub async fn a_batch_that_comes_again_hours_later_brings_nothing_back(mut scene: Scene) -> Node {
    let mut node = scene.open().await;
    node.forget_ids().await;
    node.run(watched(scene.bridge(), true).0);
    scene.send([waiting("cancelled")]).await;
    node.stored(1).await;
    node.stop_bridge().await;
    node.cancel(KEY).await;

    node.run(scene.bridge());
    scene.send([last()]).await;
    assert_eq!(scene.inbox.take().await.text(), "last");
    assert_eq!(node.scheduled().await, [""; 0]);
    node
}

pub async fn nothing_is_acknowledged_while_the_store_is_away(mut scene: Scene) -> Node {
    let mut node = scene.open().await;
    let (bridge, counts) = watched(scene.bridge(), false);
    node.run(bridge);
    node.intake_is_up().await;
    node.store.close().await.unwrap();
    scene.send(numbered(20)).await;
    let is_down = || async { matches!(node.report().intake?, LinkState::Down(_)).then_some(()) };
    eventually("the intake wait for the store", is_down).await;

    node.reopen().await;
    assert_eq!(counts.acknowledged.load(SeqCst), 0);
    node.run(scene.bridge());
    scene.inbox.take_all(20).await;
    node
}

pub async fn two_nodes_store_each_message_once(mut scene: Scene) -> Node {
    let mut node = scene.start().await;
    node.run(scene.bridge());
    scene.send(numbered(300)).await;
    scene.inbox.take_all(300).await;
    assert_eq!(node.stored(300).await.len(), 300);
    node
}

fn numbered(count: usize) -> impl Iterator<Item = Letter> {
    (0..count).map(|number| Letter::new(number.to_string()))
}

#[derive(Default)]
struct Counts {
    /// The connection breaks between writing a batch that has new messages and acknowledging it.
    is_forgetful: AtomicBool,
    seen: Mutex<HashSet<Bytes>>,
    acknowledged: AtomicUsize,
}

fn watched(bridge: Bridge, is_forgetful: bool) -> (Bridge, Arc<Counts>) {
    let counts = Arc::new(Counts { is_forgetful: is_forgetful.into(), ..Counts::default() });
    let (settings, inner) = bridge.into_parts();
    let connector = Watched { inner, counts: counts.clone(), batch: Vec::new() };
    (Bridge::new(settings, connector).unwrap(), counts)
}

struct Watched<T> {
    inner: T,
    counts: Arc<Counts>,
    batch: Vec<Bytes>,
}

#[async_trait]
impl Connector for Watched<Box<dyn Connector>> {
    async fn source(&self, position: &str) -> Result<Box<dyn Source>, Outage> {
        let inner = self.inner.source(position).await?;
        Ok(Box::new(Watched { inner, counts: self.counts.clone(), batch: Vec::new() }))
    }

    async fn target(&self) -> Result<Box<dyn Target>, Outage> {
        self.inner.target().await
    }

    fn check_target(&self, name: &str) -> Result<(), String> {
        self.inner.check_target(name)
    }
}

#[async_trait]
impl Source for Watched<Box<dyn Source>> {
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage> {
        let batch = self.inner.fetch().await?;
        self.batch = batch.iter().flatten().map(|arrival| arrival.body.bytes.clone()).collect();
        Ok(batch)
    }

    fn position(&self, taken: usize) -> String {
        self.inner.position(taken)
    }

    async fn refuse(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        self.inner.refuse(refusals).await
    }

    async fn acknowledge(&mut self) -> Result<(), Outage> {
        let Counts { is_forgetful, seen, acknowledged } = &*self.counts;
        let new = self.batch.iter().filter(|&body| seen.lock().insert(body.clone())).count();
        if new > 0 && is_forgetful.load(SeqCst) {
            return Err(Outage::new("the test cut the connection"));
        }
        acknowledged.fetch_add(self.batch.len(), SeqCst);
        self.inner.acknowledge().await
    }

    async fn close(&mut self) {
        self.inner.close().await;
    }
}
