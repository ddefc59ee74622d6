//! Redis and Valkey: alone, behind Sentinels and as a cluster. Each syncs every write.

mod cluster;
mod sentinel;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub use self::cluster::Cluster;
pub use self::sentinel::Sentinels;
use crate::up::Service;
use crate::{Certificates, Daemon, Launch, free_port, tools};

pub(crate) const STANDALONE: Service = Service {
    name: "redis",
    variable: "REDIS_URL",
    start: || Server::start("").map(|server| (server.url(), vec![server.daemon])),
};

pub(crate) const VALKEY: Service = Service {
    name: "valkey",
    variable: "VALKEY_URL",
    start: || Server::valkey("").map(|server| (server.url(), vec![server.daemon])),
};

pub(crate) const CLUSTER: Service = Service {
    name: "redis-cluster",
    variable: "REDIS_CLUSTER_URL",
    start: || {
        let cluster = Cluster::start(0, "")?;
        Ok((cluster.url(), cluster.servers.into_iter().map(|server| server.daemon).collect()))
    },
};

const PATIENCE: Duration = Duration::from_secs(120);

/// One process. Its `settings` are lines of `redis.conf`, which override the usual ones.
pub struct Server {
    daemon: Daemon,
    port: u16,
}

impl Server {
    pub fn start(settings: &str) -> Result<Self> {
        Self::with_data(redis_program("redis-server")?, settings)
    }

    pub fn valkey(settings: &str) -> Result<Self> {
        let folder = tools::conda("valkey", &["valkey-server=9"])?;
        Self::with_data(folder.join("bin/valkey-server"), settings)
    }

    /// Also gives the port on which it speaks TLS.
    pub fn with_tls(certificates: &Certificates, settings: &str) -> Result<(Self, u16)> {
        let Certificates { ca, cert, key, .. } = certificates;
        let port = free_port();
        let tls = format!(
            "tls-port {port}\ntls-ca-cert-file {ca:?}\ntls-cert-file {cert:?}\n\
             tls-key-file {key:?}\ntls-auth-clients optional"
        );
        Ok((Self::start(&format!("{tls}\n{settings}"))?, port))
    }

    /// Starts a replica of this server, and waits until changes can wait for it.
    pub fn replica(&self, settings: &str) -> Result<Self> {
        let replica = Self::start(&format!("replicaof 127.0.0.1 {}\n{settings}", self.port))?;
        replica.wait_for("INFO replication", "master_link_status:up")?;
        self.wait_for("INFO replication", &format!("port={},state=online", replica.port))?;
        Ok(replica)
    }

    /// A figure of `INFO`. For a command, such as `cmdstat_hget`, that is the number of its calls.
    pub fn figure(&self, name: &str) -> Result<u64> {
        let info = self.command("INFO everything")?;
        let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let value = value.with_context(|| format!("INFO lacks {name}"))?;
        let digits = value.trim_start_matches("calls=").split(',').next().unwrap_or_default();
        Ok(digits.parse()?)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// What `redis-cli` prints for these words, which are separated by spaces.
    pub fn command(&self, words: &str) -> Result<String> {
        let mut cli = Command::new(redis_program("redis-cli")?);
        cli.args(["-e", "-p", &self.port.to_string()]).args(words.split(' '));
        Ok(tools::output(&mut cli)?.trim().to_owned())
    }

    /// Repeats a command until what it prints contains `wanted`.
    pub fn wait_for(&self, words: &str, wanted: &str) -> Result<()> {
        let began = Instant::now();
        loop {
            let printed = self.command(words).unwrap_or_else(|error| error.to_string());
            if printed.contains(wanted) {
                return Ok(());
            }
            ensure!(began.elapsed() < PATIENCE, "`{words}` lacks `{wanted}`:\n{printed}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn with_data(program: PathBuf, settings: &str) -> Result<Self> {
        let usual = "appendonly yes\nappendfsync always\nsave \"\"\nrepl-diskless-sync-delay 0";
        Self::launch(program, &format!("{usual}\n{settings}"))
    }

    fn launch(program: PathBuf, settings: &str) -> Result<Self> {
        let (launch, port) = (Launch::new("redis")?, free_port());
        let file = launch.folder().join("redis.conf");
        std::fs::write(&file, format!("bind 127.0.0.1\nport {port}\n{settings}\n"))?;
        let mut command = Command::new(program);
        command.arg(file);
        Ok(Self { daemon: launch.start(command, move || has_loaded(port))?, port })
    }
}

impl Deref for Server {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Daemon {
        &mut self.daemon
    }
}

fn redis_program(name: &str) -> Result<PathBuf> {
    Ok(tools::conda("redis", &["redis-server=8"])?.join("bin").join(name))
}

fn hosts(servers: &[Server]) -> String {
    let hosts: Vec<_> = servers.iter().map(|server| format!("127.0.0.1:{}", server.port)).collect();
    hosts.join(",")
}

/// Redis takes connections before it has read its data back.
pub fn has_loaded(port: u16) -> bool {
    ping(port).is_ok_and(|reply| &reply != b"-LOAD")
}

fn ping(port: u16) -> std::io::Result<[u8; 5]> {
    let (mut stream, mut reply) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, [0; 5]);
    stream.set_read_timeout(Some(Duration::from_secs(1)))?;
    stream.write_all(b"PING\r\n")?;
    stream.read_exact(&mut reply)?;
    Ok(reply)
}
