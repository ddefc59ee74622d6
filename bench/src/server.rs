//! A peer's server processes, on loopback and with data folders of their own.

use std::cell::RefCell;
use std::fs::{self, File};
use std::iter::Sum;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow};
use laterq_loadgen::Queue;
use laterq_services::{Daemon, Postgres};

use crate::machine;
use crate::peers::{Peer, Started};
use crate::process::Process;

const START_LIMIT: Duration = Duration::from_secs(600);
const RETRY_INTERVAL: Duration = Duration::from_millis(2);
/// A server is quiet once it has used under a tenth of a core for this long.
const QUIET: Duration = Duration::from_secs(1);
const QUIET_LIMIT: Duration = Duration::from_secs(20);
const QUOTED_LOG_LINES: usize = 5;

/// Dropping it ends the processes, and then removes their data.
pub struct Server<P: Peer> {
    pub queue: P::Queue,
    pub address: SocketAddr,
    pub postgres_url: Option<String>,
    parts: RefCell<Vec<Box<dyn Part>>>,
}

/// One program of a peer.
pub trait Part {
    fn daemon(&self) -> &Daemon;
    fn kill(&mut self);
    fn restart(&mut self) -> Result<()>;

    /// A part with a name gets a figure for its own CPU time.
    fn name(&self) -> Option<&'static str> {
        None
    }
}

pub struct Named<P>(pub &'static str, pub P);

impl<P: Peer> Server<P> {
    /// Lets the disk settle, starts the server, and waits until it serves.
    pub async fn start(peer: &P, folder: &Path) -> Result<Self> {
        machine::settle_disk(folder)?;
        let Started { queue, port, parts, postgres_url } = peer.start()?;
        let address = (Ipv4Addr::LOCALHOST, port).into();
        let server = Self { queue, address, postgres_url, parts: parts.into() };
        let ready = server.retry(async || server.queue.create("ready").await).await;
        ready.map_err(|error| server.explain(error))?;
        Ok(server)
    }

    /// The last to start. Clients talk to it, unless the peer is a set.
    pub fn process(&self) -> Process {
        self.processes().pop().expect("a peer has a process")
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        self.sum(Process::family_cpu_time)
    }

    /// The CPU time of each named part, if it has more parts than one.
    pub fn cpu_time_by_part(&self) -> Result<Vec<(&'static str, Duration)>> {
        let parts = self.parts.borrow();
        let named = parts.iter().filter(|_| parts.len() > 1);
        let named = named.filter_map(|part| part.name().zip(part.daemon().pid()));
        named.map(|(name, id)| Ok((name, Process { id }.family_cpu_time()?))).collect()
    }

    /// A figure of all its programs together.
    pub fn sum<T: Sum>(&self, figure: fn(&Process) -> Result<T>) -> Result<T> {
        self.processes().iter().map(figure).sum()
    }

    /// As a crash of the machine would. Returns when the first new process was started.
    pub fn kill_and_restart(&self) -> Result<Instant> {
        let mut parts = self.parts.borrow_mut();
        parts.iter_mut().for_each(|part| part.kill());
        let started = Instant::now();
        parts.iter_mut().try_for_each(|part| part.restart())?;
        Ok(started)
    }

    /// Only the process that clients talk to.
    pub fn kill_and_restart_last(&self) -> Result<Instant> {
        let mut parts = self.parts.borrow_mut();
        let last = parts.last_mut().expect("a peer has a process");
        last.kill();
        let started = Instant::now();
        last.restart().map(|()| started)
    }

    /// Repeats a request until the starting server answers it.
    pub async fn retry<T>(&self, mut request: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + START_LIMIT;
        loop {
            match request().await {
                Err(_) if Instant::now() < deadline => tokio::time::sleep(RETRY_INTERVAL).await,
                answer => return answer.context("the server did not start serving"),
            }
        }
    }

    /// Blocks until it has done the work that a load left behind, such as merges.
    pub fn wait_until_quiet(&self) -> Result<()> {
        let deadline = Instant::now() + QUIET_LIMIT;
        while Instant::now() < deadline {
            let before = self.cpu_time()?;
            std::thread::sleep(QUIET);
            if self.cpu_time()?.saturating_sub(before) < QUIET / 10 {
                return Ok(());
            }
        }
        eprintln!("  the server is still busy after {QUIET_LIMIT:?}; going on");
        Ok(())
    }

    /// The space that its files take. One that it removes meanwhile counts as nothing.
    pub fn disk_bytes(&self) -> u64 {
        self.paths().iter().flat_map(fs::metadata).map(|metadata| metadata.blocks() * 512).sum()
    }

    /// Takes its files, and no others, out of the page cache.
    pub fn drop_cached_files(&self) -> Result<()> {
        for file in self.paths().iter().filter(|path| path.is_file()).flat_map(File::open) {
            // The kernel keeps dirty pages.
            file.sync_data()?;
            #[cfg(target_os = "linux")]
            rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
        }
        Ok(())
    }

    pub fn explain(&self, error: Error) -> Error {
        explain(error, self.parts.borrow().iter().map(|part| part.daemon()))
    }

    /// Its folders, and all that is in them.
    fn paths(&self) -> Vec<PathBuf> {
        self.parts.borrow().iter().flat_map(|part| tree(part.daemon().folder().into())).collect()
    }

    fn processes(&self) -> Vec<Process> {
        self.parts
            .borrow()
            .iter()
            .filter_map(|it| Some(Process { id: it.daemon().pid()? }))
            .collect()
    }
}

impl Part for Daemon {
    fn daemon(&self) -> &Daemon {
        self
    }

    fn kill(&mut self) {
        Daemon::kill(self);
    }

    fn restart(&mut self) -> Result<()> {
        Daemon::restart(self)
    }
}

impl Part for Postgres {
    fn daemon(&self) -> &Daemon {
        Postgres::daemon(self)
    }

    fn kill(&mut self) {
        Postgres::kill(self);
    }

    fn restart(&mut self) -> Result<()> {
        Postgres::restart(self)
    }
}

impl<P: Part> Part for Named<P> {
    fn daemon(&self) -> &Daemon {
        self.1.daemon()
    }

    fn kill(&mut self) {
        self.1.kill();
    }

    fn restart(&mut self) -> Result<()> {
        self.1.restart()
    }

    fn name(&self) -> Option<&'static str> {
        Some(self.0)
    }
}

/// Adds the end of each log, which goes with its folder.
pub fn explain<'a>(error: Error, daemons: impl Iterator<Item = &'a Daemon>) -> Error {
    let mut text = format!("{error:#}");
    for log in daemons.map(Daemon::log) {
        let lines: Vec<_> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(QUOTED_LOG_LINES)..].join("\n");
        text += &format!("\nA server's log ends:\n{last}");
    }
    anyhow!(text)
}

fn tree(path: PathBuf) -> Vec<PathBuf> {
    let inside = fs::read_dir(&path).into_iter().flatten().flatten();
    inside.flat_map(|entry| tree(entry.path())).chain([path]).collect()
}
