//! A schedule's progress, and the rules that move it. Time arrives as an argument.

use std::iter::successors;

use laterq_core::{Content, Millis, NewMessage, Result};
use serde::{Deserialize, Serialize};

use crate::schedules::definition::{Definition, Missed, Rule, Schedule};
use crate::schedules::sent::Sent;
use crate::schedules::ticks::Ticks;

const UPCOMING: usize = 5;

/// A tick is missed once it is later than a tenth of the time to the next, within these bounds.
const MIN_GRACE_MS: i64 = 2_000;
const MAX_GRACE_MS: i64 = 30_000;

/// Stored as JSON, so its names are part of the format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The phase of an `every` rule.
    origin: Millis,
    /// The first tick that is still to be dealt with, whatever `end_at` and `count` say.
    pending: Option<Millis>,
    /// What the clock read when `pending` was worked out.
    pub seen_at: Millis,
    pub fired: u64,
    sent: Sent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<LastTick>,
}

/// The latest message. Stored as JSON too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastTick {
    pub due_at: Millis,
    pub created_at: Millis,
    /// Once it has been searched for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

impl Progress {
    pub fn times(&self) -> impl Iterator<Item = Millis> {
        let last = self.last.iter().flat_map(|it| [it.due_at, it.created_at]);
        [self.origin, self.seen_at]
            .into_iter()
            .chain(self.pending)
            .chain(self.sent.times())
            .chain(last)
    }
}

pub(crate) struct State {
    pub definition: Definition,
    pub progress: Progress,
    ticks: Ticks,
}

impl State {
    pub fn new(definition: Definition, now: Millis) -> Result<Self> {
        Self::begin(definition, Sent::default(), now)
    }

    pub fn resume(definition: Definition, progress: Progress) -> Result<Self> {
        Ok(Self { ticks: Ticks::new(&definition.rule, progress.origin)?, definition, progress })
    }

    /// A new rule or `start_at` starts afresh; any other change keeps the phase and the count.
    pub fn redefine(mut self, definition: Definition, now: Millis) -> Result<Self> {
        if definition.rule != self.definition.rule
            || definition.start_at != self.definition.start_at
        {
            let mut begun = Self::begin(definition, self.progress.sent, now)?;
            begun.progress.last = self.progress.last;
            return Ok(begun);
        }
        if self.next_at().is_none() {
            // Ticks that passed while the schedule had ended were not missed.
            self.progress.pending = self.unsent_after(now);
        }
        Ok(Self { definition, ..self })
    }

    pub fn next_at(&self) -> Option<Millis> {
        self.progress.pending.filter(|&tick| self.remaining() > 0 && tick <= self.end_at())
    }

    pub fn is_due(&self, now: Millis) -> bool {
        self.next_at().is_some_and(|tick| tick <= now)
    }

    pub fn remaining(&self) -> u64 {
        self.definition.count.map_or(u64::MAX, |count| count.saturating_sub(self.progress.fired))
    }

    pub fn upcoming(&self) -> Vec<Millis> {
        successors(self.next_at(), |&tick| self.unsent_after(tick))
            .take(self.remaining().min(UPCOMING as u64) as usize)
            .take_while(|&tick| tick <= self.end_at())
            .collect()
    }

    pub fn describe(mut self, topic: String, name: String, now: Millis) -> Schedule {
        self.follow_clock(now);
        let (fired, upcoming) = (self.progress.fired, self.upcoming());
        Schedule { topic, name, definition: self.definition, fired, upcoming }
    }

    /// [Advances](Self::advance), and returns the messages of the ticks.
    pub fn fire(&mut self, now: Millis, limit: usize, publisher: &str) -> Vec<NewMessage> {
        let ticks = self.advance(now, limit);
        if let Some(&due_at) = ticks.last() {
            self.progress.last = Some(LastTick { due_at, created_at: now, id: None });
        }
        let message = |due_at| NewMessage {
            content: Content {
                publisher: Some(publisher.to_owned()),
                ..self.definition.message.clone()
            },
            created_at: now,
            due_at,
            ..NewMessage::default()
        };
        ticks.into_iter().map(message).collect()
    }

    /// Passes the ticks up to `now` without a message.
    pub fn skip(&mut self, now: Millis) {
        self.follow_clock(now);
        self.progress.pending = self.unsent_after(now);
    }

