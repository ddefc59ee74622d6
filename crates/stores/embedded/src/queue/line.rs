//! A topic's line: where messages are placed, and the watermark that makes them due.
//!
//! No reader passes the watermark and no message is placed behind it. One that is already due joins
//! at the watermark. One that a clock put back would place behind it waits aside, and joins there
//! when its time comes.

use std::collections::VecDeque;

use laterq_core::{Millis, TopicSettings, Wake};

use super::counters::Counters;
use super::record::{Forward, Record};
use super::retention::Marks;
use super::rows::{Lane, Place, Position, Table, id_row};
use super::{STEP_BYTES, STEP_ROWS, TopicOp};
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::log::CommitNumber;
use crate::tables::Tables;
use crate::tree::{Effect, Key};

pub(super) struct Line {
    pub id: u64,
    pub name: String,
    pub settings: TopicSettings,
    /// The latest time that the topic has seen. Messages up to it are due, and stay so.
    pub watermark: Millis,
    /// Messages below it have outlived their retention, except those that a group still holds.
    pub floor: Position,
    pub marks: Marks,
    /// No message waits aside before this.
    pub aside_from: Position,
    /// When a dedup id or a cancelled record was last written, at the latest.
    pub recorded_at: Millis,
    /// The lowest position of each commit that may not be synced yet.
    unconfirmed: VecDeque<(CommitNumber, Position)>,
    saved: Option<(Millis, Position)>,
}

impl Line {
    pub fn new(id: u64, name: String, settings: TopicSettings) -> Self {
        Self {
            id,
            name,
            settings,
            watermark: 0,
            floor: Position::START,
            marks: Marks::default(),
            aside_from: Position::END,
            recorded_at: 0,
            unconfirmed: VecDeque::new(),
            saved: None,
        }
    }

    pub fn load(&mut self, tables: &Tables) -> Result<()> {
        self.saved =
            tables.get(self.row(), |reader| Ok((reader.int()?, Position::decode(reader)?)))?;
        (self.watermark, self.floor) = self.saved.unwrap_or_default();
        self.marks = Marks::load(tables, self.id)?;
        self.aside_from = Position::START;
        self.recorded_at = self.watermark;
        Ok(())
    }

    pub fn save(&mut self, tables: &mut Tables) {
        let progress = Some((self.watermark, self.floor));
        if std::mem::replace(&mut self.saved, progress) != progress {
            tables.put(self.row(), Effect::UPDATE, |out| {
                out.put_int(self.watermark);
                self.floor.encode(out);
            });
        }
    }

    /// Past every due message, and before any that may yet join at the watermark.
    pub fn due_until(&self, counters: &Counters) -> Position {
        Position { ms: self.watermark, seq: counters.peek_seq() }
    }

    /// Where the scheduled part of the line starts.
    pub fn scheduled_from(&self) -> Position {
        Position::first_at(self.watermark + 1)
    }

    pub fn is_due(&self, place: Place) -> bool {
        place.lane == Lane::Line && place.position.ms <= self.watermark
    }

    /// Sorts places as a list shows them: the due part, what waits aside, the scheduled part.
    pub fn rank(&self, place: Place) -> (Position, Position) {
        match place.lane {
            Lane::Aside => (Position { ms: self.watermark, seq: u64::MAX }, place.position),
            Lane::Line | Lane::Cancelled => (place.position, Position::START),
        }
    }

    /// The lowest position that a crash could still take back, and the commit that settles it.
    pub fn first_unconfirmed(&self, durable: CommitNumber) -> Option<(CommitNumber, Position)> {
        let unconfirmed = self.unconfirmed.iter().filter(|(commit, _)| *commit > durable);
        unconfirmed.min_by_key(|(_, position)| *position).copied()
    }

    /// Reads a message that an index or a group says is there.
    pub fn read(&self, tables: &Tables, place: Place) -> Result<Record> {
        self.try_read(tables, place)?.ok_or_else(|| {
            Fault::new(format!("topic `{}` lacks a message that it lists at {place:?}", self.name))
        })
    }

    pub fn try_read(&self, tables: &Tables, place: Place) -> Result<Option<Record>> {
        tables.get(place.message_row(self.id), |reader| Record::decode(place, reader))
    }

