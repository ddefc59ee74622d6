//! A key's order through takeovers, redeliveries and downtime.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use laterq_core::*;
use laterq_relay::{Arrival, BATCH_MESSAGES, Outcome};

use crate::intake::IN_AN_HOUR;
use crate::rig::{Rig, TOPIC, arrival};

const CANCEL: [(&str, &str); 1] = [("laterq_cancel", "k")];

/// The store's clock stands still, so no lease ends by itself.
#[tokio::test]
async fn a_starting_node_takes_over_at_the_stored_position_and_the_other_writes_nothing_more() {
    let mut rig = Rig::start();
    rig.take([arrival("1", &IN_AN_HOUR)]).await;
    let successor = rig.broker.start(&rig.engine);
    assert_eq!(rig.broker.opened(2).await, "1");
    successor.shutdown().await;

    // The first node may still take this batch, but stores it only in a new turn.
    rig.take([without_id("2", &IN_AN_HOUR)]).await;
    assert_eq!(rig.broker.opened(3).await, "1");
    assert_eq!(bodies(&rig).await, ["1", "2"]);
}

#[tokio::test]
async fn the_lease_of_a_node_that_has_died_ends_by_the_stores_clock() {
    let mut rig = Rig::start();
    rig.take([arrival("1", &IN_AN_HOUR)]).await;
    let (store, name) = (rig.store.clone(), "bridge.kafka-t");
    let steal = async || {
        let mut stored = store.checkpoint(TOPIC, name).await?;
        let mut state: serde_json::Value = serde_json::from_slice(&stored.state).unwrap();
        state["reader"] = 7.into();
        stored.state = state.to_string().into();
        store.save_checkpoint(TOPIC, name, stored, Vec::new()).await
    };
    while steal().await.is_err() {}
    store.move_clock(ClockMove::Advance { by_ms: 5 * SECOND_MS }).await.unwrap();
    rig.take([without_id("2", &IN_AN_HOUR)]).await;
    assert_eq!(rig.broker.opened(2).await, "1");
    assert_eq!(bodies(&rig).await, ["1", "2"]);
}

#[tokio::test]
async fn a_batch_of_more_than_one_save_keeps_each_keys_order() {
    let mut rig = Rig::start();
    let turn = |number: usize| {
        let headers = if number.is_multiple_of(2) { &CANCEL[..] } else { &IN_AN_HOUR };
        arrival(&number.to_string(), headers)
    };
    rig.take((0..BATCH_MESSAGES / 2).map(turn).collect::<Vec<_>>()).await;
    assert_eq!(bodies(&rig).await, [(BATCH_MESSAGES / 2 - 1).to_string()]);
}

#[tokio::test]
async fn a_redelivery_in_which_only_some_have_ids_leaves_the_key_as_it_was() {
    let named = |headers: &[_]| [headers, &[("laterq_dedup_id", "d")]].concat();
    let new = || without_id("new", &named(&IN_AN_HOUR));
    for (batch, expected) in [
        (vec![without_id("-", &CANCEL), new(), new()], &["new"][..]),
        (vec![without_id("old", &IN_AN_HOUR), without_id("-", &named(&CANCEL))], &[]),
    ] {
        let mut rig = Rig::start();
        rig.broker.log.lock().loses_ack = true;
        rig.take(batch).await;
        assert_eq!(bodies(&rig).await, expected);
    }
}

#[tokio::test]
async fn a_cancels_id_may_be_used_again_after_the_dedup_window() {
    let mut rig = Rig::start();
    for (id, wait_ms, expected) in [("a", 0, 0), ("b", 0, 1), ("c", HOUR_MS, 0)] {
        rig.store.move_clock(ClockMove::Advance { by_ms: wait_ms }).await.unwrap();
        let waiting = [("laterq_key", "k"), ("laterq_delay", "1d")];
        rig.take([arrival(id, &waiting), arrival("again", &CANCEL)]).await;
        assert_eq!(bodies(&rig).await.len(), expected, "{id}");
    }
}

