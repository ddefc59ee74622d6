//! laterq with default settings, on each of its stores.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use laterq_loadgen::{Laterq, Workload};

use super::postgres::PostgresPeer;
use super::redis::RedisPeer;
use super::{Peer, Started, absolute, program_version};
use crate::options::Options;
use crate::server::Part;

pub struct LaterqPeer {
    pub program: PathBuf,
    pub store: Store,
    /// The `cgroup.procs` file of the cgroup that laterq runs in.
    pub cgroup: Option<PathBuf>,
    pub space: Space,
}

/// What its store can fill.
pub enum Space {
    Ample,
    /// The file system of this folder, for the embedded store.
    Folder(PathBuf),
    /// Redis's `maxmemory`.
    Bytes(u64),
}

/// A server is set up exactly as for its hand-written queue.
pub enum Store {
    Embedded,
    Redis(RedisPeer),
    Postgres(PostgresPeer),
}

impl LaterqPeer {
    pub fn new(options: &Options, store: Store) -> Self {
        Self { program: options.laterq.clone(), store, cgroup: None, space: Space::Ample }
    }

    /// The same binary on the embedded store, in no cgroup.
    pub fn embedded(&self) -> Self {
        Self {
            program: self.program.clone(),
            store: Store::Embedded,
            cgroup: None,
            space: Space::Ample,
        }
    }
}

impl Peer for LaterqPeer {
    type Queue = Laterq;

    fn version(&self) -> Result<String> {
        let store = match &self.store {
            Store::Embedded => "embedded store".to_owned(),
            Store::Redis(redis) => format!("one node on {}", redis.name()?),
            Store::Postgres(postgres) => format!("one node on {}", postgres.name()?),
        };
        let version = program_version(&self.program, "--laterq")?;
        Ok(format!("{version}: {store}, default settings, HTTP"))
    }

    fn start(&self) -> Result<Started<Laterq>> {
        let mut command = Command::new(absolute(&self.program)?);
        if let Some(cgroup) = &self.cgroup {
            command = Command::new("/bin/sh");
            command.args(["-c", r#"echo $$ > "$0" && exec "$@""#]);
            command.args([cgroup, &absolute(&self.program)?]);
        }
        // Settings from the caller's environment could point it at real data.
        command.env_clear();
        let (mut parts, mut postgres_url) = (Vec::<Box<dyn Part>>::new(), None);
        match &self.store {
            Store::Embedded => {
                if let Space::Folder(folder) = &self.space {
                    command.env("LATERQ_DATA", folder.join("data"));
                }
            }
            Store::Redis(redis) => {
                let most_bytes = if let Space::Bytes(bytes) = self.space { bytes } else { 0 };
                let (port, daemon) = redis.launch(most_bytes)?;
                command.env("LATERQ_STORE", format!("redis://127.0.0.1:{port}"));
                parts.push(Box::new(daemon));
            }
            Store::Postgres(postgres) => {
                let (_, url) = postgres.launch(&mut parts)?;
                command.env("LATERQ_STORE", postgres_url.insert(url));
            }
        }
        let node = laterq_services::Laterq::with_command(command, "", &[])?;
        let (queue, port) = (Laterq::new(&node.url())?, node.port());
        parts.push(Box::new(node.into_daemon()));
        Ok(Started { queue, port, parts, postgres_url })
    }

    fn tuned_for(self, workload: Workload) -> Self {
        let Store::Redis(redis) = self.store else { return self };
        Self { store: Store::Redis(redis.tuned_for(workload)), ..self }
    }

    fn memory_per_message(&self, body_bytes: u64) -> u64 {
        match &self.store {
            Store::Redis(redis) => 2 * redis.memory_per_message(body_bytes),
            Store::Embedded | Store::Postgres(_) => 0,
        }
    }
}
