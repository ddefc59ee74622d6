//! Finding messages by id and by business key.

use std::ops::Range;

use laterq_core::{MessageState, Traced};

use super::effort::{LOOKUP_COST, SCAN_COST};
use super::head::Head;
use super::record::{Forward, Record};
use super::rows::{Area, Location, Position, id_row};
use super::token;
use super::{KEY_BYTES, KEY_ROWS, TopicOp};
use crate::codec::Reader;
use crate::fault::Result;

impl TopicOp<'_> {
    pub fn trace(&mut self, id: &str) -> Result<Option<Traced>> {
        let Some(record) = self.find_id(id)? else { return Ok(None) };
        let (mut groups, mut events) = (Vec::new(), record.events()?);
        let Record { location, message, .. } =
            self.tables.with_body(self.topic.timeline.id, record)?;
        if location.area != Area::Cancelled {
            let tag = message.content.tag.as_deref();
            self.each_group(|it| it.trace(location, tag, &mut events).map(|it| groups.push(it)))?;
        }
        Ok(Some(Traced { message, state: self.state_at(location), groups, events }))
    }

    pub(super) fn state_at(&self, location: Location) -> MessageState {
        match location.area {
            Area::Cancelled => MessageState::Cancelled,
            _ if self.topic.timeline.is_due(location) => MessageState::Due,
            _ => MessageState::Scheduled,
        }
    }

    /// The message without a large body, or its cancelled record.
    pub(super) fn find_id(&self, id: &str) -> Result<Option<Record>> {
        token::readings(id).find_map(|id| self.find(id).transpose()).transpose()
    }

    pub(super) fn find(&self, id: Position) -> Result<Option<Record>> {
        let timeline = &self.topic.timeline;
        let forward = self.tables.get(id_row(timeline.id, id), |reader| {
            let Forward { location, cancelled_at } = Forward::decode(reader)?;
            let kept = cancelled_at.filter(|at| self.keeps_record(*at));
            Ok((
                location,
                kept.map(|at| Record::decode_cancelled(location, at, reader)).transpose()?,
            ))
        })?;
        if forward.is_none() && !id.is_possible() {
            return Ok(None);
        }
        let (location, cancelled) = forward.unwrap_or((Area::Timeline.at(id), None));
        if location.area == Area::Cancelled || !self.is_retained(location)? {
            return Ok(cancelled);
        }
        // An id can be made up to name a location that another message has moved to.
        Ok(timeline.try_read(self.tables, location)?.filter(|record| record.id == id))
    }

    /// The heads of the first scheduled messages with this key and exactly this tag, in timeline order.
    /// `None` if the key has too many messages for one step to tell.
    pub(super) fn scheduled_twins(
        &self,
        key: &str,
        tag: Option<&str>,
        wanted: usize,
    ) -> Result<Option<Vec<Record>>> {
        let mut twins = Vec::new();
        for locations in self.scheduled_locations() {
            let rest = self.visit_key(key, locations, |head| {
                if head.tag == tag && !self.topic.timeline.is_due(head.location) {
                    twins.push(head.into_record());
                }
                twins.len() < wanted
            })?;
            if twins.len() == wanted {
                break;
            } else if rest.is_some() {
                return Ok(None);
            }
        }
        Ok(Some(twins))
    }

    /// In timeline order.
    pub(super) fn scheduled_locations(&self) -> [Range<Location>; 2] {
        let timeline = &self.topic.timeline;
        [(Area::Overtaken, timeline.overtaken_from), (Area::Timeline, timeline.scheduled_from())]
            .map(|(area, from)| area.at(from)..area.at(Position::END))
    }

    /// Whether a message with a key is still where an earlier step found it.
    pub(super) fn is_still_at(&self, key: &str, location: Location) -> Result<bool> {
        let row = location.key_row(self.topic.timeline.id, self.common.hashing.key(key));
        Ok(self.tables.get(row, |_| Ok(()))?.is_some() && self.is_retained(location)?)
    }

    /// Shows `visitor` the heads of a key's retained messages, area by area, while it returns true and
    /// as far as one step may. Returns where to go on.
    pub(super) fn visit_key(
        &self,
        key: &str,
        locations: Range<Location>,
        mut visitor: impl FnMut(Head) -> bool,
    ) -> Result<Option<Location>> {
        let (timeline, hash) = (&self.topic.timeline, self.common.hashing.key(key));
        let rows =
            locations.start.key_row(timeline.id, hash)..locations.end.key_row(timeline.id, hash);
        let (most_work, mut goes_on) = (self.tables.work() + KEY_BYTES, true);
        self.tables.charge_read(LOOKUP_COST / 2);
        // Deleted rows count too, and there are as many again after a reschedule.
        let rest = self.tables.index().visit(rows, 2 * KEY_ROWS, |row, value| {
            self.tables.charge_read(SCAN_COST);
            let (location, reader) = (Location::of_key_row(row), &mut Reader(value));
            let is_retained = match location.area {
                Area::Cancelled => self.keeps_record(reader.int()?),
                _ => self.is_retained(location)?,
            };
            let head = Head::decode_with_short_extras(location, reader)?;
            goes_on = !is_retained || head.key != Some(key) || visitor(head);
            Ok(goes_on && self.tables.work() < most_work)
        })?;
        if rest.is_some() && goes_on {
            // It may have passed nothing but deleted rows, which have not been paid for.
            self.tables.charge_read(KEY_ROWS * SCAN_COST);
        }
        Ok(rest.map(Location::of_key_row))
    }
}
