//! A topic's counts and forecast, from the weights that runs keep: neither reads the backlog.

use std::ops::Bound;

use laterq_core::{Buckets, GroupInfo, TopicInfo};

use super::rows::{Position, Table};
use super::{GroupOp, Topic, TopicOp};
use crate::fault::Result;
use crate::tree::{Key, Tree};

/// Counting for one group reads a few blocks of each run.
const GROUPS_PER_STEP: usize = 16;

/// A forecast with the part in memory counted, and the part on disk left for outside the lock.
pub(crate) struct Forecast {
    weights: Vec<i64>,
    /// The buckets' bounds in the timeline, and among the overtaken messages.
    bounds: [Vec<Key>; 2],
    uncounted: Tree,
}

impl Forecast {
    pub fn finish(mut self) -> Result<Vec<u64>> {
        for bounds in &self.bounds {
            for (weight, more) in self.weights.iter_mut().zip(self.uncounted.weights(bounds)?) {
                *weight += more;
            }
        }
        Ok(self.weights.into_iter().map(|weight| weight.max(0) as u64).collect())
    }
}

impl TopicOp<'_> {
    /// Adds the next few to `groups`, and returns the whole once those were the last.
    pub fn describe(&mut self, groups: &mut Vec<GroupInfo>) -> Result<Option<TopicInfo>> {
        let after =
            groups.last().map_or(Bound::Unbounded, |last| Bound::Excluded(last.name.clone()));
        let Topic { timeline, groups: stored, .. } = &mut *self.topic;
        for (count, (_, group)) in stored.range_mut((after, Bound::Unbounded)).enumerate() {
            if count == GROUPS_PER_STEP {
                return Ok(None);
            }
            groups.push(GroupOp::run(self.tables, self.common, timeline, group, self.now, |it| {
                it.info()
            })?);
        }
        let timeline = &self.topic.timeline;
        let mut scheduled = 0;
        for (table, from) in self.scheduled_parts() {
            scheduled +=
                self.tables.messages().count(table.between(timeline.id, from..Position::END))?;
        }
        let groups = std::mem::take(groups);
        Ok(Some(TopicInfo {
            name: timeline.name.clone(),
            settings: timeline.settings,
            scheduled,
            groups,
        }))
    }

    pub fn forecast(&self, buckets: Buckets) -> Result<Forecast> {
        let bounds = self.scheduled_parts().map(|(table, from)| {
            let times =
                (0..=buckets.count as i64).map(|step| buckets.from + step * buckets.step_ms);
            let bound = |at| table.at(self.topic.timeline.id, Position::first_at(at).max(from));
            times.map(bound).collect::<Vec<Key>>()
        });
        let (active, uncounted) = self.tables.messages().split();
        let weight = |step| bounds.iter().map(|it| active.weight(it[step]..it[step + 1])).sum();
        Ok(Forecast { weights: (0..buckets.count).map(weight).collect(), bounds, uncounted })
    }

    fn scheduled_parts(&self) -> [(Table, Position); 2] {
        let timeline = &self.topic.timeline;
        [(Table::Timeline, timeline.scheduled_from()), (Table::Overtaken, timeline.overtaken_from)]
    }
}
