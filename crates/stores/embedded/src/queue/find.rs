//! Finding messages by id and by business key.

use std::ops::Range;

use laterq_core::{MessageState, Traced};

use super::TopicOp;
use super::record::{Forward, Head, Record};
use super::retention::outlives;
use super::rows::{Lane, Place, Position, id_row};
use super::token;
use crate::codec::Reader;
use crate::fault::Result;

impl TopicOp<'_> {
    pub fn trace(&mut self, id: &str) -> Result<Option<Traced>> {
        let Some(Record { place, message, .. }) = self.find_id(id)? else { return Ok(None) };
        let mut groups = Vec::new();
        if place.lane != Lane::Cancelled {
            self.each_group(|group| group.trace(place).map(|trace| groups.push(trace)))?;
        }
        Ok(Some(Traced { message, state: self.state_at(place), groups }))
    }

    pub(super) fn state_at(&self, place: Place) -> MessageState {
        match place.lane {
            Lane::Cancelled => MessageState::Cancelled,
            _ if self.topic.line.is_due(place) => MessageState::Due,
            _ => MessageState::Scheduled,
        }
    }

    /// The whole message, or its cancelled record.
    pub(super) fn find_id(&self, id: &str) -> Result<Option<Record>> {
        let Some(id) = token::parse_id(id) else { return Ok(None) };
        let line = &self.topic.line;
        let forward = self.tables.get(id_row(line.id, id), |reader| {
            let Forward { place, cancelled_at } = Forward::decode(reader)?;
            let is_kept = cancelled_at
                .is_some_and(|at| !outlives(at, line.settings.retention_ms, self.now.millis()));
            Ok((place, is_kept.then(|| Record::decode_without_body(place, reader)).transpose()?))
        })?;
        let (place, cancelled) = forward.unwrap_or((Lane::Line.at(id), None));
        if place.lane == Lane::Cancelled || !self.is_retained(place)? {
            return Ok(cancelled);
        }
        // An id can be made up to name a place that another message has moved to.
        Ok(line.try_read(self.tables, place)?.filter(|record| record.id == id))
    }

    /// The heads of the first scheduled messages with this key and exactly this tag, in line order.
    pub(super) fn scheduled_twins(
        &self,
        key: &str,
        tag: Option<&str>,
        wanted: usize,
    ) -> Result<Vec<Record>> {
        let (line, mut twins) = (&self.topic.line, Vec::new());
        for (lane, from) in [(Lane::Aside, line.aside_from), (Lane::Line, line.scheduled_from())] {
            if twins.len() < wanted {
                self.visit_key(key, lane.at(from)..lane.at(Position::END), |record| {
                    if record.message.content.tag.as_deref() == tag {
                        twins.push(record);
                    }
                    twins.len() < wanted
                })?;
            }
        }
        Ok(twins)
    }

    /// Shows `visitor` the heads of a key's retained messages, lane by lane, while it returns true.
    pub(super) fn visit_key(
        &self,
        key: &str,
        places: Range<Place>,
        mut visitor: impl FnMut(Record) -> bool,
    ) -> Result<()> {
        let (line, hash) = (&self.topic.line, self.common.hashing.key(key));
        let rows = places.start.key_row(line.id, hash)..places.end.key_row(line.id, hash);
        self.tables.index().visit(rows, usize::MAX, |row, value| {
            let (place, reader) = (Place::of_key_row(row), &mut Reader(value));
            let is_retained = match place.lane {
                Lane::Cancelled => {
                    !outlives(reader.int()?, line.settings.retention_ms, self.now.millis())
                }
                _ => self.is_retained(place)?,
            };
            let head = Head::decode(place, reader)?;
            Ok(!is_retained || head.key != Some(key) || visitor(head.into_record()))
        })?;
        Ok(())
    }
}
