//! Giving a tag that joins a group what the group has skipped.
//!
//! A seek would drop the group's retries and repeat what it has finished. So a second group goes
//! over the recent messages, and hands out those that the first is done with. It leaves all others
//! to the first, so a race between the two can repeat a message, but cannot lose one.

mod plan;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::{
    CENTURY_MS, Delivery, DeliveryState, Error, ErrorKind, GroupInfo, GroupSettings, Millis,
    Receive, Result, SECOND_MS, Settlement, Start, Steer,
};
use laterq_engine::{Condition, Polled, if_found};
use tokio::time::Instant;

pub(crate) use plan::{Replay, replayed_group};

use super::group::{Group, receipts};
use crate::delivery::stored_at;
use crate::queues::queue_of;

/// A message that returns to a replay counts as retrying for at least this long, so that it cannot
/// slip through between two looks at the counts.
pub(super) const SHORTEST_WAIT_MS: i64 = SECOND_MS;
/// Between the looks at a replay that only waits for leases and retries.
pub(super) const REST: Duration = Duration::from_secs(1);

/// After a seek, the replay waits so long for messages whose publish was under way.
const STRAGGLERS_MS: i64 = 60 * SECOND_MS;

/// By the replay's group, when its rest began.
pub(super) type Rests = HashMap<String, Instant>;

pub(super) enum Progress {
    Found(Polled),
    /// It has more to go over, and can do so at once.
    Behind,
    /// It has more to go over, later.
    Stalled,
    /// All that is left is leased, retrying or dead.
    Unfinished,
    Finished,
}

impl Group {
    /// `settings` are those of the main group.
    pub async fn create_replay(&self, replay: &Replay, settings: &GroupSettings) -> Result<()> {
        let tags =
            Some(replay.tags.0.iter().cloned().collect()).filter(|_| !replay.tags.takes_all());
        let new = GroupSettings { start: Start::At(replay.from), tags, ..settings.clone() };
        let create = |stored: Option<&GroupSettings>| Ok(stored.unwrap_or(&new).clone());
        self.sibling(&replay.group)?.change(create).await.map(drop)
    }

    /// False for one with dead letters. It is moved beyond all messages, so that it keeps no others.
    pub async fn remove_replay(&self, replay: &Replay) -> Result<bool> {
        let group = self.sibling(&replay.group)?;
        let removed = async {
            if group.info().await?.counts.dead == 0 {
                return group.delete(&Condition::Always).await.map(|()| true);
            }
            let beyond = Start::At(self.engine.now().after(CENTURY_MS));
            group.steer(Steer::Seek(beyond)).await.map(|_| false)
        };
        Ok(if_found(removed.await)?.unwrap_or(true))
    }

    /// For a group that has been deleted. They would keep the topic's messages for ever.
    pub async fn delete_replays(&self) -> Result<()> {
        let (revision, mut subscribers) = self.load().await?;
        if subscribers.replays.is_empty() || if_found(self.main()?.info().await)?.is_some() {
            return Ok(());
        }
        for replay in std::mem::take(&mut subscribers.replays) {
            if_found(self.sibling(&replay.group)?.delete(&Condition::Always).await)?;
        }
        subscribers.seeks.clear();
        self.save(revision, &subscribers).await
    }

    pub async fn receive_replayed(&self, replay: &Replay, request: Receive) -> Result<Progress> {
        let mut rests = self.replaying.lock().await;
        rests.retain(|_, since| since.elapsed() < REST);
        if rests.contains_key(&replay.group) {
            return Ok(Progress::Unfinished);
        }
        let progress = if_found(self.advance(replay, request).await)?.unwrap_or(Progress::Finished);
        match progress {
            Progress::Unfinished => _ = rests.insert(replay.group.clone(), Instant::now()),
            Progress::Finished => self.finish(replay).await?,
            _ => {}
        }
        Ok(progress)
    }

