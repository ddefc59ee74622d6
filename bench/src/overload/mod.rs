//! Checks that push a laterq server past its bounds, and see what it does then.

mod account;
mod client;
mod flood;
mod polls;
mod scene;
mod slow_clients;
mod tally;
mod topics;
mod witness;

use std::path::Path;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::scene::Scene;
use crate::figures::Outcome;
use crate::peers::LaterqPeer;
use crate::server::Server;

/// What the runner may have open besides the connections of a load.
const SPARE_FILES: u64 = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overload {
    SlowClients,
    Polls,
    Topics,
    Flood,
}

impl Overload {
    /// In topics for `Topics`, and otherwise in connections.
    pub fn standard_size(self) -> u64 {
        match self {
            Self::SlowClients => 7000,
            Self::Polls => polls::PROMISED,
            Self::Topics => 10_000,
            Self::Flood => 8000,
        }
    }

    pub fn describe(self, size: &str) -> String {
        match self {
            Self::SlowClients => format!("slow clients, {size}"),
            Self::Polls => format!("waiting polls, {size}"),
            Self::Topics => format!("topics, {size}"),
            Self::Flood => format!("flood, {size} connections"),
        }
    }

    pub async fn run(self, size: u64, peer: &LaterqPeer, folder: &Path) -> Result<Outcome> {
        let needed = SPARE_FILES + if self == Self::Topics { 0 } else { size };
        let allowed = raise_open_file_limit()?;
        if needed > allowed {
            let reason = format!("it needs {needed} open files, and the limit is {allowed}");
            return Ok(Outcome::Skipped(reason));
        }
        let server = Server::start(peer, folder).await?;
        let scene = Scene::new(&server);
        let ran = match self {
            Self::SlowClients => slow_clients::run(&scene, size).await,
            Self::Polls => polls::run(&scene, size).await,
            Self::Topics => topics::run(&scene, size).await,
            Self::Flood => flood::run(&scene, size).await,
        };
        let figures = ran.and_then(|()| scene.finish());
        figures.map(Outcome::Measured).map_err(|error| server.explain(error))
    }
}

fn raise_open_file_limit() -> Result<u64> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    Ok(maximum.unwrap_or(u64::MAX))
}
