//! A group's part in a dump.

use laterq_core::*;

use super::Group;
use super::open::{Open, Stage};
use crate::model::timeline::{Entry, Position, Timeline};

impl Group {
    pub fn dump(&self, timeline: &Timeline) -> DumpedGroup {
        DumpedGroup {
            name: self.name.clone(),
            settings: self.settings.clone(),
            paused: self.paused,
            starts_at: Some(self.cursor.joined_at).filter(|&at| at > timeline.watermark),
        }
    }

    pub fn progress(&self, entry: &Entry) -> Option<Progress> {
        if let Some(open) = self.open.get(&entry.position) {
            return Some(open.progress());
        }
        if entry.state != MessageState::Due || entry.position > self.reach() {
            return None;
        }
        Some(if self.has_finished(entry) {
            Progress::Done(self.outcome(entry.position))
        } else if self.will_skip(entry) {
            Progress::Done(self.acked_or_discarded(entry.position).or(Some(Outcome::Filtered)))
        } else {
            Open::new(entry).progress()
        })
    }

    pub fn restore(&mut self, entry: &Entry, progress: Progress, now: Millis) {
        let (position, new) = (entry.position, Open::new(entry));
        match progress {
            Progress::Open { repeat_at, next_attempt, error, can_expire } => {
                let attempt = next_attempt.saturating_sub(1);
                let mut open = new;
                (open.attempt, open.next_attempt) = (attempt, next_attempt);
                (open.error, open.can_expire) = (error, can_expire);
                self.open.insert(position, open);
                let stage = repeat_at.map_or(Stage::Sorted, |at| Stage::Repeat { at });
                self.ask_for_key(position, stage, now);
            }
            Progress::Dead { reason, died_at, attempt, error } => {
                let mut open = new;
                (open.attempt, open.error) = (attempt, error);
                open.enter(Stage::Dead { reason, at: died_at }, now);
                self.open.insert(position, open);
                return;
            }
            Progress::Done(outcome) => _ = self.passed.insert(position, outcome),
        }
        self.cursor = self.cursor.max(position);
    }

    /// The cursor, or the last dead letter ahead of it that was redriven or discarded.
    fn reach(&self) -> Position {
        let alive = self.open.iter().rfind(|(_, open)| !matches!(open.stage, Stage::Dead { .. }));
        let ahead = alive.map(|(position, _)| position).into_iter().chain(self.finished.last());
        ahead.fold(self.cursor, |reach, &position| reach.max(position))
    }
}

impl Open {
    fn progress(&self) -> Progress {
        let (error, can_expire) = (self.error.clone(), self.can_expire);
        let (repeat_at, next_attempt) = match self.stage {
            Stage::Dead { reason, at: died_at } => {
                return Progress::Dead { reason, died_at, attempt: self.attempt, error };
            }
            Stage::BehindKey | Stage::Sorted => (None, self.next_attempt),
            Stage::Repeat { at } => (Some(at), self.next_attempt),
            Stage::Leased { until } => (Some(until), self.attempt),
        };
        Progress::Open { repeat_at, next_attempt, error, can_expire }
    }
}
