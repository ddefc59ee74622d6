//! Odd records, sizes and timestamps.

use laterq_bridge_conformance::{Config, Fixture, Node, now, unique};
use laterq_core::{HOUR_MS, MINUTE_MS};
use laterq_relay::header;
use rdkafka::Message;
use rdkafka::message::{Headers, OwnedMessage};
use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::json;

use crate::raw::{Field, PARTITIONS, Raw};
use crate::{Block, Kafka, config};

pub const MEBIBYTE: &str = "1048588";
const DELAY: (&[u8], Field<'_>) = (b"laterq_delay", Some(b"1ms"));

pub async fn scene(intake_limit: &str) -> (Config, Raw) {
    let config = config(Block::Headers).with("target", unique("out"));
    let raw = Raw::new(config.get("url"), "none");
    raw.create(config.get("intake"), intake_limit).await;
    raw.create(config.get("target"), MEBIBYTE).await;
    (config, raw)
}

fn headers(record: &OwnedMessage) -> Vec<(&str, Field<'_>)> {
    record.headers().unwrap().iter().map(|header| (header.key, header.value)).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn null_empty_repeated_and_binary_parts_survive_every_compression() {
    let (config, raw) = scene(MEBIBYTE).await;
    let mut node = Node::start::<Kafka>(&config).await;
    let binary = [0xff; 2_000];
    let cases: [(&str, Field<'_>, Field<'_>); 5] = [
        ("none", None, None),
        ("gzip", Some(b""), Some(&binary)),
        ("snappy", Some(&binary), Some(b"")),
        ("lz4", Some(&binary), None),
        ("zstd", None, Some(&binary)),
    ];
    let given: [(&[u8], Field<'_>); 5] = [
        (b"h", None),
        (b"", Some(b"no name")),
        (b"h", Some(b"")),
        (b"h", Some(b"\xff\0")),
        (b"a\xffb", None),
    ];
    for (compression, key, value) in cases {
        let headers =
            [&given[..], &[DELAY, (b"laterq_tag", Some(compression.as_bytes()))]].concat();
        Raw::new(config.get("url"), compression)
            .send((config.get("intake"), 0), key, value, &headers)
            .await;
    }

    let records = raw.read(config.get("target"), cases.len()).await;
    for (compression, key, value) in cases {
        let tag = (header::TAG, Some(compression.as_bytes()));
        let record = records.iter().find(|record| headers(record).contains(&tag)).unwrap();
        assert_eq!((record.key(), record.payload()), (key, value), "{compression}");
        let kept = headers(record).into_iter().filter(|(name, _)| !header::is_own(name));
        let kept: Vec<_> = kept.map(|(name, value)| (name.to_owned(), value)).collect();
        assert_eq!(
            kept,
            given.map(|(name, value)| (String::from_utf8_lossy(name).into_owned(), value))
        );
    }
    node.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn a_record_too_large_even_for_the_dead_letters_leaves_its_place_there() {
    let (config, raw) = scene("4000000").await;
    let intake = config.get("intake");
    let mut node = Node::start::<Kafka>(&config).await;
    raw.send((intake, 1), None, Some(&vec![b'x'; 2 << 20]), &[DELAY]).await;
    raw.send((intake, 1), None, Some(b"next"), &[DELAY]).await;

    assert_eq!(raw.read(config.get("target"), 1).await[0].payload(), Some(&b"next"[..]));
    raw.await_committed(&format!("laterq.{}", node.name), intake, 2).await;
    let dead = raw.read(&format!("{intake}.DLT"), 1).await;
    let reason = String::from_utf8_lossy(headers(&dead[0])[0].1.unwrap());
    assert!(
        reason.contains("max_record_bytes") && reason.ends_with("partition 1, offset 0"),
        "{reason}"
    );
    node.stop().await;
}

/// A real broker does this only by chance, to a new producer as a partition gets its leader.
#[tokio::test(flavor = "multi_thread")]
async fn a_record_that_is_reported_delivered_without_an_offset_is_sent_again() {
    let cluster = MockCluster::new(1).unwrap();
    for topic in ["in", "in.DLT", "out"] {
        cluster.create_topic(topic, PARTITIONS, 1).unwrap();
    }
    let pretend_once = || {
        let error = RDKafkaRespErr::RD_KAFKA_RESP_ERR_DUPLICATE_SEQUENCE_NUMBER;
        cluster.request_errors(RDKafkaApiKey::Produce, &[error]);
    };
    let raw = Raw::new(&cluster.bootstrap_servers(), "none");
    raw.send(("in", 0), None, Some(b"bad"), &[(b"laterq_delay", Some(b"soon"))]).await;

    pretend_once();
    let config = Config::from_page(Kafka::PAGE, Block::Headers as usize)
        .with("url", cluster.bootstrap_servers());
    let mut node = Node::start::<Kafka>(&config.with("intake", "in").with("target", "out")).await;
    assert_eq!(raw.read("in.DLT", 1).await[0].payload(), Some(&b"bad"[..]));
    pretend_once();
    node.publish(json!({"body": "good"})).await;
    assert_eq!(raw.read("out", 1).await[0].payload(), Some(&b"good"[..]));
    node.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn a_delay_counts_only_from_a_timestamp_that_the_broker_has_set() {
    for (kind, is_trusted) in [("CreateTime", false), ("LogAppendTime", true)] {
        let config = config(Block::Headers).without("target");
        let raw = Raw::new(config.get("url"), "none");
        raw.create_with(config.get("intake"), ("message.timestamp.type", kind)).await;
        let sent_at = now();
        raw.send_event(config.get("intake"), sent_at - HOUR_MS, "30m").await;
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;

        let started_at = now();
        let mut node = Node::start::<Kafka>(&config).await;
        let counted_from = node.stored(1).await[0].message.due_at - 30 * MINUTE_MS;
        assert!(counted_from >= sent_at, "{kind}");
        assert_eq!(counted_from < started_at, is_trusted, "{kind}");
        node.stop().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn a_record_that_the_target_refuses_fails_alone() {
    let large = "x".repeat(30_000);
    for (setting, bad) in [
        (("max.message.bytes", "20000"), json!({"body": large, "key": "all", "delay": "1h"})),
        (("cleanup.policy", "compact"), json!({"body": "keyless", "delay": "1h"})),
    ] {
        let config = config(Block::Headers).without("intake").with("target", unique("out"));
        let raw = Raw::new(config.get("url"), "none");
        raw.create_with(config.get("target"), setting).await;
        let mut node = Node::start::<Kafka>(&config).await;
        node.allow_one_attempt().await;
        let mut ids = vec![node.publish(bad).await.id];
        for number in 0..30 {
            let key = if setting.1 == "compact" { number.to_string() } else { "all".into() };
            ids.push(node.publish(json!({"body": "good", "key": key, "delay": "1h"})).await.id);
        }
        node.make_due(laterq_core::SelectBy::Ids(ids.clone())).await;

        let dead = node.dead_letters(1).await;
        assert_eq!(dead.iter().map(|it| &it.message.id).collect::<Vec<_>>(), [&ids[0]]);
        raw.read(config.get("target"), 30).await;
        node.stop().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn with_compression_a_record_may_be_larger_than_the_targets_limit() {
    let (config, raw) = scene("4000000").await;
    let config = config.with("target", unique("out")).with("max_record_bytes", 20_000);
    raw.create(config.get("target"), "20000").await;
    let mut node = Node::start::<Kafka>(&config.clone().with("compression", "zstd")).await;
    let value = [b'x'; 100_000];
    raw.send((config.get("intake"), 0), None, Some(&value), &[DELAY]).await;
    assert!(raw.read(config.get("target"), 1).await[0].payload() == Some(&value));
    node.stop().await;
}
