//! The systems under test. Each is a module that implements [`Peer`], and a [`PeerName`].

mod laterq;
mod polling;
pub mod postgres;
mod redis;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use laterq_services::tools;
use laterq_workloads::Queue;
use serde::Serialize;

pub use self::laterq::LaterqPeer;
use self::laterq::Store;
use self::postgres::PostgresPeer;
use self::redis::RedisPeer;
use crate::figures::Outcome;
use crate::options::Options;
use crate::server::Part;
use crate::trial::{Trial, run_workload};
use crate::{checks, open_transaction};

pub trait Peer {
    type Queue: Queue;

    /// Its name, version and the settings that matter, for the foot of the table.
    fn version(&self) -> Result<String>;

    /// Starts it on empty data, syncing before every confirmation.
    fn start(&self) -> Result<Started<Self::Queue>>;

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
    LaterqRedis,
    LaterqPostgres,
    Redis,
    Postgres,
}

/// Binds `$peer` to the peer of that name, whose type differs from one to the next.
macro_rules! with_peer {
    ($name:expr, $options:expr, $peer:ident => $then:expr) => {
        match $name {
            PeerName::Laterq | PeerName::LaterqRedis | PeerName::LaterqPostgres => {
                let $peer = LaterqPeer::new($options, $name.store($options)?);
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
        with_peer!(self, options, peer => peer.version())
    }

    pub async fn run(self, trial: &Trial, options: &Options) -> Result<Outcome> {
        let (laterq, folder) = (LaterqPeer::new(options, Store::Embedded), &options.folder);
        match *trial {
            Trial::Workload(ref plan) => {
                with_peer!(self, options, peer => run_workload(&peer, plan, folder).await)
            }
            Trial::OpenTransaction { seconds } => {
                with_peer!(self, options, peer => open_transaction::run(&peer, seconds, folder).await)
            }
            Trial::BlockedKey { behind } => checks::blocked_key(&laterq, behind, folder).await,
            Trial::Idle { schedules } => checks::idle(&laterq, schedules, folder).await,
            Trial::Overload { load, size } => load.run(size, &laterq, folder).await,
        }
    }

    fn store(self, options: &Options) -> Result<Store> {
        Ok(match self {
            Self::LaterqRedis => Store::Redis(RedisPeer::new(options)?),
            Self::LaterqPostgres => Store::Postgres,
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
            Self::Redis => "Redis",
            Self::Postgres => "PostgreSQL",
        })
    }
}

/// What `program --version` prints. `flag` is the option that names the program.
fn program_version(program: &Path, flag: &str) -> Result<String> {
    let printed = tools::output(Command::new(program).arg("--version"));
    let mend = || format!("cannot run {}: name the program with {flag}", program.display());
    Ok(printed.with_context(mend)?.trim().to_owned())
}

/// A server runs in a folder of its own. A bare name is left for the search path.
fn absolute(program: &Path) -> Result<PathBuf> {
    Ok(if program.components().count() > 1 { program.canonicalize()? } else { program.to_owned() })
}
