//! Sorted messages that stay long in their lanes, at a low priority or behind a tenant's limit.
//!
//! The floor cannot pass them, so they would keep all later messages. Upkeep therefore gives each a
//! delivery record, with which it keeps only itself.

use laterq_core::{MINUTE_MS, Millis};

use super::delivery::{DeliveryRecord, Line};
use super::lane::Sorted;
use super::{Group, GroupOp};
use crate::fault::Result;
use crate::queue::effort::LOOKUP_COST;
use crate::queue::retention::MARKS_PER_RETENTION;
use crate::queue::rows::{Position, Table};
use crate::queue::timeline::Timeline;

impl Group {
    /// When its oldest sorted message becomes a straggler.
    pub fn straggles_at(&self, timeline: &Timeline) -> Option<Millis> {
        Some(self.lanes.oldest_sorted()?.ms.saturating_add(patience_ms(timeline)))
    }
}

impl GroupOp<'_> {
    /// Takes one step, and says whether it was the last.
    pub(super) fn record_stragglers(&mut self) -> Result<bool> {
        let Some(from) = self.group.lanes.oldest_sorted() else { return Ok(true) };
        let until = Position::first_at(self.now.millis() - patience_ms(self.timeline) + 1);
        // Records are not worth their space for a backlog that keeps little but itself.
        let kept = Table::Timeline.between(self.timeline.id, from..self.group.cursor);
        if from >= until || self.tables.messages().count(kept)? / 2 < self.group.lanes.sorted {
            return Ok(true);
        }
        self.open();
        let fronts = Table::Fronts.between(self.group.generation, from..until);
        let rest = self.each_row(fronts, |op, row, _| op.record_lane(Position::of(row), until))?;
        Ok(rest.is_none() && !self.tables.is_spent())
    }

    /// For the lane that has this message in front.
    fn record_lane(&mut self, front: Position, until: Position) -> Result<()> {
        let id = self.timeline.with_labels(self.tables, front, |it| self.lane_id(it))?;
        while let Some(&Sorted { position, holds_key }) =
            self.lane(id)?.front.front().filter(|it| it.position < until)
        {
            let key_hash = if holds_key { self.ordering_hash(position)? } else { None };
            self.remove_from_front(id, 0)?;
            let delivery = DeliveryRecord { key_hash, lane: Some(id), ..DeliveryRecord::default() };
            self.join_line(Line::FirstAttempts, (position.ms, position), delivery)?;
            self.tables.charge_read(LOOKUP_COST);
            if self.tables.is_spent() {
                break;
            }
        }
        Ok(())
    }
}

fn patience_ms(timeline: &Timeline) -> i64 {
    (timeline.settings.retention_ms / MARKS_PER_RETENTION).max(MINUTE_MS)
}
