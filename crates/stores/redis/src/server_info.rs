//! What one Redis server says of itself.

use std::collections::HashMap;

use laterq_core::{Durability, Result};
use laterq_redis_conn::{Link, Node};
use redis::InfoDict;

use crate::config::Waits;
use crate::errors::to_error;

/// A level, and why it is no higher.
pub type Level = (Durability, String);

pub struct Server {
    pub node: Node,
    info: InfoDict,
    /// Empty where `CONFIG` is not allowed.
    settings: HashMap<String, String>,
}

impl Server {
    pub async fn ask(link: &Link, node: &Node) -> Result<Self> {
        let (info, mut get) = (redis::cmd("INFO"), redis::cmd("CONFIG"));
        get.arg(&["GET", "appendfsync", "no-appendfsync-on-rewrite"]);
        let (info, settings) = tokio::join!(link.query_at(node, &info), link.query_at(node, &get));
        let settings = match settings {
            Err(refusal) if refusal.code().is_some() => HashMap::new(),
            settings => settings.map_err(to_error)?,
        };
        Ok(Self { node: node.clone(), info: info.map_err(to_error)?, settings })
    }

    /// Why the store cannot work on it at all.
    pub fn unfitness(&self, waits: Waits) -> Option<String> {
        let version = self.text("redis_version");
        let mut numbers = version.split('.').map(|number| number.parse::<u32>().ok());
        let need = match (numbers.next()??, numbers.next()??) {
            (..7, _) => "laterq needs Redis 7 or Valkey",
            (7, ..2) if waits.sync => "wait_sync needs Redis 7.2 or Valkey",
            _ => return None,
        };
        Some(format!("Redis at {} is version {version}; {need}", self.node))
    }

    /// Why it can serve no call at present.
    pub fn outage(&self) -> Option<String> {
        // While it loads, Redis shows `appendonly` as off, and runs no script.
        let cause = if self.number("loading") > 0 {
            "is loading its data"
        } else if self.text("role") == "slave" {
            "is a read-only replica"
        } else if self.text("aof_last_write_status") == "err" {
            "cannot write its append-only file"
        } else {
            return None;
        };
        Some(format!("Redis at {} {cause}", self.node))
    }

    /// The `volatile` policies evict only keys with an expiry, and none of the store's has one.
    pub fn eviction(&self) -> Option<String> {
        let policy = self.text("maxmemory_policy");
        (policy != "noeviction" && !policy.starts_with("volatile-")).then(|| {
            format!(
                "Redis at {} has maxmemory-policy {policy:?}, under which it drops messages when \
                 memory is full; set it to noeviction",
                self.node
            )
        })
    }

    /// Why this primary can confirm no change after these waits.
    pub fn shortfall(&self, waits: Waits) -> Option<String> {
        let (online, wanted) = (self.replicas().len(), waits.replicas);
        let cause = if online < wanted {
            format!("has {online} of the {wanted} replicas that wait_replicas asks for")
        } else if waits.sync && (!self.appends() || self.setting("appendfsync") == Some("no")) {
            "never syncs, which wait_sync waits for; set appendonly yes and appendfsync always"
                .into()
        } else {
            return None;
        };
        Some(format!("Redis at {} {cause}", self.node))
    }

    /// `None` if a crash of it loses nothing that it has confirmed.
    pub fn weakness(&self, role: &str, waits: Waits) -> Option<Level> {
        use Durability::{Buffered, Memory};
        let (level, cause) = match self.setting("appendfsync") {
            _ if !self.appends() => (
                Memory,
                "has appendonly off, so a restart loses all since its last snapshot; set \
                 appendonly yes and appendfsync always"
                    .into(),
            ),
            _ if waits.sync => return None,
            None => (Buffered, format!("does not show its appendfsync; {ASK_FOR_PROOF}")),
            Some("always") if self.setting("no-appendfsync-on-rewrite") == Some("yes") => (
                Buffered,
                "stops syncing while it rewrites its file; set no-appendfsync-on-rewrite no".into(),
            ),
            Some("always") => return None,
            Some(other) => (
                Buffered,
                format!(
                    "has appendfsync {other}, so a crash can lose the latest changes; set \
                     appendfsync always"
                ),
            ),
        };
        Some((level, format!("{role} at {} {cause}", self.node)))
    }

    /// Those that are in step with this primary.
    pub fn replicas(&self) -> Vec<Node> {
        let replica = |index| {
            let line = self.text(&format!("slave{index}"));
            let fields: HashMap<_, _> =
                line.split(',').filter_map(|it| it.split_once('=')).collect();
            let (host, port) = (fields.get("ip")?.to_string(), fields.get("port")?.parse().ok()?);
            (fields.get("state") == Some(&"online")).then_some(Node { host, port })
        };
        (0..self.number("connected_slaves")).filter_map(replica).collect()
    }

    pub fn number(&self, name: &str) -> u64 {
        self.info.get(name).unwrap_or(0)
    }

    pub fn text(&self, name: &str) -> String {
        self.info.get(name).unwrap_or_default()
    }

    fn appends(&self) -> bool {
        self.number("aof_enabled") > 0
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }
}

pub const ASK_FOR_PROOF: &str =
    "add wait_sync=true to the URL, so that each change waits for its sync";
