//! Keeping a `dedup_id` exact when its publishes go to different shards.
//!
//! Its *trail* begins on its home shard. A shard holds the first answer, or a pointer to another
//! shard, or the trail's end. A publish follows the pointers, and if the trail ends short of its own
//! shard it leaves one more. Only the end can store a message, so only one is stored. Each pointer
//! has the number of its *hop*, by which a trail that comes back passes its own old pointer.

use bytes::{BufMut, Bytes};
use futures_util::future::try_join_all;
use laterq_core::{Published, Result};

use crate::backend::Backend;
use crate::draft::Draft;
use crate::errors::damaged;
use crate::ids::take_answer;
use crate::layout::Shard;
use crate::scripts::{BATCH, SCATTERED};
use crate::shard::Target;

/// The first answer, or else the shard and the hop at which a trail goes on.
type Step = (Option<Bytes>, Shard, u16);

impl Backend {
    /// Leads each draft's trail to its shard, and gives the answers that it meets on the way.
    /// That shard itself is left to the publish, unless `is_thorough` or twins are at stake.
    pub async fn follow_trails(
        &self,
        target: Target<'_>,
        drafts: &mut [Draft],
        is_thorough: bool,
    ) -> Result<Vec<Option<Published>>> {
        let mut firsts = vec![None; drafts.len()];
        let with_id = drafts.iter().enumerate().filter(|(_, draft)| draft.dedup_field().is_some());
        let mut walking: Vec<_> = with_id.map(|(index, draft)| (draft.home, (index, 0))).collect();
        loop {
            walking.retain(|&(at, (index, hop))| {
                let draft = &mut drafts[index];
                draft.terms().hop = hop;
                at != draft.shard || is_thorough || draft.seeks_twins()
            });
            if walking.is_empty() {
                return Ok(firsts);
            }
            let parts = self.by_shard(walking.drain(..));
            let steps =
                parts.iter().map(|(shard, part)| self.step_on(target.on(*shard), drafts, part));
            let steps = try_join_all(steps.collect::<Vec<_>>()).await?;
            for ((shard, part), steps) in parts.into_iter().zip(steps) {
                for ((index, _), (first, next, hop)) in part.into_iter().zip(steps) {
                    if let Some(mut packed) = first {
                        firsts[index] = Some(
                            take_answer(shard, &mut packed).ok_or_else(|| damaged("a reply"))?,
                        );
                    } else if next != shard {
                        walking.push((next, (index, hop)));
                    }
                }
            }
        }
    }

    async fn step_on(
        &self,
        target: Target<'_>,
        drafts: &[Draft],
        part: &[(usize, u16)],
    ) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for batch in part.chunks(BATCH) {
            let followed = self.call::<Vec<Step>>(&SCATTERED, target, |call| {
                call.arg("follow").arg(u32::from(target.shard));
                for &(index, hop) in batch {
                    let (draft, mut entry) = (&drafts[index], Vec::new());
                    entry.put_i64(draft.head().created_at);
                    entry.put_u8(draft.shard);
                    entry.put_u16(hop);
                    entry.put_slice(draft.dedup_field().unwrap_or_default());
                    call.arg(entry);
                }
            });
            steps.extend(followed.await?);
        }
        Ok(steps)
    }
}
