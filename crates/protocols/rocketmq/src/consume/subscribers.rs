//! What the store keeps of a group's RocketMQ consumers, for all nodes and across restarts.
//!
//! The group takes the tags of all of them. To give a tag that joins what the group has lately
//! skipped, it also notes where the group stood at recent times.

use std::collections::{BTreeMap, BTreeSet};

use laterq_core::{GroupInfo, MINUTE_MS, Message, Millis, SECOND_MS, Start};
use serde::{Deserialize, Serialize};

use super::replay::Replay;
use super::selector::{Selector, Tags};
use crate::delivery::stored_at;
use crate::queues::queue_of;
use crate::refusal::{Refusal, Result};

/// How often each subscription, and the group's position, is saved while it is in use.
pub(super) const SAVE_EVERY_MS: i64 = 30 * SECOND_MS;
/// How far the clock of a node may be from that of its store.
pub(super) const CLOCK_ERROR_MS: i64 = 250;
const LOOK_BACK_MS: i64 = 5 * MINUTE_MS;
const MAX_SUBSCRIPTIONS: usize = 64;
const MAX_VERSIONS: usize = 64;
const MAX_BYTES: usize = 1 << 20;

/// Stored as JSON, so its field names are part of the stores' formats.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Subscribers {
    /// Where a group that is being created has yet to be moved to.
    pub start: Option<Start>,
    pub replays: Vec<Replay>,
    /// By queue, when a consumer last did a seek there. The group drops what was stored before.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub seeks: BTreeMap<u8, Millis>,
    subscriptions: Vec<Subscription>,
    /// Oldest first. Only the first is older than [`LOOK_BACK_MS`].
    marks: Vec<Mark>,
    /// When a subscription was last forgotten.
    expired_at: Option<Millis>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Subscription {
    #[serde(flatten)]
    selector: Selector,
    seen_at: Millis,
    /// The `subVersion` of each of its consumers, oldest first.
    versions: Vec<i64>,
}

/// At `at`, the group's cursor was before all that fell due from `position` on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Mark {
    at: Millis,
    position: Millis,
}

impl Subscribers {
    /// Whether no RocketMQ consumer has used the group yet.
    pub fn is_new(&self) -> bool {
        self.marks.is_empty()
    }

    /// About what it takes in memory.
    pub fn size(&self) -> usize {
        let subscriptions =
            self.subscriptions.iter().map(|it| it.selector.size() + 8 * MAX_VERSIONS);
        let replays = self.replays.iter().map(|it| it.tags.size() + Tags::size_of(&it.except));
        subscriptions.chain(replays).sum()
    }

    /// Notes where the group stands, and forgets the subscriptions that have gone.
    /// `now` must have been read before `group`.
    pub fn note_group(&mut self, group: &GroupInfo, now: Millis) {
        // Consumers that this has no record of may come back for their messages.
        let is_in_use = group.counts.leased + group.counts.retrying > 0;
        if self.is_new() && (group.settings.tags.is_some() || is_in_use) {
            let tags = group.settings.tags.iter().flatten().cloned().collect::<BTreeSet<_>>();
            self.subscriptions = vec![Subscription::new(Tags::from(tags).into(), now)];
        }
        self.put_clock_back_to(now);
        let position = now - group.counts.lag_ms;
        match self.marks.last_mut().filter(|last| now < last.at + SAVE_EVERY_MS) {
            Some(last) => last.position = last.position.min(position),
            None => self.marks.push(Mark { at: now, position }),
        }
        self.seeks.retain(|_, &mut at| position.min(now - LOOK_BACK_MS) <= at);
        let old = self.marks.partition_point(|mark| mark.at <= now - LOOK_BACK_MS);
        self.marks.drain(..old.saturating_sub(1));
        // By a mark and not by the clock, so that an outage of all consumers costs none its tags.
        let first = self.marks[0].at;
        let is_gone = |it: &mut Subscription| it.seen_at + 2 * SAVE_EVERY_MS < first;
        if self.subscriptions.extract_if(.., is_gone).count() > 0 {
            self.expired_at = Some(now);
        }
    }

    /// Whether [`note_consumer`](Self::note_consumer) would change nothing.
    pub fn knows(&self, selector: &Selector, version: Option<i64>, now: Millis) -> bool {
        self.subscriptions.iter().any(|it| {
            let has_version = version.is_none_or(|version| it.versions.contains(&version));
            it.selector == *selector
                && (it.seen_at - CLOCK_ERROR_MS..it.seen_at + SAVE_EVERY_MS).contains(&now)
                && (has_version || it.versions.len() == MAX_VERSIONS)
        })
    }

