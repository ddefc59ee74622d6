//! The command line, and the trials it asks for.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum, value_parser};
use laterq_loadgen::{Plan, Workload};

use crate::overload::Overload;
use crate::peers::PeerName;
use crate::trial::Trial;

const HUGE_BACKLOG: u64 = 100_000_000;
const BLOCKED_MESSAGES: u64 = 1_000_000;
const IDLE_SCHEDULES: u64 = 10_000;
const OPEN_TRANSACTION_SECONDS: u64 = 300;
const STEADY_SECONDS: u64 = 600;
const TAKEOVER_SCHEDULED: u64 = 10_000_000;
const ALL_PEERS: &str = "all";

/// Runs the workloads against laterq and its peers, and prints a Markdown table
#[derive(Debug, Parser)]
#[command(name = "cargo xtask bench", bin_name = "cargo xtask bench")]
pub struct Options {
    /// The workloads to run [default: all, or none if --checks or --overload is given]
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,

    /// Checks of features
    #[arg(long, value_delimiter = ',')]
    checks: Vec<Check>,

    /// Checks of overload, under a memory cap of 512 MiB; they need root [without a name: all]
    #[arg(long, value_delimiter = ',', num_args = 0..)]
    overload: Option<Vec<Overload>>,

    /// The systems to measure
    #[arg(long, value_delimiter = ',', default_value = "laterq,redis", value_parser = peer_names())]
    peers: Vec<String>,

    /// Give every PostgreSQL a synchronous standby
    #[arg(long)]
    pub standby: bool,

    /// After the first round, no run starts once this many minutes have passed
    #[arg(long, default_value_t = 90)]
    pub minutes: u32,

    /// How often to run each workload on each peer
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=100))]
    pub runs: u32,

    /// Multiplies every number of messages, schedules, topics or clients, such as 0.01 for a quick look
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    scale: f64,

    /// Messages per request, in every workload but single; in checkout, per receive [default: 100]
    #[arg(long, value_parser = value_parser!(u16).range(1..=1000))]
    batch: Option<u16>,

    /// The sizes of the backlog workload, in millions. From 100 on, bodies have 64 bytes
    #[arg(
        long,
        value_name = "MILLIONS",
        value_delimiter = ',',
        default_value = "1,10",
        value_parser = value_parser!(u64).range(1..=1000)
    )]
    backlog: Vec<u64>,

    /// Confine the servers of the workloads to these CPUs, such as 0 or 0,1
    #[arg(long, value_name = "LIST", conflicts_with_all = ["checks", "overload"])]
    pub server_cpus: Option<String>,

    /// The laterq binary
    #[arg(long, value_name = "FILE", default_value = "target/dist/laterq")]
    pub laterq: PathBuf,

    /// The Redis binary [default: Redis 8 from conda-forge]
    #[arg(long, value_name = "FILE", env = "REDIS_SERVER")]
    pub redis_server: Option<PathBuf>,

    /// A Redis or PostgreSQL consumer sleeps until this long before the next due time, then polls without pause
    #[arg(long, value_name = "MICROSECONDS", default_value_t = 2000)]
    pub redis_poll_ahead: u16,

    /// Where each run gets a fresh data folder; this chooses the disk
    #[arg(long, default_value = "target/bench")]
    pub folder: PathBuf,

    /// Where to write the figures as JSON [default: results.json in --folder]
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,

    /// The Markdown page that gets the table, with the charts beside it [default: results.md in --folder]
    #[arg(long, value_name = "FILE")]
    pub page: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Check {
    /// One blocked key of an ordered group, with a million messages behind it
    Ordered,
    /// CPU and context switches with nothing to do, and with 10,000 schedules
    Idle,
    /// Throughput on PostgreSQL while an unrelated transaction stays open for five minutes
    OpenTransaction,
    /// Memory and disk by the minute, over ten minutes of 10,000 orders a second
    Steady,
    /// How long a set with ten million scheduled confirms nothing when its leader goes
    Takeover,
}

impl Options {
    pub fn peers(&self) -> Vec<PeerName> {
        let is_chosen = |peer: &PeerName| {
            let names = |name: &String| PeerName::from_str(name, false) == Ok(*peer);
            self.peers.iter().any(|name| name == ALL_PEERS || names(name))
        };
        PeerName::value_variants().iter().copied().filter(is_chosen).collect()
    }

