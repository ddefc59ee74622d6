//! Three laterq processes that run one bridge on one store.

use std::fmt::{self, Display, Formatter};

use fastrand::Rng;
use laterq_services::Laterq;
use tokio::task::block_in_place;

use crate::scene::Scene;

const NODES: usize = 3;
/// What a node logs as it takes the intake over.
const TAKEOVER: &str = "this node reads a bridge's intake";
const KEYS_PER_CALL: usize = 200;

pub(super) struct Fleet {
    nodes: Vec<Laterq>,
    kills: usize,
    pauses: usize,
}

impl Fleet {
    pub fn start(scene: &Scene) -> Self {
        let (config, data) = (scene.config.to_string(), scene.data());
        let start = |_| block_in_place(|| Laterq::with_config(&config, &data.flags())).unwrap();
        Self { nodes: (0..NODES).map(start).collect(), kills: 0, pauses: 0 }
    }

    /// Mostly the node that reads the intake. Each line of a log starts with its time.
    pub fn pick(&self, rng: &mut Rng) -> usize {
        let (any, wants_any) = (rng.usize(..NODES), rng.u8(..5) == 0);
        let last_takeover = |&node: &usize| {
            self.nodes[node].log().lines().rfind(|line| line.contains(TAKEOVER)).map(str::to_owned)
        };
        if wants_any { any } else { (0..NODES).max_by_key(last_takeover).unwrap_or(any) }
    }

    pub fn kill(&mut self, node: usize) {
        self.kills += 1;
        self.nodes[node].kill();
    }

    pub fn restart(&mut self, node: usize) {
        block_in_place(|| self.nodes[node].restart()).unwrap();
    }

    pub fn pause(&mut self, node: usize) {
        self.pauses += 1;
        self.nodes[node].pause();
    }

    pub fn resume(&self, node: usize) {
        self.nodes[node].resume();
    }

    /// Makes the scheduled messages of these keys due, and counts them.
    pub fn release(&self, topic: &str, keys: &[String]) -> usize {
        let release = |keys: &[String]| {
            let mut command = Laterq::command().unwrap();
            command.args(["reschedule", topic, "--in", "0s", "--json", "--url"]);
            command.arg(self.nodes[0].url()).args(keys.iter().flat_map(|key| ["--key", key]));
            // Its exit code also says that some were due already.
            let output = block_in_place(|| command.output()).unwrap();
            let report: serde_json::Value = serde_json::from_slice(&output.stdout)
                .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
            report["rescheduled"].as_u64().unwrap() as usize
        };
        keys.chunks(KEYS_PER_CALL).map(release).sum()
    }
}

impl Display for Fleet {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let takeovers: usize = self.nodes.iter().map(|it| it.log().matches(TAKEOVER).count()).sum();
        write!(formatter, "{} kills, {} pauses, {takeovers} takeovers", self.kills, self.pauses)
    }
}
