//! The history checker on three real nodes.

use std::thread::sleep;
use std::time::Duration;

use futures_util::future::join_all;
use laterq_client::{Client, Message};
use laterq_faults::{Fleet, Traffic};
use laterq_services::Proxy;
use laterq_services::redis::{Cluster, Sentinels, Server};
use tokio::runtime::Runtime;

use crate::support::{client, eventually};

#[test]
#[ignore = "needs Redis and the laterq binary"]
fn promises_hold_through_node_kills_a_restart_of_redis_and_a_partition() {
    let mut server = Server::start("").unwrap();
    let proxies = [(); 3].map(|()| Proxy::start(server.port()).unwrap());
    let url = |proxy: &Proxy| format!("redis://127.0.0.1:{}", proxy.port());
    let mut fleet = Fleet::with(Traffic::Tenants, &proxies.each_ref().map(url));
    fleet.kill_and_pause_each_node();

    // Every write is synced, so not even a lease is lost.
    server.restart().unwrap();
    fleet.until_all_serve();

    proxies[0].black_hole();
    proxies[1].cut();
    fleet.until_serving(&[2]);
    // What the first node has sent is now too old for its reading of the clock to count.
    sleep(Duration::from_secs(1));
    proxies.iter().for_each(Proxy::heal);
    fleet.check();
}

#[test]
#[ignore = "needs Redis and the laterq binary"]
fn promises_hold_through_settings_that_change_and_a_replica_that_is_away() {
    let mut primary = Server::start("").unwrap();
    let mut replica = primary.replica("").unwrap();
    let url = format!("{}?wait_replicas=1&timeout=2s", primary.url());
    let mut fleet = Fleet::start(&[&url; 3]);
    let (runtime, clients) = (Runtime::new().unwrap(), [0, 1, 2].map(|at| client(fleet.node(at))));
    let until_publishes =
        |cause| runtime.block_on(join_all(clients.iter().map(|it| answers(it, cause))));

    for (server, setting, weak, sound) in [
        (&primary, "maxmemory-policy", "allkeys-lru", "noeviction"),
        (&primary, "appendfsync", "no", "always"),
        (&replica, "appendfsync", "everysec", "always"),
    ] {
        server.command(&format!("CONFIG SET {setting} {weak}")).unwrap();
        until_publishes(Some(setting));
        server.command(&format!("CONFIG SET {setting} {sound}")).unwrap();
        until_publishes(None);
    }

    replica.pause();
    until_publishes(Some("replicas"));
    replica.kill();
    until_publishes(Some("has 0 of the 1 replicas"));
    primary.restart().unwrap();
    replica.restart().unwrap();
    until_publishes(None);
    for index in 0..clients.len() {
        assert!(!fleet.node(index).log().contains("has lost confirmed data"));
    }
    fleet.check();
}

#[test]
#[ignore = "needs Redis and the laterq binary"]
fn promises_hold_through_a_sentinel_failover() {
    let mut servers = Sentinels::start().unwrap();
    let url = format!("{}?wait_replicas=1", servers.url());
    let mut fleet = Fleet::start(&[&url; 3]);
    servers.sentinels[0].kill();
    fleet.losing_leases(|_| {
        servers.primary.kill();
        servers.replica.wait_for("ROLE", "master").unwrap();
        // Sentinel would take its time to make the old primary the replica that changes wait for.
        let successor = format!("REPLICAOF 127.0.0.1 {}", servers.replica.port());
        servers.sentinels[1]
            .wait_for("SENTINEL get-master-addr-by-name main", &servers.replica.port().to_string())
            .unwrap();
        servers.primary.restart().unwrap();
        servers.primary.command(&successor).unwrap();
        servers.replica.wait_for("INFO replication", "state=online").unwrap();
    });
    fleet.check();
}

#[test]
#[ignore = "needs Redis and the laterq binary"]
fn promises_hold_through_slot_migrations_and_a_cluster_failover() {
    let mut cluster = Cluster::start(3, "cluster-node-timeout 3000").unwrap();
    let url = format!("{}?wait_replicas=1", cluster.url());
    let mut fleet = Fleet::with(Traffic::Tenants, &[&url; 3]);

    // The first shard, the last, and the catalog, which ends up on the primary that fails.
    let catalog = laterq_redis_conn::slot("{catalog}");
    let catalog_at = usize::from(catalog) / 5_462;
    let failing = (catalog_at + 1) % 3;
    for (slot, from, to) in [(1_365, 0, 1), (15_018, 2, 0), (catalog, catalog_at, failing)] {
        cluster.migrate(slot, from, to).unwrap();
        fleet.until_all_serve();
    }

    fleet.losing_leases(|_| {
        cluster.servers[failing].kill();
        cluster.servers[failing + 3].wait_for("ROLE", "master").unwrap();
        cluster.servers[failing].restart().unwrap();
        cluster.servers[failing + 3].wait_for("INFO replication", "state=online").unwrap();
    });
    fleet.check();
}

/// Waits until a node refuses a publish with this `cause`, or without one confirms it.
async fn answers(client: &Client, cause: Option<&str>) {
    let topic = client.topic("unchecked");
    let is_so = async || match (topic.send(Message::text("").delay("1d")).await, cause) {
        (Err(refusal), Some(cause)) => refusal.to_string().contains(cause).then_some(()),
        (Ok(_), None) => Some(()),
        _ => None,
    };
    eventually(cause.unwrap_or("publishes work"), is_so).await;
}