    pub fn trials(&self) -> Vec<Trial> {
        let unchosen =
            self.workloads.is_empty() && self.checks.is_empty() && self.overload.is_none();
        let workloads = if unchosen { Workload::value_variants() } else { &self.workloads };
        let plans = workloads.iter().flat_map(|&workload| match workload {
            Workload::Backlog => self.backlog.iter().copied().map(backlog_plan).collect(),
            _ => vec![Plan::standard(workload)],
        });
        let workloads = plans.map(|mut plan| {
            plan.messages = self.scaled(plan.messages);
            plan.backlog = self.scaled(plan.backlog);
            if let Some(batch) = self.batch.filter(|_| plan.workload != Workload::Single) {
                plan.batch = batch.into();
            }
            Trial::Workload(plan)
        });
        let loads = self
            .overload
            .iter()
            .flat_map(|named| if named.is_empty() { Overload::value_variants() } else { named });
        let loads =
            loads.map(|&load| Trial::Overload { load, size: self.scaled(load.standard_size().0) });
        let checks = self.checks.iter().flat_map(|check| match check {
            Check::Ordered => vec![Trial::BlockedKey { behind: self.scaled(BLOCKED_MESSAGES) }],
            Check::Idle => {
                [0, self.scaled(IDLE_SCHEDULES)].map(|schedules| Trial::Idle { schedules }).into()
            }
            Check::Steady => vec![Trial::Steady { seconds: self.scaled(STEADY_SECONDS) }],
            Check::Takeover => vec![Trial::Takeover { scheduled: self.scaled(TAKEOVER_SCHEDULED) }],
            Check::OpenTransaction => {
                vec![Trial::OpenTransaction { seconds: self.scaled(OPEN_TRANSACTION_SECONDS) }]
            }
        });
        workloads.chain(checks).chain(loads).collect()
    }

    fn scaled(&self, count: u64) -> u64 {
        ((count as f64 * self.scale).round() as u64).max(1)
    }
}

fn backlog_plan(millions: u64) -> Plan {
    let mut plan = Plan::standard(Workload::Backlog);
    plan.messages = millions * 1_000_000;
    if plan.messages >= HUGE_BACKLOG {
        plan.body_bytes = Plan::SMALL_BODY_BYTES;
    }
    plan
}

fn peer_names() -> PossibleValuesParser {
    let names = PeerName::value_variants().iter().filter_map(PeerName::to_possible_value);
    PossibleValuesParser::new(names.chain([ALL_PEERS.into()]))
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    let scale = text.parse().ok().filter(|&scale| scale > 0.0 && scale <= 100.0);
    scale.ok_or("give a number above 0 and up to 100")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trials(args: &str) -> Vec<String> {
        let options = Options::try_parse_from(args.split(' ')).unwrap();
        options.trials().iter().map(Trial::to_string).collect()
    }

    #[test]
    fn all_stands_for_every_peer() {
        let peers =
            |names| Options::try_parse_from(["bench", "--peers", names]).map(|it| it.peers());
        assert_eq!(peers("redis,all").unwrap(), PeerName::value_variants());
        assert_eq!(peers("kafka,laterq").unwrap(), [PeerName::Laterq, PeerName::Kafka]);
        assert!(peers("nats").is_err());
    }

    #[test]
    fn flags_choose_and_scale_the_trials() {
        assert_eq!(trials("bench").len(), 8);
        assert_eq!(trials("bench --workloads checkout --scale 0.1"), ["checkout, on top of 1 M"]);
        assert_eq!(
            trials("bench --workloads burst,backlog --backlog 1,100 --scale 0.01"),
            ["burst, 10 k", "backlog, 10 k", "backlog, 1 M of 64 bytes"]
        );
        assert_eq!(trials("bench --checks idle"), ["idle, 0 schedules", "idle, 10 k schedules"]);
        assert_eq!(
            trials("bench --overload slow-clients,flood --scale 0.1"),
            ["slow-clients, 700 clients", "flood, 800 connections"]
        );
        assert_eq!(trials("bench --overload").len(), Overload::value_variants().len());
        assert!(Options::try_parse_from(["bench", "--scale", "NaN"]).is_err());
    }
}
