//! Confining servers to some of the machine's CPUs.

use std::process::Command;

use anyhow::{Context, Result};
use laterq_services::tools;

use crate::process::field;

/// While it lives, what the main thread starts has only these CPUs. A server must have them from
/// its start, when it chooses its number of threads.
pub struct Confinement {
    earlier: String,
}

impl Confinement {
    /// `cpus` is a list such as `0` or `0,1`.
    pub fn to(cpus: &str) -> Result<Self> {
        let earlier = field("/proc/self/status", "Cpus_allowed_list")?;
        allow(cpus).with_context(|| format!("--server-cpus {cpus}: choose among {earlier}"))?;
        Ok(Self { earlier })
    }
}

impl Drop for Confinement {
    fn drop(&mut self) {
        if let Err(error) = allow(&self.earlier) {
            eprintln!("  the generator is left on the server's CPUs: {error:#}");
        }
    }
}

fn allow(cpus: &str) -> Result<()> {
    let main_thread = std::process::id().to_string();
    tools::output(Command::new("taskset").args(["-cp", "--", cpus, &main_thread])).map(drop)
}
