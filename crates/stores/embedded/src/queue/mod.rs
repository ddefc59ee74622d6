//! Topics, groups and messages, as rows in the trees and a little state in memory.

mod batch;
mod bodies;
mod catalog;
mod change;
mod checkpoints;
mod claims;
mod counters;
mod counts;
mod deleted_groups;
mod effort;
mod events;
mod find;
mod group;
mod hashing;
mod head;
mod horizon;
mod labels;
mod list;
mod lookups;
mod merge_filter;
mod pager;
mod publish;
mod publish_one;
mod rebuild;
mod record;
mod retention;
mod rows;
mod schedules;
mod timeline;
mod token;
mod transfer;

use std::collections::BTreeMap;
use std::sync::Arc;

use laterq_core::{Error, Listener, Now, Quotas, Wake};

pub(crate) use self::batch::Batch;
pub(crate) use self::bodies::UnreadBodies;
pub(crate) use self::change::Changing;
use self::claims::Claims;
pub(crate) use self::claims::Release;
use self::counters::Counters;
pub(crate) use self::counters::clock_offset;
use self::effort::{KEY_BYTES, KEY_ROWS, STEP_BYTES, STEP_ROWS};
pub(crate) use self::group::{Asking, Resolving, TenantWalk};
use self::group::{Group, GroupOp};
use self::hashing::Hashing;
#[cfg(test)]
pub(crate) use self::horizon::HORIZON_MS;
pub(crate) use self::lookups::Lookups;
pub(crate) use self::merge_filter::MergeFilter;
pub(crate) use self::pager::Pager;
pub(crate) use self::publish::Publishing;
pub(crate) use self::rebuild::{Rebuilt, rebuild};
use self::schedules::ScheduleTimes;
use self::timeline::Timeline;
pub(crate) use self::transfer::{Dumping, check_items};

use crate::fault::{Fault, Result};
use crate::memory::{Allowance, Portion};
use crate::tables::Tables;
use crate::tree::{Key, Prefetched, TreeKind};

pub(crate) struct Queues {
    pub tables: Tables,
    common: Common,
    topics: BTreeMap<String, Topic>,
}

/// One step's hold on a topic.
pub(crate) struct TopicOp<'a> {
    tables: &'a mut Tables,
    common: &'a mut Common,
    topic: &'a mut Topic,
    now: Now,
}

/// The groups that a request reads or changes, and that must have caught up before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Groups<'a> {
    None,
    One(&'a str),
    All,
}

pub(crate) type Outcome<T> = Result<T, Failure>;

pub(crate) enum Failure {
    /// The request is at fault, and the store is as sound as before.
    Refused(Error),
    Fault(Fault),
}

impl Queues {
    pub fn watch(&mut self, listener: Listener) {
        self.common.listener = Some(listener);
    }

    pub fn wake(&self, wake: Wake) {
        self.common.wake(wake);
    }

    pub fn note_disk_full(&mut self, is_full: bool) {
        self.common.is_disk_full = is_full;
    }

    /// What a topic has written lately.
    pub fn recent_bytes(&self, topic: &str) -> usize {
        self.topics.get(topic).map_or(0, |topic| topic.recent_bytes(&self.tables))
    }

    pub fn enter(&mut self, name: &str, creates: bool, now: Now) -> Outcome<TopicOp<'_>> {
        if creates && !self.topics.contains_key(name) {
            self.create_topic(name, now)?;
        }
        let topic = self.topics.get_mut(name).ok_or_else(|| Error::no_topic(name))?;
        Ok(TopicOp { tables: &mut self.tables, common: &mut self.common, topic, now })
    }

    fn each_topic(&mut self, now: Now, mut step: impl FnMut(&mut TopicOp)) {
        for topic in self.topics.values_mut() {
            step(&mut TopicOp { tables: &mut self.tables, common: &mut self.common, topic, now });
        }
    }
}

