//! What can be read off a group without changing it.

use laterq_core::*;

use super::{Entry, Group, Line, Place, Stage};

impl Group {
    pub fn info(&self, line: &Line, now: Millis) -> GroupInfo {
        let coming = || self.ahead(line).filter(|entry| !self.will_pass_over(entry));
        let first = coming().find(|entry| !self.is_blocked(&entry.message));
        GroupInfo {
            name: self.name.clone(),
            settings: self.settings.clone(),
            paused: self.paused,
            counts: self.counts(coming().count(), first, now),
        }
    }

    /// The counts if every due message ahead of the cursor were ready.
    pub fn loosest_counts(&self, line: &Line, now: Millis) -> GroupCounts {
        self.counts(self.ahead(line).count(), self.ahead(line).next(), now)
    }

    pub fn trace(&self, entry: &Entry, now: Millis) -> GroupTrace {
        let open = self.open.get(&entry.place);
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
        }
    }

    pub fn dead_letters(&self) -> Vec<(Place, DeadLetter)> {
        let letters = self.open.iter().filter_map(|(&place, open)| {
            let Stage::Dead { reason, at: died_at } = open.stage else { return None };
            let (message, attempt, error) =
                (open.message.clone(), open.attempt, open.error.clone());
            Some((place, DeadLetter { message, reason, attempt, error, died_at }))
        });
        letters.collect()
    }

    pub fn has_taken_up(&self, entry: &Entry) -> bool {
        self.open.contains_key(&entry.place) || self.finished.contains(&entry.place)
    }

    pub fn has_finished(&self, entry: &Entry) -> bool {
        entry.state == MessageState::Due
            && (entry.place <= self.cursor || self.finished.contains(&entry.place))
            && !self.open.contains_key(&entry.place)
    }

    pub fn will_pass_over(&self, entry: &Entry) -> bool {
        let skipped = entry.place <= self.cursor;
        if skipped {
            return entry.state == MessageState::Scheduled;
        }
        self.open.contains_key(&entry.place)
            || self.finished.contains(&entry.place)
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

    pub(super) fn repeats(&self) -> impl Iterator<Item = (Millis, Place)> {
        self.open.iter().filter_map(|(&place, open)| match open.stage {
            Stage::Repeat { at } => Some((at, place)),
            _ => None,
        })
    }

    pub(super) fn next_at(&self, line: &Line) -> Option<Millis> {
        let timers = self.open.values().filter_map(|open| match open.stage {
            Stage::Repeat { at } | Stage::Leased { until: at } => Some(at),
            _ => None,
        });
        let coming = line.in_state(MessageState::Scheduled).filter(|e| !self.will_pass_over(e));
        timers.chain(coming.map(|entry| entry.message.due_at)).min()
    }

    fn ahead<'a>(&self, line: &'a Line) -> impl Iterator<Item = &'a Entry> {
        line.in_state(MessageState::Due).filter(|entry| entry.place > self.cursor)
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
