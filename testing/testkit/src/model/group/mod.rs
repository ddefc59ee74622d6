//! A group: a cursor into the timeline, and the messages it has taken up and not finished.

mod open;
mod view;

use std::collections::{BTreeMap, BTreeSet};

use laterq_core::*;

use self::open::{Open, Stage};
use super::serials::Serials;
use super::timeline::{Position, Timeline};

pub struct Group {
    pub settings: GroupSettings,
    name: String,
    paused: bool,
    /// The group has taken up, or skipped, every message up to here.
    cursor: Position,
    open: BTreeMap<Position, Open>,
    /// Since the last seek. A dead letter can be finished before a replay comes to it.
    finished: BTreeSet<Position>,
    /// The latest time since the clock was last put back.
    latest: Millis,
    limiter: RateLimiter,
    serials: Serials,
}

impl Group {
    pub fn new(
        name: &str,
        settings: GroupSettings,
        cursor: Position,
        serials: Serials,
        now: Now,
    ) -> Self {
        let (name, limiter) = (name.to_owned(), RateLimiter::new(now));
        let (open, finished, latest) = Default::default();
        Self { settings, name, paused: false, cursor, open, finished, latest, limiter, serials }
    }

    pub fn catch_up(&mut self, now: Millis) {
        if now + CLOCK_SLACK_MS < self.latest {
            self.open.values_mut().for_each(|open| open.restart_wait(now));
            self.latest = now;
        }
        self.latest = self.latest.max(now);
        let ended = self.open.iter().filter_map(|(&position, open)| match open.stage {
            Stage::Leased { until } if until <= now => Some((position, until)),
            _ => None,
        });
        for (position, until) in ended.collect::<Vec<_>>() {
            self.at(position).error = Some(LEASE_ENDED.to_owned());
            self.fail(position, None, Now::from_millis(until), now);
        }
    }

    pub fn restart(&mut self, timeline: &Timeline, now: Millis) {
        self.latest = timeline.watermark;
        for open in self.open.values_mut() {
            if let Stage::Leased { .. } = open.stage {
                open.enter(Stage::Repeat { at: now }, now);
                open.next_attempt = open.attempt;
            }
        }
    }

    pub fn receive(&mut self, timeline: &Timeline, request: Receive, now: Now) -> Received {
        if self.paused {
            return Received::default();
        }
        let mut max = request.max.min(MAX_LEASES_PER_GROUP - self.leased());
        if let Some(rate) = self.settings.rate {
            max = max.min(self.limiter.allowance(rate, now));
            if max == 0 {
                return Received {
                    next_at: Some(self.limiter.next_at(rate)),
                    ..Received::default()
                };
            }
        }
        let lease_until = now.after(request.lease_ms.unwrap_or(self.settings.lease_ms));
        let (mut deliveries, mut bytes, now) = (Vec::new(), 0, now.millis());
        let mut needs_room = None;
        while deliveries.len() < max {
            let Some(position) =
                self.oldest_repeat(now).or_else(|| self.take_up_next(timeline, now))
            else {
                break;
            };
            let open = self.at(position);
            if open.can_expire && open.message.is_expired(now) {
                self.make_dead(position, DeadReason::Expired, now, now);
            } else if bytes + open.message.content.size() > request.room {
                needs_room = Some(open.message.content.size()).filter(|_| deliveries.is_empty());
                break;
            } else {
                bytes += open.message.content.size();
                deliveries.push(self.lease(position, lease_until, now));
            }
        }
        if self.settings.rate.is_some() {
            self.limiter.spend(deliveries.len());
        }
        let next_at = self.next_at(timeline).filter(|_| deliveries.is_empty());
        Received { deliveries, next_at, needs_room }
    }

    /// Returns whether the receipt was good.
    pub fn settle(&mut self, receipt: &str, settlement: &Settlement, now: Now) -> bool {
        let Some(position) = self.find(|open| open.receipt.as_deref() == Some(receipt)) else {
            return false;
        };
        let group_lease_ms = self.settings.lease_ms;
        let open = self.at(position);
        match settlement {
            Settlement::Ack => self.finish(position, now.millis()),
            Settlement::Nack { error, delay_ms, dead } => {
                open.receipt = None;
                open.error = error.clone().or(open.error.take());
                if *dead {
                    self.make_dead(position, DeadReason::Rejected, now.millis(), now.millis());
                } else {
                    self.fail(position, *delay_ms, now, now.millis());
                }
            }
            Settlement::Snooze { delay_ms } => {
                open.receipt = None;
                open.next_attempt = open.attempt;
                open.enter(Stage::Repeat { at: now.after(*delay_ms) }, now.millis());
            }
            Settlement::Extend { lease_ms } => {
                let until = now.after(lease_ms.unwrap_or(group_lease_ms));
                open.enter(Stage::Leased { until }, now.millis());
            }
        }
        true
    }