#[tokio::test]
async fn what_fell_due_in_the_intake_is_removed_by_what_was_sent_in_time() {
    let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    let replace = [("laterq_if_exists", "replace"), IN_AN_HOUR[0], ("laterq_delay", "1d")];
    let other_tag = [CANCEL[0], ("laterq_tag", "other")];
    for (headers, minutes_later, is_removed) in [
        (&CANCEL[..], Some(59), true),
        (&CANCEL, Some(61), false),
        (&CANCEL, None, true),
        (&other_tag, Some(59), false),
        (&replace, Some(59), true),
        (&replace, None, false),
    ] {
        let mut rig = Rig::start();
        let after = |minutes: i64| wall - 2 * HOUR_MS + minutes * MINUTE_MS;
        let overdue = Arrival { sent_at: Some(after(0)), ..arrival("overdue", &IN_AN_HOUR) };
        let removal = Arrival { claimed_at: minutes_later.map(after), ..arrival("2", headers) };
        rig.take([overdue, removal, arrival("last", &[])]).await;
        let first = rig.sent().await.0.remove(0).message.content.body;
        assert_eq!(first == Body::text("last"), is_removed, "{headers:?}, {minutes_later:?}");
    }
}

#[tokio::test]
async fn after_downtime_the_cancels_in_the_intake_come_before_the_deliveries() {
    let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    let sent = |minutes: i64, arrival| Arrival {
        sent_at: Some(wall - 2 * HOUR_MS + minutes * MINUTE_MS),
        ..arrival
    };
    let timer = |key| arrival(key, &[("laterq_key", key), ("laterq_delay", "1h")]);
    let cancel = |key| arrival(&format!("-{key}"), &[("laterq_cancel", key)]);
    let moved =
        [("laterq_key", "replaced"), ("laterq_if_exists", "replace"), ("laterq_delay", "1d")];
    let retried =
        [("laterq_key", "retried"), moved[1], ("laterq_delay", "1h"), ("laterq_dedup_id", "d")];

    let mut rig = Rig::start();
    let settings = TopicSettings { dedup_window_ms: DAY_MS, ..TopicSettings::default() };
    rig.store.put_topic(TOPIC, settings).await.unwrap();
    rig.take([timer("taken elsewhere"), arrival("first try", &retried)]).await;
    rig.take(["in time", "late", "of unknown age", "replaced", "kept"].map(timer)).await;
    rig.stop().await;
    rig.store.move_clock(ClockMove::Advance { by_ms: 2 * HOUR_MS }).await.unwrap();
    rig.store.receive(TOPIC, "other", Receive { create: true, ..Receive::up_to(1) }).await.unwrap();
    rig.bridges = rig.broker.start(&rig.engine);
    rig.take([sent(1, timer("in another batch")), sent(2, timer("late too"))]).await;
    rig.take([
        sent(59, cancel("in time")),
        sent(59, cancel("in another batch")),
        sent(59, without_id("new", &moved)),
        sent(2, arrival("retried", &retried)),
        sent(59, cancel("taken elsewhere")),
        cancel("of unknown age"),
        sent(70, cancel("late")),
        sent(70, cancel("late too")),
    ])
    .await;

    let (batch, answer) = loop {
        rig.take([]).await;
        if let Ok(sent) = tokio::time::timeout(Duration::from_millis(100), rig.sent()).await {
            break sent;
        }
    };
    let keys: Vec<_> = batch.iter().map(|it| it.message.content.key.as_deref().unwrap()).collect();
    assert_eq!(keys, ["taken elsewhere", "retried", "late", "kept", "late too"]);
    answer.send(vec![Outcome::Delivered; 5]).unwrap();
    assert_eq!(bodies(&rig).await, ["new"]);
}

#[tokio::test]
async fn a_marker_that_the_first_release_left_scheduled_is_cancelled() {
    let store = Rig::new_store();
    let far = |headers| NewMessage {
        content: Content { headers, ..Content::default() },
        due_at: store.now().after(Limits::default().delay_ms - DAY_MS),
        ..NewMessage::default()
    };
    let stored = vec![far(vec![("laterq_cancel".into(), "k".into())]), far(Vec::new())];
    store.publish(TOPIC, stored, true).await.unwrap();
    let rig = Rig::on(store);
    rig.broker.opened(1).await;
    let left = rig.scheduled().await;
    assert_eq!((left.len(), left[0].content.headers.len()), (1, 0));
}

fn without_id(body: &str, headers: &[(&str, &str)]) -> Arrival {
    Arrival { id: None, ..arrival(body, headers) }
}

async fn bodies(rig: &Rig) -> Vec<String> {
    let body = |it: Message| String::from_utf8_lossy(&it.content.body.bytes).into();
    rig.scheduled().await.into_iter().map(body).collect()
}
