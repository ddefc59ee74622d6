//! The laterq bridge to ActiveMQ Classic, over STOMP. docs/guides/migrate/activemq.md describes what it
//! reads and sends.
//!
//! It needs no envelope: STOMP's headers are all text, and the body's kind tells a text message from
//! a bytes message.

mod connection;
mod convention;
mod message;
mod options;
mod publisher;
mod source;
#[doc(hidden)]
pub mod stomp;
mod target;
mod text;

use std::sync::Arc;

use async_trait::async_trait;
use laterq_core::Result;
use laterq_relay::{Bridge, BridgeSettings, Connector, Outage, Source, Target};

use options::{Setup, destination};
use source::Intake;
use target::{Destinations, Suspect};

/// Checks a `[[bridge]]` of kind `activemq`. It opens no connection.
pub fn bridge(settings: BridgeSettings) -> Result<Bridge> {
    let connector =
        ActiveMq { setup: Arc::new(Setup::new(&settings)?), suspect: Suspect::default() };
    Bridge::new(settings, connector)
}

struct ActiveMq {
    setup: Arc<Setup>,
    suspect: Suspect,
}

#[async_trait]
impl Connector for ActiveMq {
    async fn source(&self, _position: &str) -> Result<Box<dyn Source>, Outage> {
        Ok(Box::new(Intake::open(self.setup.clone()).await?))
    }

    async fn target(&self) -> Result<Box<dyn Target>, Outage> {
        Ok(Box::new(Destinations::open(self.setup.clone(), self.suspect.clone()).await?))
    }

    fn check_target(&self, name: &str) -> Result<(), String> {
        if destination(name)? == self.setup.intake {
            return Err("is the intake, so messages would circle; name another".into());
        }
        Ok(())
    }

    fn schedule_of(&self, key: &str) -> Option<String> {
        Some(convention::schedule_name(key))
    }
}
