//! A delayed queue on Redis: a sorted set of due times, a hash of bodies, a sorted set of leases,
//! and one Lua script per batch.

mod connection;
mod resp;
mod scripts;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use laterq_workloads::{Queue, Wire};

use self::connection::RedisConnection;
use super::{Peer, program_version};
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
    poll_ahead_us: i64,
}

pub struct RedisQueue {
    address: String,
    poll_ahead_us: i64,
}

impl RedisPeer {
    pub fn new(options: &Options) -> Self {
        Self {
            program: options.redis_server.clone(),
            poll_ahead_us: options.redis_poll_ahead.into(),
        }
    }
}

impl Peer for RedisPeer {
    type Queue = RedisQueue;

    fn version(&self) -> Result<String> {
        let printed = program_version(&self.program, "--redis-server")?;
        let version = printed.split(' ').find_map(|word| word.strip_prefix("v="));
        let version = version.context("--redis-server does not print a Redis version")?;
        let polling = format!("consumers poll from {} µs before a due time", self.poll_ahead_us);
        Ok(format!("Redis {version}: ZSET, hash and Lua, `appendfsync always`; {polling}"))
    }

    fn command(&self, address: SocketAddr, data: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["--bind", &address.ip().to_string(), "--port", &address.port().to_string()]);
        command.args(SETTINGS.as_flattened()).arg("--dir").arg(data);
        command
    }

    fn queue(&self, address: SocketAddr) -> Result<RedisQueue> {
        Ok(RedisQueue { address: address.to_string(), poll_ahead_us: self.poll_ahead_us })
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
        RedisConnection::new(Wire::connect(&self.address).await?, topic, self.poll_ahead_us).await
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
