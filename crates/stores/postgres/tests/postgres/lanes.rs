//! Lanes across nodes, and the work that they take.

use futures_util::future::join_all;
use laterq_core::*;
use laterq_testkit::all_pages;

use crate::app::App;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_tenants_limits_hold_across_nodes() {
    let plain = GroupSettings { lease_ms: HOUR, ..GroupSettings::default() };
    for (settings, each) in [
        (GroupSettings { tenant_concurrency: Some(3), ..plain.clone() }, 3),
        (GroupSettings { tenant_rate: Some(0.0001), ..plain }, 1),
    ] {
        let schema = Schema::new();
        let url = schema.url().await;
        let nodes = join_all([(); 3].map(|()| Node::open(&url))).await;
        nodes[0].store.put_group(TOPIC, "workers", settings).await.unwrap();
        publish(&nodes[0], 100, 4).await;
        let receives = nodes.iter().cycle().take(24);
        let receives = receives.map(|node| node.store.receive(TOPIC, "workers", Receive::up_to(2)));
        let received = join_all(receives).await.into_iter().flat_map(|it| it.unwrap().deliveries);
        let mut tenants = Vec::from_iter(received.map(|it| it.message.content.tenant.unwrap()));
        tenants.sort();
        assert_eq!(tenants, ["0", "1", "2", "3"].map(|name| [name].repeat(each)).concat());
    }
}

