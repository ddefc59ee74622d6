//! Looking at what a change would take, without making it.

use std::ops::ControlFlow;

use laterq_core::{
    ChangeReport, Error, Listed, MessageFilter, MessageState, Result, SelectBy, Selection,
    format_duration,
};

use super::Target;
use super::matching::is_older;
use crate::access::Role;
use crate::condition::if_found;
use crate::handles::Topic;
use crate::walk::{Walk, present};

impl Topic<'_> {
    pub(super) async fn count(&self, target: &Target) -> Result<ChangeReport> {
        let (mut report, began_at) = (ChangeReport::default(), present(&self.engine));
        let count = |listed: &Listed| {
            match listed.state {
                _ if !is_older(&listed.message, began_at, present(&self.engine)) => {}
                MessageState::Scheduled => report.changed += 1,
                MessageState::Due => report.too_late += 1,
                MessageState::Cancelled => {}
            }
            ControlFlow::Continue(())
        };
        _ = self.visit(target, &MessageFilter::default(), count).await?;
        Ok(report)
    }

    /// Refuses a shift that would take one of the messages further ahead than a publish may.
    pub(super) async fn check_shift(&self, target: &Target, by_ms: i64) -> Result<()> {
        let limit_ms = self.engine.limits().delay_ms;
        let from = Some(present(&self.engine) + limit_ms - by_ms + 1);
        let far =
            MessageFilter { from, state: Some(MessageState::Scheduled), ..Default::default() };
        let has_far = async |target: &Target| {
            let visited = self.visit(target, &far, |_| ControlFlow::Break(())).await;
            Ok::<_, Error>(if_found(visited)?.is_some_and(|flow| flow.is_break()))
        };
        // One look shows that most topics have no such message at all.
        let whole_topic = Target::Where(MessageFilter::default());
        if by_ms <= 0 || !has_far(&whole_topic).await? || !has_far(target).await? {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "shift: would put a message more than {} ahead; give a shorter one",
            format_duration(limit_ms)
        )))
    }

    /// Shows `visitor` those of the messages that also have the `state` and `from` of `narrowed`.
    async fn visit(
        &self,
        target: &Target,
        narrowed: &MessageFilter,
        mut visitor: impl FnMut(&Listed) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let store = self.store(Role::Publish)?;
        let (by, tag) = match target {
            Target::Named(Selection { by, tag }) => (by, tag.clone()),
            Target::Where(filter) => {
                let from = filter.from.max(narrowed.from);
                let filter = MessageFilter { from, state: narrowed.state, ..filter.clone() };
                return self.visit_matches(&filter, &mut visitor).await;
            }
        };
        let filter = MessageFilter { tag, ..narrowed.clone() };
        let (SelectBy::Keys(entries) | SelectBy::Ids(entries)) = by;
        for entry in entries {
            let flow = if let SelectBy::Keys(_) = by {
                let filter = MessageFilter { key: Some(entry.clone()), ..filter.clone() };
                self.visit_matches(&filter, &mut visitor).await?
            } else {
                let read = self.engine.read_one(&self.name, store.message(&self.name, entry));
                let found =
                    if_found(read.await)?.filter(|it| filter.matches(&it.message, it.state));
                let listed = found.map(|it| Listed { message: it.message, state: it.state });
                listed.iter().try_for_each(&mut visitor)
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn visit_matches(
        &self,
        filter: &MessageFilter,
        visitor: &mut impl FnMut(&Listed) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let (store, topic) = (self.store(Role::Publish)?, self.name());
        let mut walk = Walk::new(&self.engine, topic);
        let read = |page| async move { store.messages(topic, filter, &page).await };
        while let Some(step) = walk.next(read).await? {
            if step.items.iter().try_for_each(&mut *visitor).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
