//! Several nodes on one store, under load.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use laterq_services::{Laterq, tools};
use laterq_testkit::history::{Event, History, Summary};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::load::Load;
use crate::{Address, CALL_TIMEOUT, Caller, SystemClock, Traffic, create_groups, drain, setting};

/// Calls that each node must answer before it counts as serving. A lighter load needs fewer.
const CALLS_OF_PROGRESS: u64 = 60;
const LONGEST_RECOVERY: Duration = Duration::from_secs(180);

/// Start it, break things, and [`check`](Self::check). Every call goes to a random node. Its
/// methods block, so use it in a plain `#[test]`.
pub struct Fleet {
    nodes: Vec<Laterq>,
    address: Address,
    history: History,
    load: Load,
    calls_of_progress: u64,
    seed: u64,
    runtime: Runtime,
}

impl Fleet {
    /// Takes one `--store` URL for each node, so that each may have a proxy of its own. The store
    /// must be empty. Returns once the load is running on every node.
    pub fn start(stores: &[impl AsRef<str>]) -> Self {
        Self::with(Traffic::Plain, stores)
    }

    /// As [`start`](Self::start), with a choice of what is sent.
    pub fn with(traffic: Traffic, stores: &[impl AsRef<str>]) -> Self {
        let start = |store: &_| Laterq::start(&["--store", AsRef::as_ref(store)]).unwrap();
        let nodes = stores.iter().map(start).collect();
        Self::of(nodes, History::new(Arc::new(SystemClock)), traffic, 1)
    }

    /// The load is so many times `lighter` than usual.
    pub(crate) fn of(nodes: Vec<Laterq>, history: History, traffic: Traffic, lighter: u64) -> Self {
        let address = Address::of_fleet(nodes.iter().map(Laterq::url));
        // The nodes keep their ports, so the address never changes.
        let caller = Caller::new(history.clone(), watch::channel(Some(address.clone())).1);
        let (seed, runtime) = (setting("LATERQ_FAULT_SEED", 1), Runtime::new().unwrap());
        runtime.block_on(create_groups(&caller, traffic));
        let load = Load::lighter(lighter, &runtime, &caller, traffic, &mut Rng::with_seed(seed));
        let calls_of_progress = CALLS_OF_PROGRESS / lighter;
        let fleet = Self { nodes, address, history, load, calls_of_progress, seed, runtime };
        fleet.until_all_serve();
        fleet
    }

    pub fn node(&mut self, index: usize) -> &mut Laterq {
        &mut self.nodes[index]
    }

    /// Kills each node in turn and pauses each for longer than a call or a lease lasts.
    pub fn kill_and_pause_each_node(&mut self) {
        let all: Vec<_> = (0..self.nodes.len()).collect();
        for &index in &all {
            let others: Vec<_> = all.iter().copied().filter(|&other| other != index).collect();
            self.nodes[index].kill();
            self.until_serving(&others);
            self.nodes[index].restart().unwrap();
            self.until_all_serve();

            self.nodes[index].pause();
            sleep(CALL_TIMEOUT + Duration::from_millis(200));
            self.nodes[index].resume();
            self.until_all_serve();
        }
    }

    /// Runs a fault that may undo leases, as a restart or a failover of the store may, and waits
    /// for every node to recover by itself.
    pub fn losing_leases(&mut self, fault: impl FnOnce(&mut Self)) {
        let started = self.history.start();
        fault(self);
        self.until_all_serve();
        self.history.record(started, Event::Restart);
    }

    /// Returns once every node has answered a number of further calls.
    pub fn until_all_serve(&self) {
        self.until_serving(&(0..self.nodes.len()).collect::<Vec<_>>());
    }

    pub fn until_serving(&self, nodes: &[usize]) {
        let counts = nodes.iter().map(|&index| (index, self.address.answers(index)));
        for (index, before) in counts.collect::<Vec<_>>() {
            let serves = || self.address.answers(index) >= before + self.calls_of_progress;
            self.until(&format!("node {index} serves"), serves);
        }
    }

    /// Lets the load run until `what` has come about.
    pub fn until(&self, what: &str, is_so: impl Fn() -> bool) {
        let began = Instant::now();
        while !is_so() {
            assert!(began.elapsed() < LONGEST_RECOVERY, "waited in vain until {what}");
            sleep(Duration::from_millis(20));
        }
    }

    /// By all nodes together.
    pub fn times_logged(&self, text: &str) -> usize {
        self.nodes.iter().map(|node| node.log().matches(text).count()).sum()
    }

    /// Ends the load, drains the groups, and panics if a promise was broken. Heal all faults first.
    pub fn check(self) -> Summary {
        self.check_after(|_| ())
    }

    /// Once all nodes are killed, `prepare` may remove those that are not to take part in the drain.
    pub(crate) fn check_after(mut self, prepare: impl FnOnce(&mut Vec<Laterq>)) -> Summary {
        self.until_all_serve();
        self.runtime.block_on(self.load.stop());
        // A call whose outcome is unknown could still take effect while its node lives.
        let started = self.history.start();
        self.nodes.iter_mut().for_each(|node| node.kill());
        prepare(&mut self.nodes);
        self.nodes.iter_mut().for_each(|node| node.restart().unwrap());
        self.history.record(started, Event::Restart);

        let address = Address::of_fleet(self.nodes.iter().map(Laterq::url));
        let caller = Caller::new(self.history.clone(), watch::channel(Some(address)).1);
        let ending = self.runtime.block_on(drain(&caller));
        let summary = self.history.check(&ending).unwrap_or_else(|violations| {
            let file = tools::target().join(format!("transcript-{}", self.nodes[0].port()));
            std::fs::write(&file, self.history.transcript()).unwrap();
            panic!("seed {}, transcript in {}: {violations}", self.seed, file.display())
        });
        println!("seed {}: {} left scheduled, {summary:?}", self.seed, ending.scheduled);
        let looked_up = ending.looked_up.len() as u64;
        let counts = [summary.cancelled, summary.deliveries, ending.scheduled, looked_up];
        assert!(!counts.contains(&0), "the load proved too little: {summary:?}");
        summary
    }
}
