//! Changing all messages that match: a walk along the timeline, which changes them by id in steps.

use laterq_core::{
    Change, ChangeAction, ChangeOutcome, ChangeReport, Error, ErrorKind, Listed, MAX_PAGE, Message,
    MessageFilter, MessageState, Millis, REPORTED_MESSAGES, Result, SelectBy, Selection,
    format_time,
};

use super::claim::Claim;
use super::{Action, affected, audit_name, is_forced};
use crate::access::Role;
use crate::handles::Topic;
use crate::walk::{Walk, patiently, present};

/// They outlive their connections, so those do not bound them.
pub(crate) const MATCHING_AT_ONCE: usize = 32;
/// Where few match, those of so many pages share a sync.
const PAGES_PER_CHANGE: usize = 8;

impl Topic<'_> {
    /// It runs as a task of its own: a shift that stopped with its client would be left half done.
    pub(super) async fn change_matching(
        &self,
        filter: MessageFilter,
        asked: &Action,
        action: ChangeAction,
    ) -> Result<ChangeReport> {
        let turn = self.engine.0.matching_turns.clone().try_acquire_owned().map_err(|_| {
            let detail = format!("where: {MATCHING_AT_ONCE} such calls are running; try again");
            Error::new(ErrorKind::Overloaded, detail)
        })?;
        let charge = self.engine.0.memory.for_full_report(self.engine.limits()).await?;
        let (topic, request) = (self.detached(), format!("{filter:?} {asked:?}"));
        let task = tokio::spawn(async move {
            let _held = (turn, charge);
            let mut report = ChangeReport::default();
            let ended = topic.claim_and_walk(&filter, &request, action, &mut report).await;
            let count = affected(&report, action);
            topic.audit(audit_name(action)).selecting(&describe(&filter)).write(count, &ended);
            match ended {
                Err(error) if count > 0 => Err(Error {
                    detail: format!(
                        "{error}; it had changed at least {count} messages; repeat it for the rest"
                    ),
                    ..error
                }),
                ended => ended.map(|()| report),
            }
        });
        task.await.unwrap_or_else(|_| Err(Error::unavailable("where: it was cut short; repeat it")))
    }

    async fn claim_and_walk(
        &self,
        filter: &MessageFilter,
        request: &str,
        action: ChangeAction,
        report: &mut ChangeReport,
    ) -> Result<()> {
        let began_at = present(&self.engine);
        self.require_not_moving().await?;
        let Some(to) = action.new_due() else {
            return self.walk(filter, action, began_at, None, report).await;
        };
        let mut claim = Claim::take(self, request, to, began_at).await?;
        let action = ChangeAction::Reschedule { to, mark: Some(claim.mark()) };
        let walked = self.walk(filter, action, claim.began_at(), Some(&mut claim), report).await;
        claim.release(walked.is_ok()).await;
        walked
    }

    async fn walk(
        &self,
        filter: &MessageFilter,
        action: ChangeAction,
        began_at: Millis,
        mut claim: Option<&mut Claim<'_>>,
        report: &mut ChangeReport,
    ) -> Result<()> {
        let (store, topic) = (self.store(Role::Publish)?, self.name());
        let (mut walk, mut ids, mut pages) = (Walk::new(&self.engine, topic), Vec::new(), 0);
        let read = |page| async move { store.messages(topic, filter, &page).await };
        while let Some(mut step) = walk.next(read).await? {
            // Once it has moved some, only the store can tell which of the due ones those are.
            let asks_about_due = is_forced(action) || (claim.is_some() && report.changed > 0);
            let now = present(&self.engine);
            for Listed { message, state } in step.items.drain(..) {
                match state {
                    _ if !is_older(&message, began_at, now) => {}
                    MessageState::Due if !asks_about_due => report.too_late += 1,
                    _ => ids.push(message.id),
                }
            }
            drop(step);
            if let Some(claim) = &mut claim {
                claim.keep().await?;
            }
            pages += 1;
            if ids.len() >= MAX_PAGE / 2 || pages % PAGES_PER_CHANGE == 0 || walk.has_ended() {
                for ids in std::mem::take(&mut ids).chunks(MAX_PAGE) {
                    let selection = Selection { by: SelectBy::Ids(ids.to_vec()), tag: None };
                    add(report, patiently(|| self.change_named(&selection, action)).await?, action);
                }
            }
        }
        Ok(())
    }
}

/// Whether it was published before a call began. One from after `now` was, and the clock has been
/// put back since.
pub(super) fn is_older(message: &Message, began_at: Millis, now: Millis) -> bool {
    message.created_at <= began_at || message.created_at > now
}

/// Finished messages come first in the timeline, and would crowd the changed ones out of the list.
fn add(report: &mut ChangeReport, step: ChangeReport, action: ChangeAction) {
    report.changed += step.changed;
    report.too_late += step.too_late;
    let room = REPORTED_MESSAGES.saturating_sub(report.messages.len());
    let is_listed = |it: &Change| is_forced(action) || it.outcome != ChangeOutcome::TooLate;
    report.messages.extend(step.messages.into_iter().filter(is_listed).take(room));
}

fn describe(filter: &MessageFilter) -> String {
    crate::audit::conditions([
        ("key_prefix", filter.key_prefix.clone()),
        ("tag", filter.tag.clone()),
        ("tenant", filter.tenant.clone()),
        ("from", filter.from.map(format_time)),
        ("until", filter.until.map(format_time)),
    ])
}
