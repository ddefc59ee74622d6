//! What producers do to a topic, and its retention.

use std::collections::{BTreeMap, BTreeSet};

use laterq_core::*;

use super::group::Group;
use super::serials::Serials;
use super::timeline::{Entry, Timeline, remember};

pub struct Topic {
    pub name: String,
    pub settings: TopicSettings,
    pub timeline: Timeline,
    pub groups: BTreeMap<String, Group>,
    pub deleted_groups: BTreeSet<String>,
    pub schedules: BTreeMap<String, StoredSchedule>,
    pub checkpoints: BTreeMap<String, Checkpoint>,
    pub serials: Serials,
    pub first_answers: BTreeMap<DedupKey, FirstAnswer>,
}

/// Key, tag and `dedup_id`.
type DedupKey = (Option<String>, Option<String>, String);

impl Topic {
    pub fn new(name: &str, serials: Serials) -> Self {
        Self {
            name: name.to_owned(),
            settings: TopicSettings::default(),
            timeline: Timeline::new(serials.clone()),
            groups: BTreeMap::new(),
            deleted_groups: BTreeSet::new(),
            schedules: BTreeMap::new(),
            checkpoints: BTreeMap::new(),
            serials,
            first_answers: BTreeMap::new(),
        }
    }

    pub fn catch_up(&mut self, now: Millis) {
        self.timeline.catch_up(now);
        self.groups.values_mut().for_each(|group| group.catch_up(&self.timeline, now));
    }

    pub fn info(&self, now: Millis) -> TopicInfo {
        TopicInfo {
            name: self.name.clone(),
            settings: self.settings,
            scheduled: self.timeline.in_state(MessageState::Scheduled).count() as u64,
            groups: self.groups.values().map(|group| group.info(&self.timeline, now)).collect(),
        }
    }

    pub fn group(&self, name: &str) -> Result<&Group> {
        self.groups.get(name).ok_or_else(|| Error::no_group(&self.name, name))
    }

    pub fn group_and_timeline(&mut self, name: &str) -> Result<(&mut Group, &Timeline)> {
        let group = self.groups.get_mut(name).ok_or_else(|| Error::no_group(&self.name, name))?;
        Ok((group, &self.timeline))
    }

    pub fn put_group(&mut self, name: &str, settings: GroupSettings, now: Now) {
        self.deleted_groups.remove(name);
        if let Some(group) = self.groups.get_mut(name) {
            group.settings.replace(settings);
        } else {
            let cursor = self.timeline.cursor_at(settings.start);
            let group = Group::new(name, settings, cursor, self.serials.clone(), now);
            self.groups.insert(name.to_owned(), group);
        }
    }

    pub fn publish(&mut self, new: NewMessage, now: Millis) -> Published {
        let Some(dedup_id) = new.dedup_id.clone() else {
            return self.store(new, now);
        };
        let Content { key, tag, .. } = new.content.clone();
        let dedup_key = (key.clone(), tag.clone(), dedup_id.clone());
        if let Some(first) = self.first_answers.get(&dedup_key)
            && self.settings.is_in_dedup_window(first.created_at, now)
        {
            let (id, due_at) = (first.id.clone(), first.due_at);
            return Published { id, due_at, outcome: PublishOutcome::Duplicate };
        }
        let created_at = new.created_at;
        let answer = self.store(new, now);
        let (id, due_at) = (answer.id.clone(), answer.due_at);
        let first = FirstAnswer { key, tag, dedup_id, created_at, id, due_at };
        self.first_answers.insert(dedup_key, first);
        answer
    }

    pub fn trace(&self, id: &str, now: Millis) -> Result<Traced> {
        let entry = self.timeline.find(id).ok_or_else(|| Error::no_message(&self.name, id))?;
        let groups = self.groups.values().filter(|_| entry.state != MessageState::Cancelled);
        let groups = groups.map(|group| group.trace(entry, now)).collect();
        Ok(Traced {
            message: entry.message.clone(),
            state: entry.state,
            groups,
            events: self.events(entry),
        })
    }

    pub fn events(&self, entry: &Entry) -> Vec<Event> {
        let of_groups = self.groups.values().flat_map(|group| group.events(entry.position));
        entry.events.iter().chain(of_groups).cloned().collect()
    }

    pub fn list(&self, filter: &MessageFilter) -> Vec<(String, Listed)> {
        let shown = self.timeline.entries.iter().filter(|entry| {
            (entry.state != MessageState::Cancelled || filter.key.is_some())
                && filter.matches(&entry.message, entry.state)
        });
        let listed = |entry: &Entry| Listed { message: entry.message.clone(), state: entry.state };
        shown.map(|entry| (entry.position.text(), listed(entry))).collect()
    }

