//! No transaction grows with a backlog. The rows that a call wrote tell how many it took.

use laterq_core::*;
use laterq_services::Postgres;

use crate::support::*;

const GROUP: &str = "workers";
/// More than one step clears.
const CROWD: usize = 5_500;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_seek_that_is_given_up_between_its_steps_holds_whole() {
    let (schema, node) = start().await;
    let (store, holder) = (&node.store, connect(&DATABASE_URL).await);
    let mut leased = lease(&node, CROWD).await;
    let (retrying, last) = (leased.split_off(CROWD - 9), leased.pop().unwrap());
    settle(&node, &retrying, &nack("", false)).await;
    settle(&node, &leased[..1], &nack("", true)).await;
    let table = format!("{}.deliveries", schema.name);
    let lock = format!("BEGIN; SELECT FROM {table} WHERE stage = 'repeat' FOR UPDATE");
    holder.batch_execute(&lock).await.unwrap();
    tokio::select! {
        _ = store.steer_group(TOPIC, GROUP, Steer::Seek(Start::Earliest)) => unreachable!(),
        () = eventually(async || rows(&schema, "finishes") > 0) => {}
    }

    let counts = store.group(TOPIC, GROUP).await.unwrap().counts;
    assert_eq!([counts.leased, counts.retrying, counts.dead], [0, 0, 1]);
    let traced = store.message(TOPIC, &last.message.id).await.unwrap();
    assert_eq!(traced.groups[0].state, DeliveryState::Waiting);
    assert_eq!(settle(&node, &[last], &Settlement::Ack).await, 0);
    holder.batch_execute("COMMIT").await.unwrap();
    let mut attempts = Vec::new();
    while store.group(TOPIC, GROUP).await.unwrap().counts.ready > 0 {
        attempts.extend(node.receive().await.deliveries.iter().map(|it| it.attempt));
    }
    assert_eq!(attempts, [1; CROWD - 1]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn upkeep_clears_a_deleted_group_whose_name_is_in_use_again() {
    let (schema, node) = start().await;
    let leased = lease(&node, CROWD).await;
    settle(&node, &leased[CROWD - 9..], &nack(&"x".repeat(999), true)).await;
    node.store.delete_group(TOPIC, GROUP).await.unwrap();
    let again = node.store.put_group(TOPIC, GROUP, GroupSettings::default()).await.unwrap();
    assert_eq!((again.counts.ready, again.counts.dead), (CROWD as u64, 0));
    assert_eq!(node.receive().await.deliveries.len(), 1000);
    node.keep_up().await;
    assert_eq!(transactions(&schema, "finishes"), 2);
    assert_eq!([rows(&schema, "deliveries"), rows(&schema, "errors")], [1000, 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn leases_restart_and_end_in_steps() {
    let (schema, node) = start().await;
    node.advance(9 * DAY_MS).await;
    lease(&node, 2_500).await;
    let earlier = node.store.now().millis() - 5 * DAY_MS;
    node.store.move_clock(ClockMove::Set(earlier)).await.unwrap();
    for leased in [2_500, 0] {
        let counts = node.store.group(TOPIC, GROUP).await.unwrap().counts;
        assert_eq!((counts.leased, counts.ready), (leased, 2_500 - leased));
        assert_eq!(transactions(&schema, "deliveries"), 3);
        node.advance(DAY_MS).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_long_error_is_stored_once_for_as_long_as_a_delivery_has_it() {
    let (schema, node) = start().await;
    let [first, second] = ["1", "2"].map(|letter| letter.repeat(32 << 10));
    let leased = lease(&node, 100).await;
    settle(&node, &leased, &nack(&first, false)).await;
    assert_eq!(rows(&schema, "deliveries WHERE error IS NOT NULL"), 0);
    node.advance(HOUR).await;
    let leased = node.receive().await.deliveries;
    settle(&node, &leased[..1], &nack(&second, true)).await;
    settle(&node, &leased[2..], &Settlement::Ack).await;
    let error = async |n: usize| {
        node.store.message(TOPIC, &leased[n].message.id).await.unwrap().groups.remove(0).error
    };
    assert!([error(0).await, error(1).await] == [Some(second.clone()), Some(first)]);
    let (all, page) = (DeadFilter::default(), PageRequest::first(9));
    let dead = node.store.dead_letters(TOPIC, GROUP, &all, &page).await.unwrap();
    assert!(dead.items[0].error == Some(second));

    node.advance(HOUR).await;
    assert_eq!((error(1).await, rows(&schema, "errors")), (Some(LEASE_ENDED.into()), 1));
    let all = DeadSelection::All(all);
    node.store.resolve_dead(TOPIC, GROUP, &all, DeadAction::Discard).await.unwrap();
    assert_eq!(rows(&schema, "errors"), 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cancel_of_many_full_keys_goes_in_steps_of_whole_keys() {
    let (schema, node) = start().await;
    let keys = ["a", "b", "c"].map(String::from).to_vec();
    for key in &keys {
        node.store.publish(TOPIC, vec![node.draft(key, HOUR); 3_400], true).await.unwrap();
    }
    let selection = Selection { by: SelectBy::Keys(keys), tag: None };
    let report = node.store.cancel(TOPIC, &selection, false).await.unwrap();
    assert_eq!((report.changed, report.messages.len()), (10_200, REPORTED_MESSAGES));
    let tables = ["messages", "messages WHERE key = 'c'"];
    assert_eq!(tables.map(|table| transactions(&schema, table)), [2, 1]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_checkpoint_cancels_a_crowded_key_in_steps_unless_it_is_stale() {
    let (schema, node) = start().await;
    node.store.publish(TOPIC, vec![node.draft("K", HOUR); 10_100], true).await.unwrap();
    let save = |revision| {
        let steps = vec![Step::Cancel(by_key("K")), Step::Publish(vec![node.draft("K", HOUR)])];
        let checkpoint = Checkpoint { revision, ..Checkpoint::default() };
        node.store.save_checkpoint(TOPIC, "bridge", checkpoint, steps)
    };
    assert_eq!(save(7).await, Err(Error::stale()));
    assert_eq!(save(0).await, Ok(Applied { published: 1, cancelled: 10_100 }));
    assert_eq!(transactions(&schema, "messages WHERE cancelled_at IS NOT NULL"), 2);
    assert_eq!(node.store.topic(TOPIC).await.unwrap().scheduled, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn large_bodies_make_the_steps_of_a_cancel_and_of_upkeep_shorter() {
    let (schema, node) = start().await;
    for (key, delay_ms, count) in [("cancelled", HOUR, 22), ("swept", 0, 12)] {
        let mut large = node.draft(key, delay_ms);
        large.content.body = Body::text("x".repeat(4 << 20));
        for _ in 0..count {
            node.store.publish(TOPIC, vec![large.clone()], true).await.unwrap();
        }
    }
    let report = node.store.cancel(TOPIC, &by_key("cancelled"), false).await.unwrap();
    assert_eq!((report.changed, report.messages.len()), (22, 22));
    assert_eq!(transactions(&schema, "messages WHERE key = 'cancelled'"), 2);

    let skipping = GroupSettings { start: Start::Now, ..GroupSettings::default() };
    node.store.put_group(TOPIC, GROUP, skipping).await.unwrap();
    node.keep_up().await;
    node.advance(25 * HOUR).await;
    for left in [12, 2, 0] {
        node.store.upkeep().await.unwrap();
        assert_eq!(rows(&schema, "messages WHERE key = 'swept'"), left);
    }
}

async fn start() -> (Schema, Node) {
    let schema = Schema::new();
    let node = Node::open(&schema.url().await).await;
    (schema, node)
}

/// Publishes so many, and leases them all for an hour.
async fn lease(node: &Node, count: usize) -> Vec<Delivery> {
    node.store.publish(TOPIC, vec![node.draft("K", 0); count], true).await.unwrap();
    let request = Receive { create: true, lease_ms: Some(HOUR), ..Receive::up_to(count) };
    node.store.receive(TOPIC, GROUP, request).await.unwrap().deliveries
}

async fn settle(node: &Node, deliveries: &[Delivery], settlement: &Settlement) -> u64 {
    let receipts = deliveries.iter().map(|it| it.receipt.clone()).collect();
    node.store.settle(TOPIC, GROUP, receipts, settlement).await.unwrap().done
}

fn nack(error: &str, dead: bool) -> Settlement {
    Settlement::Nack { error: Some(error.into()), delay_ms: Some(HOUR / 2), dead }
}

fn rows(schema: &Schema, table: &str) -> u64 {
    count(schema, "*", table)
}

/// How many transactions wrote the rows.
fn transactions(schema: &Schema, table: &str) -> u64 {
    count(schema, "DISTINCT xmin::text", table)
}

fn count(schema: &Schema, what: &str, table: &str) -> u64 {
    let sql = format!("SELECT count({what}) FROM {}.{table}", schema.name);
    Postgres::sql(&DATABASE_URL, &sql).unwrap().parse().unwrap()
}
