//! A set of two laterq nodes with default settings, whose journal is in PostgreSQL.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use laterq_loadgen::Laterq;
use laterq_services::Laterq as Node;

use super::postgres::PostgresPeer;
use super::{Peer, PeerName, Started, absolute, program_version};
use crate::options::Options;
use crate::server::{Named, Part};

pub struct JournalPeer {
    program: PathBuf,
    postgres: PostgresPeer,
    loads_follower: bool,
}

impl JournalPeer {
    pub fn new(options: &Options, name: PeerName) -> Self {
        let loads_follower = name == PeerName::LaterqJournalFollower;
        Self {
            program: options.laterq.clone(),
            postgres: PostgresPeer::new(options),
            loads_follower,
        }
    }

    /// Adds PostgreSQL to `parts`, and gives the leader and the follower.
    pub fn launch(&self, parts: &mut Vec<Box<dyn Part>>) -> Result<[Node; 2]> {
        let (_, url) = self.postgres.launch(parts)?;
        let start = || {
            let mut command = Command::new(absolute(&self.program)?);
            command.env_clear().env("LATERQ_JOURNAL", &url);
            Node::with_command(command, "", &[])
        };
        // A node answers only once the set has a leader.
        Ok([start()?, start()?])
    }
}

impl Peer for JournalPeer {
    type Queue = Laterq;

    fn version(&self) -> Result<String> {
        Ok(format!(
            "{}: a set of two nodes with its journal on {}, default settings, HTTP to the {}",
            program_version(&self.program, "--laterq")?,
            self.postgres.name()?,
            if self.loads_follower { "follower" } else { "leader" }
        ))
    }

    fn start(&self) -> Result<Started<Laterq>> {
        let mut parts = Vec::new();
        let [leader, follower] = self.launch(&mut parts)?;
        let loaded = if self.loads_follower { &follower } else { &leader };
        let (queue, port) = (Laterq::new(&loaded.url())?, loaded.port());
        parts.push(Box::new(Named("leader", leader.into_daemon())));
        parts.push(Box::new(Named("follower", follower.into_daemon())));
        Ok(Started { queue, port, parts, postgres_url: None })
    }

    fn memory_per_message(&self, _body_bytes: u64) -> u64 {
        0
    }
}
