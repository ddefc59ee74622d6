//! The bridge against a real RabbitMQ.

mod access;
mod backlog;
mod plugin;
mod rig;
mod settings;
mod unroutable;
mod wait_queue;

use laterq_bridge_conformance::{Fixture, conformance_suite};
use laterq_relay::{Bridge, BridgeSettings};
use laterq_services::{Daemon, rabbitmq};

struct Rabbit;

impl Fixture for Rabbit {
    const PAGE: &str = include_str!("../../../../../docs/guides/migrate/rabbitmq.md");
    const ID_SETTINGS: &str = "unique_message_ids = true";
    const SHARED_URL: &str = "RABBITMQ_URL";
    const JAVA_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java");
    const JAVA_MAIN: &str = "RabbitBroker";
    const JAVA_ARTIFACTS: &[&str] = &[
        "com.rabbitmq:amqp-client:5.38.0",
        "org.slf4j:slf4j-nop:2.0.17",
        "org.slf4j:slf4j-api:2.0.17",
    ];

    fn bridge(settings: BridgeSettings) -> laterq_core::Result<Bridge> {
        laterq_rabbitmq::bridge(settings)
    }

    fn has_saved_its_queues(broker: &Daemon) -> bool {
        rabbitmq::has_saved_its_queues(broker)
    }

    fn dead_letter(intake: &str) -> String {
        format!("{intake}.dead")
    }
}

conformance_suite!(Rabbit);
