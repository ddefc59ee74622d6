//! Settling deliveries and resolving dead letters.

use futures_util::future::try_join_all;
use laterq_core::*;

use crate::backend::Backend;
use crate::record::{Id, SERIAL_BYTES, Serial, from_hex};
use crate::scripts::{RESOLVE, SETTLE};
use crate::servers::Effect;
use crate::shard::{BATCH, Target, batches, optional, or_blank};

/// A message's serial, then that of its lease. As text, the shard comes first.
type Receipt = [u8; 2 * SERIAL_BYTES];

impl Backend {
    pub async fn settle(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: &Settlement,
    ) -> Result<Settled> {
        let readable = receipts.iter().enumerate().filter_map(|(position, text)| {
            let [shard, receipt @ ..] = from_hex::<{ 1 + size_of::<Receipt>() }>(text)?;
            Some((shard, (position, receipt)))
        });
        let target = Target::group(topic, group, Effect::Changes);
        let parts = self.by_shard(readable).into_iter();
        let parts = parts.map(|(shard, part)| self.settle_on(target.on(shard), part, settlement));
        let mut is_done = vec![false; receipts.len()];
        for position in try_join_all(parts.collect::<Vec<_>>()).await?.into_iter().flatten() {
            is_done[position] = true;
        }
        let stale = receipts.into_iter().zip(&is_done).filter(|(_, is_done)| !**is_done);
        let stale: Vec<_> = stale.map(|(receipt, _)| receipt).collect();
        Ok(Settled { done: (is_done.len() - stale.len()) as u64, stale })
    }

    pub async fn resolve_dead(
        &self,
        topic: &str,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
    ) -> Result<u64> {
        let target = Target::group(topic, group, Effect::Changes);
        let filter = match selection {
            DeadSelection::Ids(ids) => {
                let ids = ids.iter().filter_map(|id| Id::parse(id)).collect();
                return self.resolve(target, ids, action).await;
            }
            DeadSelection::All(filter) => filter,
        };
        let (mut done, mut page) = (0, PageRequest::first(BATCH));
        loop {
            let Page { items, next } = self.find_dead(topic, group, filter, &page).await?;
            let chosen = items.iter().filter(|found| filter.selects(&found.item, action));
            let ids = chosen.map(|found| found.id).collect();
            done += self.resolve(target, ids, action).await?;
            let Some(next) = next else { return Ok(done) };
            page.cursor = Some(next);
        }
    }

    /// Gives the positions of the receipts that were good.
    async fn settle_on(
        &self,
        target: Target<'_>,
        receipts: Vec<(usize, Receipt)>,
        settlement: &Settlement,
    ) -> Result<Vec<usize>> {
        let (how, duration_ms, error) = match *settlement {
            Settlement::Ack => ("ack", None, None),
            Settlement::Nack { ref error, delay_ms, dead } => {
                (if dead { "reject" } else { "nack" }, delay_ms, error.as_deref())
            }
            Settlement::Snooze { delay_ms } => ("snooze", Some(delay_ms), None),
            Settlement::Extend { lease_ms } => ("extend", lease_ms, None),
        };
        let mut done = Vec::with_capacity(receipts.len());
        for batch in batches(&receipts) {
            let packed: Vec<u8> = batch.iter().flat_map(|(_, receipt)| *receipt).collect();
            let stale = self.call::<Vec<usize>>(&SETTLE, target, |call| {
                call.arg(how).arg(or_blank(duration_ms)).arg(optional(error)).arg(&packed);
            });
            let stale = stale.await?;
            let good = batch.iter().enumerate().filter(|(at, _)| stale.binary_search(at).is_err());
            done.extend(good.map(|(_, (position, _))| *position));
        }
        Ok(done)
    }

    async fn resolve(&self, target: Target<'_>, ids: Vec<Id>, action: DeadAction) -> Result<u64> {
        let parts = self.by_shard(ids.into_iter().map(|id| (id.shard, id.serial))).into_iter();
        let parts =
            parts.map(|(shard, serials)| self.resolve_on(target.on(shard), serials, action));
        Ok(try_join_all(parts.collect::<Vec<_>>()).await?.into_iter().sum())
    }

    async fn resolve_on(
        &self,
        target: Target<'_>,
        serials: Vec<Serial>,
        action: DeadAction,
    ) -> Result<u64> {
        let spread_ms = match action {
            DeadAction::Redrive { spread_ms } => Some(spread_ms),
            DeadAction::Discard => None,
        };
        let mut done = 0;
        for batch in batches(&serials) {
            let resolved = self.call::<u64>(&RESOLVE, target, |call| {
                call.arg(or_blank(spread_ms));
                for serial in batch {
                    call.arg(&serial[..]);
                }
            });
            done += resolved.await?;
        }
        Ok(done)
    }
}
