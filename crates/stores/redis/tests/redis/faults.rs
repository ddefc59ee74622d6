//! The history checker on three real nodes.

use std::thread::sleep;
use std::time::Duration;

use laterq_faults::Fleet;
use laterq_services::Proxy;
use laterq_services::redis::{Cluster, Sentinels, Server};

#[test]
#[ignore = "needs Redis and the laterq binary"]
fn promises_hold_through_node_kills_a_restart_of_redis_and_a_partition() {
    let mut server = Server::start("").unwrap();
    let proxies = [(); 3].map(|()| Proxy::start(server.port()).unwrap());
    let url = |proxy: &Proxy| format!("redis://127.0.0.1:{}", proxy.port());
    let mut fleet = Fleet::start(&proxies.each_ref().map(url));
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
    let mut fleet = Fleet::start(&[&url; 3]);

    // The first shard, the last, and the catalog, which ends up on the primary that fails.
    let catalog = laterq_redis_link::slot("{catalog}");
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
