//! A topic's timeline: where messages are placed, and the watermark that makes them due.
//!
//! No reader goes beyond the watermark, and no message is put behind it. One that is already due
//! joins at the watermark. After the clock is put back, a message can be due before the watermark
//! and yet in the future. Such an *overtaken* message waits in a table of its own, and joins at the
//! watermark when its time comes.

use std::collections::VecDeque;

use laterq_core::{Content, Millis, TopicSettings, Wake};

use super::counters::Counters;
use super::head::Head;
use super::horizon::{Horizon, time_to_look};
use super::record::{Forward, Record};
use super::retention::Marks;
use super::rows::{Area, Location, Position, Table, id_row};
use super::{STEP_BYTES, STEP_ROWS, TopicOp};
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::log::CommitNumber;
use crate::tables::Tables;
use crate::tree::{Effect, Key};

pub(super) struct Timeline {
    pub id: u64,
    pub name: String,
    pub settings: TopicSettings,
    /// It has stored a message with a tenant or a priority, so its groups sort.
    pub has_lanes: bool,
    /// The watermark at which the topic began to leave or arrive.
    pub moving_since: Option<Millis>,
    /// The latest time that the topic has seen. Messages up to it are due, and stay so.
    pub watermark: Millis,
    pub horizon: Horizon,
    /// Messages below it have outlived their retention, except those that a group still holds.
    pub floor: Position,
    pub marks: Marks,
    /// No overtaken message is due before this.
    pub overtaken_from: Position,
    /// When a dedup id or a cancelled record was last written, at the latest.
    pub recorded_at: Millis,
    /// The lowest position of each commit that may not be synced yet.
    unconfirmed: VecDeque<(CommitNumber, Position)>,
    /// The watermark, the floor and the horizon.
    saved: Option<(Millis, Position, Millis)>,
}

impl Timeline {
    pub fn new(id: u64, name: String, settings: TopicSettings) -> Self {
        Self {
            id,
            name,
            settings,
            has_lanes: false,
            moving_since: None,
            watermark: 0,
            horizon: Horizon::new(0),
            floor: Position::START,
            marks: Marks::default(),
            overtaken_from: Position::END,
            recorded_at: 0,
            unconfirmed: VecDeque::new(),
            saved: None,
        }
    }

    pub fn load(&mut self, tables: &Tables, counters: &Counters) -> Result<()> {
        tables.get(self.row(), |reader| {
            (self.watermark, self.floor) = (reader.int()?, Position::decode(reader)?);
            self.horizon = Horizon::decode(reader, self.watermark, counters.peek_seq())?;
            // What a crash has left must be saved as such, before any message is added.
            let is_clean = self.horizon.crashes_end() == Position::START;
            self.saved = is_clean.then_some((self.watermark, self.floor, self.watermark));
            Ok(())
        })?;
        self.marks = Marks::load(tables, self.id)?;
        self.overtaken_from = Position::START;
        self.recorded_at = self.watermark;
        Ok(())
    }

    pub fn save(&mut self, tables: &mut Tables) {
        let progress = Some((self.watermark, self.floor, self.horizon.at()));
        if std::mem::replace(&mut self.saved, progress) != progress {
            tables.put(self.row(), Effect::UPDATE, |out| {
                out.put_int(self.watermark);
                self.floor.encode(out);
                self.horizon.encode(self.watermark, out);
            });
        }
    }

    /// Saves the watermark with no horizon ahead of it, as the last that a clean stop writes.
    pub fn save_finally(&mut self, tables: &mut Tables) {
        if self.horizon.at() > self.watermark {
            self.horizon.set(self.watermark, tables.open_commit(), tables.durable());
        }
        self.save(tables);
    }

    /// Past every due message, and before any that may yet join at the watermark.
    pub fn due_until(&self, counters: &Counters) -> Position {
        Position { ms: self.watermark, seq: counters.peek_seq() }
    }

    /// Where the scheduled part of the timeline starts.
    pub fn scheduled_from(&self) -> Position {
        Position::first_at(self.watermark + 1)
    }

    /// The time by which retention goes. It stands still during a move.
    pub fn retention_time(&self, now: Millis) -> Millis {
        self.moving_since.map_or(now, |since| since.min(now))
    }

    /// Whether a message is too late to change.
    pub fn is_due(&self, Location { area, position }: Location) -> bool {
        area == Area::Timeline
            && (position.ms <= self.watermark || self.horizon.crash_covers(position))
    }

    /// Sorts locations as a list shows them: the due part, the overtaken messages, the scheduled part.
    pub fn rank(&self, location: Location) -> (Position, Position) {
        match location.area {
            Area::Overtaken => (Position { ms: self.watermark, seq: u64::MAX }, location.position),
            Area::Timeline | Area::Cancelled => (location.position, Position::START),
        }
    }

    /// The lowest position that a crash could still take back, and the commit that settles it.
    pub fn first_unconfirmed(&self, durable: CommitNumber) -> Option<(CommitNumber, Position)> {
        let unconfirmed = self.unconfirmed.iter().filter(|(commit, _)| *commit > durable);
        unconfirmed.min_by_key(|(_, position)| *position).copied()
    }

    /// Reads a message that an index or a group says is there.
    pub fn read(&self, tables: &Tables, location: Location) -> Result<Record> {
        tables.with_body(
            self.id,
            self.read_with(tables, location, |reader| Record::decode(location, reader))?,
        )
    }

    pub fn read_head(&self, tables: &Tables, location: Location) -> Result<Record> {
        self.read_with(tables, location, |reader| Ok(Head::decode(location, reader)?.into_record()))
    }

