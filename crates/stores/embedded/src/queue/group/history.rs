//! A group's events. They belong to no generation, so they outlast seeks.
//!
//! Most messages go out straight from the cursor, once, and are acked. Neighbours among those share
//! one row. Any other message has a row of its own.

use std::ops::Range;

use laterq_core::{Code, Event, EventKind, HISTORY_EVENTS, Millis, Outcome};

use super::GroupOp;
use super::delivery::DeliveryRecord;
use super::outcome::Stretch;
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::queue::effort::LOOKUP_COST;
use crate::queue::events;
use crate::queue::rows::{Position, Table};
use crate::tree::{Effect, Key};

/// A dead letter of another group keeps the whole run that its message is in.
const RUN_ACKS: usize = 256;

#[derive(Default)]
pub(super) struct History {
    pub events: Vec<Event>,
    /// What the store that the message came from knew.
    pub inherited: Option<Outcome>,
}

/// The first attempts that one step has acked. No two runs of a group overlap in the timeline, and
/// each is stored under its last position.
pub(in crate::queue) struct AckRun {
    at: Millis,
    by: Option<String>,
    pub positions: Vec<Position>,
}

impl AckRun {
    pub fn decode(reader: &mut Reader) -> Result<Self> {
        let (at, by) = (reader.int()?, reader.optional_text()?.map(str::to_owned));
        let mut positions = Vec::new();
        while !reader.0.is_empty() {
            let before = positions.last().copied().unwrap_or_default();
            positions.push(Position::decode_after(before, reader)?);
        }
        Ok(Self { at, by, positions })
    }
}

/// The shared rows that were last read, each with the positions for which it answers.
#[derive(Default)]
pub(super) struct Recall {
    run: (Range<Position>, Option<AckRun>),
    pub stretch: (Range<Position>, Option<Stretch>),
}

impl GroupOp<'_> {
    /// Records the event that ends a delivery.
    pub(super) fn record_end(
        &mut self,
        position: Position,
        delivery: &mut DeliveryRecord,
        event: Event,
    ) -> Result<()> {
        let event = Event { attempt: Some(delivery.attempt), ..event };
        self.record(position, delivery, event)
    }

    pub(super) fn record(
        &mut self,
        position: Position,
        delivery: &mut DeliveryRecord,
        event: Event,
    ) -> Result<()> {
        if self.drops_events() {
            return Ok(());
        }
        let may_have_row =
            std::mem::replace(&mut delivery.has_events, true) || position < self.group.replay_until;
        let mut history = if may_have_row { self.own_row(position)? } else { History::default() };
        history.events.push(event);
        self.put_history(position, &history);
        Ok(())
    }

    /// Each comes with its [ordinal](DeliveryRecord::ordinal).
    pub(super) fn record_acks(&mut self, mut acks: Vec<(u64, Position)>, by: Option<&str>) {
        if acks.is_empty() || self.drops_events() {
            return;
        }
        acks.sort_unstable_by_key(|(ordinal, _)| *ordinal);
        let neighbours = acks.chunk_by(|before, after| before.0 + 1 == after.0);
        for run in neighbours.flat_map(|acks| acks.chunks(RUN_ACKS)) {
            let row = Table::Acks.at(self.group.id, run[run.len() - 1].1);
            self.tables.put(row, Effect::UPDATE, |out| {
                out.put_int(self.now.millis());
                out.put_optional_text(by);
                let mut before = Position::START;
                for (_, position) in run {
                    position.encode_after(std::mem::replace(&mut before, *position), out);
                }
            });
        }
    }

    pub(super) fn put_history(&mut self, position: Position, history: &History) {
        self.tables.put(self.history_row(position), Effect::UPDATE, |out| {
            out.push(history.inherited.map_or(0, |outcome| outcome.number() + 1));
            events::encode(&history.events, out);
        });
    }

    /// Of a due message.
    pub(super) fn history(&self, position: Position, recall: &mut Recall) -> Result<History> {
        if position >= self.group.cursor.max(self.group.replay_until) {
            return Ok(History::default());
        }
        let mut history = self.own_row(position)?;
        if !recall.run.0.contains(&position) {
            let next = self.next_row(Table::Acks, position, AckRun::decode)?;
            let end = next.as_ref().map_or(Position::END, |(last, _)| last.successor());
            recall.run = (position..end, next.map(|(_, run)| run));
        }
        if let Some(run) = &recall.run.1
            && run.positions.binary_search(&position).is_ok()
            && history.events.len() < HISTORY_EVENTS
        {
            let acked = Event::new(EventKind::Acked, run.at, run.by.as_deref());
            history.events.insert(0, Event { attempt: Some(1), ..acked });
        }
        history.events.iter_mut().for_each(|event| event.group = Some(self.group.name.clone()));
        Ok(history)
    }

    /// The group's first row in `table` from a position on.
    pub(super) fn next_row<T>(
        &self,
        table: Table,
        from: Position,
        decode: impl Fn(&mut Reader) -> Result<T>,
    ) -> Result<Option<(Position, T)>> {
        self.tables.charge_read(LOOKUP_COST);
        let (rows, mut next) = (table.at(self.group.id, from)..table.all(self.group.id).end, None);
        self.tables.state().visit(rows, usize::MAX, |row, value| {
            next = Some((Position::of(row), decode(&mut Reader(value))?));
            Ok(false)
        })?;
        Ok(next)
    }

    /// Acks must lead out of a full disk, and the reserve has no room for their events.
    fn drops_events(&mut self) -> bool {
        self.has_dropped_event |= self.common.is_disk_full;
        self.common.is_disk_full
    }

    fn own_row(&self, position: Position) -> Result<History> {
        let stored = self.tables.get(self.history_row(position), |reader| {
            let inherited = reader.byte()?.checked_sub(1).and_then(Outcome::from_number);
            Ok(History { inherited, events: events::decode(reader.0)? })
        })?;
        Ok(stored.unwrap_or_default())
    }

    fn history_row(&self, position: Position) -> Key {
        Table::Histories.at(self.group.id, position)
    }
}
