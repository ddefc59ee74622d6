//! The hardware under a benchmark.

use std::fmt;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::figures::round;
use crate::process::{field, number};

const CALM_SYNCS: usize = 200;
const STALL: Duration = Duration::from_millis(20);
const SETTLE_PAUSE: Duration = Duration::from_secs(1);
const SETTLE_LIMIT: Duration = Duration::from_secs(20);

#[derive(Serialize)]
pub struct Machine {
    pub cpu: String,
    pub cores: usize,
    pub memory_bytes: u64,
    pub kernel: String,
    pub file_system: String,
    /// The median time to overwrite and sync 4 KiB.
    pub sync_ms: f64,
}

impl Machine {
    pub fn describe(folder: &Path) -> Result<Self> {
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")
            .context("the comparison reads /proc, so it runs on Linux only")?;
        Ok(Self {
            cpu: field("/proc/cpuinfo", "model name")
                .unwrap_or_else(|_| std::env::consts::ARCH.to_owned()),
            cores: std::thread::available_parallelism()?.get(),
            memory_bytes: number("/proc/meminfo", "MemTotal")? << 10,
            kernel: kernel.trim().to_owned(),
            file_system: file_system(folder)?,
            sync_ms: time_syncs(folder)?[CALM_SYNCS / 2].as_secs_f64() * 1e3,
        })
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cpu, cores, kernel, file_system, .. } = self;
        let memory = round(self.memory_bytes as f64 / f64::from(1 << 30));
        write!(
            f,
            "{cpu}, {cores} cores shared with the generator, {memory} GiB, Linux {kernel}, "
        )?;
        write!(f, "{file_system} where a 4 KiB sync takes {} ms", round(self.sync_ms))
    }
}

pub fn available_memory() -> Result<u64> {
    Ok(number("/proc/meminfo", "MemAvailable")? << 10)
}

/// What the kernel holds for all TCP sockets, which is in no process's resident memory.
pub fn socket_memory() -> Result<u64> {
    let usage = field("/proc/net/sockstat", "TCP")?;
    let (_, pages) = usage.rsplit_once("mem ").context("/proc/net/sockstat has no `mem`")?;
    Ok(pages.parse::<u64>()? * rustix::param::page_size() as u64)
}

pub fn available_disk(folder: &Path) -> Result<u64> {
    let space = rustix::fs::statvfs(folder)?;
    Ok(space.f_bavail * space.f_frsize)
}

/// Writes out what the last run left behind, and waits until syncs no longer stall.
pub fn settle_disk(folder: &Path) -> Result<()> {
    rustix::fs::sync();
    let deadline = Instant::now() + SETTLE_LIMIT;
    while Instant::now() < deadline {
        std::thread::sleep(SETTLE_PAUSE);
        if time_syncs(folder)?[CALM_SYNCS - 1] < STALL {
            return Ok(());
        }
    }
    eprintln!("  the disk still stalls after {SETTLE_LIMIT:?}; going on");
    Ok(())
}

/// Sorted, quickest first.
fn time_syncs(folder: &Path) -> Result<Vec<Duration>> {
    let file = tempfile::tempfile_in(folder)?;
    let time_sync = |round: usize| {
        let started = Instant::now();
        file.write_all_at(&[round as u8; 4096], 0)?;
        file.sync_data()?;
        Ok(started.elapsed())
    };
    let mut times = (0..CALM_SYNCS).map(time_sync).collect::<Result<Vec<_>>>()?;
    times.sort_unstable();
    Ok(times)
}

fn file_system(folder: &Path) -> Result<String> {
    let (folder, mounts) = (folder.canonicalize()?, fs::read_to_string("/proc/mounts")?);
    let holding = mounts.lines().filter_map(|mount| {
        let mut fields = mount.split(' ').skip(1);
        fields.next().filter(|point| folder.starts_with(point)).zip(fields.next())
    });
    let innermost = holding.max_by_key(|(point, _)| point.len());
    Ok(innermost.map_or("an unknown file system", |(_, kind)| kind).to_owned())
}
