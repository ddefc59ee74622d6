//! A server process that a test can kill, pause and start again.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

/// A JVM on a busy machine is slow.
const LONGEST_START: Duration = Duration::from_secs(300);
const LOG_LINES_SHOWN: usize = 40;

/// How to start a server. Write its files into [`folder`](Self::folder) first.
pub struct Launch {
    name: String,
    folder: TempDir,
}

impl Launch {
    /// Makes an empty folder under the system's temporary one (`TMPDIR`).
    pub fn new(name: &str) -> Result<Self> {
        let folder = TempDir::with_prefix(format!("laterq-{name}-"))?;
        Ok(Self { name: name.to_owned(), folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs `command` in the folder, and waits until `is_ready`.
    pub fn start(
        self,
        command: Command,
        is_ready: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<Daemon> {
        let mut daemon = self.spawn(command, is_ready)?;
        daemon.wait_until_ready()?;
        Ok(daemon)
    }

    /// Like [`start`](Self::start) without the wait, so that several can start side by side.
    pub fn spawn(
        self,
        mut command: Command,
        is_ready: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<Daemon> {
        // A group of its own lets a signal reach what a start script has launched.
        command.current_dir(self.folder()).stdin(Stdio::null()).process_group(0);
        let mut daemon =
            Daemon { launch: self, command, is_ready: Box::new(is_ready), child: None };
        daemon.spawn()?;
        Ok(daemon)
    }
}

/// Dropping it kills the server and removes its folder. Its calls block.
pub struct Daemon {
    launch: Launch,
    command: Command,
    is_ready: Box<dyn Fn() -> bool + Send + Sync>,
    child: Option<Child>,
}

impl Daemon {
    pub fn folder(&self) -> &Path {
        self.launch.folder()
    }

    /// `None` after a kill.
    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    /// All that it has printed, across restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    /// `kill -9`, which has taken effect on return.
    pub fn kill(&mut self) {
        self.signal("KILL");
        if let Some(mut child) = self.child.take() {
            _ = child.wait();
        }
    }

    /// Sends a signal such as `TERM`, and waits for the exit.
    pub fn stop(&mut self, signal: &str) -> Result<std::process::ExitStatus> {
        self.signal(signal);
        Ok(self.child.take().context("the server is not running")?.wait()?)
    }

    /// Kills it if it runs, and starts it on the same folder and ports.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        self.spawn()?;
        self.wait_until_ready()
    }

    pub fn pause(&self) {
        self.signal("STOP");
    }

    pub fn resume(&self) {
        self.signal("CONT");
    }

    pub fn signal(&self, name: &str) {
        if let Some(pid) = self.pid() {
            signal_group(pid, name);
        }
    }

    pub fn wait_until_ready(&mut self) -> Result<()> {
        let began = Instant::now();
        while !(self.is_ready)() {
            let name = &self.launch.name;
            if let Some(status) = self.child.as_mut().context("it was killed")?.try_wait()? {
                self.child = None;
                bail!("{name} ended as it started ({status}):\n{}", self.end_of_log());
            }
            if began.elapsed() > LONGEST_START {
                bail!("{name} is not ready after {LONGEST_START:?}:\n{}", self.end_of_log());
            }
            std::thread::sleep((began.elapsed() / 20).max(Duration::from_millis(5)));
        }
        Ok(())
    }

    /// Leaves it running after this process, and gives its process id and folder.
    pub(crate) fn detach(mut self) -> Option<(u32, PathBuf)> {
        self.launch.folder.disable_cleanup(true);
        Some((self.child.take()?.id(), self.folder().to_owned()))
    }

    fn spawn(&mut self) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.log_path())?;
        let spawned = self.command.stdout(log.try_clone()?).stderr(log).spawn();
        self.child = Some(spawned.with_context(|| format!("cannot run {:?}", self.command))?);
        Ok(())
    }

    pub fn log_path(&self) -> PathBuf {
        self.folder().join("daemon.log")
    }

    fn end_of_log(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The log of {} ends:\n{}", self.launch.name, self.end_of_log());
        }
    }
}

/// Whether a loopback port takes connections: the simplest test of readiness.
pub fn accepts(port: u16) -> bool {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
}

pub(crate) fn signal_group(leader: u32, name: &str) {
    let mut kill = Command::new("kill");
    _ = kill.args(["-s", name, "--", &format!("-{leader}")]).stderr(Stdio::null()).status();
}
