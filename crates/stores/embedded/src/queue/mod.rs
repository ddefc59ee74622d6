//! Topics, groups and messages, as rows in the trees and a little state in memory.

mod amend;
mod catalog;
mod counters;
mod counts;
mod find;
mod group;
mod line;
mod list;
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
use std::hash::Hasher;

use laterq_core::{Error, Listener, Now, Wake};
use siphasher::sip128::{Hasher128, SipHasher13};

pub(crate) use self::amend::{Amendment, Changing};
use self::counters::Counters;
pub(crate) use self::counters::clock_offset;
pub(crate) use self::group::Resolving;
use self::group::{Group, GroupOp};
use self::line::Line;
pub(crate) use self::pager::Pager;
pub(crate) use self::rebuild::{Rebuilt, rebuild};
use self::schedules::Agenda;
pub(crate) use self::sieve::Sieve;
use crate::fault::{Fault, Result};
use crate::tables::Tables;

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
        self.each_group(|group| group.end_leases().map(|all| is_current &= all))?;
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
    hasher: SipHasher13,
    listener: Option<Listener>,
}

impl Common {
    fn wake(&self, wake: Wake) {
        if let Some(listener) = &self.listener {
            listener(wake);
        }
    }

    fn hash_key(&self, key: &str) -> u64 {
        self.hasher.hash(key.as_bytes()).h1
    }

    /// Wide enough to stand for the parts themselves.
    fn hash_parts(&self, parts: [Option<&str>; 3]) -> (u64, u64) {
        let mut hasher = self.hasher;
        for part in parts {
            hasher.write(&part.map_or(0, |part| part.len() as u64 + 1).to_le_bytes());
            hasher.write(part.unwrap_or_default().as_bytes());
        }
        hasher.finish128().as_u64()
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
