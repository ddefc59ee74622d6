//! A topic's messages, and the order in which they fall due.

use std::collections::BTreeSet;

use laterq_core::*;

use super::serials::Serials;

pub struct Timeline {
    /// In timeline order between calls.
    pub entries: Vec<Entry>,
    /// The latest time that the timeline has seen.
    pub watermark: Millis,
    /// Whether it has ever stored a message with a lane.
    pub has_lanes: bool,
    reserved: BTreeSet<String>,
    serials: Serials,
}

pub struct Entry {
    pub message: Message,
    pub state: MessageState,
    /// Final once the clock has reached the due time.
    pub position: Position,
    /// When it was cancelled, or the last group finished it.
    pub finished_at: Option<Millis>,
    pub chain_began_at: Millis,
    /// Of its last reschedule.
    pub mark: Option<u32>,
    /// Those that belong to no group.
    pub events: Vec<Event>,
    serial: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub joined_at: Millis,
    /// The due time of an *overtaken* message: the timeline was past that time before the clock
    /// was put back. It stands after all the due ones.
    overtaken_due_at: Option<Millis>,
    order: u64,
}

impl Position {
    /// Text that sorts as positions do.
    pub fn text(&self) -> String {
        let overtaken_due_at = self.overtaken_due_at.unwrap_or(0);
        format!("{:020}-{overtaken_due_at:020}-{:020}", self.joined_at, self.order)
    }

    fn at(joined_at: Millis, order: u64) -> Self {
        Self { joined_at, overtaken_due_at: None, order }
    }
}

impl Timeline {
    pub fn new(serials: Serials) -> Self {
        let (entries, reserved) = Default::default();
        Self { entries, watermark: 0, has_lanes: false, reserved, serials }
    }

    pub fn find(&self, id: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.message.id == id)
    }

    pub fn entry(&mut self, id: &str) -> &mut Entry {
        self.entries.iter_mut().find(|entry| entry.message.id == id).expect("a stored message")
    }

    pub fn in_state(&self, state: MessageState) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.state == state)
    }

    /// A position that is before every message from `start` on, and after all others.
    pub fn cursor_at(&self, start: Start) -> Position {
        match start {
            Start::Earliest => self.cursor_at(Start::At(Millis::MIN)),
            Start::Now => self.end_of_due(),
            Start::At(joined_at) => Position::at(joined_at, 0),
        }
    }

    pub fn catch_up(&mut self, now: Millis) {
        for index in 0..self.entries.len() {
            let entry = &self.entries[index];
            if entry.state == MessageState::Scheduled && entry.message.due_at <= now {
                let position = if entry.position.overtaken_due_at.is_some() {
                    self.end_of_due()
                } else {
                    entry.position
                };
                self.entries[index].join(position);
            }
        }
        self.watermark = self.watermark.max(now);
        self.sort();
    }

    pub fn add(&mut self, new: NewMessage, chain_began_at: Millis, now: Millis) -> String {
        let mut ids = std::iter::repeat_with(|| format!("m{}", self.serials.next()));
        let id = ids.find(|id| !self.reserved.contains(id)).expect("ids without end");
        self.push(new.into_message(id.clone())).chain_began_at = chain_began_at;
        self.set_due_time(std::slice::from_ref(&id), NewDue::Shift(0), now);
        id
    }

    /// Keeps an id that another store gave out from being given again.
    pub fn reserve(&mut self, id: &str) {
        self.reserved.insert(id.to_owned());
    }

    /// Puts the next message of a dump on the timeline.
    pub fn restore(&mut self, message: Message, state: DumpedState, now: Millis) -> &mut Entry {
        let (id, due_at) = (message.id.clone(), message.due_at);
        self.reserve(&id);
        let joined_at = match state {
            DumpedState::Due { joined_at } => Some(joined_at),
            DumpedState::Scheduled => Some(due_at).filter(|_| due_at <= now),
            DumpedState::Cancelled { .. } => None,
        };
        if let Some(joined_at) = joined_at {
            // The other store's clock has been there, so what stands before it is due too.
            self.catch_up(joined_at);
            let last = self.in_state(MessageState::Due).last();
            let joined_at = last.map_or(joined_at, |last| last.position.joined_at.max(joined_at));
            let entry = self.push(message);
            entry.join(Position::at(joined_at, entry.serial));
            self.sort();
        } else {
            self.push(message);
            match state {
                DumpedState::Cancelled { at } => self.cancel(&id, at),
                _ => self.set_due_time(std::slice::from_ref(&id), NewDue::Shift(0), now),
            }
        }
        self.entry(&id)
    }

    /// Moves scheduled messages. Those that are due at once join in the order they stood in.
    pub fn set_due_time(&mut self, ids: &[String], to: NewDue, now: Millis) {
        let mut moved: Vec<Entry> =
            self.entries.extract_if(.., |entry| ids.contains(&entry.message.id)).collect();
        for entry in &mut moved {
            let due_at = to.instead_of(entry.message.due_at);
            entry.message.due_at = due_at;
            if due_at <= now {
                entry.join(self.end_of_due());
            } else {
                let overtaken_due_at = (due_at <= self.watermark).then_some(due_at);
                let joined_at = due_at.max(self.watermark);
                entry.position = Position { joined_at, overtaken_due_at, order: entry.serial };
            }
        }
        self.entries.extend(moved);
        self.sort();
    }

    pub fn cancel(&mut self, id: &str, now: Millis) {
        for entry in self.entries.iter_mut().filter(|entry| entry.message.id == id) {
            entry.state = MessageState::Cancelled;
            entry.message.content.body = Body::default();
            entry.finished_at = Some(now);
            entry.position = Position::at(entry.message.due_at, entry.serial);
        }
        self.sort();
    }

    pub fn remove(&mut self, id: &str) {
        self.entries.retain(|entry| entry.message.id != id);
    }

    /// The caller gives it its position.
    fn push(&mut self, message: Message) -> &mut Entry {
        self.has_lanes |= message.content.has_lane();
        let position = self.end_of_due();
        self.entries.push(Entry {
            chain_began_at: message.created_at,
            message,
            state: MessageState::Scheduled,
            position,
            finished_at: None,
            mark: None,
            events: Vec::new(),
            serial: position.order,
        });
        self.entries.last_mut().expect("the new entry")
    }

    fn end_of_due(&self) -> Position {
        Position::at(self.watermark, self.serials.next())
    }

    fn sort(&mut self) {
        self.entries.sort_by_key(|entry| entry.position);
    }
}

impl Entry {
    /// After the clock is put back, the position of a due message can lie ahead of it.
    pub fn ready_since(&self, now: Millis) -> Millis {
        let Message { due_at, created_at, .. } = self.message;
        if self.position.joined_at > now { due_at.max(created_at) } else { self.position.joined_at }
    }

    fn join(&mut self, position: Position) {
        self.position = position;
        self.state = MessageState::Due;
    }
}

/// Adds an event, and forgets the oldest beyond the bound.
pub fn remember(events: &mut Vec<Event>, event: Event) {
    events.push(event);
    events.drain(..events.len().saturating_sub(HISTORY_EVENTS));
}
