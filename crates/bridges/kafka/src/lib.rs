//! The laterq bridge to Kafka. docs/guides/migrate/kafka.md describes what it reads and sends.

mod connection;
mod convention;
mod dead_letters;
mod envelope;
mod options;
mod position;
mod producer;
mod record;
mod source;
mod target;
mod topic;

use std::sync::Arc;

use async_trait::async_trait;
use laterq_core::Result;
use laterq_relay::{Bridge, BridgeSettings, Connector, Outage, Source, Target};

use options::{Setup, check_topic};
use source::Intake;
use target::Topics;

/// Checks a `[[bridge]]` of kind `kafka`. It opens no connection.
pub fn bridge(settings: BridgeSettings) -> Result<Bridge> {
    let connector = Kafka(Arc::new(Setup::new(&settings)?));
    Bridge::new(settings, connector)
}

struct Kafka(Arc<Setup>);

#[async_trait]
impl Connector for Kafka {
    async fn source(&self, position: &str) -> Result<Box<dyn Source>, Outage> {
        Ok(Box::new(Intake::open(self.0.clone(), position).await?))
    }

    async fn target(&self) -> Result<Box<dyn Target>, Outage> {
        Ok(Box::new(Topics::open(&self.0).await?))
    }

    fn check_target(&self, name: &str) -> Result<(), String> {
        check_topic(name)
    }
}
