//! What the broker does not take is never counted as delivered.

use laterq_bridge_conformance::Node;
use laterq_services::rabbitmq::RabbitMq;
use serde_json::json;

use crate::Rabbit;
use crate::rig::{ROUTING_KEY, Rig, table};

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn of_a_mixed_batch_exactly_the_unroutable_ones_fail() {
    let rig = Rig::new(0).await;
    let (mut inbox, node) = (rig.declare_target(table([])).await, rig.start().await);
    node.allow_one_attempt().await;
    for number in 0..60 {
        let tag = if number % 3 == 0 { "nowhere" } else { ROUTING_KEY };
        node.publish(json!({"body": tag, "tag": tag, "key": "all", "delay": "1h"})).await;
    }
    node.hasten("all").await;

    for _ in 0..40 {
        inbox.expect(ROUTING_KEY).await;
    }
    for letter in node.dead_letters(20).await {
        assert_eq!(letter.message.content.tag.as_deref(), Some("nowhere"));
        assert!(letter.error.unwrap().starts_with("unroutable: "));
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_waits_for_an_exchange_that_is_missing() {
    let rig = Rig::new(0).await;
    let node = rig.start().await;
    let id = node.publish(json!({"body": "order", "tag": ROUTING_KEY})).await.id;
    let error = node.failure_of(&id).await;
    assert!(error.contains("no exchange"), "{error}");

    let arrived = rig.declare_target(table([])).await.expect("order").await;
    assert_eq!(arrived.properties.message_id().as_ref().unwrap().as_str(), id);
    assert_eq!(*arrived.properties.delivery_mode(), Some(2));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_closes_the_channel_fails_alone() {
    let rig = Rig::new(0).await;
    let (mut inbox, node) = (rig.declare_target(table([])).await, rig.start().await);
    // The broker wants an array in `CC`, and AMQP has no name of 300 bytes.
    let long_name = "n".repeat(300);
    let good = std::iter::repeat_n(json!({}), 200);
    for headers in [json!({"CC": "text"}), json!({long_name: ""})].into_iter().chain(good) {
        let body = if headers == json!({}) { "good" } else { "bad" };
        let (tag, key, delay) = (ROUTING_KEY, "all", "1h");
        node.publish(
            json!({"body": body, "tag": tag, "key": key, "delay": delay, "headers": headers}),
        )
        .await;
    }
    node.hasten("all").await;

    for _ in 0..200 {
        inbox.expect("good").await;
    }
    let dead = node.dead_letters(2).await;
    assert!(dead[0].error.as_ref().unwrap().contains("PRECONDITION"), "{dead:?}");
    assert!(dead[1].error.as_ref().unwrap().contains("does not fit AMQP"), "{dead:?}");
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn an_internal_target_is_reported_before_a_message_is_taken() {
    let mut rig = Rig::new(1).await;
    rig.declare_internal_exchange(&rig.target).await;
    rig.declare_queue(&rig.intake, table([])).await;
    rig.publish("", &rig.intake, "order", Default::default()).await;
    rig.config = rig.config.with("intake", format!("queue:{}", rig.intake));

    let outage = Node::start::<Rabbit>(&rig.config).await.outage().await;
    assert!(outage.contains("is internal") && outage.contains("bind"), "{outage}");
    assert!(!rig.consume(&rig.intake).await.expect("order").await.redelivered);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_broker_that_blocks_publishers_is_reported() {
    let full = RabbitMq::start("disk_free_limit.absolute = 1000000GB").unwrap();
    let config = Rig::on(&full.url(), 0).await.config.without("intake");
    let outage = Node::start::<Rabbit>(&config).await.outage().await;
    assert!(outage.contains("short of memory or disk"), "{outage}");
}
