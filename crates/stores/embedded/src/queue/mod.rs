//! Topics, groups and messages, as rows in the trees and a little state in memory.

mod amend;
mod catalog;
mod counters;
mod counts;
mod find;
mod group;
mod hashing;
mod line;
mod list;
mod lookups;
mod pager;
mod publish;
mod rebuild;
mod record;
mod retention;
mod rows;
mod schedules;
mod sieve;
mod token;

use std::collections::BTreeMap;
use std::sync::Arc;

use laterq_core::{Error, Listener, Now, Quotas, Wake};

pub(crate) use self::amend::{Amendment, Changing};
use self::counters::Counters;
pub(crate) use self::counters::clock_offset;
pub(crate) use self::group::Resolving;
use self::group::{Group, GroupOp};
use self::hashing::Hashing;
use self::line::Line;
pub(crate) use self::lookups::Lookups;
pub(crate) use self::pager::Pager;
pub(crate) use self::rebuild::{Rebuilt, rebuild};
use self::schedules::Agenda;
pub(crate) use self::sieve::Sieve;
use crate::fault::{Fault, Result};
use crate::tables::Tables;
use crate::tree::{Prefetched, TreeKind};

/// One step passes at most about this many rows, so that others get their turn within milliseconds.
const STEP_ROWS: usize = 4096;
/// One step starts no further entry once it has written this much.
const STEP_BYTES: usize = 1 << 20;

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

    pub fn enter(&mut self, name: &str, creates: bool, now: Now) -> Outcome<TopicOp<'_>> {
        if creates && !self.topics.contains_key(name) {
            self.common.quotas.admit_topic(self.topics.len())?;
            self.create_topic(name, now);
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
    /// Applies what the passing of time has done. False means that another step is needed.
    pub fn catch_up(&mut self) -> Result<bool> {
        if !self.advance_watermark()? {
            return Ok(false);
        }
        let mut is_current = true;
        self.each_group(|group| {
            is_current &= group.follow_clock()? && group.end_leases()?;
            Ok(())
        })?;
        self.raise_floor();
        Ok(is_current)
    }

    pub fn leave(&mut self) {
        self.note_finished();
        // A watermark matters only to what was written under it, so looking costs no write.
        if self.tables.uncommitted_bytes() > 0 {
            self.topic.line.save(self.tables);
        }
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
        let Topic { line, groups, .. } = &mut *self.topic;
        let group = groups.get_mut(name).ok_or_else(|| Error::no_group(&line.name, name))?;
        Ok(GroupOp::run(self.tables, self.common, line, group, self.now, step)?)
    }

    fn each_group(&mut self, mut step: impl FnMut(&mut GroupOp) -> Result<()>) -> Result<()> {
        let Topic { line, groups, .. } = &mut *self.topic;
        groups.values_mut().try_for_each(|group| {
            GroupOp::run(self.tables, self.common, line, group, self.now, &mut step)
        })
    }
}

struct Topic {
    line: Line,
    groups: BTreeMap<String, Group>,
    /// The ids of groups that a receive must not bring back.
    deleted_groups: BTreeMap<String, u64>,
    schedules: BTreeMap<String, schedules::Slot>,
}

/// What belongs to no one topic.
struct Common {
    counters: Counters,
    agenda: Agenda,
    hashing: Hashing,
    quotas: Quotas,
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
