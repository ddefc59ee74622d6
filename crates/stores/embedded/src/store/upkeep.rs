//! Upkeep: the work that groups have left on their lanes, and retention.

use laterq_core::{ErrorKind, Millis, Result};

use crate::admission::{Access, Load};
use crate::open::EmbeddedStore;

/// Lanes get this many steps before retention has its turn again.
const LANE_STEPS: usize = 64;

impl EmbeddedStore {
    pub(super) async fn keep_up(&self) -> Result<Option<Millis>> {
        let are_lanes_done = self.tend_lanes().await;
        let next_at = self.shared.upkeep()?;
        self.shared.merge_signal.raise();
        Ok(if are_lanes_done? { next_at } else { Some(self.shared.clock.now().millis()) })
    }

    /// Says whether no work is left.
    async fn tend_lanes(&self) -> Result<bool> {
        let now = self.shared.clock.now().millis();
        let mut groups = self.shared.queues.lock().groups_to_tend(now);
        for _ in 0..LANE_STEPS + groups.len() {
            let Some((topic, group)) = groups.pop_front() else { break };
            let access = Access::existing(Load::Consuming).in_group(&group);
            let step = self.shared.step(&topic, access, |op| op.in_group(&group, |it| it.tend()));
            match step.await {
                Ok((true, _)) => {}
                Ok((false, _)) => groups.push_back((topic, group)),
                Err(deleted_meanwhile) if deleted_meanwhile.kind == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
            tokio::task::yield_now().await;
        }
        Ok(groups.is_empty())
    }
}
