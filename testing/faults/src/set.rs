//! A replicated set under load, and what can happen to its machines.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use laterq_services::{Laterq, Postgres, Proxy, free_port, tools};
use laterq_testkit::history::{History, Summary};

use crate::takeovers::Takeovers;
use crate::{Fleet, SystemClock, Traffic};

const NODES: usize = 3;
/// Three nodes and two PostgreSQL servers leave little CPU for the load.
const LIGHTER: u64 = 4;
/// Outlasts calls, leases and a leader's term.
const PARTITION: Duration = Duration::from_millis(2_300);
const COPIED: &str = "the leader's folder is copied";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SetFault {
    /// The leader is told to stop.
    Handover,
    KillLeader,
    /// Until another node leads. It then wakes with the calls and the append that it had.
    PauseLeader,
    /// Until another node leads. What it has sent to PostgreSQL arrives afterwards.
    PartLeaderFromJournal,
    PartFollowerFromJournal,
    PartNodes,
    EmptyLeader,
    EmptyFollower,
    KillJournal,
    /// To the synchronous standby, so it can happen only once.
    Failover,
}

/// Start it, let it [`suffer`](Self::suffer), and [`check`](Self::check).
pub struct Set {
    fleet: Fleet,
    takeovers: Takeovers,
    networks: Vec<Network>,
    primary: Postgres,
    standby: Option<Postgres>,
}

/// What lies between a node and the others. Callers reach it directly.
struct Network {
    from_nodes: Proxy,
    to_journal: [Proxy; 2],
}

impl Set {
    pub fn start(traffic: Traffic) -> Self {
        let primary = Postgres::unsynced(&[]).unwrap();
        let standby = primary.add_synchronous_standby(&[]).unwrap();
        let start = |index| {
            let port = free_port();
            let network = Network::new(port, [&primary, &standby]);
            let config = network.config(&primary);
            let node = if index == 0 { found(port, &config) } else { start_node(port, &config) };
            (node, network)
        };
        let (nodes, networks): (Vec<_>, _) = (0..NODES).map(start).unzip();
        let history = History::new(Arc::new(SystemClock));
        let takeovers = Takeovers::watch(&nodes, history.clone());
        let fleet = Fleet::of(nodes, history, traffic, LIGHTER);
        fleet.until("the followers have a copy", || fleet.times_logged(COPIED) >= NODES - 1);
        fleet.until("a leader is seen", || takeovers.leader().is_some());
        Self { fleet, takeovers, networks, primary, standby: Some(standby) }
    }

    /// Returns once the fault is over, and every node serves again.
    pub fn suffer(&mut self, fault: SetFault, rng: &mut Rng) {
        let leader = self.takeovers.leader().unwrap();
        let follower = (leader + rng.usize(1..NODES)) % NODES;
        match fault {
            SetFault::Handover => {
                let status = self.fleet.node(leader).stop("TERM").unwrap();
                assert!(status.success(), "a leader that was told to stop ended with {status}");
                self.until_deposed(leader);
                self.fleet.node(leader).restart().unwrap();
            }
            SetFault::KillLeader => {
                self.fleet.node(leader).kill();
                // One that is back at once races the others for the lead.
                if rng.bool() {
                    self.until_deposed(leader);
                }
                self.fleet.node(leader).restart().unwrap();
            }
            SetFault::PauseLeader => {
                self.fleet.node(leader).pause();
                self.until_deposed(leader);
                self.fleet.until_serving(&[follower]);
                self.fleet.node(leader).resume();
            }
            SetFault::PartLeaderFromJournal => {
                self.networks[leader].to_journal.iter().for_each(breakage(rng));
                self.until_deposed(leader);
                self.fleet.until_serving(&[follower]);
            }
            SetFault::PartFollowerFromJournal => {
                self.networks[follower].to_journal.iter().for_each(breakage(rng));
                sleep(PARTITION);
            }
            SetFault::PartNodes => {
                self.networks.iter().map(|it| &it.from_nodes).for_each(breakage(rng));
                sleep(PARTITION);
            }
            SetFault::EmptyLeader => self.empty(leader),
            SetFault::EmptyFollower => self.empty(follower),
            SetFault::KillJournal => self.primary.restart().unwrap(),
            SetFault::Failover => {
                self.primary.kill();
                self.primary = self.standby.take().expect("it has failed over before");
                self.primary.promote().unwrap();
            }
        }
        self.networks.iter().for_each(Network::heal);
        self.fleet.until_all_serve();
    }

    /// So far, whether a fault has asked for them or not.
    pub fn takeovers(&self) -> usize {
        self.takeovers.count()
    }

    /// As [`Fleet::check`], with the number of takeovers. One node is left for the drain, whose calls
    /// no takeover may then fail.
    pub fn check(self) -> (usize, Summary) {
        let mut takeovers = 0;
        let summary = self.fleet.check_after(|nodes| {
            takeovers = self.takeovers.finish();
            for log in nodes.iter().map(|node| node.log()) {
                assert!(!log.contains("panicked"), "{log}");
            }
            nodes.truncate(1);
        });
        (takeovers, summary)
    }

    fn until_deposed(&self, node: usize) {
        self.fleet.until("another node leads", || self.takeovers.leader() != Some(node));
    }

    /// The machine is lost with its disk, and a new one takes its place.
    fn empty(&mut self, index: usize) {
        let node = self.fleet.node(index);
        node.kill();
        let copies = node.log().matches(COPIED).count();
        std::fs::remove_dir_all(node.data()).unwrap();
        node.restart().unwrap();
        let log = node.log_path();
        let has_copy = || std::fs::read_to_string(&log).unwrap().matches(COPIED).count() > copies;
        self.fleet.until("the new machine has a copy", has_copy);
    }
}

impl Network {
    fn new(port: u16, servers: [&Postgres; 2]) -> Self {
        let to_journal = servers.map(|server| Proxy::start(server.port()).unwrap());
        Self { from_nodes: Proxy::start(port).unwrap(), to_journal }
    }

    fn config(&self, primary: &Postgres) -> String {
        let [first, second] = self.to_journal.each_ref().map(Proxy::port);
        let both = format!(":{first},127.0.0.1:{second}/");
        let journal = primary.url_through(first).replace(&format!(":{first}/"), &both);
        format!("journal = '{journal}'\nadvertise = 'http://127.0.0.1:{}'", self.from_nodes.port())
    }

    fn heal(&self) {
        self.to_journal.iter().chain([&self.from_nodes]).for_each(Proxy::heal);
    }
}

fn start_node(port: u16, config: &str) -> Laterq {
    Laterq::on_port(port, Laterq::command().unwrap(), config, &[]).unwrap()
}

/// The set begins as a single server with data. So its journal never holds everything, and an empty
/// folder needs a copy, as it otherwise would only after a long run.
fn found(port: u16, config: &str) -> Laterq {
    let mut node = start_node(port, "");
    let send = ["send", "earlier", "--in", "1h", "--url", &node.url()];
    tools::output(Laterq::command().unwrap().args(send)).unwrap();
    node.set_config(config).unwrap();
    node.restart().unwrap();
    node
}

fn breakage(rng: &mut Rng) -> fn(&Proxy) {
    if rng.u8(..3) == 0 { Proxy::cut } else { Proxy::black_hole }
}
