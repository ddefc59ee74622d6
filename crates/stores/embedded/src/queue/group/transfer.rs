//! A group's progress with each message, as a dump tells it and a restore takes it.

use laterq_core::{DumpedGroup, DumpedMessage, Event, Outcome, Progress};

use super::delivery::{DeliveryRecord, ErrorText, Line, Wait};
use super::errors::error_for;
use super::history::{History, Recall};
use super::lane::Sorted;
use super::lanes::LaneId;
use super::{Group, GroupOp};
use crate::fault::Result;
use crate::queue::STEP_ROWS;
use crate::queue::labels::Labels;
use crate::queue::rows::{Area, Position, Table};
use crate::queue::timeline::Timeline;

/// What one step of a dump has learnt about a group.
pub(in crate::queue) struct Departure {
    /// Every message before this has a progress.
    reach: Position,
    recall: Recall,
}

/// What one step of a restore has for a group.
pub(in crate::queue) struct Arrival<'a> {
    /// Where the cursor will be.
    pub cursor: Position,
    /// The first message from there on.
    pub untouched: Option<Position>,
    pub messages: Vec<Arrived<'a>>,
}

pub(in crate::queue) struct Arrived<'a> {
    pub position: Position,
    pub labels: Labels<'a>,
    pub progress: Option<&'a Progress>,
    pub events: Vec<Event>,
}

impl Group {
    pub fn dump(&self, timeline: &Timeline) -> DumpedGroup {
        DumpedGroup {
            name: self.name.clone(),
            settings: self.settings.clone(),
            paused: self.paused,
            starts_at: Some(self.cursor.ms).filter(|at| *at > timeline.watermark),
        }
    }
}

