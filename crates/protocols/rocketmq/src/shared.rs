//! A map whose entries last as long as somebody holds them.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub(crate) struct Shared<Key, Value>(Mutex<HashMap<Key, Weak<Value>>>);

impl<Key: Hash + Eq, Value> Shared<Key, Value> {
    pub fn get(&self, key: &Key) -> Option<Arc<Value>> {
        self.0.lock().get(key)?.upgrade()
    }

    pub fn select(&self, is_wanted: impl Fn(&Key) -> bool) -> Vec<Arc<Value>> {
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
