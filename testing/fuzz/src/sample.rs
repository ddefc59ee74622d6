//! A small store with something in every state, and a tour that reads and changes all of it.

use laterq_core::*;

/// Where the clock must stand when [`fill`] begins.
pub const START: Millis = 1_800_000_000_000;
pub const TOPIC: &str = "t";
pub const GROUPS: [&str; 2] = ["ordered", "tagged"];

const MESSAGES: i64 = 24;
const RECEIVE: Receive = Receive::up_to(100);

/// Needs a test clock. `pause` is called between the steps, so that they can go into separate files.
pub async fn fill(store: &dyn Store, pause: impl Fn()) -> Result<()> {
    let ordered = GroupSettings { ordered: true, ..Default::default() };
    let tagged = GroupSettings { tags: Some(vec!["even".into()]), ..Default::default() };
    for (group, settings) in GROUPS.into_iter().zip([ordered, tagged]) {
        store.put_group(TOPIC, group, settings).await?;
    }
    store.publish(TOPIC, (0..MESSAGES).map(message).collect(), false).await?;
    pause();

    store.move_clock(ClockMove::Advance { by_ms: 12 * MINUTE_MS }).await?;
    store.cancel(TOPIC, &by_key("k1"), false).await?;
    store.reschedule(TOPIC, &by_key("k2"), START + HOUR_MS).await?;
    let nack = |dead| Settlement::Nack { error: Some("no".into()), delay_ms: None, dead };
    for group in GROUPS {
        let deliveries = store.receive(TOPIC, group, RECEIVE).await?.deliveries;
        for (delivery, how) in
            deliveries.into_iter().zip([Settlement::Ack, nack(true), nack(false)])
        {
            store.settle(TOPIC, group, vec![delivery.receipt], &how).await?;
        }
    }
    pause();

    store.move_clock(ClockMove::Set(START)).await?;
    let schedule = StoredSchedule {
        topic: TOPIC.into(),
        name: "s".into(),
        revision: 0,
        next_at: Some(START + MINUTE_MS),
        valid_from: START,
        state: "state".into(),
    };
    let behind_the_watermark = NewMessage { due_at: START + MINUTE_MS, ..message(MESSAGES) };
    store.save_schedule(schedule, vec![behind_the_watermark]).await.map(drop)
}

/// The messages of every topic, or as many as could be read.
pub async fn messages(store: &dyn Store) -> Vec<Message> {
    let (filter, page) = (MessageFilter::default(), PageRequest::first(MAX_PAGE));
    let mut messages = Vec::new();
    for topic in items(store.topics(&page).await) {
        let listed = items(store.messages(&topic.name, &filter, &page).await);
        messages.extend(listed.into_iter().map(|listed| listed.message));
    }
    messages
}

/// Calls nearly every operation, whatever fails, and returns the messages that were handed out.
pub async fn tour(store: &dyn Store) -> Vec<Message> {
    let page = PageRequest::first(MAX_PAGE);
    for message in messages(store).await {
        _ = store.message(TOPIC, &message.id).await;
    }
    let keyed = MessageFilter { key: Some("k1".into()), ..Default::default() };
    _ = store.messages(TOPIC, &keyed, &page).await;
    _ = store.forecast(TOPIC, Buckets { from: START, step_ms: MINUTE_MS, count: 90 }).await;
    _ = store.schedules(TOPIC, &page).await;
    for schedule in store.due_schedules(9).await.unwrap_or_default().schedules {
        _ = store.save_schedule(schedule, Vec::new()).await;
    }
    let again = (0..MESSAGES).map(|n| NewMessage { if_exists: IfExists::Keep, ..message(n) });
    _ = store.publish(TOPIC, again.collect(), false).await;
    _ = store.reschedule(TOPIC, &by_key("k3"), START + MINUTE_MS).await;
    _ = store.cancel(TOPIC, &by_key("k4"), true).await;

    let mut handed_out = Vec::new();
    for group in GROUPS {
        _ = store.dead_letters(TOPIC, group, &DeadFilter::default(), &page).await;
        let all = DeadSelection::All(DeadFilter::default());
        _ = store.resolve_dead(TOPIC, group, &all, DeadAction::Redrive { spread_ms: 0 }).await;
        for _ in 0..3 {
            let received = store.receive(TOPIC, group, RECEIVE).await.unwrap_or_default();
            let receipts = received.deliveries.iter().map(|it| it.receipt.clone()).collect();
            handed_out.extend(received.deliveries.into_iter().map(|it| it.message));
            _ = store.settle(TOPIC, group, receipts, &Settlement::Ack).await;
            _ = store.move_clock(ClockMove::Advance { by_ms: 10 * HOUR_MS }).await;
        }
        _ = store.steer_group(TOPIC, group, Steer::Seek(Start::Earliest)).await;
    }
    _ = store.upkeep().await;
    handed_out
}

/// Whether this is one of the sample's contents, whole.
pub fn is_genuine(content: &Content) -> bool {
    (0..=MESSAGES).any(|number| message(number).content == *content)
}

fn message(number: i64) -> NewMessage {
    let is_even = number % 2 == 0;
    let content = Content {
        key: Some(format!("k{}", number % 7)),
        tag: is_even.then(|| "even".into()),
        headers: Vec::from_iter(is_even.then(|| ("number".into(), number.to_string()))),
        body: Body::text(format!("body {number}")),
        ..Content::default()
    };
    NewMessage {
        content,
        created_at: START,
        due_at: START + number * MINUTE_MS,
        expires_after_ms: (number % 5 == 0).then_some(HOUR_MS),
        dedup_id: (number % 3 == 0).then(|| number.to_string()),
        ..NewMessage::default()
    }
}

fn by_key(key: &str) -> Selection {
    Selection { by: SelectBy::Keys(vec![key.into()]), tag: None }
}

fn items<T>(page: Result<Page<T>>) -> Vec<T> {
    page.map(|page| page.items).unwrap_or_default()
}
