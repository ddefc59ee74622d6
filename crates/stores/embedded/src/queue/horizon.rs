//! A topic's horizon: a time a little ahead of the clock, saved before it is reached.
//!
//! No message past the durable horizon is handed out or shown as due. So after a crash, even with the
//! clock put back, it is known which messages may have been. They are too late to change, and still
//! go out only at their time. The horizon moves with the topic's writes. It costs a write of its own
//! only when a message comes near it.

use std::collections::VecDeque;

use laterq_core::Millis;

use super::rows::{Position, Table};
use super::{Queues, TopicOp};
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::log::CommitNumber;

/// How far ahead of the clock the horizon is set.
pub(crate) const HORIZON_MS: i64 = 250;
/// It is set again when this much is left, which is the time that its sync has.
const RENEWAL_MS: i64 = HORIZON_MS / 2;
/// Cancelled messages to pass when looking for the next due time; stopping only errs early.
pub(super) const PEEK_ROWS: usize = 256;

pub(super) struct Horizon {
    /// The values from the last that is known to be durable on, each with its commit.
    written: VecDeque<(CommitNumber, Millis)>,
    /// No message lies between the horizon and this time.
    clear_until: Millis,
    /// The horizons at which crashes have left it, each with the first sequence number since.
    crashes: Vec<Position>,
}

impl Horizon {
    pub fn new(at: Millis) -> Self {
        Self { written: [(0, at)].into(), clear_until: 0, crashes: Vec::new() }
    }

    /// Reads what follows the watermark and the floor. In format 1, nothing does.
    pub fn decode(reader: &mut Reader, watermark: Millis, next_seq: u64) -> Result<Self> {
        let mut horizon = Self::new(watermark);
        if !reader.0.is_empty() {
            horizon.crashes.push(Position { ms: reader.int()?, seq: next_seq });
        }
        while !reader.0.is_empty() {
            horizon.crashes.push(Position::decode(reader)?);
        }
        horizon.crashes.retain(|crash| crash.ms > watermark);
        Ok(horizon)
    }

    pub fn encode(&self, watermark: Millis, out: &mut Vec<u8>) {
        out.put_int(self.at());
        self.crashes
            .iter()
            .filter(|crash| crash.ms > watermark)
            .for_each(|crash| crash.encode(out));
    }

    pub fn at(&self) -> Millis {
        self.written.back().map_or(0, |(_, at)| *at)
    }

    pub fn set(&mut self, at: Millis, commit: CommitNumber, durable: CommitNumber) {
        if at < self.at() {
            self.clear_until = 0;
        }
        while self.written.get(1).is_some_and(|(next, _)| *next <= durable) {
            self.written.pop_front();
        }
        self.written.push_back((commit, at));
    }

    /// While it is being moved: the first position past what is durable, and the move's commit.
    pub fn unconfirmed(&self, durable: CommitNumber) -> Option<(CommitNumber, Position)> {
        let (commit, _) = self.written.back().filter(|(commit, _)| *commit > durable)?;
        let first = self.written.iter().rposition(|(commit, _)| *commit <= durable).unwrap_or(0);
        let sure = self.written.range(first..).map(|(_, at)| *at).min()?;
        Some((*commit, Position::first_at(sure.saturating_add(1))))
    }

    pub fn note_message(&mut self, position: Position) {
        self.clear_until = self.clear_until.min(position.ms);
    }

    /// Whether a message may have been handed out, or shown as due, just before a crash.
    pub fn crash_covers(&self, position: Position) -> bool {
        self.crashes.iter().any(|crash| position.ms <= crash.ms && position.seq < crash.seq)
    }

    /// Past every message that a crash covers.
    pub fn crashes_end(&self) -> Position {
        let ends = self.crashes.iter().map(|crash| Position::first_at(crash.ms.saturating_add(1)));
        ends.max().unwrap_or(Position::START)
    }
}

/// When a receive should look for a message: early enough to move the horizon past it.
pub(super) fn time_to_look(due_at: Millis, now: Millis) -> Millis {
    Some(due_at.saturating_sub(RENEWAL_MS)).filter(|early| *early > now).unwrap_or(due_at)
}

impl Queues {
    /// How long until the messages that a crash covers are due, unless the clock has been put back.
    pub fn wait_for_horizons_ms(&self, now: Millis) -> Result<u64> {
        let mut wait_ms = 0;
        for timeline in self.topics.values().map(|topic| &topic.timeline) {
            let end = timeline.horizon.crashes_end();
            let ahead = Table::Timeline.between(timeline.id, Position::first_at(now + 1)..end);
            if (wait_ms + 1..=HORIZON_MS + 1).contains(&(end.ms - now))
                && self.tables.messages().first(ahead, PEEK_ROWS)?.is_some()
            {
                wait_ms = end.ms - now;
            }
        }
        Ok(wait_ms as u64)
    }
}

impl TopicOp<'_> {
    /// Moves the horizon if a message past it is due, or soon will be.
    pub(super) fn approach_horizon(&mut self) -> Result<()> {
        let (reach, timeline) = (self.reach(RENEWAL_MS), &mut self.topic.timeline);
        let horizon = &mut timeline.horizon;
        if horizon.at() >= reach || horizon.clear_until > reach {
            return Ok(());
        }
        let beyond = Table::Timeline
            .between(timeline.id, Position::first_at(horizon.at() + 1)..Position::END);
        let next = self.tables.messages().first(beyond, PEEK_ROWS)?;
        horizon.clear_until = next.map_or(Millis::MAX, |row| Position::of(row).ms);
        if horizon.clear_until <= reach {
            self.renew_horizon();
        }
        Ok(())
    }

    /// Saves the watermark, with a horizon that lasts a while.
    pub(super) fn renew_horizon(&mut self) {
        let (least, most) = (self.reach(RENEWAL_MS), self.reach(HORIZON_MS));
        let timeline = &mut self.topic.timeline;
        if !(least..=most).contains(&timeline.horizon.at()) {
            timeline.horizon.set(most, self.tables.open_commit(), self.tables.durable());
        }
        timeline.save(self.tables);
    }

    fn reach(&self, ahead_ms: i64) -> Millis {
        self.topic.timeline.watermark.max(self.now.millis() + ahead_ms)
    }
}

#[cfg(test)]
impl Queues {
    /// A bug for the simulation to plant.
    pub fn forget_horizons(&mut self) {
        self.topics.values_mut().for_each(|topic| topic.timeline.horizon.crashes.clear());
    }
}
