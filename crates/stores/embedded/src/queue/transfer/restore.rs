//! Storing the items of a dump.
//!
//! Nobody reads the timeline of a topic that is arriving. So a due message can be put where it stood
//! in the other store, even behind the watermark, as long as no cursor has passed that place.

use std::collections::BTreeMap;

use laterq_core::{
    Dumped, DumpedGroup, DumpedMessage, DumpedState, Error, Event, EventKind, Millis, Progress,
    Start, Transfer, Wake, excerpt,
};

use super::check::refusal;
use super::size_of_item;
use crate::fault::Result;
use crate::queue::group::{Arrival, Arrived};
use crate::queue::head::Head;
use crate::queue::labels::Labels;
use crate::queue::publish_one::{AnsweredId, FirstAnswer};
use crate::queue::rows::{Area, Location, Position, Table, id_row};
use crate::queue::{Outcome, TopicOp, events, token};
use crate::tree::Effect;

/// About what a group's rows for one message take.
const PROGRESS_BYTES: usize = 256;

/// What a step has gathered for each group, by name.
type Arrivals<'a> = BTreeMap<String, Arrival<'a>>;

impl TopicOp<'_> {
    /// Stores the next of the checked `items`, and says whether they were the last.
    pub fn restore(&mut self, items: &mut &[Dumped]) -> Outcome<bool> {
        if !matches!(self.topic.timeline.settings.transfer, Some(Transfer::Arriving(_))) {
            return Err(self.is_not("arriving").into());
        }
        while let Some(item) = items.split_off_first() {
            match item {
                Dumped::Group(group) => self.restore_group(group)?,
                Dumped::DeletedGroup(name) if self.topic.groups.contains_key(name) => {}
                Dumped::DeletedGroup(name) => self.note_deleted_group(name),
                Dumped::Checkpoint(name, checkpoint) => {
                    if self.checkpoint(name)?.revision == 0 {
                        let revision = checkpoint.revision.clamp(1, u64::MAX / 2);
                        self.put_checkpoint(name, revision, &checkpoint.state);
                    }
                }
                Dumped::Message(_) => self.restore_messages(item, items)?,
                Dumped::FirstAnswer(first) => self.restore_first_answer(first)?,
            }
            if self.tables.is_spent() {
                break;
            }
        }
        Ok(items.is_empty())
    }

    fn restore_group(&mut self, dumped: &DumpedGroup) -> Outcome<()> {
        let DumpedGroup { name, settings, paused, starts_at } = dumped;
        if self.topic.groups.contains_key(name) {
            return Ok(());
        }
        self.create_group(name, starts_at.map_or(Start::Earliest, Start::At), settings.clone())?;
        let timeline = &self.topic.timeline;
        if let Some(group) = self.topic.groups.get_mut(name).filter(|_| *paused) {
            group.paused = true;
            group.save_settings(self.tables, timeline.id);
        }
        self.common.wake(Wake::Settings { topic: &timeline.name, group: Some(name) });
        Ok(())
    }

    /// Stores a message and as many of those that follow it as the step may, and then their progress.
    fn restore_messages<'a>(&mut self, first: &'a Dumped, rest: &mut &'a [Dumped]) -> Outcome<()> {
        let mut arrivals = Arrivals::new();
        for name in Vec::from_iter(self.topic.groups.keys().cloned()) {
            let arrival = self.in_group(&name, |group| group.arrival())?;
            arrivals.insert(name, arrival);
        }
        let cursors = self.topic.groups.values().map(|group| group.cursor_time());
        let mut passed = cursors.fold(self.topic.timeline.floor.ms, Millis::max);

        let (mut next, mut refused) = (Some(first), None);
        while let Some(item @ Dumped::Message(dumped)) = next {
            if !self.has_id(&dumped.message.id)? {
                refused = self.restore_message(dumped, &mut passed, &mut arrivals).err();
                if !dumped.progress.is_empty() || !dumped.events.is_empty() {
                    let labels = size_of_item(item) - dumped.message.content.size();
                    self.tables.charge_read(labels + dumped.progress.len() * PROGRESS_BYTES);
                }
            }
            let goes_on = refused.is_none() && !self.tables.is_spent();
            next = rest.first().filter(|it| goes_on && matches!(it, Dumped::Message(_)));
            *rest = &rest[usize::from(next.is_some())..];
        }
        for (name, arrival) in arrivals.into_iter().filter(|it| !it.1.messages.is_empty()) {
            self.in_group(&name, |group| group.restore(arrival))?;
        }
        refused.map_or(Ok(()), |error| Err(error.into()))
    }

    /// `passed` is the latest time that a cursor, or the floor, has come to.
    fn restore_message<'a>(
        &mut self,
        dumped: &'a DumpedMessage,
        passed: &mut Millis,
        arrivals: &mut Arrivals<'a>,
    ) -> Result<(), Error> {
        let DumpedMessage { message, state, events, progress, .. } = dumped;
        self.common.counters.avoid_id(&message.id, self.tables);
        let location = self.restored_location(dumped, *passed);
        let (position, labels) = (location.position, Labels::of(&message.content));
        let is_kept = |event: &&Event| event.kind != EventKind::Published;

        let (mut own_events, mut parts) = (Vec::new(), BTreeMap::new());
        let nothing = || Arrived { position, labels, progress: None, events: Vec::new() };
        for (name, progress) in progress {
            parts.entry(name).or_insert_with(nothing).progress = Some(progress);
        }
        for event in events.iter().filter(is_kept) {
            match &event.group {
                Some(name) => parts.entry(name).or_insert_with(nothing).events.push(event.clone()),
                None => own_events.push(event.clone()),
            }
        }
        for (name, part) in &parts {
            let moves_cursor = part.progress.is_some_and(|it| !matches!(it, Progress::Dead { .. }));
            let cause = match arrivals.get(*name) {
                None => "which the topic lacks",
                Some(arrival)
                    if moves_cursor && arrival.untouched.is_some_and(|it| it < position) =>
                {
                    "which has not come to an earlier message"
                }
                Some(_) => continue,
            };
            let cause =
                format!("it has a progress or an event of group {}, {cause}", excerpt(name));
            return Err(refusal(&message.id, &cause));
        }

        let mut encoded = Vec::new();
        events::encode(&own_events, &mut encoded);
        let head = Head::restored(location, dumped, &encoded, self.tables.large_body_bytes());
        if let DumpedState::Cancelled { at } = *state {
            self.record_cancelled(&head, &message.content, at);
            return Ok(());
        }
        if let DumpedState::Due { .. } = state {
            let timeline = &mut self.topic.timeline;
            timeline.watermark = timeline.watermark.max(position.ms);
        }
        self.insert(&head, &message.content);

        for (name, arrival) in arrivals.iter_mut().filter(|_| location.area == Area::Timeline) {
            let part = parts.remove(name);
            let is_next = arrival.untouched.is_none_or(|it| it > position);
            if is_next && position >= arrival.cursor {
                if part.as_ref().is_some_and(|part| part.progress.is_some()) {
                    (arrival.cursor, *passed) = (position.successor(), position.ms);
                } else {
                    arrival.untouched = Some(position);
                }
            }
            arrival.messages.extend(part);
        }
        Ok(())
    }

    fn restored_location(&mut self, dumped: &DumpedMessage, passed: Millis) -> Location {
        let due_at = dumped.message.due_at;
        let (area, ms) = match dumped.state {
            DumpedState::Cancelled { .. } => (Area::Cancelled, due_at),
            DumpedState::Scheduled if due_at > self.now.millis() => {
                return self.location_for(due_at, None);
            }
            DumpedState::Scheduled => (Area::Timeline, due_at.max(passed)),
            DumpedState::Due { joined_at } => (Area::Timeline, joined_at.max(due_at).max(passed)),
        };
        area.at(Position { ms, seq: self.common.counters.next_seq(self.tables) })
    }

    /// Also for a message or a record that is no longer to be seen, but still has its rows.
    fn has_id(&self, id: &str) -> Result<bool> {
        let row = id_row(self.topic.timeline.id, token::foreign_id(id));
        Ok(self.tables.get(row, |_| Ok(()))?.is_some()
            || token::parse_id(id).map_or(Ok(None), |own| self.find(own))?.is_some())
    }

    fn restore_first_answer(&mut self, dumped: &laterq_core::FirstAnswer) -> Result<()> {
        let laterq_core::FirstAnswer { key, tag, dedup_id, created_at, id, due_at } = dumped;
        let parts = [key.as_deref(), tag.as_deref(), Some(dedup_id.as_str())];
        let hash = self.common.hashing.dedup_parts(parts);
        let row = Table::Dedup.key(self.topic.timeline.id, hash.0, hash.1, 0);
        let earlier = self.tables.get(row, FirstAnswer::decode)?;
        if earlier.as_ref().is_some_and(|earlier| self.is_in_window(earlier)) {
            return Ok(());
        }
        self.common.counters.avoid_id(id, self.tables);
        let (id, created_at) = (AnsweredId::Foreign(id.clone()), *created_at);
        let first = FirstAnswer { created_at, id, due_at: *due_at };
        self.tables.put(row, Effect::put(earlier.is_some()), |out| first.encode(parts, out));
        let timeline = &mut self.topic.timeline;
        timeline.recorded_at = timeline.recorded_at.max(created_at);
        Ok(())
    }
}