    pub fn read_with<T>(
        &self,
        tables: &Tables,
        location: Location,
        decode: impl FnOnce(&mut Reader) -> Result<T>,
    ) -> Result<T> {
        tables.get(location.message_row(self.id), decode)?.ok_or_else(|| {
            Fault::new(format!(
                "topic `{}` lacks a message that it lists at {location:?}",
                self.name
            ))
        })
    }

    /// All but a large body.
    pub fn try_read(&self, tables: &Tables, location: Location) -> Result<Option<Record>> {
        // A salvage can meet a message that a merge has emptied, if the run with its delete is lost.
        let decode = |reader: &mut Reader| {
            (!reader.0.is_empty()).then(|| Record::decode(location, reader)).transpose()
        };
        Ok(tables.get(location.message_row(self.id), decode)?.flatten())
    }

    fn note_unconfirmed(&mut self, tables: &Tables, position: Position) {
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
    pub(super) fn location_for(&mut self, due_at: Millis, seq: Option<u64>) -> Location {
        let Timeline { watermark, ref horizon, .. } = self.topic.timeline;
        let seq = seq.filter(|&seq| !horizon.crash_covers(Position { ms: due_at, seq }));
        let mut next_seq = || self.common.counters.next_seq(self.tables);
        if due_at <= self.now.millis() {
            return Area::Timeline.at(Position { ms: watermark, seq: next_seq() });
        }
        let area = if due_at > watermark { Area::Timeline } else { Area::Overtaken };
        // Shifts can add up to more than a key has room for.
        area.at(Position {
            ms: due_at.min(Position::END.ms - 1),
            seq: seq.unwrap_or_else(next_seq),
        })
    }

    pub(super) fn insert(&mut self, head: &Head, content: &Content) {
        let (timeline, location, body) =
            (&mut self.topic.timeline, head.location, &content.body.bytes);
        self.tables.put(location.message_row(timeline.id), Effect::INSERT, |out| {
            head.encode(out);
            content.write_extras(out);
            if head.large_body.is_none() {
                out.extend_from_slice(body);
            }
        });
        if head.large_body.is_some() {
            let row = location.body_row(timeline.id);
            self.tables.put(row, Effect::INSERT, |out| out.extend_from_slice(body));
        }
        if let Some(key) = head.key {
            let row = location.key_row(timeline.id, self.common.hashing.key(key));
            self.tables.put(row, Effect::INSERT, |out| head.encode_with_short_extras(content, out));
        }
        if location != Area::Timeline.at(head.id) {
            let forward = Forward { location, cancelled_at: None };
            self.tables
                .put(id_row(timeline.id, head.id), Effect::INSERT, |out| forward.encode(out));
        }
        if content.has_lane() && !std::mem::replace(&mut timeline.has_lanes, true) {
            timeline.save_settings(self.tables);
        }
        // The horizon is saved with this write, and so covers what is due already.
        if location.position.ms > timeline.watermark {
            timeline.horizon.note_message(location.position);
        }
        match location.area {
            Area::Overtaken => {
                timeline.overtaken_from = timeline.overtaken_from.min(location.position)
            }
            _ => timeline.note_unconfirmed(self.tables, location.position),
        }
    }

    /// Needs only the record's head.
    pub(super) fn remove(&mut self, record: &Record) {
        let (topic, location) = (self.topic.timeline.id, record.location);
        self.tables.remove(location.message_row(topic));
        if record.large_body.is_some() {
            self.tables.remove(location.body_row(topic));
        }
        if let Some(key) = &record.message.content.key {
            self.tables.remove(location.key_row(topic, self.common.hashing.key(key)));
        }
        if location != Area::Timeline.at(record.id) {
            self.tables.remove(id_row(topic, record.id));
        }
    }

    /// Moves a whole record to the location of `due_at`.
    pub(super) fn relocate(&mut self, record: &mut Record, due_at: Millis) {
        self.remove(record);
        record.message.due_at = due_at;
        record.location = self.location_for(due_at, Some(record.location.position.seq));
        self.insert(&record.head(), &record.message.content);
    }

    pub(super) fn wake_groups(&self, due_at: Millis) {
        let at = time_to_look(due_at, self.now.millis());
        self.common.wake(Wake::Receive { topic: &self.topic.timeline.name, group: None, at });
    }

    /// Lets overtaken messages join the timeline when due, then moves the watermark to the clock.
    pub(super) fn advance_watermark(&mut self) -> Result<bool> {
        let now = self.now.millis();
        let timeline = &mut self.topic.timeline;
        if timeline.overtaken_from.ms <= now {
            let waiting =
                Table::Overtaken.between(timeline.id, timeline.overtaken_from..Position::END);
            let (mut due, mut bytes, mut first_later) = (Vec::new(), 0, None);
            let rest = self.tables.messages().visit(waiting, STEP_ROWS, |key, value| {
                let position = Position::of(key);
                if position.ms > now || self.tables.is_spent() {
                    first_later = Some(position);
                    return Ok(false);
                }
                let record = Record::decode(Area::Overtaken.at(position), &mut Reader(value))?;
                bytes += value.len() + record.large_body.unwrap_or(0) as usize;
                due.push(self.tables.with_body(timeline.id, record)?);
                Ok(bytes < STEP_BYTES)
            })?;
            timeline.overtaken_from =
                first_later.or(rest.map(Position::of)).unwrap_or(Position::END);
            for record in &mut due {
                self.relocate(record, record.message.due_at);
            }
        }
        let timeline = &mut self.topic.timeline;
        let is_current = timeline.overtaken_from.ms > now;
        if is_current {
            timeline.watermark = timeline.watermark.max(now);
        }
        Ok(is_current)
    }
}
