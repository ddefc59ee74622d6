//! Lost acknowledgements, a store that is away, and nodes that share an intake.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use laterq_relay::{Arrival, Bridge, Connector, Outage, Refusal, Source, Target};

use super::keys::{cancel, last, scheduled, waiting};
use crate::scene::Scene;
use crate::{Letter, Node, eventually};

pub async fn a_batch_that_is_delivered_again_changes_nothing(mut scene: Scene) -> Node {
    let mut node = scene.open().await;
    let (bridge, counts) = watched(scene.bridge(), 4);
    node.run(bridge);
    scene.send([waiting("cancelled"), cancel(), waiting("new"), last()]).await;

    assert_eq!(scene.inbox.take().await.text(), "last");
    let is_settled = || async { (counts.settled.load(SeqCst) >= 4).then_some(()) };
    eventually("the second delivery", is_settled).await;
    assert_eq!(scheduled(&node).await, ["new"]);
    assert_eq!(node.stored(2).await.len(), 2);
    node
}

pub async fn nothing_is_acknowledged_while_the_store_is_away(mut scene: Scene) -> Node {
    let mut node = scene.open().await;
    node.engine.store().close().await.unwrap();
    let (bridge, counts) = watched(scene.bridge(), 0);
    node.run(bridge);
    scene.send(numbered(20)).await;
    let has_waited = || async { (counts.kept_alive.load(SeqCst) >= 2).then_some(()) };
    eventually("a batch wait for the store", has_waited).await;
    node.outage().await;

    node.reopen().await;
    assert_eq!(counts.settled.load(SeqCst), 0);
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
    /// Messages whose acknowledgement is still to be left out.
    to_forget: AtomicUsize,
    settled: AtomicUsize,
    kept_alive: AtomicUsize,
}

/// The same bridge, which takes its first `to_forget` messages as one batch, and loses its
/// connection between writing and acknowledging them.
fn watched(bridge: Bridge, to_forget: usize) -> (Bridge, Arc<Counts>) {
    let counts = Arc::new(Counts { to_forget: to_forget.into(), ..Counts::default() });
    let (settings, inner) = bridge.into_parts();
    (Bridge::new(settings, Watched { inner, counts: counts.clone(), fetched: 0 }).unwrap(), counts)
}

struct Watched<T> {
    inner: T,
    counts: Arc<Counts>,
    fetched: usize,
}

#[async_trait]
impl Connector for Watched<Box<dyn Connector>> {
    async fn source(&self) -> Result<Box<dyn Source>, Outage> {
        let inner = self.inner.source().await?;
        Ok(Box::new(Watched { inner, counts: self.counts.clone(), fetched: 0 }))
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
        let mut batch = self.inner.fetch().await?;
        while batch.len() < self.counts.to_forget.load(SeqCst) {
            for arrival in self.inner.fetch().await? {
                // A source that reads from its start gives the unsettled ones again.
                let id = |arrival: &Result<Arrival, String>| arrival.clone().unwrap().id.unwrap();
                if batch.iter().all(|earlier| id(earlier) != id(&arrival)) {
                    batch.push(arrival);
                }
            }
        }
        self.fetched = batch.len();
        Ok(batch)
    }

    async fn settle(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        if self.counts.to_forget.swap(0, SeqCst) > 0 {
            return Err(Outage::new("the test cut the connection"));
        }
        self.inner.settle(refusals).await?;
        self.counts.settled.fetch_add(self.fetched, SeqCst);
        Ok(())
    }

    async fn keep_alive(&mut self) -> Result<(), Outage> {
        self.counts.kept_alive.fetch_add(1, SeqCst);
        self.inner.keep_alive().await
    }

    async fn close(&mut self) {
        self.inner.close().await;
    }
}
