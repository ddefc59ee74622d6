//! Cancelling and rescheduling.

use std::collections::VecDeque;
use std::ops::Range;

use laterq_core::{
    Change, ChangeAction, ChangeOutcome, ChangeReport, Content, Event, EventKind, MessageState,
    Millis, REPORTED_MESSAGES, SelectBy, Selection,
};

use super::claims::Claim;
use super::effort::BLOCK_COST;
use super::head::{Head, Marks};
use super::record::{Forward, Record};
use super::rows::{Area, Location, Position, id_row};
use super::{KEY_BYTES, TopicOp};
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::tree::Effect;

/// How far a selection has come.
#[derive(Default)]
pub(crate) struct Changing<'a> {
    pub report: ChangeReport,
    by: Option<&'a str>,
    /// Messages that have one of them are left alone, and moved ones get them.
    marks: Marks,
    /// The earliest time to which the step in hand has moved a message.
    earliest_due: Option<Millis>,
    entries_done: usize,
    /// Of the key in hand: the messages that have been found, and the locations still to search.
    matches: VecDeque<Record>,
    unsearched: Option<Range<Location>>,
    /// Messages from this sequence number on have come, or have been moved, since the key was begun.
    first_new_seq: u64,
    /// Held if the key has taken more than one step.
    claim: Option<Claim>,
}

impl<'a> Changing<'a> {
    pub fn new(action: ChangeAction, by: Option<&'a str>) -> Self {
        let mark = if let ChangeAction::Reschedule { mark, .. } = action { mark } else { None };
        Self { by, marks: Marks { given: mark.map(u64::from), of_crowd: None }, ..Self::default() }
    }
}

