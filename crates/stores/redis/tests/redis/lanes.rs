//! Tenants and priorities across shards and nodes, and what they cost Redis.

use std::ops::Range;

use futures_util::future::join_all;
use laterq_core::*;
use laterq_redis::RedisStore;
use laterq_services::redis::Server;

use crate::support::*;

/// Publishes one message for each number, whose key that is.
async fn publish_for(store: &RedisStore, numbers: Range<usize>, tenant: impl Fn(usize) -> usize) {
    let drafts = numbers.map(|number| {
        let name = tenant(number).to_string();
        let mut message = draft(store, &name, Some(&number.to_string()), 0);
        message.content.tenant = Some(name);
        message
    });
    store.publish(TOPIC, drafts.collect(), true).await.unwrap();
}

async fn receive(store: &RedisStore, max: usize) -> Vec<Delivery> {
    store.receive(TOPIC, GROUP, Receive::up_to(max)).await.unwrap().deliveries
}

/// How often `work` has Redis read or write a hash or a sorted set.
async fn commands_of<T>(server: &Server, work: impl Future<Output = T>) -> (u64, T) {
    server.command("CONFIG RESETSTAT").unwrap();
    let result = work.await;
    let names = ["hget", "hmget", "hset", "hdel", "zadd", "zrem", "zrangebylex", "zlexcount"];
    let calls = names.map(|name| server.figure(&format!("cmdstat_{name}")).unwrap_or(0));
    // The heartbeat runs meanwhile, with one `HMGET` for each `HEXISTS`.
    let beats = server.figure("cmdstat_hexists").unwrap_or(0);
    (calls.iter().sum::<u64>().saturating_sub(beats), result)
}

