//! Compares what can be read, allowing the differences that the `Store` trait allows.

use std::collections::BTreeMap;

use laterq_core::*;

use super::ops::*;
use super::run::{Run, replies, same, same_messages};
use crate::support::{DAY, MINUTE, all_pages};

impl Run {
    pub async fn audit(&mut self) -> Verdict {
        self.compare_topics().await?;
        for topic in TOPICS {
            for key in KEYS.map(Some).into_iter().chain([None]) {
                let filter = MessageFilter { key: key.map(Into::into), ..Default::default() };
                self.compare_list(topic, &filter, 50).await?;
            }
            for pair in self.ids(topic).pairs().to_vec() {
                self.compare_trace(topic, &pair.model, &pair.store).await?;
            }
            for group in GROUPS {
                self.compare_dead(topic, group, &DeadFilter::default(), 50).await?;
                self.compare_tenants(topic, group).await?;
            }
            for (step_ms, count) in [(MINUTE, 70), (7 * MINUTE, 10), (9 * DAY, 50)] {
                let buckets = Buckets { from: self.now() / MINUTE * MINUTE, step_ms, count };
                let counts = self.both(async |store| store.forecast(topic, buckets).await).await?;
                counts.map_or(Ok(()), |(model, store)| same("the forecasts", model, store))?;
            }
            let list = async |store: &dyn Store| {
                all_pages(1, async |page| store.schedules(topic, page).await).await.map(unrevised)
            };
            let lists = self.both(list).await?;
            lists.map_or(Ok(()), |(model, store)| same("the schedules", model, store))?;
        }
        let due = async |store: &dyn Store| {
            let DueSchedules { mut schedules, next_at } = store.due_schedules(100).await?;
            schedules.sort_by_key(|schedule| (schedule.topic.clone(), schedule.name.clone()));
            Ok((unrevised(schedules), next_at))
        };
        self.both(due).await?.map_or(Ok(()), |(model, store)| same("due schedules", model, store))
    }

    pub async fn compare_topics(&self) -> Verdict {
        let list = async |store: &dyn Store| all_pages(1, async |p| store.topics(p).await).await;
        let Some((expected, actual)) = self.both(list).await? else { return Ok(()) };
        same("the numbers of topics", expected.len(), actual.len())?;
        expected
            .into_iter()
            .zip(actual)
            .try_for_each(|(model, store)| self.compare_topic(model, store))
    }

    pub fn compare_topic(&self, expected: TopicInfo, actual: TopicInfo) -> Verdict {
        let outline = |info: &TopicInfo| {
            (info.name.clone(), info.settings, info.scheduled, info.groups.len())
        };
        same("the topics", outline(&expected), outline(&actual))?;
        let mut groups = expected.groups.into_iter().zip(actual.groups);
        groups.try_for_each(|(model, store)| self.compare_group(&expected.name, model, store))
    }

    pub fn compare_group(
        &self,
        topic: &str,
        mut expected: GroupInfo,
        actual: GroupInfo,
    ) -> Verdict {
        let loosest = self.model.loosest_counts(topic, &expected.name).unwrap();
        let counts = &mut expected.counts;
        counts.ready = actual.counts.ready.clamp(counts.ready, loosest.ready);
        let (least, most) = (counts.lag_ms.min(loosest.lag_ms), counts.lag_ms.max(loosest.lag_ms));
        counts.lag_ms = if self.notes.puts_clock_back && self.model.has_lanes(topic, &actual.name) {
            // Since when a sorted message counts as ready is then the store's choice.
            actual.counts.lag_ms
        } else {
            // So is whether one of a tenant at its limit could be handed out.
            let least = if actual.settings.limits_tenants() { 0 } else { least };
            actual.counts.lag_ms.clamp(least, most)
        };
        same(&format!("the counts of {topic}/{}", actual.name), expected.counts, actual.counts)?;
        same("the groups", expected, actual)
    }

