//! Recurring schedules: their rows, and an index in memory of when each is due.

use std::collections::BTreeMap;

use bytes::Bytes;
use laterq_core::{
    DueSchedules, Error, Millis, Page, PageRequest, REPLY_BYTES, StoredSchedule, Wake, cursor_after,
};

use super::pager::page_of_names;
use super::rows::Table;
use super::{Batch, Outcome, Queues, TopicOp};
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::tables::Tables;
use crate::tree::{Effect, Key};

/// About what a schedule takes in memory beside its names.
const SCHEDULE_BYTES: usize = 400;

/// What is kept in memory of a schedule.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    row: Key,
    revision: u64,
    next_at: Option<Millis>,
    valid_from: Millis,
}

/// The rows of all schedules by their two times, each with its topic's name.
#[derive(Default)]
pub(super) struct ScheduleTimes {
    by_next_at: BTreeMap<(Millis, Key), String>,
    by_valid_from: BTreeMap<(Millis, Key), String>,
}

impl ScheduleTimes {
    pub fn remove(&mut self, slot: &Slot) {
        if let Some(next_at) = slot.next_at {
            self.by_next_at.remove(&(next_at, slot.row));
        }
        self.by_valid_from.remove(&(slot.valid_from, slot.row));
    }

    fn add(&mut self, row: Key, schedule: &StoredSchedule) -> Slot {
        let StoredSchedule { revision, next_at, valid_from, .. } = *schedule;
        if let Some(next_at) = next_at {
            self.by_next_at.insert((next_at, row), schedule.topic.clone());
        }
        self.by_valid_from.insert((valid_from, row), schedule.topic.clone());
        Slot { row, revision, next_at, valid_from }
    }
}

impl Queues {
    pub fn schedule_revision(&self, topic: &str, name: &str) -> Option<&u64> {
        Some(&self.topics.get(topic)?.schedules.get(name)?.revision)
    }

    pub fn due_schedules(&self, limit: usize, now: Millis) -> Result<DueSchedules> {
        let ScheduleTimes { by_next_at, by_valid_from } = &self.common.schedule_times;
        let reached = by_next_at.iter().take_while(|((next_at, _), _)| *next_at <= now);
        let stale = by_valid_from.iter().rev().take_while(|((valid_from, _), _)| *valid_from > now);
        let (mut schedules, mut bytes) = (Vec::new(), 0);
        for (entry, is_stale) in reached.map(|it| (it, false)).chain(stale.map(|it| (it, true))) {
            if schedules.len() >= limit || bytes >= REPLY_BYTES {
                break;
            }
            let ((_, row), topic) = entry;
            let schedule = read(&self.tables, topic, *row)?;
            let is_taken = is_stale && schedule.next_at.is_some_and(|next_at| next_at <= now);
            if !is_taken {
                bytes += schedule.state.len();
                schedules.push(schedule);
            }
        }
        Ok(DueSchedules {
            schedules,
            next_at: by_next_at.keys().next().map(|(next_at, _)| *next_at),
        })
    }
}

impl TopicOp<'_> {
    /// `None` means that another step is needed.
    pub fn save_schedule(
        &mut self,
        schedule: &StoredSchedule,
        ticks: &mut Batch,
    ) -> Outcome<Option<bool>> {
        let stored = self.topic.schedules.get(&schedule.name).copied();
        if stored.map_or(0, |slot| slot.revision) != schedule.revision {
            return Ok(Some(false));
        }
        let new_bytes = stored.map_or(bytes(&schedule.topic, &schedule.name), |_| 0);
        if stored.is_none() {
            self.common.quotas.admit_schedule(self.common.schedule_times.by_valid_from.len())?;
            self.common.catalog_memory.admit("schedule", new_bytes)?;
        }
        if !self.prepare(ticks)? {
            return Ok(None);
        }
        self.topic.memory.grow(new_bytes);
        let revision = self.common.counters.next_seq(self.tables);
        let row =
            stored.map_or(Table::Schedules.key(self.topic.timeline.id, revision, 0, 0), |slot| {
                self.common.schedule_times.remove(&slot);
                slot.row
            });
        let saved = StoredSchedule { revision, ..schedule.clone() };
        self.tables.put(row, Effect::put(stored.is_some()), |out| encode(&saved, out));
        self.topic
            .schedules
            .insert(saved.name.clone(), self.common.schedule_times.add(row, &saved));

        let now = self.now.millis();
        if let Some(at) = if saved.valid_from > now { Some(now) } else { saved.next_at } {
            self.common.wake(Wake::Schedules { at });
        }
        self.apply(ticks)?;
        Ok(Some(true))
    }

    pub fn schedule(&self, name: &str) -> Outcome<StoredSchedule> {
        let topic = &self.topic.timeline.name;
        let slot = self.topic.schedules.get(name).ok_or_else(|| Error::no_schedule(topic, name))?;
        Ok(read(self.tables, topic, slot.row)?)
    }

    pub fn schedules(&self, page: &PageRequest) -> Outcome<Page<StoredSchedule>> {
        let names = page_of_names(&self.topic.schedules, page)?;
        let (mut items, mut bytes) = (Vec::<StoredSchedule>::new(), 0);
        for name in &names.items {
            if page.is_full(items.len(), bytes) {
                return Ok(Page { next: items.last().map(|last| cursor_after(&last.name)), items });
            }
            let schedule = self.schedule(name)?;
            bytes += schedule.state.len();
            items.push(schedule);
        }
        Ok(Page { items, next: names.next })
    }

    pub fn delete_schedule(&mut self, name: &str) -> Outcome<()> {
        let slot = self.topic.schedules.remove(name);
        let slot = slot.ok_or_else(|| Error::no_schedule(&self.topic.timeline.name, name))?;
        self.common.schedule_times.remove(&slot);
        self.tables.remove(slot.row);
        self.topic.memory.shrink(bytes(&self.topic.timeline.name, name));
        Ok(())
    }

    pub(super) fn load_schedules(&mut self) -> Result<()> {
        let timeline = &self.topic.timeline;
        self.tables.state().visit_all(Table::Schedules.all(timeline.id), |row, value| {
            let schedule = decode(&timeline.name, &mut Reader(value))?;
            let slot = self.common.schedule_times.add(row, &schedule);
            self.topic.memory.grow(bytes(&timeline.name, &schedule.name));
            self.topic.schedules.insert(schedule.name, slot);
            Ok(())
        })
    }
}

fn bytes(topic: &str, name: &str) -> usize {
    SCHEDULE_BYTES + 2 * topic.len() + name.len()
}

fn read(tables: &Tables, topic: &str, row: Key) -> Result<StoredSchedule> {
    tables.get(row, |reader| decode(topic, reader))?.ok_or_else(Fault::malformed)
}

fn encode(schedule: &StoredSchedule, out: &mut Vec<u8>) {
    out.put_bytes(schedule.name.as_bytes());
    out.put_uint(schedule.revision);
    out.put_optional_int(schedule.next_at);
    out.put_int(schedule.valid_from);
    out.put_bytes(&schedule.state);
}

fn decode(topic: &str, reader: &mut Reader) -> Result<StoredSchedule> {
    Ok(StoredSchedule {
        topic: topic.to_owned(),
        name: reader.text()?.to_owned(),
        revision: reader.uint()?,
        next_at: reader.optional_int()?,
        valid_from: reader.int()?,
        state: Bytes::copy_from_slice(reader.bytes()?),
    })
}
