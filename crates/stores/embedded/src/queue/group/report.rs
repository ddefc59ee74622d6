//! What a group shows of itself: its counts, and how far it has come with one message.

use std::ops::Range;

use laterq_core::{DeliveryState, GroupCounts, GroupInfo, GroupTrace, Millis};

use super::GroupOp;
use super::ticket::Wait;
use crate::fault::Result;
use crate::queue::STEP_ROWS;
use crate::queue::rows::{Lane, Place, Position, Table};
use crate::tree::Key;

impl GroupOp<'_> {
    pub fn info(&mut self) -> Result<GroupInfo> {
        let first_retry = self.first_retry()?;
        let (group, now) = (&*self.group, self.now.millis());
        let (timeline, state) = (self.tables.timeline(), self.tables.state());
        let unread = Table::Line.between(self.line.id, group.cursor..self.line.scheduled_from());
        let fresh = timeline.count(unread.clone())?;
        let repeats = state.count(self.retries_before(now + 1))?;

        let oldest_fresh = if fresh > 0 { self.first_joined_at(unread)? } else { None };
        let oldest = oldest_fresh.into_iter().chain(first_retry.filter(|_| repeats > 0)).min();
        let counts = GroupCounts {
            ready: fresh + repeats + state.count(Table::Blocked.all(group.pass))?,
            leased: group.leases.len() as u64,
            retrying: state.count(self.retries_before(Millis::MAX))? - repeats,
            dead: state.count(Table::Dead.all(group.id))?,
            lag_ms: oldest.map_or(0, |since| (now - since).max(0)),
        };
        let (name, settings) = (group.name.clone(), group.settings.clone());
        Ok(GroupInfo { name, settings, paused: group.paused, counts })
    }

    pub(in crate::queue) fn trace(&self, place: Place) -> Result<GroupTrace> {
        let position = place.position;
        let (state, attempt, error) = if place.lane != Lane::Line {
            (DeliveryState::Waiting, 0, None)
        } else if let Some(ticket) = self.group.leases.get(position) {
            (DeliveryState::Leased, ticket.attempt, ticket.error.clone())
        } else if let Some((wait, ticket)) = self.pending(position)? {
            let state = match wait {
                Wait::Retry { at } if at > self.now.millis() => DeliveryState::Retrying,
                Wait::Retry { .. } | Wait::Blocked => DeliveryState::Waiting,
                Wait::Done { .. } => DeliveryState::Done,
            };
            (state, ticket.attempt, ticket.error)
        } else if let Some(grave) = self.dead(position)? {
            (DeliveryState::Dead, grave.letter.attempt, grave.letter.error)
        } else if position < self.group.cursor {
            (DeliveryState::Done, 0, None)
        } else {
            (DeliveryState::Waiting, 0, None)
        };
        let attempt = Some(attempt).filter(|attempt| *attempt > 0);
        Ok(GroupTrace { name: self.group.name.clone(), state, attempt, error })
    }

    fn first_joined_at(&self, rows: Range<Key>) -> Result<Option<Millis>> {
        let Some(position) = self.tables.timeline().first(rows, STEP_ROWS)?.map(Position::of)
        else {
            return Ok(None);
        };
        if position.ms <= self.now.millis() {
            return Ok(Some(position.ms));
        }
        // The clock has been put back, so the watermark at which it joined says nothing of its age.
        let record = self.line.try_read(self.tables, Lane::Line.at(position))?;
        Ok(record.map(|record| record.message.due_at.max(record.message.created_at)))
    }
}
