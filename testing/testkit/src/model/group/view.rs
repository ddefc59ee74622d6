//! What can be read off a group without changing it.

use std::collections::BTreeMap;

use laterq_core::*;

use super::open::Stage;
use super::{Group, Tenant};
use crate::model::timeline::{Entry, Position, Timeline};

impl Group {
    pub fn info(&self, timeline: &Timeline, now: Millis) -> GroupInfo {
        let coming = || self.ahead(timeline).filter(|entry| !self.will_skip(entry));
        let first = coming().find(|entry| !self.is_blocked(&entry.message));
        GroupInfo {
            name: self.name.clone(),
            settings: self.settings.clone(),
            paused: self.paused,
            counts: self.counts(timeline, coming().count(), first, now),
        }
    }

    /// The counts if every due message ahead of the cursor were ready.
    pub fn loosest_counts(&self, timeline: &Timeline, now: Millis) -> GroupCounts {
        self.counts(timeline, self.ahead(timeline).count(), self.ahead(timeline).next(), now)
    }

    pub fn tenants(&self, timeline: &Timeline, now: Millis) -> Vec<TenantCounts> {
        let mut tenants = BTreeMap::<&Tenant, (u64, u64)>::new();
        for entry in self.ahead(timeline).filter(|entry| !self.will_skip(entry)) {
            tenants.entry(&entry.message.content.tenant).or_default().0 += 1;
        }
        for open in self.open.values() {
            if open.is_in_lane(now) || open.stage == Stage::BehindKey {
                tenants.entry(open.tenant()).or_default().0 += 1;
            } else if open.is_leased() {
                tenants.entry(open.tenant()).or_default().1 += 1;
            }
        }
        let counts = |(tenant, (ready, leased)): (&Tenant, _)| TenantCounts {
            tenant: tenant.clone(),
            ready,
            leased,
        };
        tenants.into_iter().map(counts).collect()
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
            outcome: self.outcome(entry.position).filter(|_| state == DeliveryState::Done),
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
        let key = message.content.ordering_key();
        self.settings.ordered
            && self
                .open
                .values()
                .any(|open| open.holds_key && open.message.content.ordering_key() == key)
    }

    pub(super) fn leased(&self) -> usize {
        self.count(|stage| matches!(stage, Stage::Leased { .. }))
    }

    fn repeats(&self) -> impl Iterator<Item = (Millis, Position)> {
        self.open.iter().filter_map(|(&position, open)| match open.stage {
            Stage::Repeat { at } => Some((at, position)),
            _ => None,
        })
    }

    fn ahead<'a>(&self, timeline: &'a Timeline) -> impl Iterator<Item = &'a Entry> {
        timeline.in_state(MessageState::Due).filter(|entry| entry.position > self.cursor)
    }

    fn counts(
        &self,
        timeline: &Timeline,
        ahead: usize,
        first: Option<&Entry>,
        now: Millis,
    ) -> GroupCounts {
        let retrying = self.repeats().filter(|&(at, _)| at > now).count();
        let ready_again = self.repeats().count() - retrying;
        let queued = self.count(|stage| matches!(stage, Stage::BehindKey | Stage::Sorted));
        let sorted = timeline.in_state(MessageState::Due).filter(|entry| {
            self.open.get(&entry.position).is_some_and(|open| open.stage == Stage::Sorted)
        });
        let first_times = sorted.chain(first).map(|entry| entry.ready_since(now));
        let ready_times = self.repeats().map(|(at, _)| at).chain(first_times);
        GroupCounts {
            ready: (ahead + ready_again + queued) as u64,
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
