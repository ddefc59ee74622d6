//! Giving space back, and finishing what a node that died had begun.

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use laterq_core::{Millis, Result, SECOND_MS};
use laterq_remote::OwnedWake;

use crate::backend::Backend;
use crate::definition::Entry;
use crate::errors::{read, to_error};
use crate::layout::Shard;
use crate::scripts::{TOPICS, UPKEEP};
use crate::servers::Effect;
use crate::shard::Target;

const TOPICS_PER_PASS: usize = 16;
/// A younger change is left to its own node, since finishing it here wakes every poll.
const GRACE_MICROS: u64 = 2_000_000;

impl Backend {
    pub async fn upkeep(&self) -> Result<Option<Millis>> {
        self.servers.check_open()?;
        // One shard that is away must not hold up the others.
        let shards = join_all(self.layout.shards().map(|shard| self.keep_up(shard)));
        let (leftovers, shards) = tokio::join!(self.finish_leftovers(), shards);
        let times = shards.into_iter().chain([leftovers]).collect::<Result<Vec<_>>>()?;
        Ok(times.into_iter().flatten().min())
    }

    async fn keep_up(&self, shard: Shard) -> Result<Option<Millis>> {
        let (agenda, now) = (self.layout.agenda(shard), self.clock.now().millis());
        let mut first = redis::cmd("ZRANGE");
        first.arg(&agenda).arg(0).arg(TOPICS_PER_PASS - 1).arg("WITHSCORES");
        let topics: Vec<(String, f64)> =
            self.servers.link.query(&agenda, &first).await.map_err(to_error)?;
        // One after another, so that requests get in between.
        for (topic, _) in topics.iter().take_while(|(_, at)| *at as Millis <= now) {
            let target = Target::topic(topic, Effect::Looks).on(shard);
            let Some(unfinished) = self.try_call(&UPKEEP, target, |_| ()).await? else { continue };
            for name in read::<Vec<String>>(unfinished)? {
                // Reading it finishes its save. If Redis is too full for that, space must still be
                // given back, and the shard asks again.
                _ = self.checkpoint(topic, &name).await;
            }
        }
        Ok(topics.first().map(|(_, at)| *at as Millis))
    }

    /// It may do again what another call is still doing, which does no harm.
    async fn finish_leftovers(&self) -> Result<Option<Millis>> {
        let mut call = self.servers.catalog_call(&TOPICS, "leftovers");
        let (topics, has_ticks): (Vec<(String, Bytes)>, bool) =
            self.servers.run(Effect::Looks, call.arg(TOPICS_PER_PASS)).await?;
        let mut next_at = None;
        for (topic, stored) in topics {
            let entry = Entry::decode(stored)?;
            // A version is also the time at which it was made.
            if entry.version.abs_diff(self.clock.server_now().micros.unsigned_abs()) < GRACE_MICROS
            {
                next_at.get_or_insert(self.clock.now().after(SECOND_MS));
                continue;
            }
            self.spread(&topic, &entry, Some(&OwnedWake::Everything)).await?;
            next_at = Some(self.clock.now().millis());
        }
        if has_ticks {
            try_join_all(self.layout.shards().map(|shard| self.empty_outbox(shard))).await?;
        }
        Ok(next_at)
    }
}