#[tokio::test]
#[ignore = "needs a Redis cluster"]
async fn tenant_limits_count_all_shards_and_nodes() {
    let data = Data::on("REDIS_CLUSTER_URL");
    let nodes = [data.open(false).await, data.open(false).await, data.open(false).await];
    let limited =
        GroupSettings { lease_ms: HOUR_MS, tenant_concurrency: Some(3), ..Default::default() };
    nodes[0].put_group(TOPIC, GROUP, limited).await.unwrap();
    publish_for(&nodes[0], 0..60, |number| number % 2).await;
    for round in 0..10 {
        let held = join_all(nodes.iter().chain(&nodes).map(receive_all)).await.concat();
        let mut tenants = texts(&held);
        tenants.sort_unstable();
        assert_eq!(tenants.concat(), "000111", "round {round}");
        settle_all(&nodes[round % 3], &held, &Settlement::Ack).await;
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn among_many_shards_no_backlog_holds_up_a_priority_or_a_tenant() {
    let data = Data::with_shards("REDIS_URL", 40);
    let (producer, consumer) = (data.open(false).await, data.open(false).await);
    consumer.put_group(TOPIC, GROUP, GroupSettings::default()).await.unwrap();
    publish_numbered(&producer, 400, 0).await;
    for key in ["a", "b", "c"] {
        let mut urgent = draft(&producer, "urgent", Some(key), 0);
        urgent.content.priority = 1;
        producer.publish(TOPIC, vec![urgent], false).await.unwrap();
        assert_eq!(texts(&receive(&consumer, 1).await), ["urgent"]);
    }
    for tenant in 1_000..1_003 {
        publish_for(&producer, tenant..tenant + 1, |_| tenant).await;
        assert!(texts(&receive(&consumer, 2).await).contains(&&*tenant.to_string()));
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_receive_reads_no_more_for_many_tenants_nor_for_those_at_a_limit() {
    const TENANTS: usize = 3_000;
    let server = Server::start("").unwrap();
    for shards in [1, 3] {
        let store = open_on(&server, &format!("&prefix=on-{shards}&shards={shards}")).await;
        let limited =
            GroupSettings { lease_ms: HOUR_MS, tenant_concurrency: Some(1), ..Default::default() };
        store.put_group(TOPIC, GROUP, limited).await.unwrap();
        publish_for(&store, 0..2 * TENANTS, |number| number % TENANTS).await;
        let mut held = receive(&store, 1).await;
        finish_upkeep(&store).await;
        let (among_many, ten) = commands_of(&server, receive(&store, 10)).await;
        assert_eq!(ten.len(), 10);
        assert!(among_many < 200, "{among_many} commands on {shards}");

        held.extend(ten.into_iter().chain(receive_all(&store).await));
        assert_eq!(held.len(), TENANTS);
        settle_all(&store, &held[TENANTS / 2..][..1], &Settlement::Ack).await;
        let (among_limited, freed) = commands_of(&server, receive(&store, 10)).await;
        assert_eq!(texts(&freed), texts(&held[TENANTS / 2..][..1]));
        assert!(among_limited < 200, "{among_limited} commands on {shards}");
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_plain_message_costs_no_command_of_its_own() {
    let server = Server::start("").unwrap();
    let store = open_on(&server, "").await;
    store
        .put_group(TOPIC, GROUP, GroupSettings { lease_ms: HOUR_MS, ..Default::default() })
        .await
        .unwrap();
    let (commands, id) = commands_of(&server, async {
        publish_numbered(&store, 1_000, 0).await;
        let deliveries = receive(&store, 1_000).await;
        settle_all(&store, &deliveries, &Settlement::Ack).await;
        deliveries[999].message.id.clone()
    })
    .await;
    assert!(commands < 200, "{commands} commands");
    let traced = store.message(TOPIC, &id).await.unwrap();
    assert_eq!((traced.groups[0].outcome, traced.events.len()), (Some(Outcome::Acked), 1));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_filter_keeps_in_redis_what_does_not_match() {
    let server = Server::start("").unwrap();
    let store = open_on(&server, "").await;
    let bulky = draft(&store, &"x".repeat(4_000), Some("other"), DAY_MS);
    store.publish(TOPIC, vec![bulky; 500], true).await.unwrap();
    publish_for(&store, 7..8, |_| 7).await;
    let by_tenant = MessageFilter { tenant: Some("7".into()), ..Default::default() };
    for filter in [by_tenant, MessageFilter { key_prefix: Some("7".into()), ..Default::default() }]
    {
        server.command("CONFIG RESETSTAT").unwrap();
        let page = store.messages(TOPIC, &filter, &PageRequest::first(1_000)).await.unwrap();
        assert_eq!((page.items.len(), page.next), (1, None));
        assert!(server.figure("total_net_output_bytes").unwrap() < 500_000);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_space_of_lanes_limits_and_histories_comes_back() {
    let data = Data::with_shards("REDIS_URL", 2);
    let store = data.open(true).await;
    let (tenant_concurrency, tenant_rate) = (Some(2), Some(1_000.0));
    let limited =
        GroupSettings { tenant_concurrency, tenant_rate, ordered: true, ..Default::default() };
    for name in [GROUP, "deleted"] {
        store.put_group(TOPIC, name, limited.clone()).await.unwrap();
    }
    let drafts = (0..60).map(|number| {
        let mut message = draft(&store, "", Some(&number.to_string()), 0);
        message.content.tenant = Some((number % 20).to_string());
        message.content.order_key = Some((number % 30).to_string());
        NewMessage { if_exists: IfExists::Keep, dedup_id: Some("D".into()), ..message }
    });
    store.publish(TOPIC, drafts.collect(), false).await.unwrap();
    let nack = Settlement::Nack { error: Some("e".into()), delay_ms: Some(0), dead: false };
    for how in [nack, Settlement::Ack] {
        for name in [GROUP, "deleted"] {
            let received = store.receive(TOPIC, name, Receive::up_to(100)).await.unwrap();
            let receipts = received.deliveries.into_iter().map(|it| it.receipt).collect();
            assert!(store.settle(TOPIC, name, receipts, &how).await.unwrap().done > 0);
        }
        advance(&store, SECOND_MS).await;
    }
    store.delete_group(TOPIC, "deleted").await.unwrap();
    store.steer_group(TOPIC, GROUP, Steer::Seek(Start::Now)).await.unwrap();
    assert_eq!(receive_all(&store).await, []);
    for _ in 0..3 {
        finish_upkeep(&store).await;
        advance(&store, 2 * HOUR_MS).await;
    }
    // On each shard the group; the shard's own figures and that group's rules.
    assert_eq!(data.sizes().await, ["groups 1", "state 2", "groups 1", "state 2"]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_tenants_of_a_replay_leave_out_what_it_will_not_deliver() {
    let data = Data::on("REDIS_URL");
    let store = data.open(false).await;
    for tenant in [None, Some("0".to_owned())] {
        let mut message = draft(&store, "", None, 0);
        message.content.tenant = tenant.clone();
        let published = store.publish(TOPIC, vec![message; 3], true).await.unwrap();
        let reject = Settlement::Nack { error: None, delay_ms: None, dead: true };
        settle_all(&store, &receive_all(&store).await[..2], &reject).await;
        store.steer_group(TOPIC, GROUP, Steer::Seek(Start::Earliest)).await.unwrap();
        let first = DeadSelection::Ids(vec![published[0].id.clone()]);
        assert_eq!(store.resolve_dead(TOPIC, GROUP, &first, DeadAction::Discard).await, Ok(1));

        assert_eq!(store.group(TOPIC, GROUP).await.unwrap().counts.ready, 1);
        let tenants = store.tenants(TOPIC, GROUP, &PageRequest::first(9)).await.unwrap().items;
        assert_eq!(tenants, [TenantCounts { tenant, ready: 1, leased: 0 }]);
        store.delete_topic(TOPIC).await.unwrap();
    }
}
