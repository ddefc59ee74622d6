//! The real binary on every store at once, with `kill -9` for it and for the broker in mid-flow.

use std::collections::HashMap;
use std::sync::Arc;

use laterq_core::Millis;
use laterq_relay::header;
use laterq_services::Laterq;
use serde_json::json;
use tokio::task::block_in_place;

use crate::scene::Scene;
use crate::stores::{Data, STORES};
use crate::{Client, Fixture, Letter, await_saved_queues, now};

const WAVE: i64 = 250;
const LONGEST_DELAY_MS: i64 = 3_000;

pub async fn run_crashes<F: Fixture>() {
    let (url, mut broker) = block_in_place(F::start_broker).unwrap();
    let client = Arc::new(Client::start::<F>(&url).await);
    let mut flows = Vec::new();
    for store in STORES {
        flows.push(Flow::start(store, Scene::new::<F>(client.clone(), &url, store).await));
    }
    let mut bystander = Scene::new::<F>(client.clone(), &url, "embedded").await;
    let mut node = bystander.open().await;
    node.allow_one_attempt().await;
    node.run(bystander.bridge());
    node.intake_is_up().await;

    // laterq dies as it takes one wave in, and the next waits in the broker.
    for flow in &mut flows {
        flow.send_wave().await;
        flow.laterq.kill();
        flow.send_wave().await;
        block_in_place(|| flow.laterq.restart()).unwrap();
    }
    await_saved_queues::<F>(&broker).await;
    // The broker dies with messages on their way in and out.
    for flow in &mut flows {
        flow.receive_one().await;
        flow.send_wave().await;
    }
    broker.kill();
    let bodies = || (0..20).map(|number: u32| number.to_string());
    for body in bodies() {
        node.publish(json!({"body": body, "key": "one"})).await;
    }
    node.outage().await;
    block_in_place(|| broker.restart()).unwrap();
    client.reconnect().await;
    // laterq dies as it delivers.
    for flow in &mut flows {
        flow.send_wave().await;
        while flow.awaited.len() as i64 >= WAVE {
            flow.receive_one().await;
        }
        block_in_place(|| flow.laterq.restart()).unwrap();
    }
    for flow in &mut flows {
        flow.receive_the_rest().await;
    }
    // With one attempt each, these arrive only if the outage spent none.
    let arrived = bystander.inbox.take_all(bodies().count()).await;
    assert!(bodies().all(|body| arrived.contains_key(&body)));
    node.stop().await;
}

/// One store's node, and the account of its messages.
struct Flow {
    store: &'static str,
    scene: Scene,
    laterq: Laterq,
    sent: i64,
    /// The earliest time for each body that has not arrived.
    awaited: HashMap<String, Millis>,
    _data: Data,
}

impl Flow {
    fn start(store: &'static str, scene: Scene) -> Self {
        let data = scene.data();
        let started =
            block_in_place(|| Laterq::with_config(&scene.config.to_string(), &data.flags()));
        Self {
            store,
            scene,
            laterq: started.unwrap(),
            sent: 0,
            awaited: HashMap::new(),
            _data: data,
        }
    }

    async fn send_wave(&mut self) {
        let sent_at = now();
        let letters = (self.sent..self.sent + WAVE).map(|number| {
            let delay_ms = 1 + number * 37 % LONGEST_DELAY_MS;
            self.awaited.insert(number.to_string(), sent_at + delay_ms);
            let letter = Letter::new(number.to_string()).header(header::KEY, &format!("k{number}"));
            letter.delay_ms(delay_ms)
        });
        self.scene.send(letters.collect::<Vec<_>>()).await;
        self.sent += WAVE;
    }

    /// The inbox counts repeats of an id. A body that comes again under another was stored twice.
    async fn receive_one(&mut self) {
        let (store, arrived) = (self.store, self.scene.inbox.take().await);
        let earliest = self.awaited.remove(&arrived.text());
        let earliest = earliest.unwrap_or_else(|| panic!("{store} stored twice: {arrived:?}"));
        assert!(arrived.at >= earliest, "{store} was {} ms early", earliest - arrived.at);
    }

    async fn receive_the_rest(&mut self) {
        while !self.awaited.is_empty() {
            self.receive_one().await;
        }
        let Self { store, sent, scene, .. } = self;
        eprintln!("{store}: {sent} sent, none lost or early, {} repeated", scene.inbox.repeats);
    }
}
