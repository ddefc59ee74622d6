use anyhow::Result;

use super::{Server, hosts};
use crate::free_port;

const SLOT_RANGES: [&str; 3] = ["0 5460", "5461 10922", "10923 16383"];

/// Three primaries, which share the slots evenly.
pub struct Cluster {
    /// The primaries in the order of their slots, then the replicas in the order of their primaries.
    pub servers: Vec<Server>,
}

impl Cluster {
    /// The first `replicas` primaries get a replica each.
    pub fn start(replicas: usize, settings: &str) -> Result<Self> {
        let mut servers: Vec<Server> = Vec::new();
        for index in 0..SLOT_RANGES.len() + replicas {
            let bus_port = free_port();
            let server = Server::start(&format!(
                "cluster-enabled yes\ncluster-port {bus_port}\n{settings}"
            ))?;
            server.command(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1))?;
            if let Some(range) = SLOT_RANGES.get(index) {
                server.command(&format!("CLUSTER ADDSLOTSRANGE {range}"))?;
            }
            for earlier in &servers {
                earlier.command(&format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", server.port))?;
            }
            servers.push(server);
        }
        for (primary, replica) in servers.iter().zip(&servers[SLOT_RANGES.len()..]) {
            let id = primary.command("CLUSTER MYID")?;
            replica.wait_for(&format!("CLUSTER REPLICATE {id}"), "OK")?;
            replica.wait_for("INFO replication", "master_link_status:up")?;
            // Only voters that know of the replica can promote it.
            for voter in &servers[..SLOT_RANGES.len()] {
                voter.wait_for(&format!("CLUSTER REPLICAS {id}"), "slave")?;
            }
        }
        for server in &servers {
            server.wait_for("CLUSTER INFO", "cluster_state:ok")?;
        }
        Ok(Self { servers })
    }

    pub fn url(&self) -> String {
        format!("redis+cluster://{}", hosts(&self.servers))
    }

    /// Moves a slot key by key between two of the `servers`, as `redis-cli --cluster` does.
    pub fn migrate(&self, slot: u16, from: usize, to: usize) -> Result<()> {
        let (source, target) = (&self.servers[from], &self.servers[to]);
        let (source_id, target_id) =
            (source.command("CLUSTER MYID")?, target.command("CLUSTER MYID")?);
        target.command(&format!("CLUSTER SETSLOT {slot} IMPORTING {source_id}"))?;
        source.command(&format!("CLUSTER SETSLOT {slot} MIGRATING {target_id}"))?;
        loop {
            let keys = source.command(&format!("CLUSTER GETKEYSINSLOT {slot} 10"))?;
            if keys.is_empty() {
                break;
            }
            let (port, keys) = (target.port, keys.replace('\n', " "));
            // Two spaces give the empty word that stands for a single key.
            source.command(&format!("MIGRATE 127.0.0.1 {port}  0 60000 KEYS {keys}"))?;
        }
        for server in [target, source] {
            server.command(&format!("CLUSTER SETSLOT {slot} NODE {target_id}"))?;
        }
        Ok(())
    }
}
