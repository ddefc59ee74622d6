use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use laterq_core::*;
use laterq_embedded::EmbeddedStore;
use laterq_engine::Priority;
use laterq_engine::schedules::Rule;
use laterq_engine::telemetry::LinkState;
use laterq_relay::{Arrival, Due, Recurring, Repeat};

use crate::rig::{PATIENCE, Rig, TOPIC, arrival};

pub const IN_AN_HOUR: [(&str, &str); 2] = [("laterq_key", "k"), ("laterq_delay", "1h")];

#[tokio::test]
async fn a_cancel_that_comes_again_spares_the_message_after_it() {
    let mut rig = Rig::start();
    let cancel = || arrival("2", &[("laterq_cancel", "k")]);
    rig.take([arrival("1", &IN_AN_HOUR), cancel(), arrival("3", &IN_AN_HOUR)]).await;
    rig.take([cancel()]).await;
    rig.take([arrival("3", &IN_AN_HOUR)]).await;
    let scheduled = rig.scheduled().await;
    assert_eq!((scheduled.len(), &scheduled[0].content.body), (1, &Body::text("3")));

    rig.take([arrival("4", &[("laterq_cancel", "true"), ("laterq_key", "k")])]).await;
    assert_eq!(rig.scheduled().await, []);
}

#[tokio::test]
async fn a_batch_waits_until_the_store_has_room() {
    let folder = tempfile::tempdir().unwrap();
    let mut options = laterq_embedded::Options::new(folder.path());
    options.quotas.topics = 1;
    let store = Arc::new(EmbeddedStore::open(options).unwrap());
    store.put_topic("in-the-way", TopicSettings::default()).await.unwrap();
    let mut rig = Rig::on(store.clone());
    let engine = rig.engine.clone();
    let state = || engine.telemetry().bridges().remove(0).intake.unwrap();
    let make_room = tokio::time::timeout(PATIENCE, async {
        while !matches!(state(), LinkState::Down(_)) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        store.delete_topic("in-the-way").await.unwrap();
    });

    let (refusals, made_room) = tokio::join!(rig.take([arrival("a", &[])]), make_room);
    assert_eq!((refusals, made_room, state()), (Vec::new(), Ok(()), LinkState::Up));
    assert_eq!(rig.sent().await.0.len(), 1);
}