    pub fn note_consumer(
        &mut self,
        selector: &Selector,
        version: Option<i64>,
        now: Millis,
    ) -> Result<()> {
        if self.knows(selector, version, now) {
            return Ok(());
        }
        let count = self.subscriptions.len();
        let index =
            self.subscriptions.iter().position(|it| it.selector == *selector).unwrap_or(count);
        if index == count {
            if count == MAX_SUBSCRIPTIONS
                || (count > 0 && self.size() + selector.size() > MAX_BYTES)
            {
                return Err(Refusal::invalid(format!(
                    "subscription: does not fit beside the {count} others of the group's consumers; give them all the same"
                )));
            }
            self.subscriptions.push(Subscription::new(selector.clone(), now));
        }
        let Subscription { seen_at, versions, .. } = &mut self.subscriptions[index];
        *seen_at = now;
        versions.retain(|&known| Some(known) != version);
        versions.extend(version);
        versions.drain(..versions.len().saturating_sub(MAX_VERSIONS));
        Ok(())
    }

    /// That of the consumer with this `subVersion`, if there is no doubt about it.
    pub fn selector_of(&self, version: i64) -> Option<Selector> {
        let mut found = self.subscriptions.iter().filter(|it| it.versions.contains(&version));
        found.next().filter(|_| found.next().is_none()).map(|it| it.selector.clone())
    }

    /// When a consumer that takes this tag was last seen.
    pub fn last_wanted(&self, tag: Option<&str>) -> Option<Millis> {
        self.last_seen(|selector| selector.tags.takes(tag))
    }

    /// When a consumer that takes this message was last seen.
    pub fn last_taken(&self, message: &Message) -> Option<Millis> {
        self.last_seen(|selector| selector.takes(message))
    }

    /// Whether a seek has moved past it, or has left it to a replay.
    pub fn is_before_seek(&self, message: &Message) -> bool {
        !self.seeks.is_empty()
            && self.seeks.get(&queue_of(message)).is_some_and(|&at| stored_at(message) < at)
    }

    /// All that any consumer wants, as a group's `tags`.
    pub fn merged_tags(&self) -> Option<Vec<String>> {
        let all = || self.subscriptions.iter().map(|it| &it.selector.tags);
        let merged: BTreeSet<_> = all().flat_map(|tags| tags.0.iter().cloned()).collect();
        all().all(|tags| !tags.takes_all()).then(|| merged.into_iter().collect())
    }

    /// Adds a replay for the tags that group `name` has yet to be given. `earlier` is what was stored.
    pub fn plan_replay(&mut self, name: &str, present: &[String], earlier: &Self) {
        let mut had: BTreeSet<_> = present.iter().cloned().collect();
        for planned in self.replays.iter().filter(|replay| replay.until.is_none()) {
            if planned.tags.takes_all() {
                return;
            }
            had.extend(planned.tags.0.iter().cloned());
        }
        let (tags, except) = match self.merged_tags() {
            None => (BTreeSet::new(), had),
            Some(merged) if merged.iter().all(|tag| had.contains(tag)) => return,
            Some(merged) => {
                (merged.into_iter().filter(|tag| !had.contains(tag)).collect(), BTreeSet::new())
            }
        };
        // Tags that a PUT took away were still served when the group was last looked at.
        let were_wanted = match tags.is_empty() {
            true => earlier.last_wanted(None).is_some(),
            false => tags.iter().all(|tag| earlier.last_wanted(Some(tag)).is_some()),
        };
        let repeats_leased = self.expired_at >= self.marks.first().map(|mark| mark.at);
        let marks = match earlier.marks.last().filter(|_| were_wanted && !repeats_leased) {
            Some(last) => std::slice::from_ref(last),
            None => &self.marks,
        };
        let from = marks.iter().map(|mark| mark.position).min().unwrap_or(0) - CLOCK_ERROR_MS;
        let replay = Replay::new(name, from);
        self.replays.push(Replay { tags: tags.into(), except, repeats_leased, ..replay });
    }

    /// Takes out the replays whose consumers have gone.
    pub fn take_abandoned_replays(&mut self) -> Vec<Replay> {
        let is_wanted =
            |replay: &Replay| self.subscriptions.iter().any(|it| replay.serves(&it.selector.tags));
        self.replays.extract_if(.., |replay| !is_wanted(replay)).collect()
    }

    fn last_seen(&self, is_wanted: impl Fn(&Selector) -> bool) -> Option<Millis> {
        self.subscriptions.iter().filter(|it| is_wanted(&it.selector)).map(|it| it.seen_at).max()
    }

    fn put_clock_back_to(&mut self, now: Millis) {
        let marks = self.marks.iter_mut().map(|mark| &mut mark.at);
        let seen = self.subscriptions.iter_mut().map(|it| &mut it.seen_at);
        let ends = self.replays.iter_mut().flat_map(|replay| &mut replay.until);
        for at in marks
            .chain(seen)
            .chain(ends)
            .chain(self.seeks.values_mut())
            .chain(&mut self.expired_at)
            .filter(|at| **at > now + MINUTE_MS)
        {
            *at = now;
        }
    }
}

impl Subscription {
    fn new(selector: Selector, seen_at: Millis) -> Self {
        Self { selector, seen_at, versions: Vec::new() }
    }
}

#[cfg(test)]
mod tests;
