//! Dividing the memory that the process may take between the store and the work in flight.

use anyhow::{Context, Result};
use bytesize::ByteSize;
use laterq_engine::{Budget, CONNECTION_BYTES, Capacity, TLS_BYTES};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::Config;

/// The program, its threads, the metrics and the schedules that are firing.
const BASE_BYTES: usize = 32 << 20;
/// Huge pages are faster, but their unused parts can add 150 MiB that no budget counts.
const HUGE_PAGES_FROM_BYTES: usize = 2 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shares {
    /// The embedded store's tables and caches, or the buffers of the connections to another.
    pub store_bytes: usize,
    pub capacity: Capacity,
}

/// Lowers the configured capacity to what fits, on all of its `ports` together.
pub(crate) fn share_out(config: &Config, ports: usize) -> Result<Shares> {
    let memory = config.max_memory.or_else(limit_of_this_process);
    let memory = memory.context("max_memory: the system does not say how much there is; set it")?;
    if memory < HUGE_PAGES_FROM_BYTES {
        _ = rustix::thread::disable_transparent_huge_pages(true);
    }
    let per_connection = CONNECTION_BYTES + if config.tls.is_some() { TLS_BYTES } else { 0 };
    let shares = divide(memory, config.capacity, ports * per_connection);
    if shares.capacity.connections < config.capacity.connections {
        tracing::info!(
            max_memory = %ByteSize(memory as u64),
            max_connections = shares.capacity.connections,
            "the limit on memory lowers max_connections"
        );
    }
    Ok(shares)
}

fn divide(memory: usize, capacity: Capacity, connection_bytes: usize) -> Shares {
    let store_bytes = memory / 16 * 5;
    let work_bytes = memory - store_bytes - BASE_BYTES.min(memory / 4);
    let connections =
        capacity.connections.min(Budget::for_connections(work_bytes) / connection_bytes);
    Shares { store_bytes, capacity: Capacity { work_bytes, connections, ..capacity } }
}

/// That of its cgroup, or else the machine's memory.
fn limit_of_this_process() -> Option<usize> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::Pid::from_u32(std::process::id()));
    system.refresh_memory();
    let this = ProcessesToUpdate::Some(&[pid]);
    system.refresh_processes_specifics(this, false, ProcessRefreshKind::nothing());
    let cgroup = system.process(pid).and_then(|process| process.cgroup_limits());
    let bytes = cgroup.map_or(system.total_memory(), |limits| limits.total_memory);
    (bytes > 0).then(|| bytes.try_into().unwrap_or(usize::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_fit_the_memory_and_half_a_gibibyte_holds_ten_thousand_polls() {
        let shares = |mib: usize| divide(mib << 20, Capacity::default(), CONNECTION_BYTES);
        let connections = [64, 256, 512, 1024].map(|mib| shares(mib).capacity.connections);
        assert_eq!(connections, [970, 4_992, 11_093, 12_000]);
        let Shares { store_bytes, capacity } = shares(512);
        assert_eq!((store_bytes >> 20, capacity.work_bytes >> 20), (160, 320));
    }
}