    pub fn resolve(&mut self, selection: &DeadSelection, action: DeadAction, now: Millis) -> u64 {
        let letters = self.dead_letters();
        let mut chosen: Vec<_> = letters.iter().collect();
        chosen.retain(|(_, letter)| match selection {
            DeadSelection::Ids(ids) => ids.contains(&letter.message.id),
            DeadSelection::All(filter) => filter.selects(letter, action),
        });
        for &(position, letter) in &chosen {
            if let DeadAction::Redrive { spread_ms } = action {
                let open = self.at(*position);
                (open.attempt, open.next_attempt) = (0, 1);
                open.can_expire &= letter.reason != DeadReason::Expired;
                self.ask_for_key(*position, now + fastrand::i64(0..=spread_ms), now);
            } else {
                self.finish(*position, now);
            }
        }
        chosen.len() as u64
    }

    pub fn steer(&mut self, timeline: &Timeline, steer: Steer) {
        match steer {
            Steer::Pause => self.paused = true,
            Steer::Resume => self.paused = false,
            Steer::Seek(to) => {
                self.cursor = timeline.cursor_at(to);
                self.finished.clear();
                self.open.retain(|_, open| matches!(open.stage, Stage::Dead { .. }));
            }
        }
    }

    /// Drops a message that was removed by force.
    pub fn forget(&mut self, id: &str, now: Millis) {
        if let Some(position) = self.find(|open| open.message.id == id) {
            self.finish(position, now);
        }
    }

    fn oldest_repeat(&self, now: Millis) -> Option<Position> {
        self.repeats().filter(|&(at, _)| at <= now).min().map(|(_, position)| position)
    }

    /// Advances the cursor to the next message that can go out.
    fn take_up_next(&mut self, timeline: &Timeline, now: Millis) -> Option<Position> {
        let start = timeline.entries.partition_point(|entry| entry.position <= self.cursor);
        for entry in
            timeline.entries[start..].iter().filter(|entry| entry.state == MessageState::Due)
        {
            let is_skipped = self.will_skip(entry);
            self.cursor = entry.position;
            if !is_skipped {
                self.open.insert(entry.position, Open::new(entry));
                if self.ask_for_key(entry.position, now, now) {
                    return Some(entry.position);
                }
            }
        }
        None
    }

    /// Makes a message ready from `at` on, or queues it behind its key. Returns whether it is
    /// ready.
    fn ask_for_key(&mut self, position: Position, at: Millis, now: Millis) -> bool {
        let ready = !self.is_blocked(&self.open[&position].message);
        let ordered = self.settings.ordered;
        let open = self.at(position);
        open.holds_key = ready && ordered && open.message.content.key.is_some();
        open.enter(if ready { Stage::Repeat { at } } else { Stage::BehindKey }, now);
        ready
    }

    fn lease(&mut self, position: Position, lease_until: Millis, now: Millis) -> Delivery {
        let receipt = format!("r{}", self.serials.next());
        let open = self.at(position);
        open.enter(Stage::Leased { until: lease_until }, now);
        open.attempt = open.next_attempt;
        open.receipt = Some(receipt.clone());
        Delivery { message: open.message.clone(), attempt: open.attempt, receipt, lease_until }
    }

    fn fail(&mut self, position: Position, asked_ms: Option<i64>, failed_at: Now, now: Millis) {
        match self.settings.retry_delay_ms(self.open[&position].attempt, asked_ms, fastrand::f64())
        {
            Some(delay_ms) => {
                let open = self.at(position);
                open.next_attempt = open.attempt + 1;
                open.enter(Stage::Repeat { at: failed_at.after(delay_ms) }, now);
            }
            None => self.make_dead(position, DeadReason::Attempts, failed_at.millis(), now),
        }
    }

    fn make_dead(&mut self, position: Position, reason: DeadReason, at: Millis, now: Millis) {
        self.release_key(position, now);
        let open = self.at(position);
        open.enter(Stage::Dead { reason, at }, now);
        open.receipt = None;
    }

    fn finish(&mut self, position: Position, now: Millis) {
        self.release_key(position, now);
        self.open.remove(&position);
        self.finished.insert(position);
    }

    fn release_key(&mut self, position: Position, now: Millis) {
        if !std::mem::take(&mut self.at(position).holds_key) {
            return;
        }
        let key = &self.open[&position].message.content.key;
        let waits =
            |open: &Open| open.stage == Stage::BehindKey && open.message.content.key == *key;
        if let Some(next) = self.find(waits) {
            let open = self.at(next);
            open.holds_key = true;
            open.enter(Stage::Repeat { at: next.joined_at.min(now) }, now);
        }
    }

    fn find(&self, wanted: impl Fn(&Open) -> bool) -> Option<Position> {
        self.open.iter().find(|(_, open)| wanted(open)).map(|(&position, _)| position)
    }

    fn at(&mut self, position: Position) -> &mut Open {
        self.open.get_mut(&position).expect("the position of an open message")
    }
}
