//! Settling deliveries and resolving dead letters.

use futures_util::future::try_join_all;
use laterq_core::*;
use laterq_remote::SettleKind;

use crate::backend::Backend;
use crate::record::{Id, SERIAL_BYTES, Serial, from_hex};
use crate::scripts::{BATCH, RESOLVE, SETTLE};
use crate::servers::{Effect, LIGHT_BYTES};
use crate::shard::{Target, optional, or_blank};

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
        let readable = receipts.iter().enumerate().filter_map(|(index, text)| {
            let [shard, receipt @ ..] = from_hex::<{ 1 + size_of::<Receipt>() }>(text)?;
            Some((shard, (index, receipt)))
        });
        // A lease is not among the changes whose loss is reported.
        let is_lease = matches!(settlement, Settlement::Extend { .. });
        let effect = if is_lease { Effect::Vouches } else { Effect::Changes };
        let target = Target::group(topic, group, effect);
        let parts = self.by_shard(readable).into_iter();
        let parts = parts.map(|(shard, part)| self.settle_on(target.on(shard), part, settlement));
        let mut is_done = vec![false; receipts.len()];
        for index in try_join_all(parts.collect::<Vec<_>>()).await?.into_iter().flatten() {
            is_done[index] = true;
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
        // A repeat that finds none says that the first try took effect.
        let searched = Target { effect: Effect::Vouches, ..target };
        loop {
            let Page { items, next } = self.find_dead(searched, filter, &page).await?;
            let chosen = items.iter().filter(|found| filter.selects(&found.item, action));
            let ids = chosen.map(|found| found.id).collect();
            done += self.resolve(target, ids, action).await?;
            let Some(next) = next else { return Ok(done) };
            page.cursor = Some(next);
        }
    }

    /// Gives the indexes of the receipts that were good.
    async fn settle_on(
        &self,
        target: Target<'_>,
        receipts: Vec<(usize, Receipt)>,
        settlement: &Settlement,
    ) -> Result<Vec<usize>> {
        let (kind, duration_ms, error) = SettleKind::of(settlement);
        let is_heavy = error.map_or(0, str::len) * receipts.len() > LIGHT_BYTES;
        let target = Target { is_heavy, ..target };
        let (mut done, mut rest) = (Vec::with_capacity(receipts.len()), &receipts[..]);
        loop {
            let batch = &rest[..rest.len().min(BATCH)];
            let packed: Vec<u8> = batch.iter().flat_map(|(_, receipt)| *receipt).collect();
            let settled = self.call::<(usize, Vec<usize>)>(&SETTLE, target, |call| {
                call.arg(kind.number())
                    .arg(or_blank(duration_ms))
                    .arg(optional(error))
                    .arg(&packed);
            });
            let (count, stale) = settled.await?;
            let seen = batch.iter().take(count).enumerate();
            let good = seen.filter(|(at, _)| stale.binary_search(at).is_err());
            done.extend(good.map(|(_, (index, _))| *index));
            rest = rest.get(count..).unwrap_or_default();
            if rest.is_empty() {
                return Ok(done);
            }
        }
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
        let (mut done, mut rest) = (0, &serials[..]);
        loop {
            let resolved = self.call::<(usize, u64)>(&RESOLVE, target, |call| {
                call.arg(or_blank(action.spread_ms()));
                for serial in rest.iter().take(BATCH) {
                    call.arg(&serial[..]);
                }
            });
            let (count, letters) = resolved.await?;
            (done, rest) = (done + letters, rest.get(count..).unwrap_or_default());
            if rest.is_empty() {
                return Ok(done);
            }
        }
    }
}
