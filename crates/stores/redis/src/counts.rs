//! Topics and groups with their counts, which are summed over the shards.

use std::collections::HashMap;

use bytes::Bytes;
use futures_util::future::try_join_all;
use laterq_core::*;
use laterq_remote::page_of_topics;

use crate::backend::Backend;
use crate::definition::{Entry, Group};
use crate::scripts::{BATCH, COUNT, FORECAST, TOPICS};
use crate::servers::Effect;
use crate::shard::Target;

/// How many topics of a page are counted at once.
const TOPICS_AT_ONCE: usize = 16;

impl Backend {
    pub async fn topic_info(&self, topic: &str, entry: Entry) -> Result<TopicInfo> {
        let definition = entry.existing(topic)?;
        let (scheduled, counts) = self.count(topic, None, entry.version).await?;
        let groups = definition.groups.iter().map(|(name, group)| info(name, group, &counts));
        let (name, settings) = (topic.to_owned(), definition.settings);
        Ok(TopicInfo { name, settings, scheduled, groups: groups.collect() })
    }

    pub async fn group_info(&self, topic: &str, name: &str, entry: Entry) -> Result<GroupInfo> {
        let groups = &entry.existing(topic)?.groups;
        let group = groups.get(name).ok_or_else(|| Error::no_group(topic, name))?;
        Ok(info(name, group, &self.count(topic, Some(name), entry.version).await?.1))
    }

    pub async fn topics(&self, page: &PageRequest) -> Result<Page<TopicInfo>> {
        let mut call = self.servers.catalog_call(&TOPICS, "list");
        call.arg(page.after_name()?).arg(page.limit.min(BATCH)).arg(page.room);
        let (entries, has_more): (Vec<(String, Bytes)>, bool) =
            self.servers.run(Effect::Looks, &call).await?;
        let next = entries.last().filter(|_| has_more).map(|(name, _)| cursor_after(name));
        let describe = |(name, stored): (String, Bytes)| async move {
            self.topic_info(&name, Entry::decode(stored)?).await
        };
        page_of_topics(Page { items: entries, next }, page, TOPICS_AT_ONCE, describe).await
    }

    pub async fn forecast(&self, topic: &str, buckets: Buckets) -> Result<Vec<u64>> {
        let mut totals = vec![0; buckets.count];
        for (batch, totals) in totals.chunks_mut(BATCH).enumerate() {
            let from = buckets.from + (batch * BATCH) as i64 * buckets.step_ms;
            let count = totals.len();
            let ask = |shard| {
                let target = Target::topic(topic, Effect::Looks).on(shard);
                self.call::<Vec<u64>>(&FORECAST, target, move |call| {
                    call.arg(from).arg(buckets.step_ms).arg(count);
                })
            };
            for counts in try_join_all(self.layout.shards().map(ask)).await? {
                totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            }
        }
        Ok(totals)
    }

    /// The scheduled messages, and the counts of one group or of all.
    async fn count(
        &self,
        topic: &str,
        group: Option<&str>,
        least_version: u64,
    ) -> Result<(u64, HashMap<String, GroupCounts>)> {
        type Row = (String, u64, u64, u64, u64, i64);
        let target = Target { group, least_version, ..Target::topic(topic, Effect::Looks) };
        let ask = |shard| self.call::<(u64, Vec<Row>)>(&COUNT, target.on(shard), |_| ());
        let (mut total, mut counts) = (0, HashMap::<_, GroupCounts>::new());
        for (scheduled, rows) in try_join_all(self.layout.shards().map(ask)).await? {
            total += scheduled;
            for (name, ready, leased, retrying, dead, lag_ms) in rows {
                let counts = counts.entry(name).or_default();
                counts.ready += ready;
                counts.leased += leased;
                counts.retrying += retrying;
                counts.dead += dead;
                counts.lag_ms = counts.lag_ms.max(lag_ms);
            }
        }
        Ok((total, counts))
    }
}

fn info(name: &str, group: &Group, counts: &HashMap<String, GroupCounts>) -> GroupInfo {
    GroupInfo {
        name: name.to_owned(),
        settings: group.settings.clone(),
        paused: group.paused,
        counts: counts.get(name).copied().unwrap_or_default(),
    }
}
