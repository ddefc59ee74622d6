//! A group: a cursor into the line, and the messages it has taken up and not finished.

mod open;
mod view;

use std::collections::{BTreeMap, BTreeSet};

use laterq_core::*;

use self::open::{Open, Stage};
use super::Serials;
use super::line::{Entry, Line, Place};

pub struct Group {
    pub settings: GroupSettings,
    name: String,
    paused: bool,
    /// Every place up to this one has been passed.
    cursor: Place,
    open: BTreeMap<Place, Open>,
    /// Since the last seek. A dead letter can be finished before a replay comes to it.
    finished: BTreeSet<Place>,
    /// The latest time since the clock was last put back.
    latest: Millis,
    limiter: RateLimiter,
    serials: Serials,
}

impl Group {
    pub fn new(
        name: &str,
        settings: GroupSettings,
        cursor: Place,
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
        let ended = self.open.iter().filter_map(|(&place, open)| match open.stage {
            Stage::Leased { until } if until <= now => Some((place, until)),
            _ => None,
        });
        for (place, until) in ended.collect::<Vec<_>>() {
            self.at(place).error = Some(LEASE_ENDED.to_owned());
            self.fail(place, None, Now::from_millis(until), now);
        }
    }

    pub fn restart(&mut self, line: &Line, now: Millis) {
        self.latest = line.watermark;
        for open in self.open.values_mut() {
            if let Stage::Leased { .. } = open.stage {
                open.enter(Stage::Repeat { at: now }, now);
                open.next_attempt = open.attempt;
            }
        }
    }

    pub fn receive(&mut self, line: &Line, request: Receive, now: Now) -> Received {
        if self.paused {
            return Received::default();
        }
        let mut max = request.max.min(MAX_LEASES_PER_GROUP - self.leased());
        if let Some(rate) = self.settings.rate {
            max = max.min(self.limiter.allowance(rate, now));
            if max == 0 {
                return Received { deliveries: vec![], next_at: Some(self.limiter.next_at(rate)) };
            }
        }
        let lease_until = now.after(request.lease_ms.unwrap_or(self.settings.lease_ms));
        let (mut deliveries, mut bytes, now) = (Vec::new(), 0, now.millis());
        while deliveries.len() < max && bytes < REPLY_BYTES {
            let Some(place) = self.oldest_repeat(now).or_else(|| self.take_up_next(line, now))
            else {
                break;
            };
            let open = self.at(place);
            if open.can_expire && open.message.is_expired(now) {
                self.bury(place, DeadReason::Expired, now, now);
            } else {
                bytes += open.message.content.size();
                deliveries.push(self.lease(place, lease_until, now));
            }
        }
        if self.settings.rate.is_some() {
            self.limiter.spend(deliveries.len());
        }
        let next_at = self.next_at(line).filter(|_| deliveries.is_empty());
        Received { deliveries, next_at }
    }

