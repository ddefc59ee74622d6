//! The requests on messages that do a part of their work outside the lock.

use std::sync::Arc;

use laterq_core::*;

use super::blocking;
use crate::admission::{Access, Load};
use crate::open::EmbeddedStore;
use crate::queue::{Asking, Batch, Changing, Lookups, Publishing, TopicOp};
use crate::tree::Prefetched;

/// More than this is read on a thread of its own, so that other requests keep the runtime's.
const MOST_INLINE_READ_BYTES: usize = 256 << 10;

impl EmbeddedStore {
    pub(super) async fn publish_in_steps(
        &self,
        topic: &str,
        messages: Vec<NewMessage>,
        create: bool,
    ) -> Result<Vec<Published>> {
        let access =
            Access::existing(Load::Growing(size_of_all(&messages))).creating(create).in_place(true);
        let prefetched = Lookups::are_needed_by(&messages)
            .then(|| self.prefetch(topic, |it| it.of_messages(&messages)))
            .flatten();
        let mut publishing = Publishing::new(messages);
        let step = |op: &mut TopicOp| {
            Ok(op.with_prefetched(&prefetched, |op| op.publish(&mut publishing))?.then_some(()))
        };
        let ((), commit) = self.shared.steps(topic, access, step).await?;
        // The log syncs only once it is waited for, and the answers are made meanwhile.
        let (confirmed, answers) =
            tokio::join!(biased; self.shared.log.confirm(commit), async { publishing.finish() });
        confirmed?;
        Ok(answers)
    }

    pub(super) async fn change_selected(
        &self,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
        by: Option<&str>,
    ) -> Result<ChangeReport> {
        let access = match action {
            ChangeAction::Cancel { force: false } => Access::existing(Load::Draining),
            ChangeAction::Cancel { force: true } => {
                Access::existing(Load::Draining).in_all_groups()
            }
            ChangeAction::Reschedule { .. } => Access::existing(Load::Growing(0)),
        };
        let prefetched = self.prefetch(topic, |lookups| lookups.of_selection(&selection.by));
        let mut changing = Changing::new(action, by);
        self.shared
            .run_steps(topic, access.in_place(true), |op| {
                Ok(op.with_prefetched(&prefetched, |op| {
                    op.change(selection, action, &mut changing)
                })?)
            })
            .await?;
        Ok(changing.report)
    }

    pub(super) async fn apply_steps(
        &self,
        topic: &str,
        name: &str,
        checkpoint: Checkpoint,
        steps: Vec<Step>,
    ) -> Result<Applied> {
        let sizes = steps.iter().filter_map(|step| match step {
            Step::Publish(messages) if !messages.is_empty() => Some(size_of_all(messages)),
            _ => None,
        });
        let load = sizes.reduce(|sum, size| sum + size).map_or(Load::Consuming, Load::Growing);
        let prefetched = self.prefetch(topic, |lookups| lookups.of_steps(&steps));
        let access = Access::existing(load).in_place(!steps.is_empty());
        let mut batch = Batch::new(steps);
        let saved = self.shared.steps(topic, access, |op| {
            op.with_prefetched(&prefetched, |op| op.save_checkpoint(name, &checkpoint, &mut batch))
        });
        self.shared.confirmed(saved.await?).await
    }

    pub(super) async fn hand_out(
        &self,
        topic: &str,
        group: &str,
        request: Receive,
    ) -> Result<Received> {
        let access = Access::existing(Load::Consuming).in_group(group).creating(request.create);
        let (access, mut asking) = (access.in_place(true), Asking::default());
        let offer = loop {
            let ask =
                self.shared.steps(topic, access, |op| op.receive(group, request, &mut asking));
            let (offer, _) = ask.await?;
            match offer.awaits.filter(|_| !asking.has_awaited) {
                Some(commit) => self.shared.log.confirm(commit).await?,
                None => break offer,
            }
            asking.has_awaited = true;
        };
        let mut received = offer.received;
        let Some(unread) = offer.unread else { return Ok(received) };
        let (shared, is_much) = (self.shared.clone(), unread.bytes() > MOST_INLINE_READ_BYTES);
        let read = move || match unread.read_into(&mut received.deliveries) {
            Ok(()) => Ok(received),
            Err(fault) => Err(shared.fail(fault)),
        };
        if is_much { blocking(read).await } else { Ok(read()?) }
    }

    /// A read that fails here is tried again, and reported, by the step itself.
    fn prefetch(
        &self,
        topic: &str,
        read: impl FnOnce(Lookups) -> crate::fault::Result<Prefetched>,
    ) -> Option<Arc<Prefetched>> {
        let lookups = self.shared.queues.lock().lookups(topic)?;
        read(lookups).ok().map(Arc::new)
    }
}

pub(super) fn size_of_all(messages: &[NewMessage]) -> usize {
    messages.iter().map(|message| message.content.size()).sum()
}
