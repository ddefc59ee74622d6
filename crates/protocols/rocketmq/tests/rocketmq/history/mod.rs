//! The history checker through the port: the Java client at both ends, and three nodes that suffer.
//!
//! `LATERQ_FAULT_SEED` picks the choices, and `LATERQ_FAULT_SECONDS` says for how long faults go on.

mod ledger;
mod load;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use laterq_core::{Body, Content, Delivery, GroupCounts, Message, Settlement};
use laterq_faults::{SystemClock, setting};
use laterq_services::{Postgres, redis, tools};
use laterq_testkit::history::{Ending, Event, GroupEnding, History, Outcome, Summary};
use serde_json::{Value, json};

use self::ledger::Ledger;
use self::load::{LONGEST_DELAY, Load, TOPIC, tag};
use crate::driver::{Client, Consumer, Jvm, Version};
use crate::node::{Json, Node, until};

const GROUP: &str = "g";
/// Calls that succeed between two faults.
const CALLS_OF_PROGRESS: u64 = 40;
/// After this long, the checker is left to say what is stuck.
const LONGEST_DRAIN: Duration = Duration::from_secs(300);

#[test]
#[ignore = "needs a JVM, the binary and Redis"]
fn the_promises_hold_on_redis() {
    let mut store = redis::Server::start("").unwrap();
    run(&store.url(), || store.restart().unwrap());
}

#[test]
#[ignore = "needs a JVM, the binary and PostgreSQL"]
fn the_promises_hold_on_postgres() {
    let mut store = Postgres::start(&[]).unwrap();
    run(&store.url(), || store.restart().unwrap());
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    /// A consumer starts, or starts anew, with a tag whose messages have been passed over.
    TagJoins,
    NodeKilled,
    NodePaused,
    StoreRestarted,
}

fn run(store: &str, mut restart_store: impl FnMut()) {
    let (seed, seconds) = (setting("LATERQ_FAULT_SEED", 1), setting("LATERQ_FAULT_SECONDS", 5));
    let config = format!("store = '{store}'\ndelay_levels = ['1s']");
    let mut nodes = [(); 3].map(|()| Node::start(&config));
    let (jvm, mut rng) = (Jvm::start(Version::Five), Rng::with_seed(seed));
    let history = History::new(Arc::new(SystemClock));
    let load = Load::new(&history, &jvm, &nodes);
    let clients = nodes.iter().map(|node| jvm.client(node, json!({}))).collect();
    let mut consumers = Consumers::new(&history, clients);
    let mut faults = BTreeMap::<Fault, u32>::new();

    let ledger = Ledger::new(&jvm, &nodes);
    let bookkeepers = ledger.consume();

    consumers.add_tag();
    std::thread::scope(|scope| {
        let _stop = load.start(scope, &mut rng);
        let _stop_too = ledger.start(scope, &mut rng);
        let let_it_work = || {
            let enough = load.succeeded.load(Relaxed) + CALLS_OF_PROGRESS;
            until(|| (load.succeeded.load(Relaxed) >= enough).then_some(()).ok_or("calls".into()));
        };
        until(|| Some(consumers.record_arrivals()).filter(|&it| it > 0).ok_or("a message".into()));
        let began = Instant::now();
        while faults.is_empty() || began.elapsed().as_secs() < seconds {
            use Fault::*;
            let mut round = [TagJoins, TagJoins, NodeKilled, NodePaused, StoreRestarted];
            rng.shuffle(&mut round);
            for fault in round {
                let node = &mut nodes[rng.usize(..3)].server;
                match fault {
                    // Each join leaves an expression behind, of which a group keeps only so many.
                    TagJoins if consumers.tags as u64 > 2 + began.elapsed().as_secs() / 10 => {
                        continue;
                    }
                    TagJoins => {
                        load.tags.fetch_add(1, Relaxed);
                        let_it_work();
                        sleep(LONGEST_DELAY);
                        consumers.add_tag();
                    }
                    NodeKilled => node.restart().unwrap(),
                    NodePaused => {
                        node.pause();
                        sleep(Duration::from_millis(rng.u64(500..3_000)));
                        node.resume();
                    }
                    StoreRestarted => restart_store(),
                }
                *faults.entry(fault).or_default() += 1;
                let_it_work();
                consumers.record_arrivals();
            }
        }
    });

    ledger.check(&nodes[0], bookkeepers, seed);
    let ending = drain(&nodes[0], consumers.tags);
    let repeats = consumers.finish();
    let summary = history.check(&ending).unwrap_or_else(|violations| {
        let file = tools::target().join(format!("transcript-{}", nodes[0].server.port()));
        std::fs::write(&file, history.transcript()).unwrap();
        panic!("seed {seed}, {faults:?}, transcript in {}: {violations}", file.display())
    });
    let (Summary { messages, cancelled, deliveries, .. }, replaced) =
        (summary, load.replaced.load(Relaxed));
    // Each delivery is logged with an ack of unknown outcome.
    let unanswered = summary.unknown_calls - deliveries;
    println!(
        "seed {seed}: {messages} messages, {cancelled} cancelled, {replaced} replaced, \
         {deliveries} deliveries ({repeats} repeats), {unanswered} failed calls, faults: {faults:?}"
    );
    assert!(cancelled * deliveries > 0, "the load proved too little");
}

