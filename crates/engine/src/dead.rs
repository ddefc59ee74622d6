//! Listing, counting and resolving dead letters.

use std::time::Duration;

use laterq_core::{
    Code, DeadAction, DeadFilter, DeadLetter, DeadReason, DeadSelection, Millis, Page, PageRequest,
    Result, format_time,
};

use crate::access::Role;
use crate::handles::Group;
use crate::tally::{Largest, Name, Sums};
use crate::walk::present;
use crate::{audit, validate};

const LISTED_ERRORS: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeadSummary {
    pub count: u64,
    /// As a filter, it leaves out the letters that died after they were counted.
    pub died_by: Millis,
    /// The most frequent, largest first.
    pub errors: Vec<(Option<String>, DeadReason, u64)>,
}

impl Group<'_> {
    pub async fn dead_letters(
        &self,
        filter: &DeadFilter,
        page: PageRequest,
    ) -> Result<Page<DeadLetter>> {
        let (store, topic, group) = self.store(Role::Read)?;
        let read = async |page| store.dead_letters(topic, group, filter, &page).await;
        self.topic.engine.read_page(topic, page, read).await
    }

    pub async fn dead_summary(&self, filter: DeadFilter) -> Result<DeadSummary> {
        let ((store, topic, group), engine) = (self.store(Role::Read)?, &self.topic.engine);
        let died_by = present(engine).min(filter.died_by.unwrap_or(Millis::MAX));
        // No letter may still die within that millisecond once the count has begun.
        tokio::time::sleep(Duration::from_millis(2)).await;
        let filter = &DeadFilter { died_by: Some(died_by), ..filter };
        let read = |page| async move { store.dead_letters(topic, group, filter, &page).await };
        let split = |DeadLetter { error, reason, .. }| {
            ((error.filter(|text| !text.is_empty()), reason.number()), [1, 0])
        };
        let Largest { entries, total } = engine.largest(topic, LISTED_ERRORS, read, split).await?;
        let entry = |((error, reason), [count, _]): (Name, Sums)| {
            Some((error, DeadReason::from_number(reason)?, count))
        };
        let errors = entries.into_iter().filter_map(entry).collect();
        Ok(DeadSummary { count: total, died_by, errors })
    }

    /// Redrives or discards dead letters, and counts them.
    pub async fn resolve_dead(&self, selection: DeadSelection, action: DeadAction) -> Result<u64> {
        let (store, topic, group) = self.store(Role::Admin)?;
        let selection = validate::dead_selection(selection, action, self.topic.engine.limits())?;
        let audit = self.audit(if action == DeadAction::Discard { "discard" } else { "redrive" });
        let resolve = store.resolve_dead_by(topic, group, &selection, action, self.topic.by());
        audit.selecting(&describe(&selection)).counting(resolve, |&count| count).await
    }
}

fn describe(selection: &DeadSelection) -> String {
    match selection {
        DeadSelection::Ids(ids) => format!("{} ids", ids.len()),
        DeadSelection::All(filter) => audit::conditions([
            ("key", filter.key.clone()),
            ("tag", filter.tag.clone()),
            ("tenant", filter.tenant.clone()),
            ("reason", filter.reason.map(|reason| reason.word().to_owned())),
            ("error", filter.error.clone()),
            ("died_by", filter.died_by.map(format_time)),
        ]),
    }
}
