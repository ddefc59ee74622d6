//! Retention: when the groups finished which part of the timeline, and the floor that follows them.
//!
//! Raising the floor deletes nothing by itself. It hides messages, and lets a merge drop them.

use std::collections::VecDeque;

use laterq_core::{Millis, Now};

use super::effort::LOOKUP_COST;
use super::rows::{Area, Location, Position, Table};
use super::{Queues, TopicOp};
use crate::codec::Put;
use crate::fault::Result;
use crate::tables::Tables;
use crate::tree::{Effect, Key};

/// A topic keeps about this many marks, so a message may outstay its retention by this share.
pub(super) const MARKS_PER_RETENTION: i64 = 64;

/// By each time, every group had finished or deferred all messages before the position.
#[derive(Default)]
pub(super) struct Marks {
    marks: VecDeque<(Millis, Position)>,
    is_saved: bool,
}

impl Marks {
    pub fn load(tables: &Tables, topic: u64) -> Result<Self> {
        let marks = tables.get(marks_row(topic), |reader| {
            (0..reader.uint()?).map(|_| Ok((reader.int()?, Position::decode(reader)?))).collect()
        })?;
        Ok(Self { marks: marks.unwrap_or_default(), is_saved: true })
    }

    /// A mark that a crash loses is made again later, which only keeps its messages longer.
    pub fn save(&mut self, tables: &mut Tables, topic: u64) {
        if !std::mem::replace(&mut self.is_saved, true) {
            tables.put(marks_row(topic), Effect::UPDATE, |out| {
                out.put_uint(self.marks.len() as u64);
                for (at, position) in &self.marks {
                    out.put_int(*at);
                    position.encode(out);
                }
            });
        }
    }
}

pub(super) fn outlives(since: Millis, retention_ms: i64, now: Millis) -> bool {
    now >= since.saturating_add(retention_ms)
}

impl Queues {
    /// Raises all floors, with each retention halved so many times, and says when something next
    /// outlives its time.
    pub fn upkeep(&mut self, now: Now, halvings: u32) -> Option<Millis> {
        let mut next_at = None;
        self.each_topic(now, |op| {
            op.raise_floor(halvings);
            op.note_finished();
            if op.tables.uncommitted_bytes() > 0 {
                op.topic.timeline.save(op.tables);
            }
            let timeline = &op.topic.timeline;
            let retention_ms = timeline.settings.retention_ms;
            let ends = [
                timeline.marks.marks.front().map(|(at, _)| at.saturating_add(retention_ms)),
                Some(timeline.recorded_at.saturating_add(retention_ms)),
                Some(timeline.recorded_at.saturating_add(timeline.settings.dedup_window_ms)),
            ];
            let straggling = op.topic.groups.values().map(|group| group.straggles_at(timeline));
            next_at = ends
                .into_iter()
                .chain(straggling)
                .flatten()
                .filter(|end| *end > now.millis())
                .chain(next_at)
                .min();
        });
        next_at
    }

    /// Writes what is otherwise saved only now and then, before the store stops.
    pub fn save_progress(&mut self) {
        for topic in self.topics.values_mut() {
            topic.timeline.save_finally(&mut self.tables);
            topic.timeline.marks.save(&mut self.tables, topic.timeline.id);
            for group in topic.groups.values_mut() {
                group.save_progress(&mut self.tables, topic.timeline.id);
            }
        }
    }
}

impl TopicOp<'_> {
    /// Whether a message that has not been cancelled is still to be seen.
    pub(super) fn is_retained(&self, location: Location) -> Result<bool> {
        let timeline = &self.topic.timeline;
        if location.area != Area::Timeline || location.position >= timeline.floor {
            return Ok(true);
        }
        let (state, retention_ms) = (self.tables.state(), timeline.settings.retention_ms);
        let now = timeline.retention_time(self.now.millis());
        for group in self.topic.groups.values() {
            self.tables.charge_read(LOOKUP_COST);
            if group.owners().holds(state, location.position, retention_ms, now)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the record of a cancel is still to be seen.
    pub(super) fn keeps_record(&self, cancelled_at: Millis) -> bool {
        let timeline = &self.topic.timeline;
        let now = timeline.retention_time(self.now.millis());
        !outlives(cancelled_at, timeline.settings.retention_ms, now)
    }

    pub(super) fn raise_floor(&mut self, halvings: u32) {
        let timeline = &mut self.topic.timeline;
        if timeline.settings.is_moving() {
            return;
        }
        let (retention_ms, now) = (timeline.settings.retention_ms >> halvings, self.now.millis());
        let before = timeline.floor;
        while let Some((_, finished)) =
            timeline.marks.marks.pop_front_if(|it| outlives(it.0, retention_ms, now))
        {
            timeline.floor = timeline.floor.max(finished);
        }
        if timeline.floor != before {
            timeline.save(self.tables);
        }
    }

    /// Marks how far all groups have come, which a seek or a new group can also set back.
    pub(super) fn note_finished(&mut self) {
        let (timeline, now) = (&mut self.topic.timeline, self.now.millis());
        if timeline.settings.is_moving() {
            return;
        }
        let due_until = timeline.due_until(&self.common.counters);
        let slowest = self.topic.groups.values_mut().map(|group| group.finished_until()).min();
        let finished = slowest.unwrap_or(timeline.floor).min(due_until);

        let marks = &mut timeline.marks.marks;
        let mut must_save = false;
        // A mark from the future was made before the clock was put back.
        while marks.pop_back_if(|(at, position)| *position > finished || *at > now).is_some() {
            must_save = true;
        }
        let has_moved = finished > marks.back().map_or(timeline.floor, |(_, position)| *position);
        if has_moved {
            let slot_ms = (timeline.settings.retention_ms / MARKS_PER_RETENTION).max(1);
            must_save |= marks.pop_back_if(|(at, _)| *at / slot_ms == now / slot_ms).is_none();
            marks.push_back((now, finished));
        }
        timeline.marks.is_saved &= !has_moved && !must_save;
        if must_save {
            timeline.marks.save(self.tables, timeline.id);
        }
    }
}

fn marks_row(topic: u64) -> Key {
    Table::Progress.key(topic, 1, 0, 0)
}
