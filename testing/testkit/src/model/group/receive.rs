//! Choosing the next messages, and leasing them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use laterq_core::*;

use super::open::{Open, Stage};
use super::{Group, Tenant};
use crate::model::timeline::{Position, Timeline};

impl Group {
    pub fn receive(&mut self, timeline: &Timeline, request: Receive, now: Now) -> Received {
        if self.paused {
            return Received::default();
        }
        if request.max > 0 && self.sorts() {
            while self.take_up_next(timeline, now.millis()).is_some() {}
            self.has_sorted = true;
        }
        self.follow_drops(now.millis());
        let mut max = request.max.min(MAX_LEASES_PER_GROUP - self.leased());
        if let Some(rate) = self.settings.rate {
            max = max.min(self.limiter.allowance(rate, now));
            if max == 0 {
                let next_at = Some(self.limiter.next_at(rate));
                return Received { next_at, ..Received::default() };
            }
        }
        let asked = now.after(request.lease_ms.unwrap_or(self.settings.lease_ms));
        let (mut deliveries, mut bytes, mut needs_room) = (Vec::new(), 0, None);
        while deliveries.len() < max
            && let Some(position) = self
                .follow(deliveries.len(), now)
                .or_else(|| self.next_in_turn(now))
                .or_else(|| self.take_up_next(timeline, now.millis()))
        {
            let open = &self.open[&position];
            let size = open.message.content.size();
            if self.is_unwanted(position) {
                self.finish(position, now.millis());
            } else if open.is_expired(now.millis()) {
                self.make_dead(position, DeadReason::Expired, now.millis(), now.millis());
            } else if bytes + size > request.room {
                needs_room = Some(size).filter(|_| deliveries.is_empty());
                break;
            } else {
                bytes += size;
                deliveries.push(self.lease(position, asked, now));
            }
        }
        if self.settings.rate.is_some() {
            self.limiter.spend(deliveries.len());
        }
        let next_at = self.next_at(timeline, now).filter(|_| deliveries.is_empty());
        Received { deliveries, next_at, needs_room }
    }

    pub fn sorts(&self) -> bool {
        self.topic_has_lanes || self.settings.limits_tenants()
    }

    /// Whether it was taken up under earlier tags, and has neither gone out nor been redriven.
    pub(super) fn is_unwanted(&self, position: Position) -> bool {
        let open = &self.open[&position];
        open.attempt == 0
            && !self.settings.takes_tag(open.message.content.tag.as_deref())
            && self.events(position).last().is_none_or(|last| last.kind != EventKind::Redriven)
    }

    /// The messages in the lanes of the tenants that are below their limits.
    pub(super) fn candidates(&self, now: Now) -> impl Iterator<Item = (Position, &Open)> {
        let limited = self.limited(now);
        let open = self.open.iter().map(|(&position, open)| (position, open));
        open.filter(move |(_, open)| {
            open.is_in_lane(now.millis()) && !limited.contains_key(open.tenant())
        })
    }

    /// A round goes through the tenants by name.
    fn next_in_turn(&self, now: Now) -> Option<Position> {
        let first = self.candidates(now).min_by_key(|&(position, open)| {
            let (priority, tenant) = open.lane();
            let had_its_turn = self.last_served.get(&priority).is_some_and(|last| tenant <= last);
            (Reverse(priority), had_its_turn, tenant, open.rank(), position)
        });
        first.map(|(position, _)| position)
    }

    /// The tenants at a limit, each with the time at which it ends by itself.
    fn limited(&self, now: Now) -> BTreeMap<&Tenant, Millis> {
        let mut limited = BTreeMap::new();
        if let Some(rate) = self.settings.tenant_rate {
            for (tenant, &(mut limiter)) in &self.tenant_limiters {
                if limiter.allowance(rate, now) == 0 {
                    limited.insert(tenant, limiter.next_at(rate));
                }
            }
        }
        if let Some(most) = self.settings.tenant_concurrency {
            let mut leases = BTreeMap::<_, u32>::new();
            for open in self.open.values().filter(|open| open.is_leased()) {
                *leases.entry(open.tenant()).or_default() += 1;
            }
            let full = leases.into_iter().filter(|&(_, leases)| leases >= most);
            limited.extend(full.map(|(tenant, _)| (tenant, Millis::MAX)));
        }
        limited
    }

    /// Advances the cursor to the next message that joins its lane.
    fn take_up_next(&mut self, timeline: &Timeline, now: Millis) -> Option<Position> {
        let start = timeline.entries.partition_point(|entry| entry.position <= self.cursor);
        for entry in
            timeline.entries[start..].iter().filter(|entry| entry.state == MessageState::Due)
        {
            let (position, is_skipped) = (entry.position, self.will_skip(entry));
            self.cursor = position;
            if !is_skipped {
                self.open.insert(position, Open::new(entry));
                let stage = if self.sorts() { Stage::Sorted } else { Stage::Repeat { at: now } };
                if self.ask_for_key(position, stage, now) {
                    return Some(position);
                }
            } else if !self.has_taken_up(entry) {
                self.passed.insert(position, Some(Outcome::Filtered));
            }
        }
        None
    }

    fn lease(&mut self, position: Position, asked: Millis, now: Now) -> Delivery {
        let Content { priority, tenant, .. } = self.open[&position].message.content.clone();
        if let Some(rate) = self.settings.tenant_rate {
            let limiter = self.tenant_limiters.entry(tenant.clone());
            let limiter = limiter.or_insert(RateLimiter::new(now));
            limiter.allowance(rate, now);
            limiter.spend(1);
        }
        self.last_served.insert(priority, tenant);
        let (receipt, now) = (format!("r{}", self.serials.next()), now.millis());
        let lease_until = self.settings.lease_end(now, asked);
        let open = self.at(position);
        open.enter(Stage::Leased { until: lease_until }, now);
        (open.attempt, open.began_at) = (open.next_attempt, now);
        open.receipt = Some(receipt.clone());
        Delivery { message: open.message.clone(), attempt: open.attempt, receipt, lease_until }
    }

    fn next_at(&self, timeline: &Timeline, now: Now) -> Option<Millis> {
        let limited = self.limited(now);
        let once_free = |message: &Message, at: Millis| {
            limited.get(&message.content.tenant).map_or(at, |&free_at| at.max(free_at))
        };
        let timers = self.open.values().filter_map(|open| match open.stage {
            Stage::Leased { until } => Some(until),
            Stage::Repeat { at } => Some(once_free(&open.message, at)),
            Stage::Sorted => Some(once_free(&open.message, now.millis())),
            Stage::BehindKey | Stage::Dead { .. } => None,
        });
        let coming = timeline.in_state(MessageState::Scheduled).filter(|e| !self.will_skip(e));
        let coming = coming.map(|entry| once_free(&entry.message, entry.message.due_at));
        timers.chain(coming).min().filter(|&at| at < Millis::MAX)
    }
}
