//! The bridge against a real Kafka.

mod conventions;
mod positions;
mod raw;
mod records;
mod security;

use laterq_bridge_conformance::{Client, Config, Fixture, conformance_suite, unique};
use laterq_relay::{Bridge, BridgeSettings};
use laterq_services::{kafka, shared_url};

struct Kafka;

impl Fixture for Kafka {
    const PAGE: &str = include_str!("../../../../../docs/guides/migrate/kafka.md");
    const SHARED_URL: &str = "KAFKA_URL";
    const JAVA_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java");
    const JAVA_MAIN: &str = "KafkaBroker";
    const JAVA_ARTIFACTS: &[&str] =
        &[kafka::CLIENT, "org.slf4j:slf4j-api:2.0.20", "org.slf4j:slf4j-nop:2.0.20"];

    fn bridge(settings: BridgeSettings) -> laterq_core::Result<Bridge> {
        laterq_kafka::bridge(settings)
    }

    fn dead_letter(intake: &str) -> String {
        format!("{intake}.DLT")
    }
}

conformance_suite!(Kafka);

/// The `toml` blocks of the migration page.
#[derive(Clone, Copy)]
enum Block {
    Headers,
    JsonEnvelope,
    Etf1,
    Security,
}

/// A block of the page, on the shared broker and with an intake of its own.
fn config(block: Block) -> Config {
    let config = Config::from_page(Kafka::PAGE, block as usize);
    config
        .with("url", shared_url(Kafka::SHARED_URL).unwrap())
        .with("topic", unique("kafka"))
        .with("intake", unique("in"))
}

async fn java_client() -> Client {
    Client::start::<Kafka>(&shared_url(Kafka::SHARED_URL).unwrap()).await
}
