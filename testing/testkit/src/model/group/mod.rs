//! A group: a cursor into the timeline, and the messages it has taken up and not finished.

mod guide;
mod history;
mod open;
mod receive;
mod transfer;
mod view;

use std::collections::{BTreeMap, BTreeSet};

use laterq_core::*;

pub use self::guide::{Choices, Guide};
use self::open::{Open, Stage};
use super::serials::Serials;
use super::timeline::{Position, Timeline};

type Tenant = Option<String>;

pub struct Group {
    pub settings: GroupSettings,
    pub paused: bool,
    pub has_sorted: bool,
    pub guide: Guide,
    name: String,
    topic_has_lanes: bool,
    /// The group has taken up, or skipped, every message up to here.
    cursor: Position,
    open: BTreeMap<Position, Open>,
    /// Since the last seek. A dead letter can be finished before a replay comes to it.
    finished: BTreeSet<Position>,
    /// The outcomes that no event tells, unless they are `Skipped`.
    passed: BTreeMap<Position, Option<Outcome>>,
    events: BTreeMap<Position, Vec<Event>>,
    /// By priority.
    last_served: BTreeMap<u8, Tenant>,
    /// The latest time since the clock was last put back.
    latest: Millis,
    limiter: RateLimiter,
    tenant_limiters: BTreeMap<Tenant, RateLimiter>,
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
        Self {
            settings,
            paused: false,
            has_sorted: false,
            guide: Guide::default(),
            name: name.to_owned(),
            topic_has_lanes: false,
            cursor,
            open: BTreeMap::new(),
            finished: BTreeSet::new(),
            passed: BTreeMap::new(),
            events: BTreeMap::new(),
            last_served: BTreeMap::new(),
            latest: 0,
            limiter: RateLimiter::new(now),
            tenant_limiters: BTreeMap::new(),
            serials,
        }
    }

    pub fn catch_up(&mut self, timeline: &Timeline, now: Millis) {
        self.topic_has_lanes = timeline.has_lanes;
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
            self.record_end(position, Event::new(EventKind::LeaseEnded, until, None));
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

    /// Returns whether the receipt was good.
    pub fn settle(&mut self, receipt: &str, how: &Settlement, by: Option<&str>, now: Now) -> bool {
        let Some(position) = self.find(|open| open.receipt.as_deref() == Some(receipt)) else {
            return false;
        };
        let at = now.millis();
        match how {
            Settlement::Ack => {
                self.record_end(position, Event::new(EventKind::Acked, at, by));
                self.finish(position, at);
            }
            Settlement::Nack { error, delay_ms, dead } => {
                let kept = error.as_deref().map(|error| event_error(error).to_owned());
                let event = Event { error: kept, ..Event::new(EventKind::Nacked, at, by) };
                self.record_end(position, event);
                let open = self.at(position);
                open.receipt = None;
                open.error = error.clone().or(open.error.take());
                if *dead {
                    self.make_dead(position, DeadReason::Rejected, at, at);
                } else {
                    self.fail(position, *delay_ms, now, at);
                }
            }
            Settlement::Snooze { delay_ms } => {
                self.record_end(position, Event::new(EventKind::Snoozed, at, by));
                let open = self.at(position);
                open.receipt = None;
                open.next_attempt = open.attempt;
                open.enter(Stage::Repeat { at: now.after(*delay_ms) }, at);
            }
            Settlement::Extend { lease_ms } => {
                let latest = self.settings.lease_end(self.open[&position].began_at, Millis::MAX);
                if latest <= at {
                    return false;
                }
                let until = now.after(lease_ms.unwrap_or(self.settings.lease_ms)).min(latest);
                self.at(position).enter(Stage::Leased { until }, at);
            }
        }
        true
    }

    pub fn resolve(
        &mut self,
        selection: &DeadSelection,
        action: DeadAction,
        by: Option<&str>,
        now: Millis,
    ) -> u64 {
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
                let at = now + fastrand::i64(0..=spread_ms);
                self.ask_for_key(*position, Stage::Repeat { at }, now);
                self.record(*position, Event::new(EventKind::Redriven, now, by));
            } else {
                self.record(*position, Event::new(EventKind::Discarded, now, by));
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
                self.guide = Guide::default();
                self.finished.clear();
                self.passed.retain(|&position, _| position <= self.cursor);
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

    /// Puts a message in `stage`, or queues it behind its key. Returns whether the key was free.
    fn ask_for_key(&mut self, position: Position, stage: Stage, now: Millis) -> bool {
        let is_free = !self.is_blocked(&self.open[&position].message);
        let ordered = self.settings.ordered;
        let open = self.at(position);
        open.holds_key = is_free && ordered && open.message.content.ordering_key().is_some();
        open.enter(if is_free { stage } else { Stage::BehindKey }, now);
        is_free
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
        self.record(position, Event::new(EventKind::Dead, at, None));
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
        let key = self.open[&position].message.content.ordering_key();
        let waits = |open: &Open| {
            open.stage == Stage::BehindKey && open.message.content.ordering_key() == key
        };
        if let Some(next) = self.find(waits) {
            let at = next.joined_at.min(now);
            let stage = if self.sorts() { Stage::Sorted } else { Stage::Repeat { at } };
            let open = self.at(next);
            open.enter(stage, now);
            (open.holds_key, open.was_freed) = (true, true);
        }
    }

    fn find(&self, wanted: impl Fn(&Open) -> bool) -> Option<Position> {
        self.open.iter().find(|(_, open)| wanted(open)).map(|(&position, _)| position)
    }

    fn at(&mut self, position: Position) -> &mut Open {
        self.open.get_mut(&position).expect("the position of an open message")
    }
}
