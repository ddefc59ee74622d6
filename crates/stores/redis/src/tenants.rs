//! A group's counts by tenant, shard after shard.

use data_encoding::HEXLOWER;
use laterq_core::*;

use crate::backend::Backend;
use crate::scripts::{BATCH, TENANTS};
use crate::servers::Effect;
use crate::shard::Target;

const CALLS_PER_PAGE: usize = 24;

impl Backend {
    pub async fn tenants(
        &self,
        topic: &str,
        group: &str,
        page: &PageRequest,
    ) -> Result<Page<TenantCounts>> {
        type Reply = (Vec<(String, u64, u64)>, Option<u8>, Vec<u8>);
        // The shard, the script's stage, and where that goes on.
        let mut place = match &page.cursor {
            Some(cursor) => HEXLOWER.decode(cursor.as_bytes()).map_err(|_| Error::bad_cursor())?,
            None => vec![0, 0],
        };
        let mut items = Vec::new();
        for _ in 0..CALLS_PER_PAGE {
            let split =
                place.split_first_chunk::<2>().filter(|([shard, _], _)| self.layout.has(*shard));
            let (&[shard, stage], from) = split.ok_or_else(Error::bad_cursor)?;
            let limit = (page.limit - items.len()).clamp(1, BATCH);
            let target = Target::group(topic, group, Effect::Looks).on(shard).heavy();
            let step = self.call::<Reply>(&TENANTS, target, |call| {
                call.arg(u32::from(stage)).arg(from).arg(limit);
            });
            let (rows, next_stage, next_from) = step.await?;
            items.extend(rows.into_iter().map(|(name, ready, leased)| TenantCounts {
                tenant: Some(name).filter(|name| !name.is_empty()),
                ready,
                leased,
            }));
            place = match (next_stage, shard.checked_add(1).filter(|next| self.layout.has(*next))) {
                (Some(stage), _) => [vec![shard, stage], next_from].concat(),
                (None, Some(next_shard)) => vec![next_shard, 0],
                (None, None) => return Ok(Page { items, next: None }),
            };
            if items.len() >= page.limit {
                break;
            }
        }
        Ok(Page { items, next: Some(HEXLOWER.encode(&place)) })
    }
}
