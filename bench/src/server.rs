//! A peer's server process, on loopback and with a data folder of its own.

use std::cell::RefCell;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail};
use laterq_workloads::Queue;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::machine;
use crate::peers::Peer;
use crate::process::Process;

const START_LIMIT: Duration = Duration::from_secs(600);
const RETRY_INTERVAL: Duration = Duration::from_millis(2);
const QUOTED_LOG_LINES: usize = 5;

/// Dropping it ends the process, and then removes its data.
pub struct Server<'a, P: Peer> {
    pub queue: P::Queue,
    pub address: SocketAddr,
    peer: &'a P,
    child: RefCell<ProcessGroup>,
    folder: TempDir,
}

impl<'a, P: Peer> Server<'a, P> {
    /// Lets the disk settle, starts the server, and waits until it serves.
    pub async fn start(peer: &'a P, parent: &Path) -> Result<Self> {
        machine::settle_disk(parent)?;
        let folder = TempDir::with_prefix_in("run-", parent.canonicalize()?)?;
        fs::create_dir(data(&folder))?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let child = RefCell::new(spawn(peer, address, &folder)?);
        let server = Self { queue: peer.queue(address)?, peer, address, child, folder };
        let ready = server.retry(async || server.queue.create("ready").await).await;
        ready.map_err(|error| server.explain(error))?;
        Ok(server)
    }

    pub fn process(&self) -> Process {
        Process { id: self.child.borrow().0.id() }
    }

    /// Returns when the new process was started, which is before it serves.
    pub fn kill_and_restart(&self) -> Result<Instant> {
        self.child.borrow_mut().kill();
        let started = Instant::now();
        self.child.replace(spawn(self.peer, self.address, &self.folder)?);
        Ok(started)
    }

    /// Repeats a request until the starting server answers it.
    pub async fn retry<T>(&self, mut request: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + START_LIMIT;
        loop {
            if let Some(status) = self.child.borrow_mut().0.try_wait()? {
                bail!("the server ended ({status})");
            }
            match request().await {
                Err(_) if Instant::now() < deadline => tokio::time::sleep(RETRY_INTERVAL).await,
                answer => return answer.context("the server did not start serving"),
            }
        }
    }

    /// The space that its files take.
    pub fn disk_bytes(&self) -> u64 {
        allocated_bytes(&data(&self.folder))
    }

    /// Adds the end of the server's log, which goes with its folder.
    pub fn explain(&self, error: Error) -> Error {
        let log = fs::read_to_string(log(&self.folder)).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(QUOTED_LOG_LINES)..].join("\n");
        anyhow!("{error:#}\nThe server's log ends:\n{last}")
    }
}

/// A server and whatever it has forked, which a crash of the machine would end too.
struct ProcessGroup(Child);

impl ProcessGroup {
    fn kill(&mut self) {
        // Once the leader has been waited for, its id may be another process's.
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
            let _ = self.0.wait();
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(peer: &impl Peer, address: SocketAddr, folder: &TempDir) -> Result<ProcessGroup> {
    let log = File::options().create(true).append(true).open(log(folder))?;
    let mut command = peer.command(address, &data(folder));
    command.process_group(0).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let child = command.spawn();
    Ok(ProcessGroup(child.with_context(|| format!("cannot run {:?}", command.get_program()))?))
}

fn data(folder: &TempDir) -> PathBuf {
    folder.path().join("data")
}

fn log(folder: &TempDir) -> PathBuf {
    folder.path().join("server.log")
}

/// A file that the running server removes meanwhile counts as nothing.
fn allocated_bytes(path: &Path) -> u64 {
    let inside = fs::read_dir(path).into_iter().flatten().flatten();
    let own = fs::metadata(path).map_or(0, |metadata| metadata.blocks() * 512);
    own + inside.map(|entry| allocated_bytes(&entry.path())).sum::<u64>()
}