impl GroupOp<'_> {
    pub(in crate::queue) fn departure(&self) -> Result<Departure> {
        let (mut reach, recall) = (self.group.cursor, Recall::default());
        // A replay can have a redriven or discarded letter ahead of it, which a restore takes only
        // behind the cursor. So the rest of the replay is dumped as if it had been sorted.
        let frozen = self.timeline.moving_since.unwrap_or(self.timeline.watermark);
        let replay =
            reach..self.group.replay_until.min(Position::first_at(frozen.saturating_add(1)));
        for table in [Table::Leased, Table::Pending] {
            let ahead = table.between(self.group.generation, replay.clone());
            if self.tables.state().first(ahead, STEP_ROWS)?.is_some() {
                reach = replay.end;
            }
        }
        Ok(Departure { reach, recall })
    }

    /// Adds the group's events and progress to a due message.
    pub(in crate::queue) fn dump_progress(
        &self,
        position: Position,
        dumped: &mut DumpedMessage,
        departure: &mut Departure,
    ) -> Result<()> {
        if position >= self.group.cursor.max(self.group.replay_until) {
            return Ok(());
        }
        let history = self.history(position, &mut departure.recall)?;
        let tag = dumped.message.content.tag.as_deref();
        if let Some(progress) = self.progress(position, tag, &history, departure)? {
            dumped.progress.push((self.group.name.clone(), progress));
        }
        dumped.events.extend(history.events);
        Ok(())
    }

    pub(in crate::queue) fn arrival<'a>(&self) -> Result<Arrival<'a>> {
        let cursor = self.group.cursor;
        let ahead = Table::Timeline.between(self.timeline.id, cursor..Position::END);
        let untouched = self.tables.messages().first(ahead, usize::MAX)?.map(Position::of);
        Ok(Arrival { cursor, untouched, messages: Vec::new() })
    }

    /// For messages that have just been stored.
    pub(in crate::queue) fn restore(&mut self, arrival: Arrival) -> Result<()> {
        let mut sorted = Vec::new();
        for Arrived { position, labels, progress, events } in arrival.messages {
            self.expect_record(position);
            let inherited = match progress {
                Some(Progress::Done(outcome)) => *outcome,
                // Only a seek finishes it without an event.
                Some(Progress::Open { .. }) => Some(Outcome::Skipped),
                Some(Progress::Dead { .. }) | None => None,
            };
            if inherited.is_some() || !events.is_empty() {
                self.put_history(position, &History { events, inherited });
            }
            if let Some(progress) = progress {
                sorted.extend(self.restore_progress(position, labels, progress)?);
            }
        }
        self.add_sorted(sorted)?;
        if arrival.cursor > self.group.cursor {
            self.note_inherited(arrival.cursor)?;
            self.group.cursor = arrival.cursor;
        }
        self.group.save_progress(self.tables, self.timeline.id);
        Ok(())
    }

    fn progress(
        &self,
        position: Position,
        tag: Option<&str>,
        history: &History,
        Departure { reach, recall }: &mut Departure,
    ) -> Result<Option<Progress>> {
        let mut done = || Ok(Some(Progress::Done(self.outcome(position, tag, history, recall)?)));
        let (repeat_at, delivery) = if let Some((_, until, delivery)) = self.leased(position)? {
            (Some(until), DeliveryRecord { repeats_attempt: true, ..delivery })
        } else if let Some((wait, delivery)) = self.pending(position)? {
            match wait {
                Wait::Done { .. } => return done(),
                Wait::Retry { at } | Wait::Lined { at, line: Line::Repeats } => {
                    (Some(at), delivery)
                }
                Wait::Parked | Wait::Lined { .. } => (None, delivery),
            }
        } else if let Some(dead) = self.dead(position)? {
            let (reason, died_at, attempt) =
                (dead.letter.reason, dead.letter.died_at, dead.letter.attempt);
            let error = self.read_error(dead.delivery.error)?;
            return Ok(Some(Progress::Dead { reason, died_at, attempt, error }));
        } else if position >= *reach {
            return Ok(None);
        } else if position < self.group.cursor && !self.is_sorted(position)? {
            return done();
        } else if position >= self.group.cursor && !self.group.settings.takes_tag(tag) {
            let told = Outcome::from_events(history.events.iter());
            return Ok(Some(Progress::Done(told.or(Some(Outcome::Filtered)))));
        } else {
            (None, DeliveryRecord::default())
        };
        Ok(Some(Progress::Open {
            repeat_at,
            next_attempt: delivery.attempt.saturating_add((!delivery.repeats_attempt).into()),
            can_expire: !delivery.never_expires,
            error: self.read_error(delivery.error)?,
        }))
    }

    /// Returns the message if all that it needs is to be sorted.
    fn restore_progress(
        &mut self,
        position: Position,
        labels: Labels,
        progress: &Progress,
    ) -> Result<Option<(LaneId, Sorted)>> {
        let id = self.lane_id(labels);
        let delivery = DeliveryRecord { lane: Some(id), ..DeliveryRecord::default() };
        match *progress {
            Progress::Done(_) => {}
            Progress::Dead { reason, died_at, attempt, ref error } => {
                let error = self.restore_error(position, error);
                let record = self.timeline.read_head(self.tables, Area::Timeline.at(position))?;
                self.put_dead(
                    &record,
                    DeliveryRecord { attempt, error, ..delivery },
                    reason,
                    died_at,
                );
            }
            Progress::Open { repeat_at, next_attempt, ref error, can_expire } => {
                let is_plain = next_attempt == 1 && error.is_none() && can_expire;
                let (attempt, error) = (next_attempt - 1, self.restore_error(position, error));
                let delivery =
                    DeliveryRecord { attempt, error, never_expires: !can_expire, ..delivery };
                let Some(delivery) =
                    self.take_turn(position, self.key_to_hold(labels), delivery)?
                else {
                    return Ok(None);
                };
                match repeat_at {
                    Some(at) => self.defer(position, delivery, Wait::Retry { at }),
                    None if is_plain && position >= self.group.cursor => {
                        return Ok(Some((
                            id,
                            Sorted { position, holds_key: delivery.key_hash.is_some() },
                        )));
                    }
                    None => {
                        self.join_line(Line::FirstAttempts, (position.ms, position), delivery)?
                    }
                }
            }
        }
        Ok(None)
    }

    fn restore_error(&mut self, position: Position, text: &Option<String>) -> Option<ErrorText> {
        let (text, error) = text.as_deref().map(|text| (text, error_for(text)))?;
        if let ErrorText::Shared(number) = error {
            self.save_error(number, text, &[position]);
        }
        Some(error)
    }
}