/// Work shows as index entries read, which unlike time do not depend on the machine.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_receive_reads_neither_waiting_tenants_nor_those_at_a_limit() {
    const TENANTS: usize = 3_000;
    const ROUNDS: i64 = 50;
    let (app, node) = App::start().await;
    let settings =
        GroupSettings { tenant_concurrency: Some(1), lease_ms: HOUR, ..GroupSettings::default() };
    node.store.put_group(TOPIC, "workers", settings).await.unwrap();
    publish(&node, 2 * TENANTS, TENANTS).await;
    let half = node.store.receive(TOPIC, "workers", Receive::up_to(TENANTS / 2)).await.unwrap();
    assert_eq!(half.deliveries.len(), TENANTS / 2);
    node.keep_up().await;
    app.run("ANALYZE tenants, deliveries").await;

    // A session sees its own counts, so it makes the calls of a receive itself.
    let choose = |rounds| {
        format!(
            "DO $$ DECLARE
                rules groups := find_group(find_topic('orders'), 'workers');
                b batch;
                lease deliveries;
            BEGIN
                PERFORM pin_plans();
                b.g := read_cursor(rules.id);
                lease.at := never() - 1;
                FOR n IN 1 .. {rounds} LOOP
                    b := take_queued(rules, ROW(b.g, lease, 1, 9999, NULL), now_us() / 1000);
                    ASSERT b.room = 0;
                END LOOP;
                PERFORM save_cursor(b.g);
            END $$"
        )
    };
    let reads = "SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid))::bigint FROM pg_index
        WHERE indrelid IN ('tenants'::regclass, 'deliveries'::regclass)";
    app.run(&format!("BEGIN; {}", choose(1))).await;
    let before: i64 = app.ask(reads).await;
    app.run(&choose(ROUNDS)).await;
    let per_round = (app.ask::<i64>(reads).await - before) / ROUNDS;
    app.run("ROLLBACK").await;
    assert!((1..20).contains(&per_round), "{per_round}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_rows_of_idle_tenants_and_of_a_deleted_group_are_removed() {
    let (app, node) = App::start().await;
    let tenants = async || app.ask::<i64>("SELECT count(*) FROM tenants").await;
    publish(&node, 30, 30).await;
    assert_eq!((node.drain().await.len(), tenants().await), (30, 30));
    publish(&node, 5, 5).await;
    node.receive().await;
    node.advance(HOUR).await;
    node.keep_up().await;
    assert_eq!(tenants().await, 5);
    node.store.delete_group(TOPIC, "workers").await.unwrap();
    assert_eq!(tenants().await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tenants_may_be_longer_than_an_index_entry() {
    let (_app, node) = App::start().await;
    let mut rng = fastrand::Rng::with_seed(1);
    let long = String::from_iter((0..16_000).map(|_| rng.alphanumeric()));
    let drafts = ["a", "a", "b"].map(|end| {
        let mut draft = node.draft(end, 0);
        draft.content.tenant = Some(long.clone() + end);
        draft
    });
    node.store.publish(TOPIC, drafts.into(), true).await.unwrap();
    assert_eq!(node.drain_texts().await, ["a", "b", "a"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_tenants_expired_backlog_holds_up_no_other_tenant() {
    let (_app, node) = App::start().await;
    let mut stale = node.draft("stale", -DAY_MS);
    (stale.content.tenant, stale.expires_after_ms) = (Some("stale".into()), Some(HOUR));
    node.store.publish(TOPIC, vec![stale; 1_500], true).await.unwrap();
    publish(&node, 3, 1).await;
    for max in [1, 2] {
        let request = Receive { create: true, lease_ms: Some(HOUR), ..Receive::up_to(max) };
        let received = node.store.receive(TOPIC, "workers", request).await.unwrap();
        assert_eq!(received.deliveries.len(), max);
    }
    assert_eq!(node.receive().await.deliveries.len(), 0);
    let counts = node.store.group(TOPIC, "workers").await.unwrap().counts;
    assert_eq!((counts.ready, counts.dead), (0, 1_500));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_seek_back_keeps_what_has_waited_in_a_lane_for_longer_than_the_retention() {
    let (app, node) = App::start().await;
    publish(&node, 4, 2).await;
    let request = Receive { create: true, lease_ms: Some(HOUR), ..Receive::up_to(1) };
    let first = node.store.receive(TOPIC, "workers", request).await.unwrap().deliveries.remove(0);
    node.store.settle(TOPIC, "workers", vec![first.receipt], &Settlement::Ack).await.unwrap();
    let left_after_the_retention = async || {
        for _ in 0..2 {
            node.advance(25 * HOUR).await;
            node.keep_up().await;
        }
        app.ask::<i64>("SELECT count(*) FROM messages").await
    };
    assert_eq!(left_after_the_retention().await, 3);
    let sought = node.store.steer_group(TOPIC, "workers", Steer::Seek(Start::Earliest)).await;
    assert_eq!(sought.unwrap().counts.ready, 3);
    assert_eq!(left_after_the_retention().await, 3);
    assert_eq!(node.drain().await.len(), 3);
    assert_eq!(left_after_the_retention().await, 0);
    assert_eq!(node.store.group(TOPIC, "workers").await.unwrap().counts, GroupCounts::default());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_tenant_counts_a_dead_letter_as_ready_after_a_seek() {
    let (_app, node) = App::start().await;
    let store = &node.store;
    publish(&node, 2, 2).await;
    let receipt = node.receive().await.deliveries.remove(0).receipt;
    let reject = Settlement::Nack { error: None, delay_ms: None, dead: true };
    store.settle(TOPIC, "workers", vec![receipt], &reject).await.unwrap();
    store.steer_group(TOPIC, "workers", Steer::Seek(Start::Earliest)).await.unwrap();
    let tenants = all_pages(1, async |page| store.tenants(TOPIC, "workers", page).await).await;
    assert_eq!(tenants, Ok(vec![TenantCounts { tenant: Some("1".into()), ready: 1, leased: 0 }]));
}

async fn publish(node: &Node, messages: usize, tenants: usize) {
    let drafts = (0..messages).map(|n| {
        let mut draft = node.draft("", 0);
        draft.content.tenant = Some((n % tenants).to_string());
        draft
    });
    node.store.publish(TOPIC, drafts.collect(), true).await.unwrap();
}
