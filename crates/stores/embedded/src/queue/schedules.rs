//! Recurring schedules: their rows, and an agenda in memory of when each is due.

use std::collections::BTreeMap;

use bytes::Bytes;
use laterq_core::{
    DueSchedules, Error, Millis, NewMessage, Page, PageRequest, REPLY_BYTES, StoredSchedule, Wake,
};

use super::pager::page_of_names;
use super::rows::Table;
use super::{Outcome, Queues, TopicOp, token};
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::tables::Tables;
use crate::tree::{Effect, Key};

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
pub(super) struct Agenda {
    by_next_at: BTreeMap<(Millis, Key), String>,
    by_valid_from: BTreeMap<(Millis, Key), String>,
}

impl Agenda {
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
    pub fn due_schedules(&self, limit: usize, now: Millis) -> Result<DueSchedules> {
        let Agenda { by_next_at, by_valid_from } = &self.common.agenda;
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
    pub fn save_schedule(
        &mut self,
        schedule: &StoredSchedule,
        ticks: Vec<NewMessage>,
    ) -> Outcome<bool> {
        let stored = self.topic.schedules.get(&schedule.name).copied();
        if stored.map_or(0, |slot| slot.revision) != schedule.revision {
            return Ok(false);
        }
        if stored.is_none() {
            self.common.quotas.admit_schedule(self.common.agenda.by_valid_from.len())?;
        }
        let revision = self.common.counters.next_seq(self.tables);
        let row = stored.map_or(Table::Schedules.key(self.topic.line.id, revision, 0, 0), |slot| {
            self.common.agenda.remove(&slot);
            slot.row
        });
        let saved = StoredSchedule { revision, ..schedule.clone() };
        self.tables.put(row, Effect::put(stored.is_some()), |out| encode(&saved, out));
        self.topic.schedules.insert(saved.name.clone(), self.common.agenda.add(row, &saved));

        let now = self.now.millis();
        if let Some(at) = if saved.valid_from > now { Some(now) } else { saved.next_at } {
            self.common.wake(Wake::Schedules { at });
        }
        self.publish(ticks)?;
        Ok(true)
    }

    pub fn schedule(&self, name: &str) -> Outcome<StoredSchedule> {
        let topic = &self.topic.line.name;
        let slot = self.topic.schedules.get(name).ok_or_else(|| Error::no_schedule(topic, name))?;
        Ok(read(self.tables, topic, slot.row)?)
    }

    pub fn schedules(&self, page: &PageRequest) -> Outcome<Page<StoredSchedule>> {
        let names = page_of_names(&self.topic.schedules, page)?;
        let (mut items, mut bytes) = (Vec::new(), 0);
        for name in &names.items {
            if bytes >= REPLY_BYTES {
                return Ok(Page { items, next: Some(token::name_cursor(name)) });
            }
            let schedule = self.schedule(name)?;
            bytes += schedule.state.len();
            items.push(schedule);
        }
        Ok(Page { items, next: names.next })
    }

    pub fn delete_schedule(&mut self, name: &str) -> Outcome<()> {
        let slot = self.topic.schedules.remove(name);
        let slot = slot.ok_or_else(|| Error::no_schedule(&self.topic.line.name, name))?;
        self.common.agenda.remove(&slot);
        self.tables.remove(slot.row);
        Ok(())
    }

    pub(super) fn load_schedules(&mut self) -> Result<()> {
        let line = &self.topic.line;
        self.tables.state().visit_all(Table::Schedules.all(line.id), |row, value| {
            let schedule = decode(&line.name, &mut Reader(value))?;
            let slot = self.common.agenda.add(row, &schedule);
            self.topic.schedules.insert(schedule.name, slot);
            Ok(())
        })
    }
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
