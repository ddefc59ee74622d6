//! The figures of one scrape, within a bound on their number.

use std::collections::BTreeMap;

use laterq_core::{GroupCounts, Health, Measure, TopicInfo};

use super::bridge::BridgeReport;
use super::traffic::{OTHER, Traffic, bounded_entry};
use crate::safety::Safety;

/// Those that come later by name are summed under one label, so that alerts still see them.
const LISTED_TOPICS: usize = 1000;
const LISTED_GROUPS: usize = 2000;

#[derive(Debug)]
pub(crate) struct Scrape {
    /// `None` while the store cannot serve.
    pub store: Option<StoreFigures>,
    pub traffic: Vec<(String, Traffic)>,
    pub bridges: Vec<BridgeReport>,
    pub waiting_polls: usize,
    pub safety: Safety,
    pub budget_bytes: usize,
    pub budget_used_bytes: usize,
}

#[derive(Debug)]
pub(crate) struct StoreFigures {
    pub health: Health,
    pub measures: Vec<Measure>,
    pub backlog: Backlog,
}

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    pub scheduled: BTreeMap<String, u64>,
    /// By topic and group.
    pub groups: BTreeMap<(String, String), GroupFigures>,
}

#[derive(Debug, Default)]
pub(crate) struct GroupFigures {
    pub counts: GroupCounts,
    pub paused: bool,
}

impl Backlog {
    pub fn add(&mut self, topic: TopicInfo) {
        *bounded_entry(&mut self.scheduled, &topic.name, LISTED_TOPICS) += topic.scheduled;
        for group in topic.groups {
            let labels = match self.groups.len() < LISTED_GROUPS {
                true => (topic.name.clone(), group.name),
                false => (OTHER.to_owned(), OTHER.to_owned()),
            };
            let GroupFigures { counts, paused } = self.groups.entry(labels).or_default();
            counts.ready += group.counts.ready;
            counts.leased += group.counts.leased;
            counts.retrying += group.counts.retrying;
            counts.dead += group.counts.dead;
            counts.lag_ms = counts.lag_ms.max(group.counts.lag_ms);
            *paused |= group.paused;
        }
    }
}

#[cfg(test)]
mod tests {
    use laterq_core::GroupInfo;

    use super::*;

    #[test]
    fn labels_are_bounded_and_nothing_goes_uncounted() {
        let mut backlog = Backlog::default();
        for number in 0..5000 {
            let counts = GroupCounts { dead: 1, lag_ms: number, ..GroupCounts::default() };
            let (name, settings) = ("closer".into(), Default::default());
            let groups = vec![GroupInfo { name, settings, paused: false, counts }];
            let (name, settings) = (format!("t{number}"), Default::default());
            backlog.add(TopicInfo { name, settings, scheduled: 2, groups });
        }
        assert_eq!(backlog.scheduled.len(), LISTED_TOPICS + 1);
        assert_eq!(backlog.scheduled.values().sum::<u64>(), 10_000);
        assert_eq!(backlog.groups.len(), LISTED_GROUPS + 1);
        let rest = backlog.groups[&(OTHER.into(), OTHER.into())].counts;
        assert_eq!((rest.dead, rest.lag_ms), (3000, 4999));
    }
}
