//! Listing all that a topic holds.

use std::ops::{Bound, Range};

use laterq_core::{
    Dumped, DumpedMessage, DumpedState, Error, MessageState, Page, PageRequest, Transfer,
};

use super::size_of_item;
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::queue::checkpoints::decode_checkpoint;
use crate::queue::effort::SCAN_COST;
use crate::queue::pager::MAX_STEPS;
use crate::queue::publish_one::FirstAnswer;
use crate::queue::record::{Forward, Record};
use crate::queue::rows::{Area, Position, Table, tree_of};
use crate::queue::{Outcome, STEP_BYTES, STEP_ROWS, TopicOp, token};
use crate::tree::Key;

const CURSOR_KIND: u8 = b'd';
/// In the order of a dump. The overtaken messages stand for the due ones too, which come before them.
const TABLES: [Table; 7] = [
    Table::Groups,
    Table::DeletedGroups,
    Table::Checkpoints,
    Table::Overtaken,
    Table::Timeline,
    Table::Ids,
    Table::Dedup,
];

/// How far a page has come.
pub(crate) struct Dumping<'a> {
    page: &'a PageRequest,
    items: Vec<Dumped>,
    bytes: usize,
    steps: usize,
    place: Place,
}

/// Where a dump goes on.
#[derive(Default)]
struct Place {
    /// An index into [`TABLES`].
    table: usize,
    last_group: String,
    in_timeline: Position,
    overtaken: Position,
    /// In any other table, without its first word.
    row: Key,
}

impl<'a> Dumping<'a> {
    pub fn new(page: &'a PageRequest) -> Result<Self, Error> {
        let place = match &page.cursor {
            Some(cursor) => token::parse_long_cursor(CURSOR_KIND, cursor, Place::decode)?,
            None => Place::default(),
        };
        Ok(Self { page, items: Vec::new(), bytes: 0, steps: 0, place })
    }

    pub fn into_page(self) -> Page<Dumped> {
        let next = || token::long_cursor(CURSOR_KIND, |out| self.place.encode(out));
        Page { next: (self.place.table < TABLES.len()).then(next), items: self.items }
    }

    fn is_full(&self) -> bool {
        self.page.is_full(self.items.len(), self.bytes)
    }

    fn push(&mut self, item: Dumped) {
        self.bytes += size_of_item(&item);
        self.items.push(item);
    }
}

impl Place {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.table as u8);
        out.put_bytes(self.last_group.as_bytes());
        self.in_timeline.encode(out);
        self.overtaken.encode(out);
        self.row.encode(Key::default(), out);
    }

    fn decode(reader: &mut Reader) -> Result<Option<Self>> {
        let place = Self {
            table: reader.byte()?.into(),
            last_group: reader.text()?.to_owned(),
            in_timeline: Position::decode(reader)?,
            overtaken: Position::decode(reader)?,
            row: Key::decode(Key::default(), reader)?,
        };
        let are_possible = place.in_timeline.is_possible() && place.overtaken.is_possible();
        Ok((are_possible && place.table < TABLES.len()).then_some(place))
    }
}

