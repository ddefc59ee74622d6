//! Making a consistent store out of rows of which any may be missing.
//!
//! Messages, settings and delivery records are taken over. Indexes and queues are derived anew.

use std::collections::BTreeSet;
use std::ops::Range;

use laterq_core::Now;
use parking_lot::Mutex;

use super::group::sorted_in;
use super::record::{Forward, Record};
use super::rows::{Area, Position, STORE, Table, has_row, id_row, tree_of};
use super::{Queues, STEP_BYTES, STEP_ROWS, TopicOp, clock_offset};
use crate::codec::Reader;
use crate::fault::Result;

use crate::tables::Tables;
use crate::tree::{Effect, Key, Tree};

#[derive(Default)]
pub(crate) struct Rebuilt {
    pub topics: u64,
    pub messages: u64,
}

/// Fills the empty store `new`, calling `flush` whenever its memtables are full. With
/// `adopts_orphans`, messages whose topic is unknown get one named after its number; in a sound store
/// they are a deleted topic's.
pub(crate) fn rebuild(
    old: &Tables,
    new: &Mutex<Queues>,
    flush: &dyn Fn() -> Result<()>,
    now: Now,
    adopts_orphans: bool,
) -> Result<Rebuilt> {
    let mut rebuilt = Rebuilt::default();
    let rebuilder = Rebuilder { old, new, flush, now };
    let mut topics = BTreeSet::new();
    old.state().visit_all(Table::Topics.all(STORE), |row, _| {
        topics.insert(row.1);
        Ok(())
    })?;
    if adopts_orphans {
        topics.extend(owners_in(old.messages())?);
    }
    let last_owner = owners_in(old.state())?.into_iter().chain(topics.last().copied()).max();
    rebuilder.step(|queues| {
        queues.save_clock_offset(clock_offset(old)?);
        queues.common.counters.go_on_from(old, last_owner.unwrap_or(STORE), &mut queues.tables)
    })?;
    // Where two topics claim a name, the newer one has replaced the older.
    for id in topics.into_iter().rev() {
        let name = rebuilder.step(|queues| queues.adopt_topic(old, id))?;
        rebuilt.messages += rebuilder.fill_topic(&name, id)?;
        rebuilt.topics += 1;
    }
    rebuilder.step(|queues| {
        queues.save_progress();
        queues.tables.rotate();
        Ok(())
    })?;
    Ok(rebuilt)
}

struct Rebuilder<'a> {
    old: &'a Tables,
    new: &'a Mutex<Queues>,
    flush: &'a dyn Fn() -> Result<()>,
    now: Now,
}

