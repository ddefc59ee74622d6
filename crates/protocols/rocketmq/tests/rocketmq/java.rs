//! Which scenarios run with which Java client, and on which store.

use serde_json::json;

use crate::driver::{Jvm, Version};
use crate::node::{ADMIN, Node, shared_store};
use crate::{compare, consuming, faults, groups, leases, producing, side_by_side};

#[test]
#[ignore = "needs a JVM and the binary"]
fn both_java_clients_run_on_the_embedded_store() {
    let (four, five) = (&Jvm::start(Version::Four), &Jvm::start(Version::Five));
    side_by_side!(
        everything(four),
        everything(five),
        // These two wait out 30 s of real time.
        faults::a_slow_listener_keeps_its_lease(four),
        leases::a_silent_consumer_loses_its_leases(),
    );
}

#[test]
#[ignore = "needs a JVM, the binary, Redis and PostgreSQL"]
fn two_nodes_serve_one_remote_store() {
    let jvm = &Jvm::start(Version::Five);
    side_by_side!(
        on_store(jvm, "REDIS_URL", "prefix"),
        on_store(jvm, "REDIS_CLUSTER_URL", "prefix"),
        on_store(jvm, "POSTGRES_URL", "schema"),
    );
}

#[test]
#[ignore = "needs a JVM, the binary, Redis and PostgreSQL"]
fn applications_see_what_they_see_on_rocketmq() {
    let embedded = Node::start("");
    let redis = two_nodes("REDIS_CLUSTER_URL", "prefix");
    let postgres = two_nodes("POSTGRES_URL", "schema");
    compare::run(&[
        ("embedded", &embedded.address, &embedded.address),
        ("redis", &redis[0].address, &redis[1].address),
        ("postgres", &postgres[0].address, &postgres[1].address),
    ]);
}

fn everything(jvm: &Jvm) {
    let node = &Node::with_tokens("");
    let client = &jvm.client(node, json!({"secret": ADMIN}));
    side_by_side!(
        producing::every_kind_of_send_arrives(node, client),
        producing::compressed_bodies_are_stored_unpacked(node, client),
        producing::a_message_keeps_its_fields_through_both_doors(node, client),
        producing::delays_become_due_times(node, client),
        producing::every_send_of_one_message_is_stored(node, client),
        producing::a_message_that_is_sent_on_waits_as_on_rocketmq(jvm),
        producing::what_is_not_served_says_so(client),
        producing::a_transaction_is_published_once_it_commits(node, client),
        producing::tokens_decide_who_may_do_what(node, jvm),
        producing::tls_is_served_beside_plain_connections(jvm),
        consuming::a_late_consumer_gets_its_tags(node, client),
        consuming::consumers_join_and_leave_without_repeats(node, client),
        consuming::orderly_consumers_keep_the_order(node, client, client, 5),
        consuming::orderly_consumers_keep_the_order(node, client, client, 0),
        consuming::an_orderly_message_out_of_retries_is_dead(node, client),
        consuming::each_broadcasting_consumer_gets_all_and_leaves_nothing_behind(node, client),
        consuming::a_lite_pull_consumer_commits(node, client),
        consuming::a_new_group_starts_where_rocketmq_would(jvm),
        consuming::failures_climb_the_ladder_and_die(jvm),
        faults::level_3_takes_ten_seconds_across_a_kill(jvm),
    );
}

pub fn two_nodes(variable: &str, option: &str) -> [Node; 2] {
    let config = shared_store(variable, option);
    [(); 2].map(|()| Node::start(&config))
}

fn on_store(jvm: &Jvm, variable: &str, option: &str) {
    let [one, other] = &two_nodes(variable, option);
    let (here, there) = (&jvm.client(one, json!({})), &jvm.client(other, json!({})));
    side_by_side!(
        producing::every_kind_of_send_arrives(other, here),
        producing::a_message_keeps_its_fields_through_both_doors(other, here),
        consuming::a_late_consumer_gets_its_tags(other, here),
        consuming::orderly_consumers_keep_the_order(one, here, there, 5),
        consuming::an_orderly_message_out_of_retries_is_dead(other, here),
        groups::consumers_with_different_tags_get_their_own(one, other),
        groups::order_holds_through_a_put_and_a_patch(one, other),
    );
}
