//! Listing a topic's messages.

use std::collections::BTreeSet;
use std::ops::Range;

use laterq_core::{Listed, MessageFilter, MessageState};

use super::record::{Head, Record};
use super::rows::{Lane, Place, Position};
use super::{Pager, STEP_ROWS, TopicOp};
use crate::codec::Reader;
use crate::fault::Result;

impl TopicOp<'_> {
    /// Takes one step towards a page, and says whether it is ready.
    pub fn list(&self, filter: &MessageFilter, pager: &mut Pager<Listed>) -> Result<bool> {
        let rest = match &filter.key {
            Some(key) => self.list_key(key, filter, pager).map(|()| None)?,
            None => self.list_line(filter, pager)?,
        };
        Ok(pager.end_step(rest))
    }

    /// Where a list that goes on at `start` does so in the line, and among what waits aside.
    fn resume(&self, start: Place) -> (Position, Position) {
        let scheduled_from = self.topic.line.scheduled_from();
        match start.lane {
            Lane::Aside => (scheduled_from, start.position),
            _ if start.position < scheduled_from => (start.position, Position::START),
            _ => (start.position, Position::END),
        }
    }

    fn list_key(&self, key: &str, filter: &MessageFilter, pager: &mut Pager<Listed>) -> Result<()> {
        let (in_line, aside) = self.resume(pager.start());
        let mut heads = Vec::new();
        for lane in Lane::ALL {
            let start = if lane == Lane::Aside { aside } else { in_line };
            let enough = heads.len() + pager.limit() + 1;
            self.visit_key(key, lane.at(start)..lane.at(Position::END), |head| {
                if filter.matches(&head.message, self.state_at(head.place)) {
                    heads.push(head);
                }
                heads.len() < enough
            })?;
        }
        heads.sort_by_key(|head| self.topic.line.rank(head.place));
        for head in heads {
            if let Some(record) = self.find_id(&head.message.id)?
                && !self.offer(record, filter, pager)
            {
                break;
            }
        }
        Ok(())
    }

    /// Returns where it stopped short of the end.
    fn list_line(
        &self,
        filter: &MessageFilter,
        pager: &mut Pager<Listed>,
    ) -> Result<Option<Place>> {
        let line = &self.topic.line;
        let (in_line, aside) = self.resume(pager.start());
        // A message stands no earlier than its due time, and later only among the due ones.
        let from = filter.from.map_or(Position::START, Position::first_at);
        let until = filter.until.map_or(Position::END, Position::first_at);
        let (in_line, aside, scheduled_from) =
            (in_line.max(from), aside.max(from), line.scheduled_from());
        let wants = |state| filter.state.is_none_or(|wanted| wanted == state);

        if wants(MessageState::Due)
            && let Some(rest) = self.list_held(in_line..line.floor, filter, pager)?
        {
            return Ok(Some(Lane::Line.at(rest)));
        }
        let parts = [
            (MessageState::Due, Lane::Line, in_line.max(line.floor)..scheduled_from),
            (MessageState::Scheduled, Lane::Aside, aside.max(line.aside_from)..until),
            (MessageState::Scheduled, Lane::Line, in_line.max(scheduled_from)..until),
        ];
        for (_, lane, positions) in parts.into_iter().filter(|(state, ..)| wants(*state)) {
            let row = |position| lane.at(position).message_row(line.id);
            let rows = row(positions.start)..row(positions.end);
            let rest = self.tables.timeline().visit(rows, STEP_ROWS, |row, value| {
                let reader = &mut Reader(value);
                let head = Head::decode(lane.at(Position::of(row)), reader)?;
                let has_other_tag = filter.tag.is_some() && filter.tag.as_deref() != head.tag;
                Ok(has_other_tag || self.offer(head.with_rest(reader)?, filter, pager))
            })?;
            if let Some(rest) = rest {
                return Ok(Some(lane.at(Position::of(rest))));
            }
        }
        Ok(None)
    }

    /// Lists the messages below the floor that some group still holds.
    fn list_held(
        &self,
        positions: Range<Position>,
        filter: &MessageFilter,
        pager: &mut Pager<Listed>,
    ) -> Result<Option<Position>> {
        let (mut candidates, mut end) = (BTreeSet::new(), positions.end);
        for (table, owner) in self.topic.groups.values().flat_map(|group| group.holder().tables()) {
            let rows = table.between(owner, positions.start..end);
            let rest = self.tables.state().visit(rows, STEP_ROWS / 8, |row, _| {
                candidates.insert(Position::of(row));
                Ok(true)
            })?;
            end = rest.map_or(end, Position::of);
        }
        for place in candidates.range(..end).map(|position| Lane::Line.at(*position)) {
            if self.is_retained(place)?
                && let Some(record) = self.topic.line.try_read(self.tables, place)?
                && !self.offer(record, filter, pager)
            {
                return Ok(Some(place.position));
            }
        }
        Ok((end < positions.end).then_some(end))
    }

    fn offer(&self, record: Record, filter: &MessageFilter, pager: &mut Pager<Listed>) -> bool {
        let Record { place, message, .. } = record;
        let state = self.state_at(place);
        !filter.matches(&message, state)
            || pager.offer(place, message.content.size(), Listed { message, state })
    }
}