    fn fence(&mut self, tables: &Tables, position: Position) {
        let (commit, durable) = (tables.open_commit(), tables.durable());
        match self.unconfirmed.back_mut() {
            Some((last, lowest)) if *last == commit => *lowest = position.min(*lowest),
            _ => {
                while self.unconfirmed.pop_front_if(|(commit, _)| *commit <= durable).is_some() {}
                self.unconfirmed.push_back((commit, position));
            }
        }
    }

    fn row(&self) -> Key {
        Table::Progress.key(self.id, 0, 0, 0)
    }
}

impl TopicOp<'_> {
    /// Where a message due at `due_at` goes. One that moves passes its `seq`, to keep its order.
    pub(super) fn place_for(&mut self, due_at: Millis, seq: Option<u64>) -> Place {
        let watermark = self.topic.line.watermark;
        let mut next_seq = || self.common.counters.next_seq(self.tables);
        if due_at <= self.now.millis() {
            return Lane::Line.at(Position { ms: watermark, seq: next_seq() });
        }
        let lane = if due_at > watermark { Lane::Line } else { Lane::Aside };
        lane.at(Position { ms: due_at, seq: seq.unwrap_or_else(next_seq) })
    }

    pub(super) fn insert(&mut self, record: &Record) {
        let (line, place) = (&mut self.topic.line, record.place);
        self.tables.put(place.message_row(line.id), Effect::INSERT, |out| record.encode(out));
        if let Some(key) = &record.message.content.key {
            let row = place.key_row(line.id, self.common.hashing.key(key));
            self.tables.put(row, Effect::INSERT, |out| record.encode_head(out));
        }
        if place != Lane::Line.at(record.id) {
            let forward = Forward { place, cancelled_at: None };
            self.tables.put(id_row(line.id, record.id), Effect::INSERT, |out| forward.encode(out));
        }
        match place.lane {
            Lane::Aside => line.aside_from = line.aside_from.min(place.position),
            _ => line.fence(self.tables, place.position),
        }
    }

    /// Needs only the record's head.
    pub(super) fn remove(&mut self, record: &Record) {
        let (topic, place) = (self.topic.line.id, record.place);
        self.tables.remove(place.message_row(topic));
        if let Some(key) = &record.message.content.key {
            self.tables.remove(place.key_row(topic, self.common.hashing.key(key)));
        }
        if place != Lane::Line.at(record.id) {
            self.tables.remove(id_row(topic, record.id));
        }
    }

    /// Moves a whole record to the place of `due_at`.
    pub(super) fn relocate(&mut self, record: &mut Record, due_at: Millis) {
        self.remove(record);
        record.message.due_at = due_at;
        record.place = self.place_for(due_at, Some(record.place.position.seq));
        self.insert(record);
    }

    pub(super) fn wake_groups(&self, at: Millis) {
        self.common.wake(Wake::Receive { topic: &self.topic.line.name, group: None, at });
    }

    /// Lets what waits aside join the line when due, then moves the watermark up to the clock.
    pub(super) fn advance_watermark(&mut self) -> Result<bool> {
        let now = self.now.millis();
        let line = &mut self.topic.line;
        if line.aside_from.ms <= now {
            let waiting = Table::Aside.between(line.id, line.aside_from..Position::END);
            let (mut due, mut bytes, mut first_later) = (Vec::new(), 0, None);
            let rest = self.tables.timeline().visit(waiting, STEP_ROWS, |key, value| {
                let position = Position::of(key);
                if position.ms > now {
                    first_later = Some(position);
                    return Ok(false);
                }
                due.push(Record::decode(Lane::Aside.at(position), &mut Reader(value))?);
                bytes += value.len();
                Ok(bytes < STEP_BYTES)
            })?;
            line.aside_from = first_later.or(rest.map(Position::of)).unwrap_or(Position::END);
            for record in &mut due {
                self.relocate(record, record.message.due_at);
            }
        }
        let line = &mut self.topic.line;
        let is_current = line.aside_from.ms > now;
        if is_current {
            line.watermark = line.watermark.max(now);
        }
        Ok(is_current)
    }
}
