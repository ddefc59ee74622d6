//! One run of one workload on a fresh server.

use std::cell::RefCell;
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use laterq_loadgen::{Faults, Generator, Plan, Queue, Workload};

use crate::bare_sleep::{self, BareSleep};
use crate::cpus::Confinement;
use crate::figures::{Figures, Outcome};
use crate::machine;
use crate::options::Options;
use crate::overload::Overload;
use crate::peers::{Peer, PeerName};
use crate::process::Process;
use crate::server::Server;

/// How long a server is left alone before its resting state is read.
pub const REST: Duration = Duration::from_secs(5);
/// How long a restarted server may go on giving a wrong count before that is a fault.
const RECOUNT_LIMIT: Duration = Duration::from_secs(30);
/// A generous guess at what any peer writes per message besides its body, merges aside.
const DISK_BYTES_PER_MESSAGE: u64 = 100;

pub enum Trial {
    Workload(Plan),
    BlockedKey { behind: u64 },
    Idle { schedules: u64 },
    Overload { load: Overload, size: u64 },
    OpenTransaction { seconds: u64 },
    Steady { seconds: u64 },
    Takeover { scheduled: u64 },
}

impl Trial {
    pub fn applies_to(&self, peer: PeerName) -> bool {
        match self {
            Self::Workload(plan) => {
                peer != PeerName::LaterqClient || plan.workload == Workload::Single
            }
            Self::OpenTransaction { .. } => {
                matches!(peer, PeerName::Postgres | PeerName::LaterqPostgres)
            }
            Self::Overload { .. } => {
                matches!(peer, PeerName::Laterq | PeerName::LaterqRedis | PeerName::LaterqPostgres)
            }
            Self::Takeover { .. } => peer == PeerName::LaterqJournal,
            _ => peer == PeerName::Laterq,
        }
    }

    pub fn runs_once_on(&self, peer: PeerName) -> bool {
        matches!(self, Self::Workload(plan) if peer.runs_once(plan))
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Workload(plan) => {
                match plan.workload {
                    Workload::Checkout => {
                        write!(f, "checkout, on top of {}", abbreviate(plan.backlog))?
                    }
                    workload => write!(f, "{workload}, {}", abbreviate(plan.messages))?,
                }
                let standard = Plan::standard(plan.workload);
                if plan.body_bytes != standard.body_bytes {
                    write!(f, " of {} bytes", plan.body_bytes)?;
                }
                if plan.batch != standard.batch {
                    write!(f, " in batches of {}", plan.batch)?;
                }
                Ok(())
            }
            Self::OpenTransaction { seconds } => write!(f, "open transaction, {seconds} s"),
            Self::Steady { seconds } => write!(f, "steady orders, {seconds} s"),
            Self::Takeover { scheduled } => write!(f, "takeover, {}", abbreviate(*scheduled)),
            Self::BlockedKey { behind } => write!(f, "blocked key, {}", abbreviate(*behind)),
            Self::Idle { schedules } => write!(f, "idle, {} schedules", abbreviate(*schedules)),
            Self::Overload { load, size } => f.write_str(&load.describe(&abbreviate(*size))),
        }
    }
}

pub async fn run_workload(peer: &impl Peer, plan: &Plan, options: &Options) -> Result<Outcome> {
    if let Some(shortage) = shortage(peer, plan, &options.folder)? {
        return Ok(Outcome::Skipped(shortage));
    }
    let confinement = confine(options)?;
    let server = Server::start(peer, &options.folder).await?;
    drop(confinement);
    let measured = measure(&server, plan, options).await;
    measured.map(Outcome::Measured).map_err(|error| server.explain(error))
}

fn confine(options: &Options) -> Result<Option<Confinement>> {
    options.server_cpus.as_deref().map(Confinement::to).transpose()
}

