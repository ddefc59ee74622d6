//! Retention: when the groups finished which part of the line, and the floor that follows them.
//!
//! Raising the floor deletes nothing by itself. It hides messages, and lets a merge drop them.

use std::collections::VecDeque;

use laterq_core::{Millis, Now};

use super::rows::{Lane, Place, Position, Table};
use super::{Queues, TopicOp};
use crate::codec::Put;
use crate::fault::Result;
use crate::tables::Tables;
use crate::tree::{Effect, Key};

/// A topic keeps about this many marks, so a message may outstay its retention by this share.
const MARKS_PER_RETENTION: i64 = 64;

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
    /// Raises all floors, and says when something next outlives its time.
    pub fn upkeep(&mut self, now: Now) -> Option<Millis> {
        let mut next_at = None;
        self.each_topic(now, |op| {
            op.raise_floor();
            op.leave();
            let line = &op.topic.line;
            let retention_ms = line.settings.retention_ms;
            let ends = [
                line.marks.marks.front().map(|(at, _)| at.saturating_add(retention_ms)),
                Some(line.recorded_at.saturating_add(retention_ms)),
                Some(line.recorded_at.saturating_add(line.settings.dedup_window_ms)),
            ];
            next_at =
                ends.into_iter().flatten().filter(|end| *end > now.millis()).chain(next_at).min();
        });
        next_at
    }

    /// Writes what is otherwise saved only now and then.
    pub fn save_progress(&mut self) {
        for topic in self.topics.values_mut() {
            topic.line.save(&mut self.tables);
            topic.line.marks.save(&mut self.tables, topic.line.id);
            for group in topic.groups.values_mut() {
                group.save_progress(&mut self.tables, topic.line.id);
            }
        }
    }
}

impl TopicOp<'_> {
    /// Whether a message in the line or aside is still to be seen.
    pub(super) fn is_retained(&self, place: Place) -> Result<bool> {
        let line = &self.topic.line;
        if place.lane != Lane::Line || place.position >= line.floor {
            return Ok(true);
        }
        let (state, retention_ms) = (self.tables.state(), line.settings.retention_ms);
        for group in self.topic.groups.values() {
            if group.holder().holds(state, place.position, retention_ms, self.now.millis())? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn raise_floor(&mut self) {
        let line = &mut self.topic.line;
        let (retention_ms, now) = (line.settings.retention_ms, self.now.millis());
        let before = line.floor;
        while let Some((_, finished)) =
            line.marks.marks.pop_front_if(|it| outlives(it.0, retention_ms, now))
        {
            line.floor = line.floor.max(finished);
        }
        if line.floor != before {
            line.save(self.tables);
        }
    }

    /// Marks how far all groups have come, which a seek or a new group can also set back.
    pub(super) fn note_finished(&mut self) {
        let (line, now) = (&mut self.topic.line, self.now.millis());
        let due_until = line.due_until(&self.common.counters);
        let slowest = self.topic.groups.values_mut().map(|group| group.finished_until()).min();
        let finished = slowest.unwrap_or(line.floor).min(due_until);

        let marks = &mut line.marks.marks;
        let mut must_save = false;
        // A mark from the future was made before the clock was put back.
        while marks.pop_back_if(|(at, position)| *position > finished || *at > now).is_some() {
            must_save = true;
        }
        let has_moved = finished > marks.back().map_or(line.floor, |(_, position)| *position);
        if has_moved {
            let slot_ms = (line.settings.retention_ms / MARKS_PER_RETENTION).max(1);
            must_save |= marks.pop_back_if(|(at, _)| *at / slot_ms == now / slot_ms).is_none();
            marks.push_back((now, finished));
        }
        line.marks.is_saved &= !has_moved && !must_save;
        if must_save {
            line.marks.save(self.tables, line.id);
        }
    }
}

fn marks_row(topic: u64) -> Key {
    Table::Progress.key(topic, 1, 0, 0)
}
