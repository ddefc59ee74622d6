//! The history checker on three real nodes.

use laterq_faults::Fleet;
use laterq_services::{Postgres, Proxy};

#[test]
#[ignore = "needs PostgreSQL and the laterq binary"]
fn promises_hold_while_nodes_are_killed_and_paused() {
    let server = Postgres::start(&[]).unwrap();
    let mut fleet = Fleet::start(&[server.url(), server.url(), server.url()]);
    fleet.kill_and_pause_each_node();
    fleet.check();
}

#[test]
#[ignore = "needs PostgreSQL and the laterq binary"]
fn promises_hold_through_kills_of_the_server() {
    let mut server = Postgres::start(&[]).unwrap();
    let mut fleet = Fleet::start(&[server.url(), server.url(), server.url()]);
    for _ in 0..2 {
        fleet.losing_leases(|_| server.restart().unwrap());
    }
    fleet.check();
}

#[test]
#[ignore = "needs PostgreSQL and the laterq binary"]
fn promises_hold_through_network_partitions() {
    let server = Postgres::start(&[]).unwrap();
    let proxies = [(); 3].map(|()| Proxy::start(server.port()).unwrap());
    let mut fleet = Fleet::start(&proxies.each_ref().map(|it| server.url_through(it.port())));
    proxies[0].black_hole();
    proxies[1].cut();
    // The node that is left must serve for as long as the silent one takes to notice.
    while !fleet.node(0).log().contains("the store is away") {
        fleet.until_serving(&[2]);
    }
    proxies.iter().for_each(Proxy::heal);
    fleet.check();
}
