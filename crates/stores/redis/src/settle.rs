//! Settling deliveries and resolving dead letters.

use std::collections::HashSet;

use futures_util::future::try_join_all;
use laterq_core::*;
use laterq_remote::SettleKind;

use crate::backend::Backend;
use crate::history::author;
use crate::ids::{Id, Name};
use crate::layout::Shard;
use crate::record::{SERIAL_BYTES, from_hex};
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
        by: Option<&str>,
    ) -> Result<Settled> {
        // The script relies on this: a repeated ack is stale without being sent.
        let mut acked = HashSet::with_capacity(receipts.len());
        let readable = receipts.iter().enumerate().filter_map(|(index, text)| {
            let [shard, receipt @ ..] = from_hex::<{ 1 + size_of::<Receipt>() }>(text)?;
            let is_sent = !matches!(settlement, Settlement::Ack) || acked.insert((shard, receipt));
            is_sent.then_some((shard, (index, receipt)))
        });
        // A lease is not among the changes whose loss is reported.
        let is_lease = matches!(settlement, Settlement::Extend { .. });
        let effect = if is_lease { Effect::Vouches } else { Effect::Changes };
        let target = Target::group(topic, group, effect);
        let parts = self.by_shard(readable).into_iter();
        let parts =
            parts.map(|(shard, part)| self.settle_on(target.on(shard), part, settlement, by));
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
        by: Option<&str>,
    ) -> Result<u64> {
        let target = Target::group(topic, group, Effect::Changes);
        let filter = match selection {
            DeadSelection::Ids(ids) => {
                return self.resolve(target, self.names_of(target, ids).await?, action, by).await;
            }
            DeadSelection::All(filter) => filter,
        };
        let (mut done, mut page) = (0, PageRequest::first(BATCH));
        // A repeat that finds none says that the first try took effect.
        let searched = Target { effect: Effect::Vouches, ..target };
        loop {
            let Page { items, next } = self.find_dead(searched, filter, &page).await?;
            let chosen = items.iter().filter(|found| filter.selects(&found.item, action));
            let names = chosen.map(|found| (found.id.shard, found.name.clone())).collect();
            done += self.resolve(target, names, action, by).await?;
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
        by: Option<&str>,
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
                    .arg(error.map_or(0, |error| event_error(error).len()))
                    .arg(author(by))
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

    /// Every name that the messages may have, each with a shard to ask.
    async fn names_of(&self, target: Target<'_>, ids: &[String]) -> Result<Vec<(Shard, Name)>> {
        let own: Vec<_> = ids
            .iter()
            .filter_map(|id| Id::parse(id))
            .filter(|id| self.layout.has(id.shard))
            .collect();
        let any =
            Target { effect: Effect::Looks, ..target.on(own.first().map_or(0, |id| id.shard)) };
        let (.., has_foreign): Resolved =
            self.call(&RESOLVE, any, |call| _ = call.arg("").arg("")).await?;
        let foreign = ids.iter().filter(|_| has_foreign).filter_map(|id| Name::foreign(id));
        let foreign =
            foreign.flat_map(|name| self.layout.shards().map(move |shard| (shard, name.clone())));
        Ok(foreign.chain(own.into_iter().map(|id| (id.shard, id.name()))).collect())
    }

    async fn resolve(
        &self,
        target: Target<'_>,
        names: Vec<(Shard, Name)>,
        action: DeadAction,
        by: Option<&str>,
    ) -> Result<u64> {
        let resolve_on = |(shard, names): (Shard, Vec<Name>)| async move {
            let (mut done, mut rest) = (0, &names[..]);
            loop {
                let resolved = self.call::<Resolved>(&RESOLVE, target.on(shard), |call| {
                    call.arg(or_blank(action.spread_ms())).arg(author(by));
                    for name in rest.iter().take(BATCH) {
                        call.arg(&name.0);
                    }
                });
                let (count, letters, _) = resolved.await?;
                (done, rest) = (done + letters, rest.get(count..).unwrap_or_default());
                if rest.is_empty() {
                    return Ok::<_, Error>(done);
                }
            }
        };
        let parts: Vec<_> = self.by_shard(names).into_iter().map(resolve_on).collect();
        Ok(try_join_all(parts).await?.into_iter().sum())
    }
}

/// As `lua/calls/resolve.lua` gives it.
type Resolved = (usize, u64, bool);
