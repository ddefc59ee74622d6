//! The requests that move a topic to or from another store.

use laterq_core::*;

use super::blocking;
use crate::admission::{Access, Load};
use crate::open::EmbeddedStore;
use crate::queue::{Dumping, Queues, check_items};

impl EmbeddedStore {
    /// Refuses settings that would let a topic leave without some of its dedup ids.
    ///
    /// No request adds such an id, so they can be looked for outside the lock.
    pub(super) async fn check_may_leave(
        &self,
        topic: &str,
        settings: &TopicSettings,
        check: impl Fn(&Queues) -> Result<()>,
    ) -> Result<()> {
        if !matches!(settings.transfer, Some(Transfer::Leaving(_))) {
            return Ok(());
        }
        let taken = self.shared.transact(|queues, _| {
            check(queues)?;
            Ok(queues.dedup_ids(topic))
        });
        let (Some(ids), _) = self.shared.confirm_refusal(taken).await? else { return Ok(()) };
        let latest = blocking(|| ids.latest_hashed()).await?;
        match latest.filter(|at| settings.is_in_dedup_window(*at, self.now().millis())) {
            None => Ok(()),
            Some(at) => Err(Error::new(
                ErrorKind::Conflict,
                format!(
                    "topic `{topic}` remembers dedup ids that an earlier release stored only as hashes, so they cannot be moved; try again at {}, or shorten its dedup_window",
                    format_time(at.saturating_add(settings.dedup_window_ms))
                ),
            )),
        }
    }

    pub(super) async fn dump_page(&self, topic: &str, page: &PageRequest) -> Result<Page<Dumped>> {
        let mut dumping = Dumping::new(page)?;
        let access = Access::LOOKING.in_all_groups();
        self.shared.run_steps(topic, access, |op| op.dump(&mut dumping)).await?;
        Ok(dumping.into_page())
    }

    pub(super) async fn restore_in_steps(&self, topic: &str, mut items: &[Dumped]) -> Result<()> {
        let access = Access::existing(Load::Growing(check_items(items)?)).in_all_groups();
        self.shared.run_steps(topic, access, |op| op.restore(&mut items)).await
    }
}
