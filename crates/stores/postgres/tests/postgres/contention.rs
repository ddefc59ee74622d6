//! Every kind of call at once, from several nodes and applications, on a few keys.

use std::sync::Arc;

use fastrand::Rng;
use futures_util::future::try_join_all;
use laterq_core::*;
use laterq_testkit::all_pages;
use tokio_postgres::Client;

use crate::support::*;

/// A deadlock would show as an error, and a lost update as a wrong count.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn no_call_fails_and_the_counts_stay_exact() {
    let schema = Arc::new(Schema::new());
    let rivals = (0..4).map(|seed| {
        let schema = schema.clone();
        tokio::spawn(async move {
            let (node, mut rng) = (Node::open(&schema.url().await).await, Rng::with_seed(seed));
            let app = connect(&DATABASE_URL).await;
            app.batch_execute(&format!("SET search_path = {}", schema.name)).await.unwrap();
            for _ in 0..300 {
                if let Err(error) = random_call(&node, &app, &mut rng).await {
                    assert_eq!(error.kind, ErrorKind::NotFound, "{error}");
                }
            }
            app.batch_execute("COMMIT").await.unwrap();
        })
    });
    try_join_all(rivals).await.unwrap();

    let node = Node::open(&schema.url().await).await;
    let (store, day) = (&node.store, 24 * HOUR);
    store.put_group(TOPIC, "workers", GroupSettings::default()).await.unwrap();
    node.advance(2 * HOUR).await;
    let filter = MessageFilter { state: Some(MessageState::Scheduled), ..Default::default() };
    let listed = all_pages(100, async |page| store.messages(TOPIC, &filter, page).await).await;
    let listed = listed.unwrap().len() as u64;
    let buckets = Buckets { from: store.now().millis() / day * day, step_ms: 9 * day, count: 1 };
    let info = store.topic(TOPIC).await.unwrap();
    assert_eq!((info.scheduled, store.forecast(TOPIC, buckets).await), (listed, Ok(vec![listed])));

    let counts = info.groups[0].counts;
    let letters = store.resolve_dead(TOPIC, "workers", &all_dead(), DeadAction::Discard).await;
    assert_eq!(letters, Ok(counts.dead));
    while !node.drain().await.is_empty() {}
    assert_eq!(store.group(TOPIC, "workers").await.unwrap().counts, GroupCounts::default());
    let tenants = all_pages(9, async |page| store.tenants(TOPIC, "workers", page).await).await;
    assert_eq!(tenants, Ok(vec![]));
}

async fn random_call(node: &Node, app: &Client, rng: &mut Rng) -> Result<()> {
    let store = &node.store;
    let mut keys = ["a", "b", "c", "d"].map(String::from).to_vec();
    rng.shuffle(&mut keys);
    keys.truncate(rng.usize(1..4));
    let delay_ms = [0, 3, 30, 24 * HOUR][rng.usize(..4)];
    let selection = Selection { by: SelectBy::Keys(keys.clone()), tag: None };
    match rng.u8(..100) {
        0..25 => {
            let rules = [IfExists::Add, IfExists::Add, IfExists::Keep, IfExists::Replace];
            let drafts = keys.iter().map(|key| NewMessage {
                if_exists: rules[rng.usize(..4)],
                dedup_id: rng.bool().then(|| rng.u8(..).to_string()),
                ..node.draft(key, delay_ms)
            });
            let mut drafts = Vec::from_iter(drafts);
            if rng.u8(..10) == 0 {
                drafts[0].content.tenant = Some(keys[0].clone());
                drafts[0].content.priority = rng.u8(..3);
            }
            store.publish(TOPIC, drafts, true).await.map(drop)
        }
        25..50 => {
            let request =
                Receive { lease_ms: Some(rng.i64(1..50)), create: true, ..Receive::up_to(5) };
            let deliveries = store.receive(TOPIC, "workers", request).await?.deliveries;
            let nack = Settlement::Nack { error: None, delay_ms: Some(0), dead: rng.bool() };
            let receipts = deliveries.into_iter().map(|delivery| delivery.receipt).collect();
            let how = if rng.bool() { Settlement::Ack } else { nack };
            store.settle(TOPIC, "workers", receipts, &how).await.map(drop)
        }
        50..56 => store.cancel(TOPIC, &selection, rng.bool()).await.map(drop),
        56..62 => store.reschedule(TOPIC, &selection, store.now().after(delay_ms)).await.map(drop),
        62..66 => store.topic(TOPIC).await.map(drop),
        66..72 => store.upkeep().await.map(drop),
        72..75 => {
            let redrive = DeadAction::Redrive { spread_ms: 5 };
            store.resolve_dead(TOPIC, "workers", &all_dead(), redrive).await.map(drop)
        }
        75..77 => store.steer_group(TOPIC, "workers", Steer::Seek(Start::Earliest)).await.map(drop),
        77..80 => {
            let (ordered, tenant_concurrency) = (rng.bool(), rng.bool().then_some(2));
            let settings = GroupSettings { ordered, tenant_concurrency, ..Default::default() };
            store.put_group(TOPIC, "workers", settings).await?;
            let brief = TopicSettings { retention_ms: 20, dedup_window_ms: 50, transfer: None };
            store.put_topic(TOPIC, brief).await.map(drop)
        }
        80 if rng.bool() => store.delete_topic(TOPIC).await,
        _ => {
            let ending = ["COMMIT", "ROLLBACK"][rng.usize(..2)];
            let (published, cancelled) = (&keys[0], &keys[keys.len() - 1]);
            let sql = format!(
                "{ending}; BEGIN; SELECT cancel('orders', '{cancelled}'),
                    publish('orders', '', '{delay_ms} ms', '{published}')"
            );
            app.batch_execute(&sql).await.unwrap();
            Ok(())
        }
    }
}

fn all_dead() -> DeadSelection {
    DeadSelection::All(DeadFilter::default())
}
