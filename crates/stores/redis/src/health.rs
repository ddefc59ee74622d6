//! The store's health, and holding new messages to the level that was last reported.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use laterq_core::{Error, Health, Result, Wake};

use crate::backend::Backend;
use crate::errors::read;
use crate::layout::Shard;
use crate::losses::{Counts, Slot};
use crate::scripts::PROBE;
use crate::servers::Effect;
use crate::surveys::safe_level;

/// Less than a failover takes.
const TRUST_PRIMARY_FOR: Duration = Duration::from_secs(1);
const CONFIRM_EVERY: Duration = Duration::from_secs(1);

impl Backend {
    /// It succeeds as long as any shard or the catalog can be served.
    pub async fn health(&self) -> Result<Health> {
        let servers = &self.servers;
        let probes = join_all(self.slots().map(|slot| self.probe(slot, Effect::Looks)));
        let (survey, probes) = tokio::join!(self.surveys.take(servers), probes);
        let survey = survey?;
        // A script shows what INFO does not, such as a cluster that is down.
        probes.into_iter().reduce(Result::or).transpose()?;
        self.surveys.safety.lock().reported = safe_level(&survey, servers);
        let (durability, weakness) = survey.level(servers.waits);
        Ok(Health {
            danger: survey.danger(servers.waits),
            loss: servers.losses.latest(self.clock.now().millis()),
            ..Health::new("redis", durability, weakness)
        })
    }

    /// Confirms new messages only if Redis is as safe as [`health`](Self::health) last said, which
    /// is what they were admitted on. A server that was restarted is asked first.
    pub async fn admitted<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        let promised = self.surveys.safety.lock().reported;
        let reply = write.await?;
        if self.surveys.safety.lock().connections != self.servers.link.connections_made() {
            Box::pin(self.surveys.take(&self.servers)).await?;
        }
        if self.surveys.safety.lock().found >= promised {
            return Ok(reply);
        }
        // That has the engine look at the store's health.
        self.watcher.wake(Wake::Everything);
        Err(Error::unavailable(
            "store: the settings of Redis have just become less safe; the change may still take effect",
        ))
    }

    /// A primary that is cut off does not know of its successor, nor of the cancels that it
    /// confirms. So where there can be such a successor, messages go out only from a primary whose
    /// replicas have just answered. Under load, the acks prove that.
    pub async fn check_still_primary(&self, shard: Shard) -> Result<()> {
        let slot = Slot::Shard(shard);
        let is_recent = |at: Instant| at.elapsed() < TRUST_PRIMARY_FOR;
        if !self.surveys.safety.lock().had_spare_replicas
            || self.servers.losses.confirmed_at(slot).is_some_and(is_recent)
        {
            return Ok(());
        }
        Box::pin(self.probe(slot, Effect::Vouches)).await
    }

    /// Where changes wait, the counts of other nodes are relied on only after the same wait.
    pub async fn confirm_counts(self: Arc<Self>) {
        loop {
            tokio::time::sleep(CONFIRM_EVERY).await;
            for slot in self.slots().filter(|slot| self.servers.losses.has_unconfirmed(*slot)) {
                // The next round tries again.
                _ = self.probe(slot, Effect::Vouches).await;
            }
        }
    }

    async fn probe(&self, slot: Slot, effect: Effect) -> Result<()> {
        let servers = &self.servers;
        let call = match slot {
            Slot::Catalog => PROBE.call(&servers.catalog_keys),
            Slot::Shard(shard) => PROBE.call(&[self.layout.changes(shard)]),
        };
        let known = servers.losses.known(slot);
        let (own, total) = read(servers.run_in(slot, effect, false, call).await?)?;
        let is_confirmed = effect != Effect::Looks || !servers.waits.for_anything();
        servers.losses.compare(known, Counts { own, total: Some(total) }, 0, is_confirmed);
        Ok(())
    }

    fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        self.layout.shards().map(Slot::Shard).chain([Slot::Catalog])
    }
}