impl TopicOp<'_> {
    /// Applies the next entries of a selection, and says whether they were the last.
    pub fn change(
        &mut self,
        selection: &Selection,
        action: ChangeAction,
        changing: &mut Changing,
    ) -> Result<bool> {
        let (SelectBy::Keys(entries) | SelectBy::Ids(entries)) = &selection.by;
        let tag = selection.tag.as_deref();
        for entry in &entries[changing.entries_done..] {
            let is_done = match selection.by {
                SelectBy::Ids(_) => self.change_id(entry, tag, action, changing)?,
                SelectBy::Keys(_) => self.change_key(entry, tag, action, changing)?,
            };
            changing.entries_done += usize::from(is_done);
            if !is_done || self.tables.is_spent() {
                break;
            }
        }
        if let Some(due_at) = changing.earliest_due.take() {
            self.wake_groups(due_at);
        }
        Ok(changing.entries_done == entries.len())
    }

    fn change_id(
        &mut self,
        id: &str,
        tag: Option<&str>,
        action: ChangeAction,
        changing: &mut Changing,
    ) -> Result<bool> {
        self.tables.charge_read(BLOCK_COST);
        let Some(record) = self.find_id_with_tag(id, tag)? else { return Ok(true) };
        if record.message.content.key.as_deref().is_some_and(|key| self.must_wait_for(key)) {
            return Ok(false);
        }
        self.change_and_report(record, action, changing)?;
        Ok(true)
    }

    fn change_and_report(
        &mut self,
        record: Record,
        action: ChangeAction,
        changing: &mut Changing,
    ) -> Result<()> {
        let Changing { report, by, marks, earliest_due, .. } = changing;
        if marks.share_one_with(record.marks) {
            return Ok(());
        }
        if let Some(change) = self.change_one(record, action, *marks, *by)? {
            if change.outcome == ChangeOutcome::Rescheduled {
                *earliest_due = Some(earliest_due.unwrap_or(Millis::MAX).min(change.due_at));
            }
            report.record(change);
        }
        Ok(())
    }

    pub(super) fn find_id_with_tag(&self, id: &str, tag: Option<&str>) -> Result<Option<Record>> {
        Ok(self.find_id(id)?.filter(|it| tag.is_none() || tag == it.message.content.tag.as_deref()))
    }

    /// Does as much of a key as one step may, and says whether that was the rest of it.
    fn change_key(
        &mut self,
        key: &str,
        tag: Option<&str>,
        action: ChangeAction,
        changing: &mut Changing,
    ) -> Result<bool> {
        let most_work = self.tables.work() + KEY_BYTES;
        let were_found_earlier = !changing.matches.is_empty();
        if changing.claim.is_none() {
            if self.must_wait_for(key) {
                return Ok(false);
            }
            self.begin_key(key, tag, action, changing)?;
        } else if !were_found_earlier && let Some(locations) = changing.unsearched.take() {
            self.search_key(key, tag, locations, changing)?;
        }
        while let Some(record) = changing.matches.pop_front() {
            if !were_found_earlier || self.is_still_at(key, record.location)? {
                self.change_and_report(record, action, changing)?;
            }
            if self.tables.work() >= most_work {
                break;
            }
        }
        // Earlier cancellations come last, and are listed but not counted.
        changing
            .unsearched
            .take_if(|it| it.start.area == Area::Cancelled && changing.report.is_full());

        let is_done = changing.matches.is_empty() && changing.unsearched.is_none();
        if is_done {
            changing.claim = None;
        } else if changing.claim.is_none() {
            changing.claim = Some(self.claim([key]));
        }
        Ok(is_done)
    }

    fn begin_key(
        &mut self,
        key: &str,
        tag: Option<&str>,
        action: ChangeAction,
        changing: &mut Changing,
    ) -> Result<()> {
        changing.first_new_seq = self.common.counters.peek_seq();
        let moves = action.new_due().is_some();
        let last = if moves { Area::Overtaken } else { Area::Cancelled };
        let locations = Area::Timeline.at(Position::START)..last.at(Position::END);
        self.search_key(key, tag, locations, changing)?;
        // A later search may meet messages where they have been moved to.
        if moves && changing.unsearched.is_some() && changing.marks.given.is_none() {
            changing.marks.of_crowd = Some(self.common.counters.next_seq(self.tables));
        }
        Ok(())
    }

    /// Finds the next matches in timeline order, and notes the locations that it has not come to.
    fn search_key(
        &self,
        key: &str,
        tag: Option<&str>,
        locations: Range<Location>,
        changing: &mut Changing,
    ) -> Result<()> {
        let Changing { report, matches, unsearched, first_new_seq, claim, .. } = changing;
        let rest = self.visit_key(key, locations.clone(), |head| {
            let is_cancelled = head.location.area == Area::Cancelled;
            if tag.is_some() && tag != head.tag || head.location.position.seq >= *first_new_seq {
                return true;
            }
            let record = head.into_record();
            // An earlier step of this request may have cancelled it.
            let is_reported = || report.messages.iter().any(|it| it.id == record.message.id);
            if !(is_cancelled && claim.is_some() && is_reported()) {
                matches.push_back(record);
            }
            !is_cancelled || report.messages.len() + matches.len() < REPORTED_MESSAGES
        })?;
        *unsearched = rest.map(|rest| rest..locations.end);
        let timeline = &self.topic.timeline;
        matches
            .make_contiguous()
            .sort_by_key(|it| (it.location.area == Area::Cancelled, timeline.rank(it.location)));
        Ok(())
    }

    /// Reads the extras of a head, if the record of its cancel will need them.
    pub(super) fn with_extras(&self, record: Record) -> Result<Record> {
        if !record.lacks_extras() || self.common.is_disk_full {
            return Ok(record);
        }
        let decode = |reader: &mut Reader| Record::decode_without_body(record.location, reader);
        self.topic.timeline.read_with(self.tables, record.location, decode)
    }

    pub(super) fn change_one(
        &mut self,
        mut record: Record,
        action: ChangeAction,
        marks: Marks,
        by: Option<&str>,
    ) -> Result<Option<Change>> {
        let (state, now) = (self.state_at(record.location), self.now.millis());
        let Some(outcome) = action.outcome(state) else { return Ok(None) };
        match (state, action) {
            (MessageState::Due, ChangeAction::Cancel { force: true }) => {
                self.each_group(|group| group.forget(record.location.position))?;
                self.remove(&record);
            }
            (MessageState::Due | MessageState::Cancelled, _) => {}
            (MessageState::Scheduled, ChangeAction::Cancel { .. }) => {
                record = self.with_extras(record)?;
                self.remove(&record);
                // A record can be as large as its message, so on a full disk it would free nothing.
                if !self.common.is_disk_full {
                    record.location.area = Area::Cancelled;
                    if by.is_some() {
                        record.add_event(Event::new(EventKind::Cancelled, now, by))?;
                    }
                    self.record_cancelled(&record.head(), &record.message.content, now);
                }
            }
            (MessageState::Scheduled, ChangeAction::Reschedule { to, .. }) => {
                record = self.topic.timeline.read(self.tables, record.location)?;
                record.add_event(Event::new(EventKind::Rescheduled, now, by))?;
                record.marks = Marks { given: marks.given.or(record.marks.given), ..marks };
                let due_at = to.instead_of(record.message.due_at.clamp(0, Position::END.ms));
                self.relocate(&mut record, due_at);
            }
        }
        let laterq_core::Message { id, content, due_at, .. } = record.message;
        Ok(Some(Change { id, key: content.key, tag: content.tag, due_at, outcome }))
    }

    /// Leaves a record without a body, for a message that is in the cancelled area.
    pub(super) fn record_cancelled(&mut self, head: &Head, content: &Content, at: Millis) {
        let timeline = &mut self.topic.timeline;
        self.tables.put(id_row(timeline.id, head.id), Effect::INSERT, |out| {
            Forward { location: head.location, cancelled_at: Some(at) }.encode(out);
            head.encode(out);
            match head.short_extras {
                [] => content.write_extras(out),
                extras => out.extend_from_slice(extras),
            }
        });
        if let Some(key) = head.key {
            let row = head.location.key_row(timeline.id, self.common.hashing.key(key));
            self.tables.put(row, Effect::INSERT, |out| {
                out.put_int(at);
                head.encode(out);
            });
        }
        timeline.recorded_at = timeline.recorded_at.max(at);
    }
}
