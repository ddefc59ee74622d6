//! Why a group is done with a message that it has neither acked nor discarded.
//!
//! The timeline behind the cursor is divided into *stretches*, each stored under its end. After the
//! last of them, the cursor has read with the group's present tags.

use laterq_core::{GroupSettings, Outcome};

use super::GroupOp;
use super::history::{History, Recall};
use crate::codec::Reader;
use crate::fault::{Fault, Result};
use crate::queue::rows::{Position, Table, parse_json};
use crate::tree::{Effect, Key};

/// How the cursor went through a part of the timeline.
pub(super) enum Stretch {
    /// With the tags of these settings.
    Read(Box<GroupSettings>),
    Skipped,
    /// In another store, or under a release that kept no history.
    Inherited,
}

impl Stretch {
    fn decode(reader: &mut Reader) -> Result<Self> {
        match reader.byte()? {
            0 => Ok(Self::with_tags(parse_json(reader.0)?)),
            1 => Ok(Self::Skipped),
            2 => Ok(Self::Inherited),
            _ => Err(Fault::malformed()),
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Read(settings) => {
                out.push(0);
                serde_json::to_writer(out, &settings.tags).expect("tags are plain data");
            }
            Self::Skipped => out.push(1),
            Self::Inherited => out.push(2),
        }
    }

    fn with_tags(tags: Option<Vec<String>>) -> Self {
        Self::Read(Box::new(GroupSettings { tags, ..GroupSettings::default() }))
    }
}

impl GroupOp<'_> {
    /// Of a message that the group is done with.
    pub(super) fn outcome(
        &self,
        position: Position,
        tag: Option<&str>,
        history: &History,
        recall: &mut Recall,
    ) -> Result<Option<Outcome>> {
        let told = Outcome::from_events(history.events.iter());
        if told.is_some() || position >= self.group.cursor {
            return Ok(told);
        }
        if !recall.stretch.0.contains(&position) {
            let next = self.next_row(Table::Stretches, position.successor(), Stretch::decode)?;
            let end = next.as_ref().map_or(Position::END, |(end, _)| *end);
            recall.stretch = (position..end, next.map(|(_, stretch)| stretch));
        }
        let settings = match &recall.stretch.1 {
            Some(Stretch::Skipped) => return Ok(Some(Outcome::Skipped)),
            Some(Stretch::Inherited) => return Ok(history.inherited),
            Some(Stretch::Read(settings)) => settings,
            None => &self.group.settings,
        };
        if !settings.takes_tag(tag) {
            return Ok(Some(Outcome::Filtered));
        }
        // A seek or new tags have dropped it, unless its ack went unrecorded.
        let unrecorded_until = self.tables.get(self.unrecorded_row(), Position::decode)?;
        Ok(unrecorded_until.is_none_or(|until| position >= until).then_some(Outcome::Skipped))
    }

    /// For a new group.
    pub(in crate::queue) fn note_start(&mut self) {
        self.put_stretch(self.group.cursor, &Stretch::Skipped);
    }

    /// For a group of format 1.
    pub(in crate::queue) fn begin_history(&mut self) {
        self.put_stretch(self.group.cursor, &Stretch::Inherited);
        self.group.save_settings(self.tables, self.timeline.id);
    }

    /// Before the group's tags change.
    pub(super) fn end_stretch(&mut self) -> Result<()> {
        if self.tables.get(self.stretch_row(self.group.cursor), |_| Ok(()))?.is_none() {
            self.put_stretch(self.group.cursor, &self.present_stretch());
            // No stretch may end past the cursor that a restart finds.
            self.group.save_progress(self.tables, self.timeline.id);
        }
        Ok(())
    }

    /// Before the cursor is set to `to`.
    pub(super) fn note_seek(&mut self, to: Position) -> Result<()> {
        if to > self.group.cursor {
            self.end_stretch()?;
            self.put_stretch(to, &Stretch::Skipped);
            return Ok(());
        }
        let Some((_, around)) = self.next_row(Table::Stretches, to, Stretch::decode)? else {
            return Ok(());
        };
        let later = self.stretch_row(to.successor())..Table::Stretches.all(self.group.id).end;
        let mut rows = Vec::new();
        self.tables.state().visit_all(later, |row, _| {
            rows.push(row);
            Ok(())
        })?;
        rows.into_iter().for_each(|row| self.tables.remove(row));
        self.put_stretch(to, &around);
        Ok(())
    }

    /// Before a restore moves the cursor on to `to`.
    pub(super) fn note_inherited(&mut self, to: Position) -> Result<()> {
        let row = self.stretch_row(self.group.cursor);
        match self.tables.get(row, Stretch::decode)? {
            Some(Stretch::Inherited) => self.tables.remove(row),
            _ => self.end_stretch()?,
        }
        self.put_stretch(to, &Stretch::Inherited);
        Ok(())
    }

    /// Any message that the group has come to may now lack an event.
    pub(super) fn note_unrecorded(&mut self) {
        let until = self.group.cursor.max(self.group.replay_until);
        self.tables.put(self.unrecorded_row(), Effect::UPDATE, |out| until.encode(out));
    }

    fn present_stretch(&self) -> Stretch {
        Stretch::with_tags(self.group.settings.tags.clone())
    }

    fn put_stretch(&mut self, end: Position, stretch: &Stretch) {
        if end > Position::START {
            self.tables.put(self.stretch_row(end), Effect::UPDATE, |out| stretch.encode(out));
        }
    }

    fn stretch_row(&self, end: Position) -> Key {
        Table::Stretches.at(self.group.id, end)
    }

    fn unrecorded_row(&self) -> Key {
        Table::Unrecorded.key(self.group.id, 0, 0, 0)
    }
}