impl TopicOp<'_> {
    /// Applies what the passing of time has done, and finishes what a seek has left.
    /// False means that another step is needed, or that there is such work and it may not write.
    pub fn catch_up(&mut self, needed: Groups, may_write: bool) -> Result<bool> {
        if !may_write {
            self.tables.charge_read(STEP_BYTES);
        }
        let mut is_current = self.advance_watermark()? && self.move_deleted_groups()?;
        if is_current {
            is_current = self.catch_up_groups(needed, may_write)?;
            self.raise_floor(0);
        }
        self.approach_horizon()?;
        self.tables.forget_reads();
        Ok(is_current)
    }

    /// Returns the release of a key, if the step stopped at one that another request has claimed.
    pub fn leave(&mut self) -> Option<Release> {
        self.note_finished();
        // A watermark matters only to what was written under it, so looking costs no write.
        if self.tables.uncommitted_bytes() > 0 {
            self.renew_horizon();
            let bytes = self.topic.recent_bytes(self.tables) + self.tables.uncommitted_bytes();
            self.topic.written = (bytes, self.tables.freezes);
        }
        self.topic.claims.take_awaited()
    }

    /// Runs `step` with the index's runs read ahead of time.
    pub fn with_prefetched<T>(
        &mut self,
        prefetched: &Option<Arc<Prefetched>>,
        step: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.tables.tree_mut(TreeKind::Index).use_prefetched(prefetched.as_ref());
        let reply = step(self);
        self.tables.tree_mut(TreeKind::Index).use_prefetched(None);
        reply
    }

    pub fn in_group<T>(
        &mut self,
        name: &str,
        step: impl FnOnce(&mut GroupOp) -> Result<T>,
    ) -> Outcome<T> {
        let Topic { timeline, groups, .. } = &mut *self.topic;
        let group = groups.get_mut(name).ok_or_else(|| Error::no_group(&timeline.name, name))?;
        Ok(GroupOp::run(self.tables, self.common, timeline, group, self.now, step)?)
    }

    /// Groups that the request does not need get a small part of the step, and are not waited for.
    fn catch_up_groups(&mut self, needed: Groups, may_write: bool) -> Result<bool> {
        if needed != Groups::All {
            self.tables.charge_read(STEP_BYTES - STEP_BYTES / 16);
        }
        let mut are_current = true;
        self.each_group(|group| {
            are_current &= group.catch_up()?;
            Ok(())
        })?;
        match needed {
            Groups::One(name) if !are_current => {
                let Topic { timeline, groups, .. } = &mut *self.topic;
                let Some(group) = groups.get_mut(name) else { return Ok(true) };
                if may_write {
                    self.tables.forget_reads();
                }
                GroupOp::run(self.tables, self.common, timeline, group, self.now, |it| {
                    it.catch_up()
                })
            }
            _ => Ok(are_current || needed != Groups::All),
        }
    }

    fn each_group(&mut self, mut step: impl FnMut(&mut GroupOp) -> Result<()>) -> Result<()> {
        let Topic { timeline, groups, .. } = &mut *self.topic;
        groups.values_mut().try_for_each(|group| {
            GroupOp::run(self.tables, self.common, timeline, group, self.now, &mut step)
        })
    }
}

struct Topic {
    timeline: Timeline,
    groups: BTreeMap<String, Box<Group>>,
    /// From this row on, the table of groups may hold deleted ones, as in format 1.
    deleted_groups_from: Option<Key>,
    schedules: BTreeMap<String, schedules::Slot>,
    claims: Claims,
    /// With that of its schedules.
    memory: Portion,
    /// Its recent bytes, as of so many freezes of the memtables.
    written: (usize, u32),
}

impl Topic {
    /// Each new memtable halves the weight of earlier writes.
    fn recent_bytes(&self, tables: &Tables) -> usize {
        let (bytes, freezes) = self.written;
        bytes.unbounded_shr(tables.freezes.wrapping_sub(freezes))
    }
}

/// What belongs to no one topic.
struct Common {
    counters: Counters,
    schedule_times: ScheduleTimes,
    hashing: Hashing,
    quotas: Quotas,
    /// For topics, groups and schedules.
    catalog_memory: Allowance,
    lease_memory: Allowance,
    is_disk_full: bool,
    listener: Option<Listener>,
}

impl Common {
    fn wake(&self, wake: Wake) {
        if let Some(listener) = &self.listener {
            listener(wake);
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
