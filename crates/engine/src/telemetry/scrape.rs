//! Gathering the figures of one scrape, within a bound on their number.

use std::collections::BTreeMap;
use std::time::Duration;

use laterq_core::{Error, GroupCounts, Health, Measure, Result, TopicInfo};

use super::traffic::Traffic;
use super::{BridgeReport, OTHER, bounded_entry};
use crate::Engine;

/// Those that come later by name are summed under one label, so that alerts still see them.
const LISTED_TOPICS: usize = 1000;
const LISTED_GROUPS: usize = 2000;
/// Within Prometheus's default of 10 s, so that a store that hangs shows as down.
const STORE_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Debug)]
pub(super) struct Scrape {
    /// `None` while the store cannot serve.
    pub store: Option<StoreFigures>,
    pub traffic: Vec<(String, Traffic)>,
    pub bridges: Vec<BridgeReport>,
    pub waiting_polls: usize,
}

#[derive(Debug)]
pub(super) struct StoreFigures {
    pub health: Health,
    pub measures: Vec<Measure>,
    pub backlog: Backlog,
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    pub scheduled: BTreeMap<String, u64>,
    /// By topic and group.
    pub groups: BTreeMap<(String, String), GroupFigures>,
}

#[derive(Debug, Default)]
pub(super) struct GroupFigures {
    pub counts: GroupCounts,
    pub paused: bool,
}

impl Engine {
    /// Everything for `/metrics`, as OpenMetrics text. It answers while the store is away, too.
    pub async fn metrics(&self) -> Result<String> {
        let store = tokio::time::timeout(STORE_TIMEOUT, self.store_figures()).await;
        let traffic = {
            let topics = &self.telemetry().meters.lock().topics;
            topics.iter().map(|(name, meter)| (name.clone(), meter.traffic.clone())).collect()
        };
        let scrape = Scrape {
            store: store.ok().and_then(Result::ok),
            traffic,
            bridges: self.telemetry().bridges(),
            waiting_polls: self.waiting_polls(),
        };
        scrape.into_text().map_err(|_| Error::unavailable("cannot write the metrics"))
    }

    async fn store_figures(&self) -> Result<StoreFigures> {
        let (health, measures) = (self.store().health().await?, self.store().measures().await?);
        let mut backlog = Backlog::default();
        self.each_topic(|topic| backlog.add(topic)).await?;
        Ok(StoreFigures { health, measures, backlog })
    }
}

impl Backlog {
    fn add(&mut self, topic: TopicInfo) {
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