    async fn advance(&self, replay: &Replay, request: Receive) -> Result<Progress> {
        let (engine, group) = (&self.engine, self.sibling(&replay.group)?);
        let Some(until) = replay.until.filter(|&until| until < engine.now().millis()) else {
            return Ok(Progress::Stalled);
        };
        if self.main()?.info().await?.paused {
            return Ok(Progress::Stalled);
        }
        let began = Instant::now();
        let before = group.info().await?;
        let Polled { deliveries, charge } = group.poll(request, 0).await?;
        let has_received = !deliveries.is_empty();
        let deliveries = self.keep_skipped(replay, until, deliveries).await;
        if !deliveries.is_empty() {
            return Ok(Progress::Found(Polled { deliveries, charge }));
        }

        let now = engine.now().millis();
        let after = group.info().await?;
        if now - after.counts.lag_ms < until {
            return Ok(if has_received { Progress::Behind } else { Progress::Stalled });
        }
        // On a busy topic some newer message is always ready. Then a receive, which takes repeats
        // first, has to show that none of its own is among those.
        let is_idle = |group: &GroupInfo| group.counts.leased + group.counts.retrying == 0;
        let was_refused = after.paused || after.settings.rate.is_some() || engine.is_stopping();
        let is_only_newer_ready = is_idle(&before)
            && (has_received || !was_refused)
            && began.elapsed() < Duration::from_millis(SHORTEST_WAIT_MS as u64);
        let is_finished = is_idle(&after)
            && (after.counts.ready == 0 || is_only_newer_ready)
            && replay.alone_until.is_none_or(|alone_until| now >= alone_until + STRAGGLERS_MS)
            && !(replay.is_parked && after.counts.dead > 0);
        Ok(match is_finished {
            true => Progress::Finished,
            false => Progress::Unfinished,
        })
    }

    /// Acks the others, and gives back those of which the store cannot tell.
    async fn keep_skipped(
        &self,
        replay: &Replay,
        until: Millis,
        deliveries: Vec<Delivery>,
    ) -> Vec<Delivery> {
        let (mut skipped, mut others, mut unsure) = (Vec::new(), Vec::new(), Vec::new());
        for delivery in deliveries {
            let message = &delivery.message;
            let is_covered = stored_at(message) < until
                && replay.takes(message.content.tag.as_deref())
                && replay.queue.is_none_or(|queue| queue_of(message) == queue);
            let is_skipped =
                if !is_covered || replay.alone_until.is_some_and(|at| stored_at(message) < at) {
                    Ok(is_covered)
                } else if unsure.is_empty() {
                    self.is_done_with(&message.id, replay).await
                } else {
                    Err(Error::unavailable("the store has just failed"))
                };
            match is_skipped {
                Ok(true) => skipped.push(delivery),
                Ok(false) => others.push(delivery),
                Err(_) => unsure.push(delivery),
            }
        }
        let source = Some(Arc::from(replay.group.as_str()));
        self.settle(receipts(&source, others), &Settlement::Ack).await;
        self.settle(receipts(&source, unsure), &Settlement::Snooze { delay_ms: 0 }).await;
        skipped
    }

    async fn is_done_with(&self, id: &str, replay: &Replay) -> Result<bool> {
        let traced = if_found(self.main()?.topic().message(id).await)?;
        let mut groups = traced.iter().flat_map(|traced| &traced.groups);
        Ok(groups.find(|it| it.name == self.name).is_none_or(|main| match main.state {
            DeliveryState::Leased => replay.repeats_leased,
            state => state == DeliveryState::Done,
        }))
    }

    async fn finish(&self, replay: &Replay) -> Result<()> {
        let is_removed = self.remove_replay(replay).await?;
        let _alone = self.changing.lock().await;
        self.note_change();
        let (revision, mut subscribers) = self.load().await?;
        let Some(index) = subscribers.replays.iter().position(|it| it.group == replay.group) else {
            return Ok(());
        };
        match is_removed {
            true => _ = subscribers.replays.remove(index),
            false => subscribers.replays[index].is_parked = true,
        }
        match self.save(revision, &subscribers).await {
            // The next pull finds it finished again.
            Err(error) if error.kind == ErrorKind::Stale => Ok(()),
            saved => saved,
        }
    }
}

#[cfg(test)]
mod tests;
