//! The systems under test. Each is a module that implements [`Peer`], and a [`PeerName`].

mod activemq;
mod beanstalkd;
mod brokers;
mod journal;
mod kafka;
mod laterq;
mod laterq_client;
mod limits;
mod order;
mod polling;
pub mod postgres;
mod rabbitmq;
mod redis;
mod rocketmq;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use laterq_loadgen::{Plan, Queue, Workload};
use laterq_services::tools;
use serde::Serialize;

pub use self::journal::JournalPeer;
pub use self::laterq::{LaterqPeer, Space, Store};
use self::laterq_client::ClientPeer;
use self::postgres::PostgresPeer;
use self::redis::RedisPeer;
use crate::figures::Outcome;
use crate::options::Options;
use crate::server::Part;
use crate::trial::{Trial, abbreviate, run_workload};
use crate::{checks, open_transaction, steady, takeover};

pub trait Peer {
    type Queue: Queue;

    /// Its name, version and the settings that matter, for the foot of the table.
    fn version(&self) -> Result<String>;

    /// Starts it on empty data, syncing before every confirmation.
    fn start(&self) -> Result<Started<Self::Queue>>;

    /// With the settings that one workload calls for.
    fn tuned_for(self, _workload: Workload) -> Self
    where
        Self: Sized,
    {
        self
    }

    /// A safe guess in bytes. A backlog that would not fit in memory is skipped.
    fn memory_per_message(&self, body_bytes: u64) -> u64;
}

pub struct Started<Q> {
    pub queue: Q,
    /// Where `queue` connects.
    pub port: u16,
    /// In the order in which they start.
    pub parts: Vec<Box<dyn Part>>,
    pub postgres_url: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum PeerName {
    Laterq,
    LaterqClient,
    LaterqRedis,
    LaterqPostgres,
    LaterqJournal,
    LaterqJournalFollower,
    Redis,
    Postgres,
    Rabbitmq,
    Activemq,
    Beanstalkd,
    Kafka,
    Rocketmq,
}

/// Binds `$peer` to the peer of that name, whose type differs from one to the next.
macro_rules! with_peer {
    ($name:expr, $options:expr, $peer:ident => $then:expr) => {
        match $name {
            PeerName::Laterq | PeerName::LaterqRedis | PeerName::LaterqPostgres => {
                let $peer = LaterqPeer::new($options, $name.store($options)?);
                $then
            }
            PeerName::LaterqJournal | PeerName::LaterqJournalFollower => {
                let $peer = JournalPeer::new($options, $name);
                $then
            }
            PeerName::LaterqClient => {
                let $peer = ClientPeer(LaterqPeer::new($options, Store::Embedded));
                $then
            }
            PeerName::Rabbitmq => {
                let $peer = rabbitmq::RabbitMqPeer;
                $then
            }
            PeerName::Activemq => {
                let $peer = activemq::ActiveMqPeer;
                $then
            }
            PeerName::Beanstalkd => {
                let $peer = beanstalkd::BeanstalkdPeer;
                $then
            }
            PeerName::Kafka => {
                let $peer = kafka::KafkaPeer;
                $then
            }
            PeerName::Rocketmq => {
                let $peer = rocketmq::RocketMqPeer;
                $then
            }
            PeerName::Redis => {
                let $peer = RedisPeer::new($options)?;
                $then
            }
            PeerName::Postgres => {
                let $peer = PostgresPeer::new($options);
                $then
            }
        }
    };
}

impl PeerName {
    pub fn version(self, options: &Options) -> Result<String> {
        let version = with_peer!(self, options, peer => peer.version())?;
        Ok(match &options.server_cpus {
            Some(cpus) => format!("{version}; only on CPU {cpus}"),
            None => version,
        })
    }

    pub async fn run(self, trial: &Trial, options: &Options) -> Result<Outcome> {
        let (laterq, folder) = (LaterqPeer::new(options, Store::Embedded), &options.folder);
        match *trial {
            Trial::Workload(ref plan) => self.run_fitted(plan, options).await,
            Trial::Steady { seconds } => steady::run(&laterq, seconds, folder).await,
            Trial::OpenTransaction { seconds } => {
                with_peer!(self, options, peer => open_transaction::run(&peer, seconds, folder).await)
            }
            Trial::Takeover { scheduled } => {
                takeover::run(&JournalPeer::new(options, self), scheduled, folder).await
            }
            Trial::BlockedKey { behind } => checks::blocked_key(&laterq, behind, folder).await,
            Trial::Idle { schedules } => checks::idle(&laterq, schedules, folder).await,
            Trial::Overload { load, size } => {
                Box::pin(load.run(size, LaterqPeer::new(options, self.store(options)?), folder))
                    .await
            }
        }
    }

    async fn run_fitted(self, asked: &Plan, options: &Options) -> Result<Outcome> {
        let plan = match self.fit(asked) {
            Ok(plan) => plan,
            Err(reason) => return Ok(Outcome::Skipped(reason.into())),
        };
        let run = async {
            with_peer!(self, options, peer => {
                Box::pin(run_workload(&peer.tuned_for(plan.workload), &plan, options)).await
            })
        };
        let limit = self.run_limit().unwrap_or(Duration::MAX);
        let Ok(mut outcome) = tokio::time::timeout(limit, run).await else {
            return Ok(Outcome::Skipped(format!("a run took more than {limit:?}")));
        };
        if let Ok(Outcome::Measured(figures)) = &mut outcome {
            if plan.messages < asked.messages {
                figures.reduced = Some(abbreviate(plan.messages));
            } else if plan.backlog < asked.backlog {
                figures.reduced = Some(format!("on top of {}", abbreviate(plan.backlog)));
            }
        }
        outcome
    }

    /// Its name, with a mark if it has a [weakness](Self::weakness).
    pub fn heading(self) -> String {
        format!("{self}{}", self.weakness().map_or("", |_| " †"))
    }

    fn store(self, options: &Options) -> Result<Store> {
        Ok(match self {
            Self::LaterqRedis => Store::Redis(RedisPeer::new(options)?),
            Self::LaterqPostgres => Store::Postgres(PostgresPeer::new(options)),
            _ => Store::Embedded,
        })
    }
}

impl fmt::Display for PeerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Laterq => "laterq",
            Self::LaterqRedis => "laterq on Redis",
            Self::LaterqPostgres => "laterq on PostgreSQL",
            Self::LaterqJournal => "laterq set",
            Self::LaterqJournalFollower => "laterq set, through the follower",
            Self::Redis => "Redis",
            Self::Postgres => "PostgreSQL",
            Self::LaterqClient => "laterq, Rust client",
            Self::Rabbitmq => "RabbitMQ",
            Self::Activemq => "ActiveMQ",
            Self::Beanstalkd => "beanstalkd",
            Self::Kafka => "Kafka and relay",
            Self::Rocketmq => "RocketMQ",
        })
    }
}

/// What `program --version` prints. `flag` is the option that names the program.
fn program_version(program: &Path, flag: &str) -> Result<String> {
    let printed = tools::output(Command::new(program).arg("--version"));
    let fix = || format!("cannot run {}: name the program with {flag}", program.display());
    Ok(printed.with_context(fix)?.trim().to_owned())
}

/// A server runs in a folder of its own. A bare name is left for the search path.
fn absolute(program: &Path) -> Result<PathBuf> {
    Ok(if program.components().count() > 1 { program.canonicalize()? } else { program.to_owned() })
}
