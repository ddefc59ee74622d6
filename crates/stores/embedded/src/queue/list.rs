//! Listing a topic's messages.

use std::collections::BTreeSet;
use std::ops::Range;

use laterq_core::{Listed, MessageFilter, MessageState};

use super::head::Head;
use super::labels::Labels;
use super::record::Record;
use super::rows::{Area, Location, Position};
use super::{Pager, STEP_ROWS, TopicOp};
use crate::codec::Reader;
use crate::fault::Result;

impl TopicOp<'_> {
    /// Takes one step towards a page, and says whether it is ready.
    pub fn list(&self, filter: &MessageFilter, pager: &mut Pager<Listed>) -> Result<bool> {
        let rest = match &filter.key {
            Some(key) => self.list_key(key, filter, pager)?,
            None => self.list_timeline(filter, pager)?,
        };
        Ok(pager.end_step(rest))
    }

    /// Where a list that goes on at `start` does so in the timeline, and among the overtaken messages.
    fn resume(&self, start: Location) -> (Position, Position) {
        let scheduled_from = self.topic.timeline.scheduled_from();
        match start.area {
            Area::Overtaken => (scheduled_from, start.position),
            _ if start.position < scheduled_from => (start.position, Position::START),
            _ => (start.position, Position::END),
        }
    }

    /// Returns where it stopped short of the end.
    fn list_key(
        &self,
        key: &str,
        filter: &MessageFilter,
        pager: &mut Pager<Listed>,
    ) -> Result<Option<Location>> {
        let (in_timeline, overtaken) = self.resume(pager.start());
        let (mut heads, mut rests) = (Vec::new(), Vec::new());
        // A head does not tell the tenant.
        let loose = MessageFilter { tenant: None, ..filter.clone() };
        for area in Area::ALL {
            let start = if area == Area::Overtaken { overtaken } else { in_timeline };
            let enough = heads.len() + pager.limit() + 1;
            rests.extend(self.visit_key(key, area.at(start)..area.at(Position::END), |head| {
                let head = head.into_record();
                if loose.matches(&head.message, self.state_at(head.location)) {
                    heads.push(head);
                }
                heads.len() < enough
            })?);
        }
        let rank = |location: &Location| self.topic.timeline.rank(*location);
        let rest = rests.into_iter().min_by_key(rank);
        heads.retain(|head| rest.is_none_or(|rest| rank(&head.location) < rank(&rest)));
        heads.sort_by_key(|head| rank(&head.location));
        for head in heads {
            if let Some(record) = self.find(head.id)?
                && !self.offer(record, filter, pager)?
            {
                break;
            }
        }
        Ok(rest)
    }

    /// Returns where it stopped short of the end.
    fn list_timeline(
        &self,
        filter: &MessageFilter,
        pager: &mut Pager<Listed>,
    ) -> Result<Option<Location>> {
        let timeline = &self.topic.timeline;
        let (in_timeline, overtaken) = self.resume(pager.start());
        // A message stands no earlier than its due time, and later only among the due ones.
        let from = filter.from.map_or(Position::START, Position::first_at);
        let until = filter.until.map_or(Position::END, Position::first_at);
        let (in_timeline, overtaken, scheduled_from) =
            (in_timeline.max(from), overtaken.max(from), timeline.scheduled_from());
        let wants = |state| filter.state.is_none_or(|wanted| wanted == state);

        if wants(MessageState::Due)
            && let Some(rest) = self.list_held(in_timeline..timeline.floor, filter, pager)?
        {
            return Ok(Some(Area::Timeline.at(rest)));
        }
        let later_until =
            if wants(MessageState::Scheduled) { until } else { timeline.horizon.crashes_end() };
        let parts = [
            (
                wants(MessageState::Due),
                Area::Timeline,
                in_timeline.max(timeline.floor)..scheduled_from,
            ),
            (
                wants(MessageState::Scheduled),
                Area::Overtaken,
                overtaken.max(timeline.overtaken_from)..until,
            ),
            (true, Area::Timeline, in_timeline.max(scheduled_from)..later_until),
        ];
        for (_, area, positions) in parts.into_iter().filter(|(is_wanted, ..)| *is_wanted) {
            let row = |position| area.at(position).message_row(timeline.id);
            let rows = row(positions.start)..row(positions.end);
            let rest = self.tables.messages().visit(rows, STEP_ROWS, |row, value| {
                let reader = &mut Reader(value);
                let head = Head::decode(area.at(Position::of(row)), reader)?;
                let is_ruled_out = rules_out(filter, &head, reader.0)?;
                Ok(is_ruled_out || self.offer(head.with_rest(reader)?, filter, pager)?)
            })?;
            if let Some(rest) = rest {
                return Ok(Some(area.at(Position::of(rest))));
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
        for (table, owner) in self.topic.groups.values().flat_map(|group| group.owners().tables()) {
            let rows = table.between(owner, positions.start..end);
            let rest = self.tables.state().visit(rows, STEP_ROWS / 8, |row, _| {
                candidates.insert(Position::of(row));
                Ok(true)
            })?;
            end = rest.map_or(end, Position::of);
        }
        for location in candidates.range(..end).map(|position| Area::Timeline.at(*position)) {
            if self.is_retained(location)?
                && let Some(record) = self.topic.timeline.try_read(self.tables, location)?
                && !self.offer(record, filter, pager)?
            {
                return Ok(Some(location.position));
            }
            if self.tables.is_spent() {
                return Ok(Some(location.position.successor()));
            }
        }
        Ok((end < positions.end).then_some(end))
    }

    /// Says whether the page takes more.
    fn offer(
        &self,
        record: Record,
        filter: &MessageFilter,
        pager: &mut Pager<Listed>,
    ) -> Result<bool> {
        let state = self.state_at(record.location);
        if !filter.matches(&record.message, state) {
            return Ok(true);
        }
        let Record { location, message, .. } =
            self.tables.with_body(self.topic.timeline.id, record)?;
        Ok(pager.offer(location, message.content.size(), Listed { message, state }))
    }
}

/// Spares copying most of the messages that a filter does not take. `rest` follows the head.
fn rules_out(filter: &MessageFilter, head: &Head, rest: &[u8]) -> Result<bool> {
    let lacks_prefix = |prefix| !head.key.is_some_and(|key| key.starts_with(prefix));
    Ok(filter.tag.is_some() && filter.tag.as_deref() != head.tag
        || filter.key_prefix.as_deref().is_some_and(lacks_prefix)
        || filter.tenant.is_some()
            && filter.tenant.as_deref() != Labels::decode(head, rest)?.tenant)
}
