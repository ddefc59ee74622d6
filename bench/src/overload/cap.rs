//! A cgroup that ends a server which takes more memory than it may.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Dropping it removes the cgroup, which must be empty by then.
pub struct Cap {
    folder: PathBuf,
    /// The file that counts its kills.
    events: &'static str,
}

impl Cap {
    /// It needs root.
    pub fn new(bytes: u64) -> Result<Self> {
        let own = fs::read_to_string("/proc/self/cgroup")?;
        let (parent, limit, no_swap, events) =
            match own.lines().find_map(|line| line.split_once(":memory:")) {
                Some((_, own)) => (
                    format!("/sys/fs/cgroup/memory{own}"),
                    "memory.limit_in_bytes",
                    "memory.swappiness",
                    "memory.oom_control",
                ),
                // In version 2, a cgroup that has processes cannot pass the controller on.
                None => ("/sys/fs/cgroup".into(), "memory.max", "memory.swap.max", "memory.events"),
            };
        let folder = Path::new(&parent).join(format!("laterq-bench-{}", std::process::id()));
        fs::create_dir(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let cap = Self { folder, events };
        fs::write(cap.folder.join(limit), bytes.to_string())?;
        fs::write(cap.folder.join(no_swap), "0")?;
        Ok(cap)
    }

    /// A process joins by writing its id to this file.
    pub fn entrance(&self) -> PathBuf {
        self.folder.join("cgroup.procs")
    }

    pub fn kills(&self) -> Result<u64> {
        let events = fs::read_to_string(self.folder.join(self.events))?;
        let kills = events.lines().find_map(|line| line.strip_prefix("oom_kill "));
        Ok(kills.context("the cgroup does not count its kills")?.parse()?)
    }
}

impl Drop for Cap {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.folder);
    }
}
