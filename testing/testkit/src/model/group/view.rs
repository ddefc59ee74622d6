//! What can be read off a group without changing it.

use laterq_core::*;

use super::Group;
use super::open::Stage;
use crate::model::timeline::{Entry, Position, Timeline};

impl Group {
    pub fn info(&self, timeline: &Timeline, now: Millis) -> GroupInfo {
        let coming = || self.ahead(timeline).filter(|entry| !self.will_skip(entry));
        let first = coming().find(|entry| !self.is_blocked(&entry.message));
        GroupInfo {
            name: self.name.clone(),
            settings: self.settings.clone(),
            paused: self.paused,
            counts: self.counts(coming().count(), first, now),
        }
    }

    /// The counts if every due message ahead of the cursor were ready.
    pub fn loosest_counts(&self, timeline: &Timeline, now: Millis) -> GroupCounts {
        self.counts(self.ahead(timeline).count(), self.ahead(timeline).next(), now)
    }

    pub fn trace(&self, entry: &Entry, now: Millis) -> GroupTrace {
        let open = self.open.get(&entry.position);
        let state = match open.map(|open| open.stage) {
            Some(Stage::Dead { .. }) => DeliveryState::Dead,
            Some(Stage::Leased { .. }) => DeliveryState::Leased,
            Some(Stage::Repeat { at }) if at > now => DeliveryState::Retrying,
            None if self.has_finished(entry) => DeliveryState::Done,
            _ => DeliveryState::Waiting,
        };
        GroupTrace {
            name: self.name.clone(),
            state,
            attempt: open.map(|open| open.attempt).filter(|&attempt| attempt > 0),
            error: open.and_then(|open| open.error.clone()),
            outcome: None,
        }
    }

    pub fn dead_letters(&self) -> Vec<(Position, DeadLetter)> {
        let letters = self.open.iter().filter_map(|(&position, open)| {
            let Stage::Dead { reason, at: died_at } = open.stage else { return None };
            let (message, attempt, error) =
                (open.message.clone(), open.attempt, open.error.clone());
            Some((position, DeadLetter { message, reason, attempt, error, died_at }))
        });
        letters.collect()
    }

    pub fn has_taken_up(&self, entry: &Entry) -> bool {
        self.open.contains_key(&entry.position) || self.finished.contains(&entry.position)
    }

    pub fn has_finished(&self, entry: &Entry) -> bool {
        entry.state == MessageState::Due
            && (entry.position <= self.cursor || self.finished.contains(&entry.position))
            && !self.open.contains_key(&entry.position)
    }

    pub fn will_skip(&self, entry: &Entry) -> bool {
        let is_before_cursor = entry.position <= self.cursor;
        if is_before_cursor {
            return entry.state == MessageState::Scheduled;
        }
        self.open.contains_key(&entry.position)
            || self.finished.contains(&entry.position)
            || !self.settings.takes_tag(entry.message.content.tag.as_deref())
    }

    pub(super) fn is_blocked(&self, message: &Message) -> bool {
        let key = &message.content.key;
        self.settings.ordered
            && self.open.values().any(|open| open.holds_key && open.message.content.key == *key)
    }

    pub(super) fn leased(&self) -> usize {
        self.count(|stage| matches!(stage, Stage::Leased { .. }))
    }

    pub(super) fn repeats(&self) -> impl Iterator<Item = (Millis, Position)> {
        self.open.iter().filter_map(|(&position, open)| match open.stage {
            Stage::Repeat { at } => Some((at, position)),
            _ => None,
        })
    }

    pub(super) fn next_at(&self, timeline: &Timeline) -> Option<Millis> {
        let timers = self.open.values().filter_map(|open| match open.stage {
            Stage::Repeat { at } | Stage::Leased { until: at } => Some(at),
            _ => None,
        });
        let coming = timeline.in_state(MessageState::Scheduled).filter(|e| !self.will_skip(e));
        timers.chain(coming.map(|entry| entry.message.due_at)).min()
    }

    fn ahead<'a>(&self, timeline: &'a Timeline) -> impl Iterator<Item = &'a Entry> {
        timeline.in_state(MessageState::Due).filter(|entry| entry.position > self.cursor)
    }

    fn counts(&self, ahead: usize, first: Option<&Entry>, now: Millis) -> GroupCounts {
        let retrying = self.repeats().filter(|&(at, _)| at > now).count();
        let ready_again = self.repeats().count() - retrying;
        let behind_keys = self.count(|stage| stage == Stage::BehindKey);
        let ready_times = self.repeats().map(|(at, _)| at).chain(first.map(|e| e.ready_since(now)));
        GroupCounts {
            ready: (ahead + ready_again + behind_keys) as u64,
            leased: self.leased() as u64,
            retrying: retrying as u64,
            dead: self.count(|stage| matches!(stage, Stage::Dead { .. })) as u64,
            lag_ms: ready_times.min().map_or(0, |oldest| (now - oldest).max(0)),
        }
    }

    fn count(&self, wanted: impl Fn(Stage) -> bool) -> usize {
        self.open.values().filter(|open| wanted(open.stage)).count()
    }
}