/// One for each node, all of one group, and no two with the same tag.
struct Consumers<'a> {
    history: &'a History,
    clients: Vec<Client<'a>>,
    running: [Option<Consumer<'a>>; 3],
    tags: usize,
    deliveries: usize,
    seen: HashSet<String>,
}

impl<'a> Consumers<'a> {
    fn new(history: &'a History, clients: Vec<Client<'a>>) -> Self {
        let (running, seen) = Default::default();
        Self { history, clients, running, tags: 0, deliveries: 0, seen }
    }

    fn add_tag(&mut self) {
        let index = self.tags % self.running.len();
        self.tags += 1;
        self.stop(index);
        let tags: Vec<_> = (index..self.tags).step_by(self.running.len()).map(tag).collect();
        let client = self.clients[index].with(json!({"tags": tags.join(" || ")}));
        self.running[index] = Some(client.consume(TOPIC, GROUP));
    }

    fn record_arrivals(&mut self) -> usize {
        let arrived: Vec<_> = self.running.iter().flatten().flat_map(Consumer::arrived).collect();
        arrived.iter().for_each(|message| self.record(message));
        arrived.len()
    }

    /// Gives the number of repeats.
    fn finish(mut self) -> usize {
        (0..self.running.len()).for_each(|index| self.stop(index));
        self.deliveries - self.seen.len()
    }

    fn stop(&mut self, index: usize) {
        let last = self.running[index].take().map(Consumer::stop);
        last.iter().flatten().for_each(|message| self.record(message));
    }

    /// A listener sees neither its lease nor whether its commit arrives.
    fn record(&mut self, seen: &Value) {
        let (body, properties) = (seen["body"].text(), &seen["properties"]);
        let due_at = load::due_time_in(body);
        assert!(seen["receivedAt"].number() >= due_at, "it came early: {seen}");
        let [id, key, tag] =
            ["LATERQ_ID", "KEYS", "TAGS"].map(|it| properties[it].text().to_owned());
        self.deliveries += 1;
        self.seen.insert(id.clone());
        let content = Content {
            key: Some(key),
            tag: Some(tag),
            body: Body::text(body),
            ..Content::default()
        };
        let message = Message { id, content, created_at: 0, due_at, expires_after_ms: None };
        let (group, receipt) = (GROUP.to_owned(), self.deliveries.to_string());
        let delivery = Delivery { message, attempt: 1, receipt: receipt.clone(), lease_until: 0 };
        for event in [
            Event::Receive { group: group.clone(), outcome: Outcome::Succeeded(vec![delivery]) },
            Event::Settle {
                group,
                receipts: vec![receipt],
                how: Settlement::Ack,
                outcome: Outcome::Unknown,
            },
        ] {
            self.history.record(self.history.start(), event);
        }
    }
}

/// Waits for all to be finished, and for the groups that replay for new tags to be gone.
fn drain(node: &Node, tags: usize) -> Ending {
    // Until the last consumer has started, the group passes over its tag, and seems to be at rest.
    until(|| {
        let group = node.get(&format!("topics/{TOPIC}/groups/{GROUP}"));
        (group["tags"].as_array().map(Vec::len) == Some(tags))
            .then_some(())
            .ok_or(group.to_string())
    });
    let began = Instant::now();
    loop {
        sleep(Duration::from_millis(500));
        let topic = until(|| {
            Some(node.get(&format!("topics/{TOPIC}")))
                .filter(|it| it["code"].is_null())
                .ok_or("the topic".into())
        });
        let groups = topic["groups"].list();
        let sum = |name| groups.iter().map(|group| group[name].number() as u64).sum();
        let [ready, leased, retrying, dead] = ["ready", "leased", "retrying", "dead"].map(sum);
        let scheduled = topic["scheduled"].number() as u64;
        let is_at_rest = scheduled + ready + leased + retrying == 0 && groups.len() == 1;
        if is_at_rest || began.elapsed() > LONGEST_DRAIN {
            assert_eq!(groups.len(), 1, "{topic}");
            let counts = GroupCounts { ready, leased, retrying, dead, lag_ms: 0 };
            let group = GroupEnding { name: GROUP.to_owned(), counts, ..GroupEnding::default() };
            return Ending { scheduled, groups: vec![group], ..Ending::default() };
        }
    }
}
