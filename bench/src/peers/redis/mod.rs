//! A delayed queue on Redis: a sorted set of due times, a hash of bodies, a sorted set of leases,
//! and one Lua script per batch.

mod caller;
mod connection;
mod resp;
mod scripts;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use laterq_loadgen::{Connection, Queue, Wire, Workload};
use laterq_services::redis::has_loaded;
use laterq_services::{Daemon, Launch, free_port, tools};

use self::connection::RedisConnection;
use super::polling::Polling;
use super::{Peer, Started, program_version};
use crate::options::Options;

const SETTINGS: [[&str; 2]; 5] = [
    ["--appendonly", "yes"],
    ["--appendfsync", "always"],
    ["--save", ""],
    // Spares Redis the forks that the default of 64 MB would cause during every timed run.
    ["--auto-aof-rewrite-min-size", "1gb"],
    // The small set of leases changes constantly, which costs more in the compact encoding.
    ["--zset-max-listpack-entries", "0"],
];
/// Rounded up, for a key in both the hash and the sorted set.
const OVERHEAD_BYTES: u64 = 200;

pub struct RedisPeer {
    program: PathBuf,
    polling: Polling,
    rewrites_log: bool,
}

pub struct RedisQueue {
    address: String,
    polling: Polling,
}

impl RedisPeer {
    pub fn new(options: &Options) -> Result<Self> {
        let program = match &options.redis_server {
            Some(program) => program.clone(),
            None => tools::conda("redis", &["redis-server=8"])?.join("bin/redis-server"),
        };
        Ok(Self { program, polling: Polling::new(options), rewrites_log: true })
    }

    /// Such as `Redis 8.8.0`.
    pub fn name(&self) -> Result<String> {
        let printed = program_version(&self.program, "--redis-server")?;
        let version = printed.split(' ').find_map(|word| word.strip_prefix("v="));
        Ok(format!("Redis {}", version.context("--redis-server does not print a Redis version")?))
    }

    /// Gives its port. A `maxmemory` of 0 is no limit.
    pub fn launch(&self, maxmemory: u64) -> Result<(u16, Daemon)> {
        let (port, mut command) = (free_port(), Command::new(super::absolute(&self.program)?));
        command
            .args(["--bind", "127.0.0.1", "--port", &port.to_string()])
            .args(["--maxmemory", &maxmemory.to_string()])
            .args(SETTINGS.as_flattened());
        if !self.rewrites_log {
            command.args(["--auto-aof-rewrite-percentage", "0"]);
        }
        Ok((port, Launch::new("redis")?.start(command, move || has_loaded(port))?))
    }
}

impl Peer for RedisPeer {
    type Queue = RedisQueue;

    fn version(&self) -> Result<String> {
        Ok(format!("{}: ZSET, hash and Lua, `appendfsync always`; {}", self.name()?, self.polling))
    }

    fn start(&self) -> Result<Started<RedisQueue>> {
        let (port, daemon) = self.launch(0)?;
        let queue = RedisQueue { address: format!("127.0.0.1:{port}"), polling: self.polling };
        Ok(Started { queue, port, parts: vec![Box::new(daemon)], postgres_url: None })
    }

    /// A rewrite of so large a backlog is rare, but would fill all of `checkout`'s timed part.
    fn tuned_for(self, workload: Workload) -> Self {
        Self { rewrites_log: workload != Workload::Checkout, ..self }
    }

    /// With half as much again for the pages that a rewrite's fork copies.
    fn memory_per_message(&self, body_bytes: u64) -> u64 {
        (body_bytes + OVERHEAD_BYTES) * 3 / 2
    }
}

impl Queue for RedisQueue {
    type Connection = RedisConnection;

    /// Redis makes keys as they are written, so this only finds out that it serves.
    async fn create(&self, topic: &str) -> Result<()> {
        self.scheduled(topic).await.map(drop)
    }

    async fn connect(&self, topic: &str) -> Result<RedisConnection> {
        RedisConnection::new(Wire::connect(&self.address).await?, topic, self.polling).await
    }

    async fn callers(
        &self,
        topic: &str,
        senders: usize,
        consumers: usize,
    ) -> Result<Vec<impl Connection>> {
        caller::connect(&self.address, topic, senders + consumers).await
    }

    async fn scheduled(&self, topic: &str) -> Result<u64> {
        let [due, ..] = scripts::keys(topic);
        let mut wire = Wire::connect(&self.address).await?;
        Ok(resp::call(&mut wire, &["ZCARD", &due]).await?.integer()? as u64)
    }

    async fn delete(&self, topic: &str) -> Result<()> {
        let [due, bodies, leases] = scripts::keys(topic);
        let mut wire = Wire::connect(&self.address).await?;
        resp::call(&mut wire, &["DEL", &due, &bodies, &leases]).await.map(drop)
    }
}
