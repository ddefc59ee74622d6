//! Messages that fell due while their cancels waited in the intake.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use laterq_core::{
    Content, DeliveryState, IfExists, Listed, MAX_PAGE, MessageFilter, MessageState, Millis, Now,
    PageRequest, Result, SECOND_MS, SelectBy, Selection, Traced,
};
use laterq_engine::if_found;

use super::lease::Lease;
use super::read::{Action, Request};
use crate::run::Run;

/// What is due this soon may be so by the time that it is written.
const SOON_MS: i64 = SECOND_MS;
/// Ample for writing the rest of a batch.
const GRACE_MS: i64 = 30 * SECOND_MS;
const LOOKUPS_AT_A_TIME: usize = 16;

/// A cancel or a replacement.
struct Removal {
    key: String,
    tag: Option<String>,
    is_cancel: bool,
    sent_at: Option<Millis>,
}

/// Keeps each message from being due until a later request of the batch, which was sent in time,
/// has removed it.
pub(super) fn hold_for_removal(requests: &mut [Request], now: Now) {
    let mut later = HashMap::<String, Vec<Removal>>::new();
    for request in requests.iter_mut().rev().filter(|it| !it.is_repeat) {
        if let Action::Publish(message, _) = &mut request.action
            && message.due_at <= now.after(SOON_MS)
            && let Some(removals) = message.content.key.as_ref().and_then(|key| later.get(key))
            && removals
                .iter()
                .any(|it| it.is_in_time(&message.content, message.created_at, message.due_at))
        {
            message.due_at = now.after(GRACE_MS);
        }
        if let Some(removal) = Removal::of(request) {
            later.entry(removal.key.clone()).or_default().push(removal);
        }
    }
}

/// Removes the stored messages that fell due after `since`, and for which the requests were in time.
pub(super) async fn remove_stored(
    run: &Run,
    lease: &Lease<'_>,
    requests: &[Request],
    since: Millis,
) -> Result<()> {
    // A replacement with a dedup id may be a duplicate, which would store nothing in their stead.
    let may_be_duplicate =
        |it: &Request| matches!(&it.action, Action::Publish(new, _) if new.dedup_id.is_some());
    let certain = requests.iter().filter(|it| !it.is_repeat && !may_be_duplicate(it));
    let removals = certain.filter_map(Removal::of);
    let lookups: Vec<_> = removals.map(|removal| removal.find(run, since)).collect();
    let ids: Vec<_> = stream::iter(lookups).buffered(LOOKUPS_AT_A_TIME).try_concat().await?;
    for ids in ids.chunks(run.engine.limits().array_entries) {
        // Proves that no later reader stored them, after these requests.
        lease.renew().await?;
        let selection = Selection { by: SelectBy::Ids(ids.to_vec()), tag: None };
        run.topic()?.cancel(selection, true).await?;
    }
    Ok(())
}

impl Removal {
    fn of(request: &Request) -> Option<Self> {
        let (key, tag, is_cancel) = match &request.action {
            Action::Cancel(cancel) => (&cancel.key, &cancel.tag, true),
            Action::Publish(message, _) if message.if_exists == IfExists::Replace => {
                (message.content.key.as_ref()?, &message.content.tag, false)
            }
            _ => return None,
        };
        Some(Self { key: key.clone(), tag: tag.clone(), is_cancel, sent_at: request.sent_at })
    }

    /// A cancel of unknown age gets the benefit of the doubt. A replacement does not, as the key
    /// may just be in use again.
    fn is_in_time(&self, content: &Content, created_at: Millis, due_at: Millis) -> bool {
        let applies = self.tag == content.tag || self.is_cancel && self.tag.is_none();
        due_at != created_at && applies && self.sent_at.map_or(self.is_cancel, |at| at < due_at)
    }

    /// The ids of its messages that have yet to be delivered.
    async fn find(self, run: &Run, since: Millis) -> Result<Vec<String>> {
        let topic = run.topic()?;
        let (from, until) = (Some(since), Some(run.engine.now().after(GRACE_MS)));
        let filter =
            MessageFilter { key: Some(self.key.clone()), from, until, ..Default::default() };
        let (mut request, mut ids) =
            (PageRequest { room: 1 << 20, ..PageRequest::first(MAX_PAGE) }, Vec::new());
        loop {
            let page = topic.messages(&filter, request.clone()).await?;
            for Listed { message, state } in page.items {
                if state != MessageState::Cancelled
                    && self.is_in_time(&message.content, message.created_at, message.due_at)
                    && is_undelivered(run, &message.id).await?
                {
                    ids.push(message.id);
                }
            }
            request.cursor = page.next;
            if request.cursor.is_none() {
                return Ok(ids);
            }
        }
    }
}

async fn is_undelivered(run: &Run, id: &str) -> Result<bool> {
    let Some(Traced { groups, .. }) = if_found(run.topic()?.message(id).await)? else {
        return Ok(false);
    };
    let is_waiting = groups.iter().any(|group| group.state == DeliveryState::Waiting);
    Ok(groups.is_empty() || is_waiting && groups.iter().all(|group| group.attempt.is_none()))
}
