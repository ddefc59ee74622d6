//! Odd records, sizes, and nodes that share partitions.

use std::cell::Cell;

use laterq_bridge_conformance::{Config, Fixture, Node, eventually, unique};
use laterq_relay::header;
use rdkafka::Message;
use rdkafka::message::{Headers, OwnedMessage};
use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::json;

use crate::raw::{Field, PARTITIONS, Raw};
use crate::{Block, Kafka, config};

const MEBIBYTE: &str = "1048588";
const DELAY: (&[u8], Field<'_>) = (b"laterq_delay", Some(b"1ms"));

async fn scene(intake_limit: &str) -> (Config, Raw) {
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

/// The nodes have a store each, which shows who has read what.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn nodes_share_the_partitions_and_take_over_from_each_other() {
    let (config, raw) = scene(MEBIBYTE).await;
    let config = config.without("target");
    let mut nodes = [Node::start::<Kafka>(&config).await, Node::start::<Kafka>(&config).await];
    let send_round = async |round: &str| {
        for partition in 0..PARTITIONS {
            raw.send((config.get("intake"), partition), Some(round.as_bytes()), Some(b""), &[])
                .await;
        }
    };
    let count = async |node: &Node, round: &str| {
        let query = laterq_api::MessageQuery { key: Some(round.into()), ..Default::default() };
        node.engine.messages(&node.topic, query).await.map_or(0, |page| page.items.len())
    };

    let rounds = Cell::new(0);
    let both_read = || async {
        let round = rounds.replace(rounds.get() + 1).to_string();
        send_round(&round).await;
        let all_read = || async {
            let counts = [count(&nodes[0], &round).await, count(&nodes[1], &round).await];
            (counts[0] + counts[1] >= PARTITIONS as usize).then_some(counts)
        };
        matches!(eventually("a round", all_read).await, [1, 2] | [2, 1]).then_some(())
    };
    eventually("a round that both nodes read", both_read).await;

    nodes[0].stop().await;
    send_round("alone").await;
    let has_all =
        || async { (count(&nodes[1], "alone").await == PARTITIONS as usize).then_some(()) };
    eventually("one node read all", has_all).await;
    nodes[1].stop().await;
}