impl TopicOp<'_> {
    /// Takes one step towards a page, and says whether it is ready.
    pub fn dump(&mut self, dumping: &mut Dumping) -> Outcome<bool> {
        if !matches!(self.topic.timeline.settings.transfer, Some(Transfer::Leaving(_))) {
            return Err(self.is_not("leaving").into());
        }
        while let Some(&table) = TABLES.get(dumping.place.table) {
            let is_done = match table {
                Table::Groups => self.dump_groups(dumping),
                Table::Overtaken => self.dump_until_scheduled(dumping)?,
                Table::Timeline => self.dump_timeline(Position::END, dumping)?,
                _ => self.dump_rows(table, dumping)?,
            };
            if !is_done {
                dumping.steps += 1;
                return Ok(dumping.is_full() || dumping.steps >= MAX_STEPS);
            }
            let Place { table, in_timeline, .. } = dumping.place;
            dumping.place = Place { table: table + 1, in_timeline, ..Place::default() };
        }
        Ok(true)
    }

    /// Like the next few, it says whether it has come to the end.
    fn dump_groups(&self, dumping: &mut Dumping) -> bool {
        let after = (Bound::Excluded(dumping.place.last_group.clone()), Bound::Unbounded);
        for (name, group) in self.topic.groups.range(after) {
            if dumping.is_full() {
                return false;
            }
            dumping.push(Dumped::Group(Box::new(group.dump(&self.topic.timeline))));
            dumping.place.last_group.clone_from(name);
        }
        true
    }

    /// Overtaken messages may join the due ones between two steps, so each step looks there first.
    fn dump_until_scheduled(&mut self, dumping: &mut Dumping) -> Result<bool> {
        let timeline = &self.topic.timeline;
        let (due_until, scheduled_from) =
            (timeline.due_until(&self.common.counters), timeline.scheduled_from());
        if !self.dump_timeline(due_until, dumping)? {
            return Ok(false);
        }
        let positions =
            dumping.place.overtaken.max(self.topic.timeline.overtaken_from)..Position::END;
        let rest = self.dump_messages(Area::Overtaken, positions, dumping)?;
        match rest {
            Some(rest) => dumping.place.overtaken = rest,
            None => dumping.place.in_timeline = dumping.place.in_timeline.max(scheduled_from),
        }
        Ok(rest.is_none())
    }

    fn dump_timeline(&mut self, until: Position, dumping: &mut Dumping) -> Result<bool> {
        let from = dumping.place.in_timeline;
        let rest = self.dump_messages(Area::Timeline, from..until, dumping)?;
        dumping.place.in_timeline = rest.unwrap_or(from.max(until));
        Ok(rest.is_none())
    }

    /// Returns where it stopped short of the end.
    fn dump_messages(
        &mut self,
        area: Area,
        positions: Range<Position>,
        dumping: &mut Dumping,
    ) -> Result<Option<Position>> {
        let (topic, mut records) = (self.topic.timeline.id, Vec::new());
        let row = |position| area.at(position).message_row(topic);
        let wanted = dumping.page.limit.saturating_sub(dumping.items.len()).min(STEP_ROWS / 4);
        let rows = row(positions.start)..row(positions.end);
        let rest = self.tables.messages().visit(rows, STEP_ROWS, |row, value| {
            let location = area.at(Position::of(row));
            if self.is_retained(location)? {
                self.tables.charge_read(value.len() / 4);
                records.push(Record::decode(location, &mut Reader(value))?);
            }
            Ok(records.len() < wanted.max(1) && !self.tables.is_spent())
        })?;

        let mut departures = Vec::new();
        for (index, record) in records.into_iter().enumerate() {
            let location = record.location;
            if dumping.is_full() || index > 0 && self.tables.work() >= 4 * STEP_BYTES {
                return Ok(Some(location.position));
            }
            // It was dumped while it was overtaken.
            if record.message.due_at < dumping.place.overtaken.ms {
                continue;
            }
            let Some(record) = self.tables.try_with_body(topic, record)? else { continue };
            let is_due = self.state_at(location) == MessageState::Due;
            let due = DumpedState::Due { joined_at: location.position.ms };
            let mut dumped = dumped(record, if is_due { due } else { DumpedState::Scheduled })?;
            if is_due {
                let mut number = 0;
                self.each_group(|group| {
                    if number == departures.len() {
                        departures.push(group.departure()?);
                    }
                    number += 1;
                    group.dump_progress(location.position, &mut dumped, &mut departures[number - 1])
                })?;
            }
            dumping.push(Dumped::Message(dumped));
        }
        Ok(rest.map(Position::of))
    }

    fn dump_rows(&self, table: Table, dumping: &mut Dumping) -> Result<bool> {
        let (all, from) = (table.all(self.topic.timeline.id), dumping.place.row);
        let (rows, mut refused) = (Key(all.start.0, from.1, from.2, from.3)..all.end, None);
        // A scan of the index first sorts its memtables, so it is made to go far.
        let rest =
            self.tables.tree(tree_of(rows.start)).visit(rows, 4 * STEP_ROWS, |row, value| {
                self.tables.charge_read(SCAN_COST);
                match self.item_in(table, &mut Reader(value))? {
                    Some(_) if dumping.is_full() => refused = Some(row),
                    Some(item) => dumping.push(item),
                    None => {}
                }
                Ok(refused.is_none())
            })?;
        let Some(rest) = refused.or(rest) else { return Ok(true) };
        dumping.place.row = Key(0, rest.1, rest.2, rest.3);
        Ok(false)
    }

    fn item_in(&self, table: Table, reader: &mut Reader) -> Result<Option<Dumped>> {
        Ok(match table {
            Table::DeletedGroups => Some(Dumped::DeletedGroup(reader.text()?.to_owned())),
            Table::Checkpoints => {
                let (name, checkpoint) = decode_checkpoint(reader)?;
                Some(Dumped::Checkpoint(name, checkpoint))
            }
            Table::Ids => match Forward::decode(reader)? {
                Forward { location, cancelled_at: Some(at) } if self.keeps_record(at) => {
                    let record = Record::decode_cancelled(location, at, reader)?;
                    Some(Dumped::Message(dumped(record, DumpedState::Cancelled { at })?))
                }
                _ => None,
            },
            _ => self.first_answer_in(reader)?.map(Dumped::FirstAnswer),
        })
    }

    fn first_answer_in(&self, reader: &mut Reader) -> Result<Option<laterq_core::FirstAnswer>> {
        let first = FirstAnswer::decode(reader)?;
        // One that is only a hash had been forgotten when the topic began to leave.
        if !self.is_in_window(&first) || reader.0.is_empty() {
            return Ok(None);
        }
        let mut text = || reader.optional_text().map(|text| text.map(str::to_owned));
        let (key, tag, dedup_id) = (text()?, text()?, text()?.unwrap_or_default());
        let FirstAnswer { created_at, id, due_at } = first;
        Ok(Some(laterq_core::FirstAnswer { key, tag, dedup_id, created_at, id: id.text(), due_at }))
    }
}

/// Without the parts that groups add.
fn dumped(record: Record, state: DumpedState) -> Result<Box<DumpedMessage>> {
    let events = record.events()?;
    let Record { message, chain_began_at, .. } = record;
    Ok(Box::new(DumpedMessage { message, state, chain_began_at, events, progress: Vec::new() }))
}