    /// Returns whether the receipt was good.
    pub fn settle(&mut self, receipt: &str, settlement: &Settlement, now: Now) -> bool {
        let Some(place) = self.find(|open| open.receipt.as_deref() == Some(receipt)) else {
            return false;
        };
        let group_lease_ms = self.settings.lease_ms;
        let open = self.at(place);
        match settlement {
            Settlement::Ack => self.finish(place, now.millis()),
            Settlement::Nack { error, delay_ms, dead } => {
                open.receipt = None;
                open.error = error.clone().or(open.error.take());
                if *dead {
                    self.bury(place, DeadReason::Rejected, now.millis(), now.millis());
                } else {
                    self.fail(place, *delay_ms, now, now.millis());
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
        for &(place, letter) in &chosen {
            if let DeadAction::Redrive { spread_ms } = action {
                let open = self.at(*place);
                (open.attempt, open.next_attempt) = (0, 1);
                open.can_expire &= letter.reason != DeadReason::Expired;
                self.ask_for_key(*place, now + fastrand::i64(0..=spread_ms), now);
            } else {
                self.finish(*place, now);
            }
        }
        chosen.len() as u64
    }

    pub fn steer(&mut self, line: &Line, steer: Steer) {
        match steer {
            Steer::Pause => self.paused = true,
            Steer::Resume => self.paused = false,
            Steer::Seek(to) => {
                self.cursor = line.cursor_at(to);
                self.finished.clear();
                self.open.retain(|_, open| matches!(open.stage, Stage::Dead { .. }));
            }
        }
    }

    /// Drops a message that was removed by force.
    pub fn forget(&mut self, id: &str, now: Millis) {
        if let Some(place) = self.find(|open| open.message.id == id) {
            self.finish(place, now);
        }
    }

    fn oldest_repeat(&self, now: Millis) -> Option<Place> {
        self.repeats().filter(|&(at, _)| at <= now).min().map(|(_, place)| place)
    }

    /// Moves the cursor to the next message that can go out.
    fn take_up_next(&mut self, line: &Line, now: Millis) -> Option<Place> {
        let passed = line.entries.partition_point(|entry| entry.place <= self.cursor);
        for entry in line.entries[passed..].iter().filter(|entry| entry.state == MessageState::Due)
        {
            let passed_over = self.will_pass_over(entry);
            self.cursor = entry.place;
            if !passed_over {
                self.open.insert(entry.place, Open::new(entry));
                if self.ask_for_key(entry.place, now, now) {
                    return Some(entry.place);
                }
            }
        }
        None
    }

    /// Makes a message ready from `at` on, or queues it behind its key. Returns whether it is ready.
    fn ask_for_key(&mut self, place: Place, at: Millis, now: Millis) -> bool {
        let ready = !self.is_blocked(&self.open[&place].message);
        let ordered = self.settings.ordered;
        let open = self.at(place);
        open.holds_key = ready && ordered && open.message.content.key.is_some();
        open.enter(if ready { Stage::Repeat { at } } else { Stage::BehindKey }, now);
        ready
    }

    fn lease(&mut self, place: Place, lease_until: Millis, now: Millis) -> Delivery {
        let receipt = format!("r{}", self.serials.next());
        let open = self.at(place);
        open.enter(Stage::Leased { until: lease_until }, now);
        open.attempt = open.next_attempt;
        open.receipt = Some(receipt.clone());
        Delivery { message: open.message.clone(), attempt: open.attempt, receipt, lease_until }
    }

    fn fail(&mut self, place: Place, asked_ms: Option<i64>, failed_at: Now, now: Millis) {
        match self.settings.retry_delay_ms(self.open[&place].attempt, asked_ms, fastrand::f64()) {
            Some(delay_ms) => {
                let open = self.at(place);
                open.next_attempt = open.attempt + 1;
                open.enter(Stage::Repeat { at: failed_at.after(delay_ms) }, now);
            }
            None => self.bury(place, DeadReason::Attempts, failed_at.millis(), now),
        }
    }

    fn bury(&mut self, place: Place, reason: DeadReason, at: Millis, now: Millis) {
        self.release_key(place, now);
        let open = self.at(place);
        open.enter(Stage::Dead { reason, at }, now);
        open.receipt = None;
    }

    fn finish(&mut self, place: Place, now: Millis) {
        self.release_key(place, now);
        self.open.remove(&place);
        self.finished.insert(place);
    }

    fn release_key(&mut self, place: Place, now: Millis) {
        if !std::mem::take(&mut self.at(place).holds_key) {
            return;
        }
        let key = &self.open[&place].message.content.key;
        let waits =
            |open: &Open| open.stage == Stage::BehindKey && open.message.content.key == *key;
        if let Some(next) = self.find(waits) {
            let open = self.at(next);
            open.holds_key = true;
            open.enter(Stage::Repeat { at: next.joined_at.min(now) }, now);
        }
    }

    fn find(&self, wanted: impl Fn(&Open) -> bool) -> Option<Place> {
        self.open.iter().find(|(_, open)| wanted(open)).map(|(&place, _)| place)
    }

    fn at(&mut self, place: Place) -> &mut Open {
        self.open.get_mut(&place).expect("the place of an open message")
    }
}
