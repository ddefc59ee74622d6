//! Cancelling and rescheduling.

mod claim;
mod matching;
mod preview;

use laterq_core::{
    ChangeAction, ChangeReport, ErrorKind, MessageFilter, NewDue, Result, SelectBy, Selection,
};

use crate::access::Role;
use crate::handles::Topic;
use crate::validate::{self, When};

pub(crate) use matching::MATCHING_AT_ONCE;

/// The messages to change.
#[derive(Debug, Clone)]
pub enum Target {
    Named(Selection),
    /// All that match, in any number. A filter that lets everything through is refused.
    Where(MessageFilter),
}

#[derive(Debug, Clone)]
pub enum Action {
    /// `force` also removes messages that are already due.
    Cancel {
        force: bool,
    },
    Reschedule(When),
    /// Moves each message from its own due time.
    Shift {
        by_ms: i64,
    },
}

impl Topic<'_> {
    /// `force` also removes messages that are already due.
    pub async fn cancel(&self, selection: Selection, force: bool) -> Result<ChangeReport> {
        self.change(Target::Named(selection), &Action::Cancel { force }).await
    }

    pub async fn reschedule(&self, selection: Selection, when: &When) -> Result<ChangeReport> {
        self.change(Target::Named(selection), &Action::Reschedule(when.clone())).await
    }

    /// A change by [`Target::Where`] goes on to its end, also if this call is dropped.
    pub async fn change(&self, target: Target, asked: &Action) -> Result<ChangeReport> {
        let (target, action) = self.check_change(target, asked).await?;
        if action.new_due().is_some() {
            self.engine.0.safety.admit_new_messages()?;
        }
        // Boxed, so that a plain cancel does not carry the state of the others.
        let report = match target {
            Target::Where(filter) => Box::pin(self.change_matching(filter, asked, action)).await,
            // One who loses the reply to a shift must be able to tell whether to repeat it.
            Target::Named(selection)
                if is_forced(action) || matches!(asked, Action::Shift { .. }) =>
            {
                Box::pin(self.change_audited(&selection, action)).await
            }
            Target::Named(selection) => self.change_named(&selection, action).await,
        };
        self.excuse_missing_topic(report)
    }

    /// The counts that [`change`](Self::change) would answer with.
    pub async fn preview_change(&self, target: Target, asked: &Action) -> Result<ChangeReport> {
        let (target, _) = self.check_change(target, asked).await?;
        self.excuse_missing_topic(self.count(&target).await)
    }

    async fn check_change(&self, target: Target, asked: &Action) -> Result<(Target, ChangeAction)> {
        let is_forced = matches!(asked, Action::Cancel { force: true });
        self.require(if is_forced { Role::Admin } else { Role::Publish })?;
        let limits = self.engine.limits();
        let target = match target {
            Target::Named(selection) => Target::Named(validate::selection(selection, limits)?),
            Target::Where(filter) => Target::Where(validate::conditions(filter, limits)?),
        };
        let to = match *asked {
            Action::Cancel { force } => return Ok((target, ChangeAction::Cancel { force })),
            Action::Reschedule(ref when) => {
                NewDue::At(when.new_due_time(limits, self.engine.now())?)
            }
            Action::Shift { by_ms } => {
                validate::shift(by_ms, limits)?;
                Box::pin(self.check_shift(&target, by_ms)).await?;
                NewDue::Shift(by_ms)
            }
        };
        Ok((target, ChangeAction::Reschedule { to, mark: None }))
    }

    async fn change_audited(
        &self,
        selection: &Selection,
        action: ChangeAction,
    ) -> Result<ChangeReport> {
        let entries = match &selection.by {
            SelectBy::Keys(keys) => ("keys", Some(keys.join(", "))),
            SelectBy::Ids(ids) => ("ids", Some(ids.join(", "))),
        };
        let named = crate::audit::conditions([entries, ("tag", selection.tag.clone())]);
        let (audit, change) =
            (self.audit(audit_name(action)), self.change_named(selection, action));
        audit.selecting(&named).counting(change, |report| affected(report, action)).await
    }

    async fn change_named(
        &self,
        selection: &Selection,
        action: ChangeAction,
    ) -> Result<ChangeReport> {
        let (store, engine) = (self.store(Role::Publish)?, &self.engine);
        let _charge = engine.0.memory.for_report(selection, engine.limits()).await?;
        let report = store.change(&self.name, selection, action, self.by()).await?;
        if action.new_due().is_none() {
            engine.telemetry().cancelled(&self.name, report.changed, engine.now());
        }
        Ok(report)
    }

    /// Where topics appear on first use, one that has not appeared yet simply has no match.
    fn excuse_missing_topic(&self, report: Result<ChangeReport>) -> Result<ChangeReport> {
        match report {
            Err(error) if error.kind == ErrorKind::NotFound && self.engine.auto_create() => {
                Ok(ChangeReport::default())
            }
            report => report,
        }
    }
}

fn is_forced(action: ChangeAction) -> bool {
    action == ChangeAction::Cancel { force: true }
}

/// How many messages were moved or removed.
fn affected(report: &ChangeReport, action: ChangeAction) -> u64 {
    report.changed + if is_forced(action) { report.too_late } else { 0 }
}

fn audit_name(action: ChangeAction) -> &'static str {
    match action {
        ChangeAction::Cancel { force: false } => "cancel",
        ChangeAction::Cancel { force: true } => "force_cancel",
        ChangeAction::Reschedule { to: NewDue::At(_), .. } => "reschedule",
        ChangeAction::Reschedule { to: NewDue::Shift(_), .. } => "shift",
    }
}
