//! Messages that wait in the intake while laterq is down.

use std::time::Duration;

use lapin::BasicProperties;
use lapin::types::AMQPValue;
use laterq_bridge_conformance::{Fixture, Node, now};
use laterq_core::HOUR_MS;
use laterq_services::rabbitmq::RabbitMq;

use crate::Rabbit;
use crate::rig::{Rig, header, headers, table, text};

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_cancel_of_higher_priority_holds_for_the_message_that_it_overtakes() {
    let rig = Rig::new(0).await;
    let (mut inbox, mut node) = (rig.declare_target(table([])).await, stopped(&rig).await);
    for _ in 0..10 {
        rig.send("other", in_an_hour("other")).await;
    }
    rig.send("cancelled", in_an_hour("k")).await;
    rig.send("", headers([("laterq_cancel", text("k"))]).with_priority(9)).await;
    rig.send("last", headers([])).await;

    node.start_bridge::<Rabbit>(&rig.config);
    inbox.expect("last").await;
    assert_eq!(node.scheduled().await, ["other"; 10]);
    let letter = rig.consume(&format!("{}.dead", rig.intake)).await.expect("cancelled").await;
    assert!(format!("{:?}", header(&letter, "laterq_error")).contains("priority"));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_expires_in_the_intake_is_taken_all_the_same_and_in_order() {
    let rig = Rig::new(0).await;
    let (mut inbox, mut node) = (rig.declare_target(table([])).await, stopped(&rig).await);
    for key in ["cancelled", "kept"] {
        rig.send(key, in_an_hour(key).with_expiration("200".into())).await;
    }
    rig.send("", headers([("laterq_cancel", text("cancelled"))])).await;
    rig.send("last", headers([])).await;
    rig.await_ready(2).await;

    node.start_bridge::<Rabbit>(&rig.config);
    inbox.expect("last").await;
    assert_eq!(node.scheduled().await, ["kept"]);
    node.hasten("kept").await;
    let arrived = inbox.expect("kept").await.properties;
    assert_eq!(*arrived.expiration(), Some("200".into()));
    let names = arrived.headers().as_ref().unwrap().inner().keys().map(|name| name.as_str());
    assert_eq!(names.collect::<Vec<_>>(), ["laterq_id", "laterq_key", "x-delay"]);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_delay_counts_from_the_brokers_stamp_and_from_nobody_elses() {
    let setting = Rabbit::PAGE.split("```ini\n").nth(1).unwrap().lines().next().unwrap();
    let stamping = RabbitMq::start(setting).unwrap();
    for (rig, stamps) in [(Rig::new(0).await, false), (Rig::on(&stamping.url(), 0).await, true)] {
        let mut node = stopped(&rig).await;
        let sent_at = now();
        let stale = AMQPValue::LongLongInt(sent_at - HOUR_MS);
        rig.send("order", headers([("x-delay", HOUR_MS.into()), ("timestamp_in_ms", stale)])).await;
        tokio::time::sleep(Duration::from_millis(10)).await;

        let started_at = now();
        node.start_bridge::<Rabbit>(&rig.config);
        let counted_from = node.stored(1).await[0].message.due_at - HOUR_MS;
        assert!(counted_from >= sent_at);
        assert_eq!(counted_from < started_at, stamps);
    }
}

/// The intake is declared, and nobody reads it.
async fn stopped(rig: &Rig) -> Node {
    let mut node = rig.start().await;
    node.stop_bridge().await;
    node
}

fn in_an_hour(key: &str) -> BasicProperties {
    headers([("x-delay", HOUR_MS.into()), ("laterq_key", text(key))])
}
