//! laterq on its embedded store, with default settings.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use laterq_workloads::Laterq;

use super::{Peer, program_version};
use crate::options::Options;

pub struct LaterqPeer {
    program: PathBuf,
}

impl LaterqPeer {
    pub fn new(options: &Options) -> Self {
        Self { program: options.laterq.clone() }
    }
}

impl Peer for LaterqPeer {
    type Queue = Laterq;

    fn version(&self) -> Result<String> {
        let version = program_version(&self.program, "--laterq")?;
        Ok(format!("{version}: embedded store, default settings, HTTP"))
    }

    fn command(&self, address: SocketAddr, data: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["serve", "--listen", &address.to_string(), "--data"]).arg(data);
        // Settings from the caller's environment could point it at real data.
        command.env_clear();
        command
    }

    fn queue(&self, address: SocketAddr) -> Result<Laterq> {
        Laterq::new(&format!("http://{address}"))
    }

    fn memory_per_message(&self, _body_bytes: u64) -> u64 {
        0
    }
}
