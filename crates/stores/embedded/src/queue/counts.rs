//! A topic's counts and forecast, from the weights that runs keep: neither reads the backlog.

use laterq_core::{Buckets, TopicInfo};

use super::TopicOp;
use super::rows::{Position, Table};
use crate::fault::Result;
use crate::tree::{Key, Tree};

/// A forecast with the part in memory counted, and the part on disk left for outside the lock.
pub(crate) struct Forecast {
    weights: Vec<i64>,
    /// The buckets' bounds in the line, and among what waits aside.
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
    pub fn info(&mut self) -> Result<TopicInfo> {
        let mut groups = Vec::new();
        self.each_group(|group| group.info().map(|info| groups.push(info)))?;
        let line = &self.topic.line;
        let mut scheduled = 0;
        for (table, from) in self.scheduled_parts() {
            scheduled +=
                self.tables.timeline().count(table.between(line.id, from..Position::END))?;
        }
        Ok(TopicInfo { name: line.name.clone(), settings: line.settings, scheduled, groups })
    }

    pub fn forecast(&self, buckets: Buckets) -> Result<Forecast> {
        let bounds = self.scheduled_parts().map(|(table, from)| {
            let times =
                (0..=buckets.count as i64).map(|step| buckets.from + step * buckets.step_ms);
            let bound = |at| table.at(self.topic.line.id, Position::first_at(at).max(from));
            times.map(bound).collect::<Vec<Key>>()
        });
        let (active, uncounted) = self.tables.timeline().split();
        let weight = |step| bounds.iter().map(|it| active.weight(it[step]..it[step + 1])).sum();
        Ok(Forecast { weights: (0..buckets.count).map(weight).collect(), bounds, uncounted })
    }

    fn scheduled_parts(&self) -> [(Table, Position); 2] {
        let line = &self.topic.line;
        [(Table::Line, line.scheduled_from()), (Table::Aside, line.aside_from)]
    }
}
