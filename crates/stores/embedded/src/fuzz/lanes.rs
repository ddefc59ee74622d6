//! A second topic for the sample, with a row in every table of lanes and history, and its tour.

use laterq_core::*;
use laterq_fuzz::sample::START;

const TOPIC: &str = "lanes";
const GROUP: &str = "limited";
const RESTORED_ID: &str = "from-elsewhere";

pub async fn fill(store: &dyn Store) -> Result<()> {
    let arriving = TopicSettings { transfer: Some(Transfer::Arriving(1)), ..Default::default() };
    store.put_topic(TOPIC, arriving).await?;
    store.restore(TOPIC, dump()).await?;
    store.put_topic(TOPIC, TopicSettings::default()).await?;
    store.publish(TOPIC, (0..300).map(message).collect(), false).await?;

    let nack = Settlement::Nack { error: Some("no".into()), delay_ms: Some(0), dead: false };
    for how in [Settlement::Ack, nack, Settlement::Extend { lease_ms: None }] {
        settle_some(store, 4, &how).await?;
    }
    store.put_group(TOPIC, GROUP, GroupSettings { tenant_rate: Some(0.1), ..settings() }).await?;
    settle_some(store, 9, &Settlement::Snooze { delay_ms: 0 }).await?;
    settle_some(store, 9, &Settlement::Ack).await
}

/// Calls all that reads those rows, whatever fails.
pub async fn tour(store: &dyn Store) {
    let page = PageRequest::first(MAX_PAGE);
    let tenant = MessageFilter { tenant: Some("1".into()), ..Default::default() };
    let listed = store.messages(TOPIC, &tenant, &page).await.map_or(Vec::new(), |page| page.items);
    let ids = listed.into_iter().step_by(9).map(|listed| listed.message.id);
    let ids = Vec::from_iter(ids.chain([RESTORED_ID.into()]));
    for id in &ids {
        _ = store.message(TOPIC, id).await;
    }
    _ = store.tenants(TOPIC, GROUP, &page).await;
    _ = store.cancel(TOPIC, &Selection { by: SelectBy::Ids(ids), tag: None }, true).await;
    for _ in 0..3 {
        _ = settle_some(store, 100, &Settlement::Ack).await;
        _ = store.put_group(TOPIC, GROUP, settings()).await;
    }
    _ = store.steer_group(TOPIC, GROUP, Steer::Seek(Start::At(START))).await;
}

fn settings() -> GroupSettings {
    let (tenant_concurrency, timeout_ms) = (Some(3), Some(HOUR_MS));
    GroupSettings { ordered: true, tenant_concurrency, timeout_ms, ..Default::default() }
}

async fn settle_some(store: &dyn Store, most: usize, how: &Settlement) -> Result<()> {
    let deliveries = store.receive(TOPIC, GROUP, Receive::up_to(most)).await?.deliveries;
    let receipts = deliveries.into_iter().map(|delivery| delivery.receipt).collect();
    store.settle_by(TOPIC, GROUP, receipts, how, Some("worker")).await.map(drop)
}

fn message(number: u32) -> NewMessage {
    let content = Content {
        order_key: (number < 6).then(|| (number % 3).to_string()),
        tenant: Some((number % 3).to_string()),
        priority: (number == 9).into(),
        ..Content::default()
    };
    NewMessage { content, created_at: START, due_at: START, ..NewMessage::default() }
}

fn dump() -> Vec<Dumped> {
    let group =
        DumpedGroup { name: GROUP.into(), settings: settings(), paused: false, starts_at: None };
    let message = DumpedMessage {
        message: message(0).into_message(RESTORED_ID.into()),
        state: DumpedState::Due { joined_at: START },
        chain_began_at: START - 1,
        events: vec![Event::new(EventKind::Rescheduled, START, Some("shop"))],
        progress: vec![(GROUP.into(), Progress::Done(Some(Outcome::Filtered)))],
    };
    vec![Dumped::Group(Box::new(group)), Dumped::Message(Box::new(message))]
}
