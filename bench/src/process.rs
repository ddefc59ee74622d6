//! What `/proc` tells about a server.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::iter::{Sum, once_with};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

pub struct Process {
    pub id: u32,
}

/// What each living thread has used so far.
pub struct Threads(HashMap<OsString, Usage>);

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu: Duration,
    pub context_switches: u64,
}

impl Process {
    /// User and system time of all threads and of finished children, in whole clock ticks.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id))?;
        let (_, after_name) = stat.rsplit_once(") ").context("/proc/PID/stat has no name")?;
        let times = after_name.split(' ').skip(11).take(4);
        let ticks: u64 = times.map(str::parse::<u64>).sum::<Result<_, _>>()?;
        Ok(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
    }

    /// Like [`cpu_time`](Self::cpu_time), with its living children, such as PostgreSQL's backends.
    pub fn family_cpu_time(&self) -> Result<Duration> {
        self.with_children(Self::cpu_time)
    }

    /// What it and its children have written to files, less what they deleted before it left the
    /// page cache.
    pub fn family_bytes_written(&self) -> Result<u64> {
        let count = |name| self.with_children(|it| number(format!("/proc/{}/io", it.id), name));
        Ok(count("write_bytes")?.saturating_sub(count("cancelled_write_bytes")?))
    }

    /// Resident bytes.
    pub fn memory(&self) -> Result<u64> {
        Ok(number(format!("/proc/{}/status", self.id), "VmRSS")? << 10)
    }

    pub fn peak_memory(&self) -> Result<u64> {
        Ok(number(format!("/proc/{}/status", self.id), "VmHWM")? << 10)
    }

    /// Sockets included.
    pub fn open_files(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.id))?.count())
    }

    /// Finer than [`cpu_time`](Self::cpu_time), but blind to threads that have ended.
    pub fn threads(&self) -> Result<Threads> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id))?.flatten();
        let usages = threads.filter_map(|it| Some((it.file_name(), usage(&it.path()).ok()?)));
        let usages: HashMap<_, _> = usages.collect();
        anyhow::ensure!(!usages.is_empty(), "this kernel keeps no scheduler statistics");
        Ok(Threads(usages))
    }

    /// A child that has ended counts in its parent's figure.
    fn with_children<T: Sum>(&self, figure: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.id))?;
        let children = children
            .split_whitespace()
            .filter_map(|id| figure(&Self { id: id.parse().ok()? }).ok());
        children.map(Ok).chain(once_with(|| figure(self))).sum()
    }
}

impl Threads {
    pub fn since(&self, earlier: &Self) -> Usage {
        let mut total = Usage::default();
        for (thread, now) in &self.0 {
            let before = earlier.0.get(thread).copied().unwrap_or_default();
            total.cpu += now.cpu.saturating_sub(before.cpu);
            total.context_switches += now.context_switches.saturating_sub(before.context_switches);
        }
        total
    }
}

/// The value of the first `name: value` line of a file.
pub fn field(file: impl AsRef<Path>, name: &str) -> Result<String> {
    let text = fs::read_to_string(&file)?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let found = fields.find(|(found, _)| found.trim() == name);
    let (_, value) = found.with_context(|| format!("no {name} in {}", file.as_ref().display()))?;
    Ok(value.trim().to_owned())
}

/// Like [`field`], for a count or a size in kB.
pub fn number(file: impl AsRef<Path>, name: &str) -> Result<u64> {
    Ok(field(file, name)?.trim_end_matches(" kB").parse()?)
}

fn usage(thread: &Path) -> Result<Usage> {
    let statistics = fs::read_to_string(thread.join("schedstat"))?;
    let running_ns = statistics.split(' ').next().unwrap_or_default().parse()?;
    let switches = |kind| number(thread.join("status"), kind);
    Ok(Usage {
        cpu: Duration::from_nanos(running_ns),
        context_switches: switches("voluntary_ctxt_switches")?
            + switches("nonvoluntary_ctxt_switches")?,
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn this_process_shows_the_memory_and_cpu_that_it_uses() {
        let process = Process { id: std::process::id() };
        let held = std::hint::black_box(vec![1_u8; 32 << 20]);
        let resident = process.memory().unwrap();
        assert!(resident > held.len() as u64 && resident < 1 << 30, "{resident}");
        let before = process.cpu_time().unwrap();
        let ticked = (0..1_000_000).any(|_| process.cpu_time().unwrap() > before);
        assert!(ticked);
    }
}
