//! Taking over an application's TTL and dead-letter queue.

use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::options::BasicRejectOptions;
use lapin::types::AMQPValue;
use laterq_bridge_conformance::{Node, now};
use laterq_core::MINUTE_MS;

use crate::rig::{Inbox, ROUTING_KEY, Rig, header, table, text};

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_short_delay_overtakes_a_long_one_and_looks_expired() {
    let (rig, mut inbox, node) = take_over(Rig::new(1).await).await;
    let sent_at = now();
    rig.publish("", &rig.intake, "long", BasicProperties::default()).await;
    rig.publish("", &rig.intake, "short", expiring(500)).await;

    let arrived = inbox.expect("short").await;
    assert!(now() >= sent_at + 500);
    assert_eq!(*arrived.properties.expiration(), None);
    assert_eq!(deaths(&arrived), [(rig.intake.clone(), "expired".into(), 1)]);
    assert_eq!(*header(&arrived, "x-first-death-queue"), text(&rig.intake));
    let long = node.stored(2).await.remove(1).message;
    assert_eq!(long.due_at - long.created_at, 30 * MINUTE_MS);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn x_death_counts_the_rounds_of_a_retry_loop() {
    let mut rig = Rig::new(1).await;
    rig.config = rig.config.with("queue_ttl", "10ms");
    let (rig, mut inbox, _node) = take_over(rig).await;
    rig.publish(&rig.target, ROUTING_KEY, "order", BasicProperties::default()).await;
    let mut arrived = inbox.expect("order").await;
    for round in 1..=3 {
        arrived.reject(BasicRejectOptions { requeue: false }).await.unwrap();
        arrived = inbox.expect("order").await;
        let expired = (rig.intake.clone(), "expired".into(), round);
        assert_eq!(deaths(&arrived), [expired, (rig.target.clone(), "rejected".into(), round)]);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_with_no_time_to_live_is_not_delivered_at_once() {
    let mut rig = Rig::new(1).await;
    rig.config = rig.config.without("queue_ttl");
    let (rig, _inbox, _node) = take_over(rig).await;
    rig.publish("", &rig.intake, "order", BasicProperties::default()).await;
    let letter = rig.consume(&format!("{}.dead", rig.intake)).await.expect("order").await;
    assert!(format!("{:?}", header(&letter, "laterq_error")).contains("queue_ttl"));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_dead_letter_routing_key_replaces_cc_too() {
    let (rig, mut inbox, node) = take_over(Rig::new(1).await).await;
    let mut copies = rig.declare_copy("audit").await;
    let cc = table([
        ("CC", AMQPValue::FieldArray(vec![text("audit")].into())),
        ("laterq_key", text("k")),
    ]);
    rig.publish("", &rig.intake, "order", expiring(60_000).with_headers(cc)).await;
    node.stored(1).await;
    node.hasten("k").await;
    inbox.expect("order").await;
    rig.publish(&rig.target, "audit", "the first copy", BasicProperties::default()).await;
    copies.expect("the first copy").await;
}

/// The usual pair: what the work queue rejects goes to the wait queue, and comes back from there.
async fn take_over(mut rig: Rig) -> (Rig, Inbox, Node) {
    let dead_letters_to = |exchange, key| {
        table([
            ("x-dead-letter-exchange", text(exchange)),
            ("x-dead-letter-routing-key", text(key)),
        ])
    };
    let inbox = rig.declare_target(dead_letters_to("", &rig.intake)).await;
    rig.declare_queue(&rig.intake, dead_letters_to(&rig.target, ROUTING_KEY)).await;
    rig.config = rig.config.with("intake", format!("queue:{}", rig.intake));
    let node = rig.start().await;
    (rig, inbox, node)
}

fn expiring(after_ms: u32) -> BasicProperties {
    BasicProperties::default().with_expiration(after_ms.to_string().into())
}

/// The queue, reason and count of each entry.
fn deaths(delivery: &Delivery) -> Vec<(String, String, i64)> {
    let entries = header(delivery, "x-death").as_array().unwrap().into_iter();
    let death = |entry: &AMQPValue| {
        let fields = entry.as_field_table().unwrap().inner();
        let word = |name: &str| fields[name].as_long_string().unwrap().to_string();
        (word("queue"), word("reason"), fields["count"].as_long_long_int().unwrap())
    };
    entries.map(death).collect()
}