impl Rebuilder<'_> {
    fn fill_topic(&self, topic: &str, id: u64) -> Result<u64> {
        self.each_row(topic, Table::Ids.all(id), |op, _, reader| {
            if let Forward { location, cancelled_at: Some(at) } = Forward::decode(reader)? {
                let record = Record::decode_without_body(location, reader)?;
                op.common.counters.skip_past(location.position.seq, op.tables);
                op.common.counters.avoid_id(&record.message.id, op.tables);
                op.record_cancelled(&record.head(), &record.message.content, at);
            }
            Ok(())
        })?;
        let mut messages = 0;
        for (table, area) in
            [(Table::Timeline, Area::Timeline), (Table::Overtaken, Area::Overtaken)]
        {
            self.each_row(topic, table.all(id), |op, row, reader| {
                // A merge has emptied it, so it had been deleted.
                if reader.0.is_empty() {
                    return Ok(());
                }
                let record = Record::decode(area.at(Position::of(row)), reader)?;
                if let Some(record) = self.old.try_with_body(id, record)?
                    && self.is_current(op, &record)?
                {
                    op.common.counters.skip_past(record.location.position.seq, op.tables);
                    op.common.counters.avoid_id(&record.message.id, op.tables);
                    op.insert(&record.head(), &record.message.content);
                    messages += 1;
                }
                Ok(())
            })?;
        }
        for table in [Table::Dedup, Table::Schedules] {
            self.each_row(topic, table.all(id), |op, row, reader| {
                if table == Table::Schedules {
                    op.common.counters.skip_past(row.1, op.tables);
                }
                op.tables.put(row, Effect::INSERT, |out| out.extend_from_slice(reader.0));
                Ok(())
            })?;
        }
        // The hash key is new if the manifest was lost.
        for table in [Table::Checkpoints, Table::DeletedGroups] {
            self.each_row(topic, table.all(id), |op, _, reader| {
                let row = op.named_row(table, Reader(reader.0).text()?);
                op.tables.put(row, Effect::UPDATE, |out| out.extend_from_slice(reader.0));
                Ok(())
            })?;
        }
        for (group, owners) in self.in_topic(topic, |op| op.adopt_groups(self.old))? {
            // Sorted messages come first, since they hold their keys.
            for table in [Table::Lanes, Table::Sorted] {
                self.each_row(topic, table.all(owners.generation), |op, _, reader| {
                    for position in sorted_in(table, reader)? {
                        op.note_due(position);
                        op.each_group(|it| it.adopt_sorted(&group, position))?;
                    }
                    Ok(())
                })?;
            }
            for (table, owner) in owners.tables() {
                self.each_row(topic, table.all(owner), |op, row, reader| {
                    op.note_due(Position::of(row));
                    op.each_group(|it| it.adopt_delivery(&group, table, Position::of(row), reader))
                })?;
            }
            for table in [Table::Histories, Table::Acks, Table::Stretches, Table::Unrecorded] {
                self.each_row(topic, table.all(owners.group), |op, row, reader| {
                    op.each_group(|it| {
                        it.adopt_history(row, reader.0);
                        Ok(())
                    })
                })?;
            }
            // After the records that refer to them, or a merge would drop them.
            self.each_row(topic, Table::Errors.all(owners.group), |op, row, reader| {
                op.tables.put(row, Effect::INSERT, |out| out.extend_from_slice(reader.0));
                Ok(())
            })?;
        }
        Ok(messages)
    }

    /// A lost delete brings back a message that has been cancelled, or has moved on.
    fn is_current(&self, op: &TopicOp, record: &Record) -> Result<bool> {
        let (topic, first_location) = (op.topic.timeline.id, Area::Timeline.at(record.id));
        let forward = self.old.get(id_row(topic, record.id), Forward::decode)?;
        let has_moved_on = match forward.filter(|forward| forward.location != record.location) {
            Some(forward) => op.topic.timeline.try_read(self.old, forward.location)?.is_some(),
            None => false,
        };
        Ok(!has_moved_on
            && !has_row(op.tables.index(), id_row(topic, record.id))?
            && !has_row(op.tables.messages(), first_location.message_row(topic))?)
    }

    fn each_row(
        &self,
        topic: &str,
        mut rows: Range<Key>,
        mut copy: impl FnMut(&mut TopicOp, Key, &mut Reader) -> Result<()>,
    ) -> Result<()> {
        let tree = self.old.tree(tree_of(rows.start));
        while let Some(rest) = self.in_topic(topic, |op| {
            tree.visit(rows.clone(), STEP_ROWS, |row, value| {
                copy(op, row, &mut Reader(value))?;
                Ok(op.tables.uncommitted_bytes() < STEP_BYTES)
            })
        })? {
            rows.start = rest;
        }
        Ok(())
    }

    fn in_topic<T>(&self, name: &str, step: impl FnOnce(&mut TopicOp) -> Result<T>) -> Result<T> {
        self.step(|Queues { tables, common, topics }| {
            let topic = topics.get_mut(name).expect("the topic has been adopted");
            step(&mut TopicOp { tables, common, topic, now: self.now })
        })
    }

    fn step<T>(&self, step: impl FnOnce(&mut Queues) -> Result<T>) -> Result<T> {
        let mut queues = self.new.lock();
        let reply = step(&mut queues)?;
        queues.tables.commit();
        let is_due = queues.tables.frozen() > 0;
        drop(queues);
        if is_due {
            (self.flush)()?;
        }
        Ok(reply)
    }
}

impl TopicOp<'_> {
    /// A message that a group has come to is due, whatever is left of the watermark.
    fn note_due(&mut self, position: Position) {
        let timeline = &mut self.topic.timeline;
        timeline.watermark = timeline.watermark.max(position.ms);
    }
}

fn owners_in(tree: &Tree) -> Result<Vec<u64>> {
    let (mut owners, mut from) = (Vec::new(), Key::ALL.start);
    while let Some(row) = tree.first(from..Key::ALL.end, usize::MAX)? {
        owners.push(Table::owner(row));
        from = Table::Timeline.all(Table::owner(row) + 1).start;
    }
    Ok(owners)
}
