//! The servers that `cargo xtask up` leaves running, which tests share.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::Daemon;
use crate::daemon::signal_group;
use crate::tools::{output, take_turn, target};

pub const SERVICES: &[Service] = &[
    // Each server's module adds its line here.
    crate::activemq::SERVICE,
    crate::kafka::SERVICE,
    crate::postgres::SERVICE,
    crate::rabbitmq::SERVICE,
    crate::redis::STANDALONE,
    crate::redis::CLUSTER,
    crate::redis::VALKEY,
];

pub struct Service {
    /// As `cargo xtask up` takes it.
    pub name: &'static str,
    /// Its line in `services.env`.
    pub variable: &'static str,
    /// Gives its URL and its processes, all ready.
    pub start: fn() -> Result<(String, Vec<Daemon>)>,
}

/// The address of a shared server, such as `REDIS_URL`, from `services.env`.
///
/// The environment is not read: a developer's own `REDIS_URL` may name a server that matters.
pub fn shared_url(variable: &str) -> Result<String> {
    let service = SERVICES.iter().find(|service| service.variable == variable);
    let service = service.with_context(|| format!("no service sets {variable}"))?;
    let text = fs::read_to_string(addresses_file()).unwrap_or_default();
    let url = text.lines().find_map(|line| line.strip_prefix(variable)?.strip_prefix('='));
    let url = url.with_context(|| format!("run `cargo xtask up {}` first", service.name))?;
    Ok(url.trim_matches('\'').to_owned())
}

/// Starts those of the named services that are not running; all of them if none is named.
/// Gives the names of those that it started.
pub fn up(names: &[String]) -> Result<Vec<String>> {
    let mut started = Vec::new();
    for service in choose(names)? {
        let _turn = take_turn(&format!("up-{}", service.name))?;
        if Record::read(service).is_some_and(|record| record.is_running()) {
            continue;
        }
        stop(service);
        eprintln!("Starting {}", service.name);
        let (url, daemons) = (service.start)()?;
        Record::of(url, daemons).write(service)?;
        write_addresses()?;
        started.push(service.name.to_owned());
    }
    Ok(started)
}

/// Stops the named services, or all, and removes their data.
pub fn down(names: &[String]) -> Result<()> {
    choose(names)?.into_iter().for_each(stop);
    write_addresses()
}

pub fn addresses_file() -> PathBuf {
    target().join("services.env")
}

fn choose(names: &[String]) -> Result<Vec<&'static Service>> {
    if names.is_empty() {
        return Ok(SERVICES.iter().collect());
    }
    let find = |name: &String| {
        SERVICES.iter().find(|service| service.name == name).with_context(|| {
            let known: Vec<_> = SERVICES.iter().map(|service| service.name).collect();
            format!("no service is called `{name}`; there are {}", known.join(", "))
        })
    };
    names.iter().map(find).collect()
}

fn stop(service: &Service) {
    for process in Record::read(service).into_iter().flat_map(|record| record.processes) {
        if process.is_running() {
            signal_group(process.pid, "KILL");
        }
        _ = fs::remove_dir_all(process.folder);
    }
    _ = fs::remove_file(Record::path(service));
}

fn write_addresses() -> Result<()> {
    let _turn = take_turn("addresses")?;
    let line = |it: &Service| Some(format!("{}='{}'\n", it.variable, Record::read(it)?.url));
    // Tests may be reading it.
    let draft = addresses_file().with_extension("new");
    fs::write(&draft, SERVICES.iter().filter_map(line).collect::<String>())?;
    Ok(fs::rename(draft, addresses_file())?)
}

/// What is known of a running service: its URL, then a line for each process.
struct Record {
    url: String,
    processes: Vec<Process>,
}

struct Process {
    pid: u32,
    /// Tells it from a later process with the same id.
    started_at: String,
    folder: PathBuf,
}

impl Record {
    fn of(url: String, daemons: Vec<Daemon>) -> Self {
        let detached = daemons.into_iter().filter_map(Daemon::detach);
        let process = |(pid, folder)| Process { pid, started_at: started_at(pid), folder };
        Self { url, processes: detached.map(process).collect() }
    }

    fn is_running(&self) -> bool {
        self.processes.iter().all(Process::is_running)
    }

    fn path(service: &Service) -> PathBuf {
        target().join(format!("tools/{}.running", service.name))
    }

    fn read(service: &Service) -> Option<Self> {
        let text = fs::read_to_string(Self::path(service)).ok()?;
        let mut lines = text.lines();
        let url = lines.next()?.to_owned();
        let process = |line: &str| {
            let mut fields = line.splitn(3, '\t');
            let (pid, started_at) = (fields.next()?.parse().ok()?, fields.next()?.to_owned());
            Some(Process { pid, started_at, folder: Path::new(fields.next()?).to_owned() })
        };
        Some(Self { url, processes: lines.map(process).collect::<Option<_>>()? })
    }

    fn write(&self, service: &Service) -> Result<()> {
        let mut text = format!("{}\n", self.url);
        for Process { pid, started_at, folder } in &self.processes {
            text += &format!("{pid}\t{started_at}\t{}\n", folder.display());
        }
        Ok(fs::write(Self::path(service), text)?)
    }
}

impl Process {
    fn is_running(&self) -> bool {
        !self.started_at.is_empty() && started_at(self.pid) == self.started_at
    }
}

/// Empty if there is no such process.
fn started_at(pid: u32) -> String {
    let mut ps = Command::new("ps");
    ps.args(["-o", "lstart=", "-p", &pid.to_string()]).env("LC_ALL", "C").env("TZ", "UTC");
    output(&mut ps).unwrap_or_default().trim().to_owned()
}
