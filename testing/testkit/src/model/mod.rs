//! A store in plain maps that scans and sorts on every call: slow, and easy to check by reading.

mod group;
mod serials;
mod store;
mod timeline;
mod topic;
mod transfer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use laterq_core::*;
use parking_lot::{Mutex, MutexGuard};

pub(crate) use group::Choices;
use group::Guide;
use serials::Serials;
use topic::Topic;

/// The reference [`Store`]. Only `upkeep` removes what has outlived its retention.
pub struct ModelStore {
    data: ModelData,
    clock: Arc<dyn Clock>,
    test_clock: bool,
    listener: Mutex<Option<Listener>>,
    closed: AtomicBool,
}

/// What a [`ModelStore`] keeps across a restart.
#[derive(Clone, Default)]
pub struct ModelData(Arc<Mutex<State>>);

impl ModelStore {
    pub fn open(data: &ModelData, clock: Arc<dyn Clock>, test_clock: bool) -> Self {
        let store = Self::attach(data, clock, test_clock);
        let now = store.now().millis();
        for topic in data.0.lock().topics.values_mut() {
            topic.groups.values_mut().for_each(|group| group.restart(&topic.timeline, now));
        }
        store
    }

    /// Opens it as one more node would: leases go on.
    pub(crate) fn attach(data: &ModelData, clock: Arc<dyn Clock>, test_clock: bool) -> Self {
        for topic in data.0.lock().topics.values_mut() {
            topic.groups.values_mut().for_each(|group| group.guide = Guide::default());
        }
        let (listener, closed) = Default::default();
        Self { data: data.clone(), clock, test_clock, listener, closed }
    }

    /// Has the group's next receive do what a store did, as far as the rules allow that.
    pub(crate) fn guide(&self, topic: &str, group: &str, choices: Choices) -> Result<()> {
        self.with_topic(topic, false, |topic, _| {
            topic.group_and_timeline(group)?.0.guide.choices = choices;
            Ok(())
        })
    }

    pub(crate) fn unwanted(&self, topic: &str, group: &str) -> Result<Vec<String>> {
        self.with_topic(topic, false, |topic, _| topic.group(group).map(group::Group::unwanted))
    }

    /// Whether a group sorts, or may still hold what it sorted earlier.
    pub(crate) fn has_lanes(&self, topic: &str, group: &str) -> bool {
        let has_lanes = |it: &group::Group| it.sorts() || it.has_sorted;
        self.with_topic(topic, false, |topic, _| topic.group(group).map(has_lanes)) == Ok(true)
    }

    /// The highest counts that a store may report for a group; the model's own are the lowest.
    pub(crate) fn loosest_counts(&self, topic: &str, group: &str) -> Result<GroupCounts> {
        self.with_topic(topic, false, |topic, now| {
            Ok(topic.group(group)?.loosest_counts(&topic.timeline, now.millis()))
        })
    }

    /// Whether a group will skip a message, and has not yet done so.
    pub(crate) fn will_skip(&self, topic: &str, group: &str, id: &str) -> Result<bool> {
        self.with_topic(topic, false, |topic, _| {
            let group = topic.group(group)?;
            Ok(topic.timeline.find(id).is_some_and(|entry| group.will_skip(entry)))
        })
    }

    /// The ids of the messages that a store is free to remove by now.
    pub(crate) fn outlived(&self, topic: &str) -> Result<Vec<String>> {
        self.with_topic(topic, false, |topic, now| Ok(topic.outlived(now.millis())))
    }

    /// The ids of the messages that a group has taken up, and that no other group still needs.
    pub(crate) fn held_only_by(&self, topic: &str, name: &str) -> Result<Vec<String>> {
        self.with_topic(topic, false, |topic, _| {
            let holder = topic.group(name)?;
            let others = || topic.groups.iter().filter(|(other, _)| *other != name);
            let held = topic.timeline.entries.iter().filter(|entry| {
                holder.has_taken_up(entry) && others().all(|(_, other)| other.has_finished(entry))
            });
            Ok(held.map(|entry| entry.message.id.clone()).collect())
        })
    }

    fn state(&self) -> Result<(MutexGuard<'_, State>, Now)> {
        if self.closed.load(Ordering::SeqCst) {
            return Err(Error::closed());
        }
        let state = self.data.0.lock();
        let now = Now { micros: self.clock.now().micros + state.offset_micros };
        Ok((state, now))
    }

    fn with_topic<T>(
        &self,
        name: &str,
        create: bool,
        work: impl FnOnce(&mut Topic, Now) -> Result<T>,
    ) -> Result<T> {
        self.with_topic_if(name, create, |_| Ok(()), work)
    }

    fn with_topic_if<T>(
        &self,
        name: &str,
        create: bool,
        check: impl FnOnce(Option<&Topic>) -> Result<()>,
        work: impl FnOnce(&mut Topic, Now) -> Result<T>,
    ) -> Result<T> {
        let (mut state, now) = self.state()?;
        check(state.topics.get(name))?;
        if create && !state.topics.contains_key(name) {
            let topic = Topic::new(name, state.serials.clone());
            state.topics.insert(name.to_owned(), topic);
        }
        let topic = state.topics.get_mut(name).ok_or_else(|| Error::no_topic(name))?;
        topic.catch_up(now.millis());
        let reply = work(topic, now);
        topic.note_finished(now.millis());
        reply
    }

    fn write<T>(
        &self,
        topic: &str,
        create: bool,
        work: impl FnOnce(&mut Topic, Now) -> Result<T>,
    ) -> Result<T> {
        self.change_if(topic, create, |_| Ok(()), work)
    }

    /// Wakes may be spurious, so every change wakes everything that it could concern.
    fn change_if<T>(
        &self,
        topic: &str,
        create: bool,
        check: impl FnOnce(Option<&Topic>) -> Result<()>,
        work: impl FnOnce(&mut Topic, Now) -> Result<T>,
    ) -> Result<T> {
        let reply = self.with_topic_if(topic, create, check, work)?;
        let at = self.now().millis();
        self.wake(Wake::Receive { topic, group: None, at });
        self.wake(Wake::Upkeep { at });
        Ok(reply)
    }

    fn wake(&self, wake: Wake<'_>) {
        if let Some(listener) = &*self.listener.lock() {
            listener(wake);
        }
    }
}

#[derive(Default)]
struct State {
    topics: BTreeMap<String, Topic>,
    offset_micros: i64,
    serials: Serials,
}

/// Cuts a page out of items that come sorted by a name.
fn paginate<T>(
    all: Vec<(String, T)>,
    page: &PageRequest,
    size: impl Fn(&T) -> usize,
) -> Result<Page<T>> {
    let (mut last, mut items, mut bytes) = (page.after_name()?.to_owned(), Vec::new(), 0);
    for (name, item) in all {
        if name <= last {
            continue;
        }
        if page.is_full(items.len(), bytes) {
            return Ok(Page { items, next: Some(cursor_after(&last)) });
        }
        bytes += size(&item);
        items.push(item);
        last = name;
    }
    Ok(Page { items, next: None })
}
