//! What a group shows of itself: its counts, and how far it has come with one message.

use laterq_core::{DeliveryState, Event, GroupCounts, GroupInfo, GroupTrace, Millis};

use super::GroupOp;
use super::delivery::DeliveryRecord;
use super::history::{History, Recall};
use crate::fault::Result;
use crate::queue::STEP_ROWS;
use crate::queue::rows::{Area, Location, Position, Table};

impl GroupOp<'_> {
    pub fn info(&mut self) -> Result<GroupInfo> {
        let (first_retry, oldest_in_lanes) = (self.first_retry()?, self.oldest_in_lanes()?);
        let (group, now) = (&*self.group, self.now.millis());
        let (messages, state) = (self.tables.messages(), self.tables.state());
        let ahead = group.cursor..self.timeline.scheduled_from();
        let unread = Table::Timeline.between(self.timeline.id, ahead.clone());
        // A seek can put the cursor before dead letters, which are not replayed.
        let dead_ahead = state.count(Table::Dead.between(group.id, ahead))?;
        let fresh = messages.count(unread.clone())?.saturating_sub(dead_ahead);
        let mut repeats = state.count(self.retries_before(now + 1))?;
        let mut retrying = state.count(self.retries_before(Millis::MAX))? - repeats;
        let mut first_repeat = first_retry.filter(|_| repeats > 0);
        match self.count_interrupted()? {
            Some((since, count @ 1..)) if since <= now => {
                (repeats, first_repeat) =
                    (repeats + count, Some(first_repeat.unwrap_or(since).min(since)));
            }
            Some((_, count)) => retrying += count,
            None => {}
        }

        let fresh_from = if fresh > 0 { messages.first(unread, STEP_ROWS)? } else { None };
        let mut oldest = first_repeat;
        for (since, position) in
            fresh_from.map(Position::of).map(|it| (it.ms, it)).into_iter().chain(oldest_in_lanes)
        {
            oldest = oldest.into_iter().chain(self.ready_since(since, position)?).min();
        }
        let parked = state.count(Table::Parked.all(group.generation))?;
        let counts = GroupCounts {
            ready: (fresh + repeats + parked).saturating_add(group.lanes.len()),
            leased: group.leases.len() as u64,
            retrying,
            dead: state.count(Table::Dead.all(group.id))?,
            lag_ms: oldest.map_or(0, |since| (now - since).max(0)),
        };
        let (name, settings) = (group.name.clone(), group.settings.clone());
        Ok(GroupInfo { name, settings, paused: group.paused, counts })
    }

    /// Adds the group's part of the message's history to `events`.
    pub(in crate::queue) fn trace(
        &self,
        location: Location,
        tag: Option<&str>,
        events: &mut Vec<Event>,
    ) -> Result<GroupTrace> {
        let (position, recall) = (location.position, &mut Recall::default());
        let is_due = self.timeline.is_due(location);
        let (state, delivery) = if location.area != Area::Timeline {
            (DeliveryState::Waiting, DeliveryRecord::default())
        } else if let Some((state, _, delivery)) = self.leased(position)? {
            (state, delivery)
        } else if let Some((wait, delivery)) = self.pending(position)? {
            (wait.state(self.now.millis()), delivery)
        } else if let Some(dead) = self.dead(position)? {
            (DeliveryState::Dead, dead.delivery)
        } else if position < self.group.cursor && !(is_due && self.is_sorted(position)?) {
            (DeliveryState::Done, DeliveryRecord::default())
        } else {
            (DeliveryState::Waiting, DeliveryRecord::default())
        };
        let history = if is_due { self.history(position, recall)? } else { History::default() };
        let is_done = state == DeliveryState::Done;
        let outcome = if is_done { self.outcome(position, tag, &history, recall)? } else { None };
        events.extend(history.events);
        let attempt = Some(delivery.attempt).filter(|attempt| *attempt > 0);
        let error = self.read_error(delivery.error)?;
        Ok(GroupTrace { name: self.group.name.clone(), state, attempt, error, outcome })
    }

    fn ready_since(&self, since: Millis, position: Position) -> Result<Option<Millis>> {
        if since <= self.now.millis() {
            return Ok(Some(since));
        }
        // The clock has been put back, so the watermark at which it joined says nothing of its age.
        let record = self.timeline.try_read(self.tables, Area::Timeline.at(position))?;
        Ok(record.map(|record| record.message.due_at.max(record.message.created_at)))
    }
}
