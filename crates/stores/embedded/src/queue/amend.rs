//! Cancelling and rescheduling.

use laterq_core::{
    Change, ChangeOutcome, ChangeReport, Millis, REPORTED_MESSAGES, SelectBy, Selection,
};

use super::record::{Forward, Record};
use super::rows::{Lane, Position, id_row};
use super::{STEP_BYTES, TopicOp};
use crate::codec::Put;
use crate::fault::Result;
use crate::tree::Effect;

#[derive(Clone, Copy)]
pub(crate) enum Amendment {
    Cancel { force: bool },
    Reschedule { due_at: Millis },
}

/// How far a selection has come.
#[derive(Default)]
pub(crate) struct Changing {
    pub report: ChangeReport,
    entries_done: usize,
}

impl TopicOp<'_> {
    /// Applies the next entries of a selection, and says whether they were the last.
    pub fn amend(
        &mut self,
        selection: &Selection,
        amendment: Amendment,
        changing: &mut Changing,
    ) -> Result<bool> {
        let (SelectBy::Keys(entries) | SelectBy::Ids(entries)) = &selection.by;
        let has_tag = |record: &Record| {
            selection.tag.is_none() || selection.tag == record.message.content.tag
        };
        let mut matches = Vec::new();
        for entry in &entries[changing.entries_done..] {
            match selection.by {
                SelectBy::Ids(_) => matches.extend(self.find_id(entry)?.filter(has_tag)),
                SelectBy::Keys(_) => self.match_key(entry, has_tag, &mut matches)?,
            }
            for record in matches.drain(..) {
                if let Some(change) = self.amend_one(record, amendment)? {
                    changing.report.record(change);
                }
            }
            changing.entries_done += 1;
            if self.tables.uncommitted_bytes() >= STEP_BYTES {
                break;
            }
        }
        if let Amendment::Reschedule { due_at } = amendment {
            self.wake_groups(due_at);
        }
        Ok(changing.entries_done == entries.len())
    }

    fn match_key(
        &self,
        key: &str,
        is_wanted: impl Fn(&Record) -> bool,
        matches: &mut Vec<Record>,
    ) -> Result<()> {
        let places = Lane::Line.at(Position::START)..Lane::Cancelled.at(Position::END);
        self.visit_key(key, places, |record| {
            // Earlier cancellations come last, and are listed but not counted.
            let is_spare =
                record.place.lane == Lane::Cancelled && matches.len() >= REPORTED_MESSAGES;
            if !is_spare && is_wanted(&record) {
                matches.push(record);
            }
            !is_spare
        })?;
        let line = &self.topic.line;
        matches.sort_by_key(|it| (it.place.lane == Lane::Cancelled, line.rank(it.place)));
        Ok(())
    }

    fn amend_one(&mut self, mut record: Record, amendment: Amendment) -> Result<Option<Change>> {
        let is_due = self.topic.line.is_due(record.place);
        let outcome = match (record.place.lane, amendment) {
            (Lane::Cancelled, Amendment::Cancel { .. }) => ChangeOutcome::AlreadyCancelled,
            (Lane::Cancelled, Amendment::Reschedule { .. }) => return Ok(None),
            (_, Amendment::Cancel { force: true }) if is_due => {
                self.each_group(|group| group.forget(record.place.position))?;
                self.remove(&record);
                ChangeOutcome::TooLate
            }
            _ if is_due => ChangeOutcome::TooLate,
            (_, Amendment::Cancel { .. }) => {
                if record.has_extras {
                    record = self.topic.line.read(self.tables, record.place)?;
                }
                self.remove(&record);
                record.place.lane = Lane::Cancelled;
                self.record_cancelled(&record, self.now.millis());
                ChangeOutcome::Cancelled
            }
            (_, Amendment::Reschedule { due_at }) => {
                record = self.topic.line.read(self.tables, record.place)?;
                self.relocate(&mut record, due_at);
                ChangeOutcome::Rescheduled
            }
        };
        let laterq_core::Message { id, content, due_at, .. } = record.message;
        Ok(Some(Change { id, key: content.key, tag: content.tag, due_at, outcome }))
    }

    /// Leaves a record without a body, for a message that is in the cancelled lane.
    pub(super) fn record_cancelled(&mut self, record: &Record, at: Millis) {
        let line = &mut self.topic.line;
        self.tables.put(id_row(line.id, record.id), Effect::INSERT, |out| {
            Forward { place: record.place, cancelled_at: Some(at) }.encode(out);
            record.encode_without_body(out);
        });
        if let Some(key) = &record.message.content.key {
            let row = record.place.key_row(line.id, self.common.hashing.key(key));
            self.tables.put(row, Effect::INSERT, |out| {
                out.put_int(at);
                record.encode_head(out);
            });
        }
        line.recorded_at = at;
    }
}
