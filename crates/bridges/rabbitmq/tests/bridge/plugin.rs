//! In place of the delayed-message plugin.

use lapin::options::BasicRejectOptions;
use lapin::types::{AMQPValue, DecimalValue};
use laterq_core::DAY_MS;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::rig::{ROUTING_KEY, Rig, header, headers, table, text};

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_routing_key_properties_and_typed_headers_survive() {
    let rig = Rig::new(0).await;
    let (mut inbox, _node) = (rig.declare_target(table([])).await, rig.start().await);
    let typed = [
        ("flag", true.into()),
        ("byte", AMQPValue::ShortShortInt(-1)),
        ("long", AMQPValue::LongLongInt(i64::MIN)),
        ("double", AMQPValue::Double(0.1)),
        ("decimal", AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 1999 })),
        ("time", AMQPValue::Timestamp(1_800_000_000)),
        ("bytes", AMQPValue::ByteArray(vec![0xff, 0].into())),
        ("list", AMQPValue::FieldArray(vec![text(""), AMQPValue::Void].into())),
        ("table", AMQPValue::FieldTable(table([("inner", 7.into())]))),
        ("null", AMQPValue::Void),
    ];
    let sent = headers(typed.clone())
        .with_content_type("application/x-order".into())
        .with_content_encoding("gzip".into())
        .with_delivery_mode(1)
        .with_priority(5)
        .with_correlation_id("c".into())
        .with_reply_to("r".into())
        .with_expiration("600000".into())
        .with_message_id("m".into())
        .with_timestamp(7)
        .with_type("t".into())
        .with_user_id("guest".into())
        .with_app_id("a".into());
    rig.send("order", sent.clone()).await;

    let arrived = inbox.expect("order").await;
    assert_eq!(arrived.routing_key.as_str(), ROUTING_KEY);
    let mut expected = table(typed);
    expected.insert("laterq_id".into(), header(&arrived, "laterq_id").clone());
    assert_eq!(arrived.properties, sent.with_headers(expected));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn x_delay_of_every_numeric_type_is_honoured_and_negated() {
    let rig = Rig::new(0).await;
    let (mut inbox, node) = (rig.declare_target(table([])).await, rig.start().await);
    let delays = [
        (AMQPValue::ShortShortUInt(20), 20, AMQPValue::LongInt(-20)),
        (AMQPValue::LongInt(30), 30, AMQPValue::LongInt(-30)),
        (AMQPValue::Double(39.5), 40, AMQPValue::LongInt(-40)),
        (text("50"), 50, AMQPValue::LongInt(-50)),
        (AMQPValue::LongInt(-60_000), 0, AMQPValue::LongInt(-60_000)),
        (AMQPValue::LongLongInt(90 * DAY_MS), 90 * DAY_MS, AMQPValue::LongLongInt(-90 * DAY_MS)),
    ];
    for (count, (sent, delay_ms, delivered)) in delays.into_iter().enumerate() {
        rig.send("order", headers([("x-delay", sent), ("laterq_key", 1001.into())])).await;
        let stored = node.stored(count + 1).await.remove(count).message;
        assert_eq!(stored.due_at - stored.created_at, delay_ms);
        if delay_ms > DAY_MS {
            node.hasten("1001").await;
        }
        assert_eq!(*header(&inbox.expect("order").await, "x-delay"), delivered);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_is_rejected_into_the_intake_waits_every_round() {
    for delay in [("x-delay", 200.into()), ("laterq_delay", text("200ms"))] {
        let mut rig = Rig::new(0).await;
        rig.config = rig.config.with("unique_message_ids", true);
        let retries = table([("x-dead-letter-exchange", text(&rig.intake))]);
        let (mut inbox, node) = (rig.declare_target(retries).await, rig.start().await);
        rig.send("order", headers([delay]).with_message_id("m".into())).await;
        for round in 1..=3 {
            let arrived = inbox.expect("order").await;
            let stored = node.stored(round).await.pop().unwrap().message;
            assert_eq!(stored.due_at - stored.created_at, 200, "round {round}");
            arrived.reject(BasicRejectOptions { requeue: false }).await.unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn cc_routes_when_the_message_is_due() {
    let rig = Rig::new(0).await;
    let (mut inbox, _node) = (rig.declare_target(table([])).await, rig.start().await);
    let mut copies = rig.declare_copy("audit").await;
    let cc = AMQPValue::FieldArray(vec![text("audit")].into());
    rig.send("order", headers([("x-delay", 1.into()), ("CC", cc)])).await;
    inbox.expect("order").await;
    copies.expect("order").await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_bad_x_delay_is_a_dead_letter_that_does_not_expire() {
    let rig = Rig::new(0).await;
    let _node = rig.start().await;
    let mut dead = rig.consume(&format!("{}.dead", rig.intake)).await;
    for delay in [text("30m"), true.into(), AMQPValue::LongLongInt(i64::MAX)] {
        rig.send("bad", headers([("x-delay", delay)]).with_expiration("600000".into())).await;
        let letter = dead.expect("bad").await;
        let reason = header(&letter, "laterq_error").as_long_string().unwrap().to_string();
        assert!(reason.starts_with("x-delay: "), "{reason}");
        assert_eq!(letter.routing_key.as_str(), ROUTING_KEY);
        assert_eq!(*letter.properties.expiration(), None);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_property_that_is_not_utf8_does_not_block_the_intake() {
    let rig = Rig::new(0).await;
    // As the bridge declares it, but with a lower delivery limit, to be quick.
    let arguments = table([
        ("x-queue-type", text("quorum")),
        ("x-delivery-limit", 4.into()),
        ("x-dead-letter-exchange", text(&format!("{}.dead", rig.intake))),
    ]);
    rig.declare_queue(&rig.intake, arguments).await;
    let (mut inbox, _node) = (rig.declare_target(table([])).await, rig.start().await);

    let producer = Rig::on(&garbling_proxy(&rig.url).await, 0).await;
    let garbled = headers([]).with_correlation_id("~~~~".into());
    producer.publish(&rig.intake, ROUTING_KEY, "unreadable", garbled).await;
    rig.send("next", headers([])).await;
    inbox.expect("next").await;
}

/// Turns `~~~~` into bytes that no client library would send as text.
async fn garbling_proxy(url: &str) -> String {
    let (login, broker) = url.split_once('@').unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("{login}@{}", listener.local_addr().unwrap());
    let (mut from_broker, mut to_broker) = TcpStream::connect(broker).await.unwrap().into_split();
    tokio::spawn(async move {
        let (mut from_client, mut to_client) = listener.accept().await.unwrap().0.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_broker, &mut to_client).await });
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = from_client.read(&mut buffer).await {
            if let Some(at) = buffer[..length].windows(4).position(|bytes| bytes == b"~~~~") {
                buffer[at..at + 4].fill(0xff);
            }
            to_broker.write_all(&buffer[..length]).await.unwrap();
        }
    });
    url
}
