//! What the primaries and their replicas say of their settings and their memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use laterq_core::{Durability, Error, Measure, Result};
use laterq_redis_conn::{Link, Node};

use crate::config::Waits;
use crate::errors::{damaged, to_error};
use crate::server_info::{ASK_FOR_PROOF, Level, Server};
use crate::servers::Servers;

/// A replica that is slower than this is taken to be as it last was.
const REPLICA_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Survey {
    primaries: Vec<Primary>,
    /// Those that changes wait for. `None` if one has never answered.
    replicas: HashMap<Node, Option<Arc<Server>>>,
    /// Whether a replica that no change waits for can take over by itself.
    can_fail_over_early: bool,
}

impl Survey {
    /// What `last` knows of a server stands while that is away, as long as some primary serves.
    pub async fn take(servers: &Servers, replica_link: &Link, last: &Self) -> Result<Self> {
        servers.check_open()?;
        let nodes = servers.link.primaries().await.map_err(to_error)?;
        let primaries =
            try_join_all(nodes.iter().map(|node| last.ask_primary(servers, node))).await?;
        let serving = primaries.iter().min_by_key(|primary| primary.outage.is_some());
        let serving = serving.ok_or_else(|| damaged("the list of primaries"))?;
        serving.outage.clone().map_or(Ok(()), Err)?;
        let (mut replicas, mut can_fail_over_early) = (HashMap::new(), false);
        if servers.waits.replicas == 0 {
            can_fail_over_early = can_fail_over(&servers.link, &serving.server.node).await;
        } else if !servers.waits.sync {
            let nodes = primaries.iter().flat_map(|primary| primary.server.replicas());
            let answers = join_all(nodes.map(|node| last.ask_replica(replica_link, node))).await;
            replicas.extend(answers.into_iter().flatten());
        }
        Ok(Self { primaries, replicas, can_fail_over_early })
    }

    pub fn is_of_cluster(&self) -> bool {
        self.servers().any(|server| server.number("cluster_enabled") == 1)
    }

    /// Refuses servers on which the store would not work, or could lose messages unasked.
    pub fn check(&self, waits: Waits) -> Result<()> {
        let cause = self.servers().find_map(|server| server.unfitness(waits)).or(self.eviction());
        cause.map_or(Ok(()), |cause| Err(Error::invalid(format!("store: {cause}"))))
    }

    /// Whether a successor of some primary could confirm changes without that primary.
    pub fn has_spare_replicas(&self, waits: Waits) -> bool {
        waits.replicas > 0 && self.servers().any(|server| server.replicas().len() > waits.replicas)
    }

    pub fn eviction(&self) -> Option<String> {
        self.servers().chain(self.replicas.values().flatten()).find_map(|server| server.eviction())
    }

    pub fn danger(&self, waits: Waits) -> Option<String> {
        let mut serving = self.primaries.iter().filter(|primary| primary.outage.is_none());
        self.eviction().or_else(|| serving.find_map(|primary| primary.server.shortfall(waits)))
    }

    /// That of the weakest link.
    pub fn level(&self, waits: Waits) -> Level {
        let primaries = self.servers().filter_map(|server| server.weakness("Redis", waits));
        let replicas = self.replicas.iter().filter_map(|(node, server)| match server {
            Some(server) => server.weakness("the replica", waits),
            None => Some((
                Durability::Buffered,
                format!("the replica at {node} cannot be asked for its settings; {ASK_FOR_PROOF}"),
            )),
        });
        let (level, cause) = match (waits.replicas, self.can_fail_over_early) {
            (0, true) => (
                Durability::Buffered,
                "a failover can lose changes that the replica had not received; add \
                 wait_replicas=1 to the URL",
            ),
            (0, false) => (
                Durability::Synced,
                "changes wait for no replica; give Redis one, and add wait_replicas=1 to the URL",
            ),
            _ => (Durability::Replicated, ""),
        };
        primaries.chain(replicas).fold((level, cause.to_owned()), Level::min)
    }

    pub fn measures(&self) -> Vec<Measure> {
        let used = self.servers().map(|server| server.number("used_memory")).sum::<u64>();
        let free = self.servers().map(|server| {
            let most = Some(server.number("maxmemory")).filter(|most| *most > 0)?;
            Some(most.saturating_sub(server.number("used_memory")))
        });
        let help = "Memory in use on the Redis primaries.";
        let mut measures = vec![Measure::gauge("used_bytes", help, used as f64)];
        let help = "Memory left below maxmemory on the Redis primaries.";
        measures.extend(
            free.sum::<Option<u64>>().map(|free| Measure::gauge("free_bytes", help, free as f64)),
        );
        measures
    }

    fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.primaries.iter().map(|primary| &primary.server)
    }

    async fn ask_primary(&self, servers: &Servers, node: &Node) -> Result<Primary> {
        let last = self.primaries.iter().find(|primary| primary.server.node == *node);
        let asked =
            Server::ask(&servers.link, node).await.and_then(|server| match server.outage() {
                Some(cause) => Err(Error::unavailable(format!("store: {cause}"))),
                None => Ok(server),
            });
        let (server, last) = match (asked, last) {
            (Err(error), Some(last)) => return Ok(Primary { outage: Some(error), ..last.clone() }),
            (asked, last) => (asked?, last),
        };
        let is_evicting = last.is_some_and(|Primary { server: before, .. }| {
            server.number("evicted_keys") > before.number("evicted_keys")
                && server.eviction().or(before.eviction()).is_some()
        });
        if is_evicting && last.is_some_and(|last| !last.is_evicting) {
            servers.losses.note(format!(
                "Redis at {node} has evicted keys under a maxmemory-policy that does not spare \
                 laterq's"
            ));
        }
        Ok(Primary { server: Arc::new(server), outage: None, is_evicting })
    }

    /// Leaves out one that is still loading, which confirms nothing and shows `appendonly` as off.
    async fn ask_replica(&self, link: &Link, node: Node) -> Option<(Node, Option<Arc<Server>>)> {
        let last = self.replicas.get(&node);
        let patience = last.map_or(link.address().timeout(), |_| REPLICA_PATIENCE);
        match tokio::time::timeout(patience, Server::ask(link, &node)).await {
            Ok(Ok(server)) if server.text("master_link_status") != "up" => None,
            Ok(Ok(server)) => Some((node, Some(Arc::new(server)))),
            _ => Some((node, last.cloned().flatten())),
        }
    }
}

#[derive(Clone)]
struct Primary {
    server: Arc<Server>,
    outage: Option<Error>,
    /// Whether it has evicted keys since the survey before. One run of evictions is one loss.
    is_evicting: bool,
}

/// A replica that is away counts too: it may be back just in time to be promoted.
async fn can_fail_over(link: &Link, node: &Node) -> bool {
    if !link.address().is_cluster() {
        return link.address().has_sentinels();
    }
    let nodes = link.query_at::<String>(node, redis::cmd("CLUSTER").arg("NODES")).await;
    let is_replica = |line: &str| line.split(' ').nth(2).is_some_and(|it| it.contains("slave"));
    nodes.map_or(true, |nodes| nodes.lines().any(is_replica))
}