    pub fn change(
        &mut self,
        selection: &Selection,
        action: ChangeAction,
        by: Option<&str>,
        now: Millis,
    ) -> ChangeReport {
        let mut report = ChangeReport::default();
        for changes in self.select(selection, action) {
            let mut moved = Vec::new();
            for mut change in changes {
                match (change.outcome, action) {
                    (ChangeOutcome::Cancelled, _) => {
                        let events = &mut self.timeline.entry(&change.id).events;
                        remember(events, Event::new(EventKind::Cancelled, now, by));
                        self.timeline.cancel(&change.id, now);
                    }
                    (ChangeOutcome::Rescheduled, ChangeAction::Reschedule { to, mark }) => {
                        let entry = self.timeline.entry(&change.id);
                        remember(&mut entry.events, Event::new(EventKind::Rescheduled, now, by));
                        entry.mark = mark.or(entry.mark);
                        change.due_at = to.instead_of(change.due_at);
                        moved.push(change.id.clone());
                    }
                    (ChangeOutcome::TooLate, ChangeAction::Cancel { force: true }) => {
                        self.timeline.remove(&change.id);
                        self.groups.values_mut().for_each(|group| group.forget(&change.id, now));
                    }
                    _ => {}
                }
                report.record(change);
            }
            if let Some(to) = action.new_due() {
                self.timeline.set_due_time(&moved, to, now);
            }
        }
        report
    }

    pub fn forecast(&self, buckets: Buckets) -> Vec<u64> {
        let count_from = |from: Millis| {
            let span = from..from + buckets.step_ms;
            let scheduled = self.timeline.in_state(MessageState::Scheduled);
            scheduled.filter(|entry| span.contains(&entry.message.due_at)).count() as u64
        };
        let steps = 0..buckets.count as i64;
        steps.map(|step| count_from(buckets.from + step * buckets.step_ms)).collect()
    }

    pub fn note_finished(&mut self, now: Millis) {
        for entry in
            self.timeline.entries.iter_mut().filter(|entry| entry.state == MessageState::Due)
        {
            let finished = !self.groups.is_empty()
                && self.groups.values().all(|group| group.has_finished(entry));
            entry.finished_at = finished.then(|| entry.finished_at.map_or(now, |at| at.min(now)));
        }
    }

    /// When each finished message's retention ends. None does during a move.
    pub fn retention_ends(&self) -> impl Iterator<Item = (&Entry, Millis)> {
        let entries = self.timeline.entries.iter().filter(|_| !self.settings.is_moving());
        entries.filter_map(|entry| Some((entry, entry.finished_at? + self.settings.retention_ms)))
    }

    pub fn outlived(&self, now: Millis) -> Vec<String> {
        let outlived = self.retention_ends().filter(|(_, ends_at)| *ends_at <= now);
        outlived.map(|(entry, _)| entry.message.id.clone()).collect()
    }

    fn store(&mut self, mut new: NewMessage, now: Millis) -> Published {
        let twins = self.timeline.in_state(MessageState::Scheduled).filter(|entry| {
            let Content { key, tag, .. } = &entry.message.content;
            new.if_exists != IfExists::Add && (key, tag) == (&new.content.key, &new.content.tag)
        });
        let twins: Vec<_> = twins.collect();
        let chains = twins.iter().map(|twin| twin.chain_began_at);
        let chain_began_at = chains.min().unwrap_or(new.created_at);
        let twins: Vec<_> = twins.into_iter().map(|twin| twin.message.clone()).collect();
        let outcome = new.if_exists.outcome(!twins.is_empty());
        if outcome == PublishOutcome::Kept {
            return Published { id: twins[0].id.clone(), due_at: twins[0].due_at, outcome };
        }
        twins.iter().for_each(|twin| self.timeline.remove(&twin.id));
        new.due_at = new.due_after_replacing(chain_began_at);
        Published { due_at: new.due_at, id: self.timeline.add(new, chain_began_at, now), outcome }
    }

    /// What each entry of a selection matches.
    fn select(&self, selection: &Selection, action: ChangeAction) -> Vec<Vec<Change>> {
        let (SelectBy::Keys(names) | SelectBy::Ids(names)) = &selection.by;
        let matches = |name: &String, Message { id, content, .. }: &Message| {
            let named = match selection.by {
                SelectBy::Keys(_) => content.key.as_ref() == Some(name),
                SelectBy::Ids(_) => id == name,
            };
            named && (selection.tag.is_none() || selection.tag == content.tag)
        };
        let change = |Entry { message, state, mark: last, .. }: &Entry| {
            if matches!(action, ChangeAction::Reschedule { mark, .. } if mark.is_some() && mark == *last)
            {
                return None;
            }
            let Content { key, tag, .. } = message.content.clone();
            let (id, due_at) = (message.id.clone(), message.due_at);
            Some(Change { id, key, tag, due_at, outcome: action.outcome(*state)? })
        };
        let changes_for = |name| {
            let matching =
                self.timeline.entries.iter().filter(|entry| matches(name, &entry.message));
            let mut changes: Vec<Change> = matching.filter_map(change).collect();
            changes.sort_by_key(|change| change.outcome == ChangeOutcome::AlreadyCancelled);
            changes
        };
        names.iter().map(changes_for).collect()
    }
}