    pub async fn compare_tenants(&self, topic: Name, group: Name) -> Verdict {
        let sums = async |store: &dyn Store| {
            let mut sums = BTreeMap::<_, (u64, u64)>::new();
            for entry in all_pages(2, async |page| store.tenants(topic, group, page).await).await? {
                let sum = sums.entry(entry.tenant).or_default();
                *sum = (sum.0 + entry.ready, sum.1 + entry.leased);
            }
            Ok(sums)
        };
        let Some((mut expected, actual)) = self.both(sums).await? else { return Ok(()) };
        let least: u64 = expected.values().map(|(ready, _)| ready).sum();
        let mut spare = self.model.loosest_counts(topic, group).unwrap().ready - least;
        for (tenant, (ready, _)) in &actual {
            let sum = expected.entry(tenant.clone()).or_default();
            let more = ready.saturating_sub(sum.0).min(spare);
            (sum.0, spare) = (sum.0 + more, spare - more);
        }
        same(&format!("the tenants of {topic}/{group}"), expected, actual)
    }

    pub async fn compare_list(
        &mut self,
        topic: Name,
        filter: &MessageFilter,
        limit: usize,
    ) -> Verdict {
        let list = async |store: &dyn Store| {
            all_pages(limit, async |page| store.messages(topic, filter, page).await).await
        };
        let Some((mut expected, mut actual)) = self.both(list).await? else { return Ok(()) };
        actual.iter_mut().for_each(|listed| self.ids(topic).translate(&mut listed.message.id));
        for list in [&mut expected, &mut actual] {
            list.retain(|listed| !self.has_outlived(topic, &listed.message.id));
        }
        same_messages(&format!("the lists for {filter:?}"), &expected, &actual, |l| &l.message)
    }

    pub async fn compare_trace(&mut self, topic: Name, model_id: &str, store_id: &str) -> Verdict {
        if self.has_outlived(topic, model_id) {
            return Ok(());
        }
        let expected = self.model.message(topic, model_id).await;
        let actual = self.store.message(topic, store_id).await;
        let Some((mut expected, mut actual)) = replies(expected, actual)? else { return Ok(()) };
        self.ids(topic).translate(&mut actual.message.id);
        for (expected, actual) in expected.groups.iter_mut().zip(&actual.groups) {
            let may_be_done = expected.state == DeliveryState::Done
                || (expected.state == DeliveryState::Waiting && expected.attempt.is_none())
                    && self.model.will_skip(topic, &expected.name, model_id).unwrap();
            if may_be_done && actual.state == DeliveryState::Done {
                let outcome = expected.outcome.or(actual.outcome);
                *expected = GroupTrace { name: expected.name.clone(), outcome, ..actual.clone() };
            }
        }
        same(&format!("the traces of {model_id}"), &expected.groups, &actual.groups)?;
        let [all, kept] = [&mut expected, &mut actual].map(|it| std::mem::take(&mut it.events));
        // Beyond the bound, a store may keep the latest of all groups together.
        if all.len() <= HISTORY_EVENTS || kept.iter().any(|event| !all.contains(event)) {
            let [all, kept] = [all, kept].map(|events| expected.message.history(events));
            same(&format!("the histories of {model_id}"), all, kept)?;
        }
        same("the traced messages", expected, actual)
    }

    pub async fn compare_dead(
        &mut self,
        topic: Name,
        group: Name,
        filter: &DeadFilter,
        limit: usize,
    ) -> Verdict {
        let list = async |store: &dyn Store| {
            all_pages(limit, async |page| store.dead_letters(topic, group, filter, page).await)
                .await
        };
        let Some((expected, mut actual)) = self.both(list).await? else { return Ok(()) };
        actual.iter_mut().for_each(|letter| self.ids(topic).translate(&mut letter.message.id));
        same_messages("the dead letters", &expected, &actual, |letter| &letter.message)
    }
}

fn unrevised(schedules: Vec<StoredSchedule>) -> Vec<StoredSchedule> {
    schedules.into_iter().map(|schedule| StoredSchedule { revision: 0, ..schedule }).collect()
}