    /// Moves up to `now`, and returns the ticks to publish: at most `limit`, the rest stay pending.
    pub fn advance(&mut self, now: Millis, limit: usize) -> Vec<Millis> {
        self.follow_clock(now);
        self.skip_missed(now);
        let mut due = Vec::new();
        while let Some(tick) = self.next_at().filter(|&tick| tick <= now && due.len() < limit) {
            let following = self.progress.sent.latest().and_then(|last| self.ticks.after(last));
            self.progress.sent.record(tick, following == Some(tick));
            self.progress.fired = self.progress.fired.saturating_add(1);
            self.progress.pending = self.unsent_after(tick);
            due.push(tick);
        }
        due
    }

    /// Takes up earlier ticks again if the clock has been put back.
    pub fn follow_clock(&mut self, now: Millis) {
        if now < self.progress.seen_at {
            self.progress.sent.forget_far_ahead(now);
            let backlog = self.progress.pending.filter(|&tick| tick <= now);
            self.progress.pending = backlog.or_else(|| self.unsent_after(now));
        }
        self.progress.seen_at = now;
    }

    /// Moves a pending tick that was worked out under other rules for its zone, so that its time
    /// on the wall clock is neither lost nor repeated.
    pub fn follow_zone_rules(&mut self) {
        let (Rule::Cron { .. }, Some(pending)) = (&self.definition.rule, self.progress.pending)
        else {
            return;
        };
        let first_open = |tick: Millis| self.unsent_after(self.progress.seen_at.min(tick - 1));
        if first_open(pending) == Some(pending) {
            return;
        }
        // Rules move a tick by an hour or so, so the nearest one is the same tick.
        let later = self.ticks.after(pending);
        let is_nearest = |tick: &Millis| later.is_none_or(|it| pending - tick <= it - pending);
        self.progress.pending = match self.ticks.at_or_before(pending).filter(is_nearest) {
            Some(earlier) => first_open(earlier),
            None => self.unsent_after(pending),
        };
    }

    fn begin(definition: Definition, mut sent: Sent, now: Millis) -> Result<Self> {
        if definition.start_at.is_none() && matches!(definition.rule, Rule::Every { .. }) {
            // The first message comes after one interval, even if the clock steps back over `now`.
            sent.record(now, false);
        }
        // A `start_at` that the client meant as "now" has just passed when it arrives.
        let just_started = definition.start_at.filter(|&start_at| start_at >= now - MIN_GRACE_MS);
        let origin = definition.start_at.unwrap_or(now);
        let progress = Progress { origin, seen_at: now, sent, ..Progress::default() };
        let mut state = Self::resume(definition, progress)?;
        state.progress.pending = state.unsent_after(just_started.map_or(now, |at| at - 1));
        Ok(state)
    }

    fn skip_missed(&mut self, now: Millis) {
        let Some(oldest) = self.next_at() else { return };
        let late_ms = now - oldest;
        if self.definition.missed == Missed::All
            || late_ms <= MIN_GRACE_MS
            || late_ms <= self.leeway_ms(oldest)
        {
            return;
        }
        let latest = self.ticks.at_or_before(now.min(self.end_at())).unwrap_or(oldest).max(oldest);
        let wanted =
            self.definition.missed == Missed::Once || now - latest <= self.leeway_ms(latest);
        self.progress.pending = self.unsent_after(if wanted { latest - 1 } else { now });
    }

    fn leeway_ms(&self, tick: Millis) -> i64 {
        self.ticks.after(tick).map_or(MAX_GRACE_MS, |next| MAX_GRACE_MS.min((next - tick) / 10))
    }

    fn unsent_after(&self, time: Millis) -> Option<Millis> {
        let before_start = self.definition.start_at.map_or(time, |start_at| start_at - 1);
        let mut tick = self.ticks.after(time.max(before_start))?;
        while let Some(run_end) = self.progress.sent.run_end(tick) {
            tick = self.ticks.after(run_end).filter(|&next| next > run_end)?;
        }
        Some(tick)
    }

    fn end_at(&self) -> Millis {
        self.definition.end_at.unwrap_or(Millis::MAX)
    }
}

#[cfg(test)]
mod tests;
