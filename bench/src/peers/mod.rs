//! The systems under test. Each is a module that implements [`Peer`], and a [`PeerName`].

mod laterq;
mod redis;

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use laterq_workloads::Queue;
use serde::Serialize;

pub use self::laterq::LaterqPeer;
use self::redis::RedisPeer;
use crate::checks;
use crate::figures::Outcome;
use crate::options::Options;
use crate::trial::{Trial, run_workload};

pub trait Peer {
    type Queue: Queue;

    /// Its name, version and the settings that matter, for the foot of the table.
    fn version(&self) -> Result<String>;

    /// Runs the server in the foreground, syncing before every confirmation.
    fn command(&self, address: SocketAddr, data: &Path) -> Command;

    fn queue(&self, address: SocketAddr) -> Result<Self::Queue>;

    /// A safe guess in bytes. A backlog that would not fit in memory is skipped.
    fn memory_per_message(&self, body_bytes: u64) -> u64;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum PeerName {
    Laterq,
    Redis,
}

impl PeerName {
    pub fn version(self, options: &Options) -> Result<String> {
        match self {
            Self::Laterq => LaterqPeer::new(options).version(),
            Self::Redis => RedisPeer::new(options).version(),
        }
    }

    pub async fn run(self, trial: &Trial, options: &Options) -> Result<Outcome> {
        let (laterq, folder) = (LaterqPeer::new(options), &options.folder);
        match (trial, self) {
            (Trial::Workload(plan), Self::Laterq) => run_workload(&laterq, plan, folder).await,
            (Trial::Workload(plan), Self::Redis) => {
                run_workload(&RedisPeer::new(options), plan, folder).await
            }
            (&Trial::BlockedKey { behind }, _) => {
                checks::blocked_key(&laterq, behind, folder).await
            }
            (&Trial::Idle { schedules }, _) => checks::idle(&laterq, schedules, folder).await,
            (&Trial::Overload { load, size }, _) => load.run(size, &laterq, folder).await,
        }
    }
}

impl fmt::Display for PeerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Laterq => "laterq",
            Self::Redis => "Redis",
        })
    }
}

/// What `program --version` prints. `flag` is the option that names the program.
fn program_version(program: &Path, flag: &str) -> Result<String> {
    let mend = || format!("cannot run {}: name the program with {flag}", program.display());
    let output = Command::new(program).arg("--version").output().with_context(mend)?;
    if !output.status.success() {
        bail!(mend());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
