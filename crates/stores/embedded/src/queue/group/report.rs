//! What a group shows of itself: its counts, and how far it has come with one message.

use std::ops::Range;

use laterq_core::{DeliveryState, GroupCounts, GroupInfo, GroupTrace, Millis};

use super::GroupOp;
use super::delivery::DeliveryRecord;
use crate::fault::Result;
use crate::queue::STEP_ROWS;
use crate::queue::rows::{Area, Location, Position, Table};
use crate::tree::Key;

impl GroupOp<'_> {
    pub fn info(&mut self) -> Result<GroupInfo> {
        let first_retry = self.first_retry()?;
        let (group, now) = (&*self.group, self.now.millis());
        let (messages, state) = (self.tables.messages(), self.tables.state());
        let unread =
            Table::Timeline.between(self.timeline.id, group.cursor..self.timeline.scheduled_from());
        let fresh = messages.count(unread.clone())?;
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

        let oldest_fresh = if fresh > 0 { self.first_joined_at(unread)? } else { None };
        let oldest = oldest_fresh.into_iter().chain(first_repeat).min();
        let counts = GroupCounts {
            ready: fresh + repeats + state.count(Table::Parked.all(group.generation))?,
            leased: group.leases.len() as u64,
            retrying,
            dead: state.count(Table::Dead.all(group.id))?,
            lag_ms: oldest.map_or(0, |since| (now - since).max(0)),
        };
        let (name, settings) = (group.name.clone(), group.settings.clone());
        Ok(GroupInfo { name, settings, paused: group.paused, counts })
    }

    pub(in crate::queue) fn trace(&self, location: Location) -> Result<GroupTrace> {
        let position = location.position;
        let (state, delivery) = if location.area != Area::Timeline {
            (DeliveryState::Waiting, DeliveryRecord::default())
        } else if let Some(leased) = self.leased(position)? {
            leased
        } else if let Some((wait, delivery)) = self.pending(position)? {
            (wait.state(self.now.millis()), delivery)
        } else if let Some(dead) = self.dead(position)? {
            (DeliveryState::Dead, dead.delivery)
        } else if position < self.group.cursor {
            (DeliveryState::Done, DeliveryRecord::default())
        } else {
            (DeliveryState::Waiting, DeliveryRecord::default())
        };
        let attempt = Some(delivery.attempt).filter(|attempt| *attempt > 0);
        let error = self.read_error(delivery.error)?;
        Ok(GroupTrace { name: self.group.name.clone(), state, attempt, error, outcome: None })
    }

    fn first_joined_at(&self, rows: Range<Key>) -> Result<Option<Millis>> {
        let Some(position) = self.tables.messages().first(rows, STEP_ROWS)?.map(Position::of)
        else {
            return Ok(None);
        };
        if position.ms <= self.now.millis() {
            return Ok(Some(position.ms));
        }
        // The clock has been put back, so the watermark at which it joined says nothing of its age.
        let record = self.timeline.try_read(self.tables, Area::Timeline.at(position))?;
        Ok(record.map(|record| record.message.due_at.max(record.message.created_at)))
    }
}
