//! Order by queue, and transactions, under the same faults.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::thread::{Scope, sleep};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::driver::{Client, Consumer, Jvm};
use crate::node::{Json, Node, until};

const STEPS: &str = "steps";
const PAYMENTS: &str = "payments";
const HALVES: &str = "rocketmq.transactions.tellers";
const PAUSE: Duration = Duration::from_millis(100);
/// The load goes on until it has done so much of each, however slow the machine is.
const AT_LEAST: usize = 10;

pub struct Ledger<'a> {
    clients: Vec<Client<'a>>,
    /// The steps whose send was confirmed. Each was sent after the answer to the one before.
    steps: Mutex<Vec<u64>>,
    committed: Mutex<Vec<u64>>,
}

impl<'a> Ledger<'a> {
    pub fn new(jvm: &'a Jvm, nodes: &[Node]) -> Self {
        let eager = json!({"backoff": ["1s"], "lease": "5s", "max_attempts": 100_000});
        assert!(
            nodes[0].http(&format!("PUT topics/{HALVES}/groups/checks"), eager)["code"].is_null()
        );
        let clients = nodes.iter().map(|node| jvm.client(node, json!({"brief": true}))).collect();
        Self { clients, steps: Mutex::default(), committed: Mutex::default() }
    }

    /// An orderly consumer on each node.
    pub fn consume(&self) -> Vec<Consumer<'a>> {
        self.clients
            .iter()
            .map(|it| it.with(json!({"orderly": true})).consume(STEPS, "g"))
            .collect()
    }

    /// It runs until the guard is dropped.
    pub fn start<'s>(&'s self, scope: &'s Scope<'s, '_>, rng: &mut Rng) -> DropGuard {
        let stopped = CancellationToken::new();
        for (is_step, done) in [(true, &self.steps), (false, &self.committed)] {
            let (mut rng, stopped) = (rng.fork(), stopped.clone());
            scope.spawn(move || {
                for number in 0.. {
                    let has_enough = done.lock().unwrap().len() >= AT_LEAST;
                    if stopped.is_cancelled() && (has_enough || number > 1000) {
                        break;
                    }
                    let client = &self.clients[rng.usize(..self.clients.len())];
                    if if is_step { step(client, number) } else { pay(client, number, &mut rng) } {
                        done.lock().unwrap().push(number);
                    }
                    sleep(PAUSE);
                }
            });
        }
        stopped.drop_guard()
    }

    pub fn check(&self, node: &Node, consumers: Vec<Consumer<'_>>, seed: u64) {
        let (steps, committed) = (self.steps.lock().unwrap(), self.committed.lock().unwrap());
        assert!(steps.len().min(committed.len()) >= AT_LEAST, "the load proved too little");
        until(|| {
            let halves = node.get(&format!("topics/{HALVES}/messages"));
            (halves["messages"] == json!([]) && halves["next"].is_null())
                .then_some(())
                .ok_or(halves.to_string())
        });
        assert_eq!(
            stored(node, PAYMENTS),
            *committed,
            "seed {seed}: not each commit once, and no other"
        );

        node.await_counts(STEPS, "g", [0; 4]);
        let mut got: Vec<_> = consumers.into_iter().flat_map(Consumer::stop).collect();
        got.sort_by_key(|message| message["order"].number());
        let (mut seen, mut arrived) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
        for number in got.iter().map(number_in).filter(|it| steps.contains(it) && seen.insert(*it))
        {
            arrived.entry(queue_of(number)).or_default().push(number);
        }
        assert!(
            arrived.values().all(|queue| queue.is_sorted()),
            "seed {seed}: out of order: {arrived:?}"
        );
        assert_eq!(Vec::from_iter(seen), *steps, "seed {seed}: steps were lost");
        println!("seed {seed}: {} steps in order, {} commits", steps.len(), committed.len());
    }
}

/// Runs of steps share a queue, so that they are in flight together.
fn queue_of(step: u64) -> u64 {
    step / 8 % 4
}

/// Each has a key of its own, and some are slow, since they fail once.
fn step(client: &Client, number: u64) -> bool {
    let message = json!({
        "body": number.to_string(), "keys": format!("k{number}"),
        "queue": queue_of(number).to_string(), "fail": u8::from(number.is_multiple_of(3)).to_string(),
    });
    client.attempt(json!({"op": "orderly", "topic": STEPS, "messages": [message]})).is_ok()
}

/// Says whether the application has committed.
fn pay(client: &Client, number: u64, rng: &mut Rng) -> bool {
    let (is_committed, is_silent) = (rng.u8(..3) > 0, rng.u8(..3) == 0);
    let command = json!({
        "op": "transact", "topic": PAYMENTS, "silent": is_silent,
        "outcome": if is_committed { "COMMIT" } else { "ROLLBACK" },
        "message": {"body": number.to_string(), "CHECK_IMMUNITY_TIME_IN_SECONDS": rng.u8(..2).to_string()},
    });
    client.attempt(command).is_ok() && is_committed
}

/// Sorted.
fn stored(node: &Node, topic: &str) -> Vec<u64> {
    let (mut numbers, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = until(|| {
            let page = node.get(&format!("topics/{topic}/messages?limit=1000{cursor}"));
            if page["code"].is_null() { Ok(page) } else { Err(page.to_string()) }
        });
        numbers.extend(page["messages"].list().iter().map(number_in));
        let Some(next) = page["next"].as_str() else { break };
        cursor = format!("&cursor={next}");
    }
    numbers.sort_unstable();
    numbers
}

fn number_in(message: &Value) -> u64 {
    message["body"].text().parse().unwrap()
}
