//! What the consumers of one node share. An entry lasts as long as somebody holds it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use laterq_engine::{Budget, Charge, Engine, Priority, SettingsChange};
use parking_lot::Mutex;

use super::group::Group;
use super::window::Window;
use crate::log::LogLimit;
use crate::refusal::{Refusal, Result};
use crate::status;

pub(crate) struct Registry {
    pub log: Arc<LogLimit>,
    pub(super) engine: Engine,
    /// For subscriptions, queues and leases. They stay for long, so they get only a part of the whole.
    pub(super) budget: Arc<Budget>,
    pub(super) groups: Shared<(String, String), Group>,
    /// By id. A send-back may come over another connection than the pull.
    pub(super) windows: Shared<u32, Window>,
}

impl Registry {
    pub fn new(engine: Engine) -> Self {
        let budget = engine.budget().part(engine.capacity().work_bytes / 2, 1);
        let (log, groups, windows) = Default::default();
        Self { log, engine, budget, groups, windows }
    }

    pub fn note_change(&self, change: SettingsChange) {
        let changed = match change {
            SettingsChange::Changed { topic, group: Some(group) } => {
                Vec::from_iter(self.groups.get(&(topic, group)))
            }
            SettingsChange::Changed { topic, group: None } => {
                self.groups.select(|(of_topic, _)| *of_topic == topic)
            }
            SettingsChange::Everything => self.groups.select(|_| true),
        };
        changed.iter().for_each(|group| group.note_change());
    }

    pub(super) fn take(&self, bytes: usize) -> Result<Charge> {
        self.budget.take(bytes, Priority::Ordinary).ok_or_else(no_room_for_consumer)
    }
}

pub(super) fn no_room_for_consumer() -> Refusal {
    let detail = "consumer: the memory for subscriptions and their leases is used up; try again, or raise max_memory";
    Refusal::new(status::BUSY, detail)
}

pub(super) struct Shared<Key, Value>(Mutex<HashMap<Key, Weak<Value>>>);

impl<Key: Hash + Eq, Value> Shared<Key, Value> {
    pub fn get(&self, key: &Key) -> Option<Arc<Value>> {
        self.0.lock().get(key)?.upgrade()
    }

    fn select(&self, is_wanted: impl Fn(&Key) -> bool) -> Vec<Arc<Value>> {
        let entries = self.0.lock();
        entries
            .iter()
            .filter(|(key, _)| is_wanted(key))
            .filter_map(|(_, it)| it.upgrade())
            .collect()
    }

    /// Returns what is there as an error.
    pub fn try_insert(
        &self,
        key: Key,
        make: impl FnOnce() -> Value,
    ) -> Result<Arc<Value>, Arc<Value>> {
        let mut entries = self.0.lock();
        if let Some(present) = entries.get(&key).and_then(Weak::upgrade) {
            return Err(present);
        }
        if entries.len() == entries.capacity() {
            entries.retain(|_, entry| entry.strong_count() > 0);
            // The next sweep is then as many inserts away as this one had entries left.
            let left = entries.len();
            entries.reserve(left);
        }
        let value = Arc::new(make());
        entries.insert(key, Arc::downgrade(&value));
        Ok(value)
    }
}

impl<Key, Value> Default for Shared<Key, Value> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
