//! The laterq bridge to RabbitMQ, over AMQP 0-9-1.

mod connection;
mod convention;
mod deaths;
mod envelope;
mod options;
mod overtaking;
mod probes;
mod publisher;
mod source;
mod subscriptions;
mod target;
mod topology;
mod valve;

use std::sync::Arc;

use async_trait::async_trait;
use laterq_core::Result;
use laterq_relay::{Bridge, BridgeSettings, Connector, Outage, Source, Target};

use options::{Plan, check_name};

/// Checks the settings. It does not connect yet.
pub fn bridge(settings: BridgeSettings) -> Result<Bridge> {
    let connector = RabbitMq(Arc::new(Plan::new(&settings)?));
    Bridge::new(settings, connector)
}

struct RabbitMq(Arc<Plan>);

#[async_trait]
impl Connector for RabbitMq {
    async fn source(&self, position: &str) -> Result<Box<dyn Source>, Outage> {
        let intake = self.0.intake.clone().ok_or_else(|| Outage::new("there is no intake"))?;
        Ok(Box::new(source::QueueSource::open(self.0.dialer.clone(), intake, position).await?))
    }

    async fn target(&self) -> Result<Box<dyn Target>, Outage> {
        Ok(Box::new(target::ExchangeTarget::open(self.0.clone()).await?))
    }

    fn check_target(&self, name: &str) -> Result<(), String> {
        check_name(name)
    }
}
