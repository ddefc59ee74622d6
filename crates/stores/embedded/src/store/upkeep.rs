//! Upkeep: retention, and the sorting that receives have left.

use laterq_core::{ErrorKind, Millis, Result};

use crate::admission::{Access, Load};
use crate::open::EmbeddedStore;

/// Sorting goes on this long before retention has its turn again.
const SORTING_STEPS: usize = 64;

impl EmbeddedStore {
    pub(super) async fn keep_up(&self) -> Result<Option<Millis>> {
        let next_at = self.shared.upkeep()?;
        self.shared.merge_signal.raise();

        let mut unsorted = self.shared.queues.lock().unsorted_groups();
        for _ in 0..SORTING_STEPS.max(unsorted.len()) {
            let Some((topic, group)) = unsorted.pop_front() else { break };
            let access = Access::existing(Load::Consuming).in_group(&group);
            match self
                .shared
                .step(&topic, access, |op| op.in_group(&group, |it| it.sort_on()))
                .await
            {
                Ok((true, _)) => {}
                Ok((false, _)) => unsorted.push_back((topic, group)),
                Err(deleted_meanwhile) if deleted_meanwhile.kind == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
            tokio::task::yield_now().await;
        }
        Ok(if unsorted.is_empty() { next_at } else { Some(self.shared.clock.now().millis()) })
    }
}
