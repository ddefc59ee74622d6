//! The laterq bridge to Redis lists, streams and channels.

mod connection;
mod convention;
mod envelope;
mod options;
mod redisson;
mod source;
mod target;

use async_trait::async_trait;
use laterq_core::Result;
use laterq_redis_conn::Link;
use laterq_relay::{Bridge, BridgeSettings, Connector, Outage, Source, Target};

use options::{Destination, Intake};

/// Checks the settings. It does not connect yet.
pub fn bridge(settings: BridgeSettings) -> Result<Bridge> {
    let link = connection::link(&settings)?;
    let intake = Intake::from_settings(&settings, link.address().is_cluster())?;
    Bridge::new(settings, Redis { link, intake })
}

struct Redis {
    link: Link,
    intake: Option<Intake>,
}

#[async_trait]
impl Connector for Redis {
    async fn source(&self, position: &str) -> Result<Box<dyn Source>, Outage> {
        let intake = self.intake.clone().ok_or_else(|| Outage::new("there is no intake"))?;
        Ok(Box::new(source::StreamSource::open(&self.link, intake, position).await?))
    }

    async fn target(&self) -> Result<Box<dyn Target>, Outage> {
        Ok(Box::new(target::KeyTarget::open(self.link.clone()).await?))
    }

    fn check_target(&self, name: &str) -> Result<(), String> {
        match Destination::parse(name)? {
            Destination::List(key) | Destination::Stream(key)
                if self.intake.as_ref().is_some_and(|intake| intake.reads(key)) =>
            {
                Err("is a key of the intake, so messages would circle; name another".into())
            }
            _ => Ok(()),
        }
    }
}
