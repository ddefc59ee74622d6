//! The history checker on three real nodes.

use laterq_faults::{Fleet, Traffic};
use laterq_services::{Postgres, Proxy};

use crate::support::{end_sessions, set_for_database, url_of_either};

#[test]
#[ignore = "needs PostgreSQL and the laterq binary"]
fn promises_hold_while_nodes_are_killed_and_paused() {
    let server = Postgres::start(&[]).unwrap();
    let mut fleet = Fleet::with(Traffic::Tenants, &[server.url(), server.url(), server.url()]);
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
    check_without_alarm(fleet);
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

#[test]
#[ignore = "needs PostgreSQL and the laterq binary"]
fn promises_hold_through_a_failover_to_a_synchronous_standby() {
    let (mut primary, standby) = Postgres::with_synchronous_standby().unwrap();
    let mut fleet = Fleet::with(Traffic::Tenants, &[&url_of_either(&primary, &standby); 3]);
    fleet.losing_leases(|_| {
        primary.kill();
        standby.promote().unwrap();
    });
    check_without_alarm(fleet);
}

#[test]
#[ignore = "needs PostgreSQL and the laterq binary"]
fn promises_hold_while_the_standby_is_away_and_when_it_then_takes_over() {
    let (mut primary, mut standby) = Postgres::with_synchronous_standby().unwrap();
    let mut fleet = Fleet::start(&[&url_of_either(&primary, &standby); 3]);
    // Commits stop waiting for the standby before their callers give up.
    primary.set("statement_timeout = '400ms'").unwrap();
    let send_away = |fleet: &Fleet, standby: &mut Postgres| {
        let outages = || fleet.times_logged("the store is away");
        let before = outages();
        standby.kill();
        fleet.until("each node has noticed", || outages() >= before + 3);
    };
    send_away(&fleet, &mut standby);
    standby.restart().unwrap();
    fleet.until_all_serve();
    fleet.losing_leases(|fleet| {
        send_away(fleet, &mut standby);
        primary.kill();
        standby.restart().unwrap();
        standby.promote().unwrap();
    });
    check_without_alarm(fleet);
}

#[test]
#[ignore = "needs PostgreSQL and the laterq binary"]
fn promises_hold_while_settings_change_under_the_nodes() {
    let mut server = Postgres::start(&[]).unwrap();
    let url = server.url();
    let mut fleet = Fleet::start(&[&url; 3]);
    for setting in [
        "default_transaction_isolation = 'repeatable read'",
        "default_transaction_isolation = 'serializable'",
        "synchronous_commit = off",
    ] {
        set_for_database(&url, setting);
        end_sessions(&url);
        fleet.until_all_serve();
    }
    fleet.until("publishes are refused", || fleet.times_logged("new messages are refused") >= 3);
    fleet.losing_leases(|_| server.restart().unwrap());
    set_for_database(&url, "synchronous_commit = on");
    fleet.until("publishes are taken", || fleet.times_logged("are accepted again") >= 3);
    check_without_alarm(fleet);
}

fn check_without_alarm(fleet: Fleet) {
    fleet.until_all_serve();
    let alarms = fleet.times_logged("lost confirmed data");
    fleet.check();
    assert_eq!(alarms, 0);
}
