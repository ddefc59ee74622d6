//! What the consumers of one node share. An entry lasts as long as somebody holds it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::group::Group;
use super::window::Window;

#[derive(Default)]
pub(crate) struct Registry {
    pub(super) groups: Shared<(String, String), Group>,
    /// By id. A send-back may come over another connection than the pull.
    pub(super) windows: Shared<u32, Window>,
}

pub(super) struct Shared<Key, Value>(Mutex<HashMap<Key, Weak<Value>>>);

impl<Key: Hash + Eq, Value> Shared<Key, Value> {
    pub fn get(&self, key: &Key) -> Option<Arc<Value>> {
        self.0.lock().get(key)?.upgrade()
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
