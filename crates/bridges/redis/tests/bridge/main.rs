//! The bridge against a real Redis.

mod access;
mod places;
mod positions;
mod settings;

use laterq_bridge_conformance::{Fixture, conformance_suite};
use laterq_relay::{Bridge, BridgeSettings};

struct Redis;

impl Fixture for Redis {
    const PAGE: &str = include_str!("../../../../../docs/guides/migrate/redis.md");
    const SHARED_URL: &str = "REDIS_URL";
    const JAVA_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java");
    const JAVA_MAIN: &str = "RedissonBroker";
    const JAVA_ARTIFACTS: &[&str] = &[
        "org.redisson:redisson:3.52.0",
        "org.slf4j:slf4j-nop:2.0.17",
        "org.slf4j:slf4j-api:2.0.17",
    ];

    fn bridge(settings: BridgeSettings) -> laterq_core::Result<Bridge> {
        laterq_redis_bridge::bridge(settings)
    }

    fn place(name: &str) -> String {
        format!("stream:{name}")
    }

    fn dead_letter(intake: &str) -> String {
        format!("stream:{{{}}}.dead", intake.split_once(':').unwrap().1)
    }
}

conformance_suite!(Redis);