async fn measure(server: &Server<impl Peer>, plan: &Plan, options: &Options) -> Result<Figures> {
    let readings = RefCell::new(Vec::new());
    let server_cpu = || {
        let total = server.cpu_time()?;
        readings.borrow_mut().push((total, server.cpu_time_by_part()?));
        Ok(total)
    };
    let rest = || server.wait_until_quiet().and_then(|()| machine::settle_disk(&options.folder));
    let generator =
        Generator::new(&server.queue, plan.clone()).with_server_cpu(&server_cpu).with_rest(&rest);
    let written = || server.sum(Process::family_bytes_written);
    let written_before = (plan.workload == Workload::Publish).then(written).transpose()?;
    let sleeper = (plan.workload == Workload::Lateness).then(BareSleep::start);
    let measured = generator.run().await?;
    let overshoot = sleeper.and_then(|it| it.stop(Duration::from_secs_f64(measured.seconds)));
    let (mut figures, mut faults) = (Figures::default(), measured.faults);
    if let Some(rate) = measured.per_second {
        let name = if plan.workload == Workload::Backlog { "publish rate" } else { "rate" };
        figures.add(name, "k/s", rate / 1e3);
    }
    if let Some((first, last)) = measured.first_per_second.zip(measured.last_per_second) {
        figures.add("over the first million", "k/s", first / 1e3);
        figures.add("over the last tenth", "k/s", last / 1e3);
    }
    for call in &measured.queries {
        figures.add_percentiles(call.query, call.latency);
    }
    if let Some(count) = measured.late_cancels {
        figures.add("cancels too late", "orders", count as f64);
    }
    figures.add_latency("lateness", measured.lateness);
    figures.add_latency(bare_sleep::FIGURE, overshoot);
    let cpu_us = measured.server_cpu_us_per_message.context("no CPU time was read")?;
    figures.add("server CPU per message", "µs", cpu_us);
    add_cpu_by_part(&mut figures, &readings.borrow(), cpu_us, measured.messages);

    if let Some(before) = written_before {
        server.wait_until_quiet()?;
        let bytes = written()?.saturating_sub(before) as f64;
        figures.add("written to disk per message", "bytes", bytes / measured.messages as f64);
    }
    if plan.workload == Workload::Backlog {
        tokio::time::sleep(REST).await;
        figures.add_bytes("peak memory", server.sum(Process::peak_memory)?);
        figures.add_bytes("resting memory", server.sum(Process::memory)?);
        figures.add_bytes("disk", server.disk_bytes());
        let confinement = confine(options)?;
        let restart = time_restart(server, &generator.topic()?, plan.messages, &mut faults).await?;
        drop(confinement);
        figures.add_time("serving after kill -9", restart);
        let queries = generator.time_queries().await?;
        for query in &queries {
            figures.add_percentiles(query.query, query.latency);
        }
        if !queries.is_empty() {
            server.drop_cached_files()?;
            if let Some(cancels) = generator.time_more_cancels().await? {
                figures.add_percentiles("cold cancel by key", cancels.latency);
            }
        }
        figures.add_bytes("peak memory after restart", server.sum(Process::peak_memory)?);
    }
    figures.faults = Some(faults);
    Ok(figures)
}

/// The CPU time of all parts, and of each that has a name.
type CpuReading = (Duration, Vec<(&'static str, Duration)>);

/// The generator's `cpu_us` runs up to its last reading, from the one that lies so far before.
fn add_cpu_by_part(figures: &mut Figures, readings: &[CpuReading], cpu_us: f64, messages: u64) {
    let used = Duration::from_secs_f64(cpu_us * messages as f64 / 1e6);
    let Some((end, at_end)) = readings.last() else { return };
    let start = readings.iter().rev().min_by_key(|(start, _)| (*start + used).abs_diff(*end));
    for ((name, start), (_, end)) in start.into_iter().flat_map(|(_, parts)| parts).zip(at_end) {
        let cpu_us = end.saturating_sub(*start).as_secs_f64() * 1e6 / messages as f64;
        figures.add(&format!("of which {name}"), "µs", cpu_us);
    }
}

/// From starting the new process until it gives the right count.
async fn time_restart(
    server: &Server<impl Peer>,
    topic: &str,
    expected: u64,
    faults: &mut Faults,
) -> Result<Duration> {
    let started = server.kill_and_restart()?;
    let mut wrong_since = None;
    let count = async || {
        let counted = server.queue.scheduled(topic).await?;
        let given_up = wrong_since.get_or_insert_with(Instant::now).elapsed() > RECOUNT_LIMIT;
        anyhow::ensure!(counted == expected || given_up, "it counts {counted} of {expected}");
        Ok(counted)
    };
    faults.add_miscount(expected, server.retry(count).await?);
    Ok(started.elapsed())
}

fn shortage(peer: &impl Peer, plan: &Plan, folder: &Path) -> Result<Option<String>> {
    let (underneath, their_body_bytes) = match plan.workload {
        Workload::Lateness => (plan.backlog, plan.body_bytes),
        Workload::Checkout => (plan.backlog, Plan::SMALL_BODY_BYTES),
        _ => (0, 0),
    };
    let total = |per_message: &dyn Fn(u64) -> u64| {
        plan.messages * per_message(plan.body_bytes as u64)
            + underneath * per_message(their_body_bytes as u64)
    };
    let disk = total(&|body_bytes| 2 * (body_bytes + DISK_BYTES_PER_MESSAGE));
    let needs = [
        ("memory", total(&|bytes| peer.memory_per_message(bytes)), machine::available_memory()?),
        ("disk", disk, machine::available_disk(folder)?),
    ];
    Ok(needs.into_iter().find(|(_, needed, free)| needed > free).map(|(what, needed, free)| {
        format!("it may need {} GiB of {what}, and {} GiB are free", needed >> 30, free >> 30)
    }))
}

pub fn abbreviate(count: u64) -> String {
    match count {
        1_000_000.. => format!("{} M", count as f64 / 1e6),
        1000.. => format!("{} k", count as f64 / 1e3),
        _ => count.to_string(),
    }
}
