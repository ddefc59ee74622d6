//! Sorting: bringing all that is ready into its lane, in a receive and then in upkeep.

use std::collections::VecDeque;

use laterq_core::{Millis, SORTED_AT_ONCE, Wake};

use super::GroupOp;
use super::delivery::DeliveryRecord;
use super::lane::Sorted;
use crate::codec::Reader;
use crate::fault::Result;
use crate::queue::head::Head;
use crate::queue::labels::Labels;
use crate::queue::rows::{Area, Position, Table};
use crate::queue::{Queues, STEP_ROWS};

/// A step that is spent on other work still sorts this many.
const LEAST_SORTED: usize = 256;

/// How much one receive has sorted.
#[derive(Default)]
pub(super) struct Sorting {
    /// Retries that have joined their lanes, and lanes that have stopped resting.
    returned: usize,
    passed: usize,
    /// It has left some for later.
    pub is_cut_short: bool,
}

impl Queues {
    /// Those whose lanes may have work for upkeep, each with its topic's name.
    pub fn groups_to_tend(&self, now: Millis) -> VecDeque<(String, String)> {
        let groups = self.topics.iter().flat_map(|(name, topic)| {
            let behind = topic.groups.values().filter(move |group| {
                group.lanes.is_behind
                    || group.straggles_at(&topic.timeline).is_some_and(|at| at <= now)
            });
            behind.map(|group| (name.clone(), group.name.clone()))
        });
        groups.collect()
    }
}

impl GroupOp<'_> {
    pub(super) fn sorts(&self) -> bool {
        self.timeline.has_lanes || self.group.settings.limits_tenants()
    }

    /// Takes one step for upkeep, and says whether it has no more to do.
    pub fn tend(&mut self) -> Result<bool> {
        if self.timeline.settings.is_moving() || self.common.is_disk_full {
            return Ok(true);
        }
        if self.group.paused || !self.group.lanes.is_behind {
            return self.record_stragglers();
        }
        let (until, sorting) = (self.confirmed()?.until, &mut Sorting::default());
        let is_done = !self.sorts() || self.bring_back(sorting)? & self.sort(until, sorting)?;
        self.set_behind(!is_done);
        self.wake_by(self.now.millis());
        Ok(false)
    }

    /// Takes one step, and says whether the receive may now choose.
    pub(super) fn sort_for_receive(
        &mut self,
        until: Position,
        sorting: &mut Sorting,
    ) -> Result<bool> {
        let are_back = self.bring_back(sorting)?;
        // On a full disk, what is sorted must go out before more rows are written for it.
        let is_halted = self.common.is_disk_full && self.has_turns();
        let is_sorted = !self.sorts() || !is_halted && self.sort(until, sorting)?;
        sorting.is_cut_short = !(are_back && is_sorted);
        let may_choose = (are_back || sorting.returned >= SORTED_AT_ONCE)
            && (is_sorted || is_halted || sorting.passed >= SORTED_AT_ONCE);
        if may_choose {
            self.set_behind(sorting.is_cut_short);
            if sorting.is_cut_short && !self.common.is_disk_full {
                self.common.wake(Wake::Upkeep { at: self.now.millis() });
            }
        }
        Ok(may_choose)
    }

    /// Takes a step with what has waited and is ready again, and says whether that was all of it.
    fn bring_back(&mut self, Sorting { returned, .. }: &mut Sorting) -> Result<bool> {
        let have_rested = self.end_rests(returned)?;
        self.retry_next_interrupted()?;
        Ok(self.line_retries(returned)? && have_rested && self.group.leases.interrupted.is_none())
    }

    /// Moves the cursor a step towards `until`, and says whether it is there.
    fn sort(&mut self, until: Position, sorting: &mut Sorting) -> Result<bool> {
        if self.group.cursor >= until {
            return Ok(true);
        }
        let (mut taken, mut passed) = (Vec::new(), 0);
        let rows = Table::Timeline.between(self.timeline.id, self.group.cursor..until);
        let rest = self.tables.messages().visit(rows, STEP_ROWS, |row, value| {
            let (position, reader) = (Position::of(row), &mut Reader(value));
            let head = Head::decode(Area::Timeline.at(position), reader)?;
            if self.group.settings.takes_tag(head.tag) {
                let labels = Labels::decode(&head, reader.0)?;
                taken.push((passed, position, self.lane_id(labels), self.key_to_hold(labels)));
            }
            passed += 1;
            Ok(true)
        })?;
        self.group.cursor = rest.map_or(until, Position::of);

        let mut sorted = Vec::with_capacity(taken.len());
        for (index, position, id, key_hash) in taken {
            if index >= LEAST_SORTED && self.tables.is_spent() {
                (self.group.cursor, passed) = (position, index);
                break;
            }
            if position < self.group.replay_until && self.has_delivery(position)? {
                continue;
            }
            let delivery = DeliveryRecord { lane: Some(id), ..DeliveryRecord::default() };
            if self.take_turn(position, key_hash, delivery)?.is_some() {
                sorted.push((id, Sorted { position, holds_key: key_hash.is_some() }));
            }
        }
        self.add_sorted(sorted)?;
        if passed > 0 {
            self.group.save_progress(self.tables, self.timeline.id);
        }
        sorting.passed += passed;
        Ok(self.group.cursor >= until)
    }

    fn set_behind(&mut self, is_behind: bool) {
        if std::mem::replace(&mut self.group.lanes.is_behind, is_behind) != is_behind {
            self.open();
        }
    }
}