#[tokio::test]
async fn a_batch_stays_in_the_intake_while_the_topic_is_moving() {
    let mut rig = Rig::start();
    rig.take([arrival("a", &IN_AN_HOUR)]).await;
    let (engine, store) = (rig.engine.clone(), rig.store.clone());
    let leaving = TopicSettings { transfer: Some(Transfer::Leaving(1)), ..Default::default() };
    store.put_topic(TOPIC, leaving).await.unwrap();
    let refused = Some(LinkState::Down(Error::moving(TOPIC).detail));
    let call_off = tokio::time::timeout(PATIENCE, async {
        while engine.telemetry().bridges().remove(0).intake != refused {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(store.topic(TOPIC).await.unwrap().scheduled, 1);
        store.put_topic(TOPIC, TopicSettings::default()).await.unwrap();
    });
    assert_eq!(tokio::join!(rig.take([arrival("b", &IN_AN_HOUR)]), call_off), (Vec::new(), Ok(())));
    assert_eq!(rig.scheduled().await.len(), 2);
}

#[tokio::test]
async fn a_batch_waits_until_the_memory_budget_has_room() {
    let mut rig = Rig::start();
    let engine = rig.engine.clone();
    let others = engine.request_budget().take(usize::MAX, Priority::Ordinary).unwrap();
    let make_room = tokio::time::timeout(PATIENCE, async {
        while !matches!(engine.telemetry().bridges().remove(0).intake, Some(LinkState::Down(_))) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(engine.own_topic(TOPIC).unwrap().info().await.unwrap().scheduled, 0);
        drop(others);
    });
    let large = Arrival { body: Body::text("x".repeat(1 << 20)), ..arrival("a", &IN_AN_HOUR) };
    assert_eq!(tokio::join!(rig.take([large]), make_room), (Vec::new(), Ok(())));
    assert_eq!(rig.scheduled().await.len(), 1);
}

#[tokio::test]
async fn repeats_replace_together_and_are_stored_once() {
    let mut rig = Rig::start();
    let repeat = Some(Repeat { times: 2, period_ms: 10 });
    let repeated = Arrival { repeat, if_exists: IfExists::Replace, ..arrival("2", &IN_AN_HOUR) };
    rig.take([arrival("1", &IN_AN_HOUR), repeated.clone(), repeated]).await;
    let first = rig.engine.now().after(HOUR_MS);
    let times: Vec<_> = rig.scheduled().await.iter().map(|message| message.due_at).collect();
    assert_eq!(times, [first, first + 10, first + 20]);
}

#[tokio::test]
async fn a_delay_counts_from_the_brokers_time_whatever_the_store_clock_shows() {
    let mut rig = Rig::start();
    let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    let sent = |id, at| Arrival { sent_at: Some(at), ..arrival(id, &IN_AN_HOUR) };
    rig.take([sent("old", wall - 30 * MINUTE_MS), sent("from the future", i64::MAX)]).await;

    let now = rig.engine.now().millis();
    let waits: Vec<_> = rig.scheduled().await.iter().map(|message| message.due_at - now).collect();
    assert!((29 * MINUTE_MS..=30 * MINUTE_MS + 1).contains(&waits[0]), "{waits:?}");
    assert_eq!(waits[1], HOUR_MS);
}

#[tokio::test]
async fn a_schedule_is_put_refused_or_cancelled() {
    let mut rig = Rig::start();
    let topic = rig.engine.own_topic(TOPIC).unwrap();
    let rule =
        |cron: &str| Rule::Cron { expression: cron.into(), time_zone: "UTC".into(), dialect: None };
    let cron = |cron: &str| {
        let recurring =
            Some(Box::new(Recurring { name: "k".into(), rule: rule(cron), start_at: None }));
        Arrival { recurring, ..arrival(cron, &[]) }
    };
    let reasons = rig.take([cron("0 9 * * *"), cron("often")]).await;
    assert!(reasons.len() == 1 && reasons[0].starts_with("cron: "), "{reasons:?}");
    assert_eq!(topic.schedule("k").await.unwrap().definition.rule, rule("0 9 * * *"));

    rig.take([arrival("c", &[("laterq_cancel", "k")])]).await;
    assert_eq!(topic.schedule("k").await.unwrap_err().kind, ErrorKind::NotFound);
}

#[tokio::test]
async fn a_refusal_names_the_header_or_the_brokers_field() {
    let mut rig = Rig::start();
    let native = |due| Arrival { due: Some(due), ..arrival("n", &[]) };
    let endless = Some(Repeat { times: 2, period_ms: i64::MAX });
    let bad = [
        (native(Due::After { field: "x-delay", delay_ms: i64::MAX }), "x-delay: "),
        (native(Due::At { field: "epoch", at: 5 }), "epoch: 5 is probably in seconds"),
        (Arrival { repeat: endless, ..arrival("r", &[]) }, "repeat: "),
        (arrival("a", &[("laterq_delay_ms", "1s")]), "laterq_delay_ms: "),
        (arrival("b", &[("laterq_if_exists", "maybe")]), "laterq_if_exists: "),
        (arrival("c", &[("laterq_cancel", "true")]), "laterq_cancel: names no key"),
        (arrival("d", &[("laterq_cancel", "a"), ("laterq_key", "b")]), "laterq_cancel: "),
        (arrival("e", &[("laterq_key", "")]), "laterq_key: is empty"),
    ];
    let reasons = rig.take(bad.clone().map(|(arrival, _)| arrival)).await;
    assert_eq!(reasons.len(), bad.len());
    for (reason, (_, start)) in reasons.iter().zip(bad) {
        assert!(reason.starts_with(start), "{reason}");
    }
}
