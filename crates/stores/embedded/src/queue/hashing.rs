//! The keyed hashes under which business keys and dedup ids are stored.

use std::hash::Hasher;

use laterq_core::NewMessage;
use siphasher::sip128::{Hasher128, SipHasher13};

#[derive(Clone, Copy)]
pub(super) struct Hashing(SipHasher13);

impl Hashing {
    pub fn new(key: [u64; 2]) -> Self {
        Self(SipHasher13::new_with_keys(key[0], key[1]))
    }

    pub fn key(&self, key: &str) -> u64 {
        self.0.hash(key.as_bytes()).h1
    }

    /// Wide enough to stand for the name.
    pub fn name(&self, name: &str) -> (u64, u64) {
        self.0.hash(name.as_bytes()).as_u64()
    }

    pub fn dedup(&self, message: &NewMessage) -> Option<(u64, u64)> {
        let (content, dedup_id) = (&message.content, message.dedup_id.as_deref()?);
        Some(self.dedup_parts([content.key.as_deref(), content.tag.as_deref(), Some(dedup_id)]))
    }

    /// Of the key, tag and `dedup_id` together, and wide enough to stand for them.
    pub fn dedup_parts(&self, parts: [Option<&str>; 3]) -> (u64, u64) {
        let mut hasher = self.0;
        for part in parts {
            hasher.write(&part.map_or(0, |part| part.len() as u64 + 1).to_le_bytes());
            hasher.write(part.unwrap_or_default().as_bytes());
        }
        hasher.finish128().as_u64()
    }
}
