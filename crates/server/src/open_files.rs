//! Keeping connections from using up the files that the store needs.

use anyhow::{Context, Result, ensure};
use laterq_engine::Capacity;
use laterq_http::SPARE_CONNECTIONS;

const STORE_FILES: usize = 512;
/// The runtime's own, and calls to webhooks.
const OTHER_FILES: usize = 128;
const RESERVED_FILES: usize = STORE_FILES + OTHER_FILES + SPARE_CONNECTIONS;
const WANTED_FILES: u64 = 1 << 20;

/// Raises the process's limit on open files, and lowers `capacity` to what that allows on each
/// of its `ports`.
pub(crate) fn make_room(capacity: Capacity, ports: usize) -> Result<Capacity> {
    let limit = rlimit::increase_nofile_limit(WANTED_FILES);
    let limit = limit.context("cannot raise the limit on open files")?;
    let fitted = fit(capacity, limit.try_into().unwrap_or(usize::MAX), ports)?;
    if fitted.connections < capacity.connections {
        tracing::warn!(
            open_files = limit,
            max_connections = fitted.connections,
            "the limit on open files lowers max_connections; raise it (ulimit -n, LimitNOFILE)"
        );
    }
    Ok(fitted)
}

fn fit(capacity: Capacity, open_files: usize, ports: usize) -> Result<Capacity> {
    ensure!(
        open_files > RESERVED_FILES,
        "the limit on open files is {open_files}; raise it to 1024 or more (ulimit -n, LimitNOFILE)"
    );
    let connections = capacity.connections.min((open_files - RESERVED_FILES).div_ceil(ports));
    // Polls that held every connection would keep out the publishes that they wait for.
    let waiting_polls = capacity.waiting_polls.min(connections - connections / 12);
    Ok(Capacity { connections, waiting_polls, ..capacity })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_leave_the_store_its_files() {
        let wanted = Capacity::default();
        assert_eq!(fit(wanted, 12_768, 1).unwrap(), wanted);
        assert_eq!(fit(wanted, 12_768, 2).unwrap().connections, 6_000);
        let fitted = fit(wanted, 1024, 1).unwrap();
        assert_eq!((fitted.connections, fitted.waiting_polls), (256, 235));
        assert!(fit(wanted, 768, 1).unwrap_err().to_string().contains("ulimit -n"));
    }
}
