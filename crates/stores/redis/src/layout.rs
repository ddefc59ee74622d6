//! The names of keys, and which shard holds what. All of it is part of the stored format.

use std::sync::LazyLock;

use laterq_redis_conn::{SLOTS, slot};

pub const FORMAT: u32 = 2;
pub const MOST_SHARDS: usize = 256;

pub type Shard = u8;

/// Each slot has one, which is the last key of every script: see `lua/lib/changes.lua`.
const CHANGES: &str = "changes";

/// In the order in which `lua/lib/catalog.lua` takes them.
const CATALOG_KEYS: [&str; 12] = [
    "meta",
    "topics",
    "topic-names",
    "unsettled",
    "schedules",
    "schedule-names",
    "schedule-times",
    "schedule-validity",
    "outbox",
    "ticks",
    "deleted-groups",
    CHANGES,
];

/// In the order in which `lua/lib/shard.lua` takes them, after the agenda. `line` holds
/// the timeline.
const TOPIC_KEYS: [&str; 10] = [
    "state",
    "groups",
    "queues",
    "line",
    "messages",
    "keys",
    "crowds",
    "finished",
    "dedup",
    "dedup-times",
];

/// For each slot, the smallest number that hashes to it.
static TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let (mut tags, mut missing) = (vec![None; usize::from(SLOTS)], SLOTS);
    for number in 0.. {
        let tag = &mut tags[usize::from(slot(number.to_string()))];
        missing -= u16::from(tag.is_none());
        tag.get_or_insert(number);
        if missing == 0 {
            break;
        }
    }
    tags.into_iter().flatten().collect()
});

pub struct Layout {
    /// What the keys of each shard begin with.
    stems: Vec<String>,
}

impl Layout {
    /// The shards' slots are evenly spaced, so an evenly split cluster shares them evenly.
    pub fn new(prefix: &str, shards: usize) -> Self {
        let stem = |shard| {
            let slot = (2 * shard + 1) * usize::from(SLOTS) / (2 * shards);
            format!("{prefix}:{{{}}}:", TAGS[slot])
        };
        Self { stems: (0..shards).map(stem).collect() }
    }

    pub fn count(&self) -> usize {
        self.stems.len()
    }

    pub fn shards(&self) -> impl Iterator<Item = Shard> + use<> {
        (0..=Shard::MAX).take(self.count())
    }

    pub fn has(&self, shard: Shard) -> bool {
        usize::from(shard) < self.count()
    }

    /// The shard of a key, or of the `dedup_id` of a message without one.
    pub fn shard_of(&self, key: &str) -> Shard {
        self.nth(crc32fast::hash(key.as_bytes()) as usize)
    }

    /// Counts round and round the shards.
    pub fn nth(&self, number: usize) -> Shard {
        (number % self.count()) as Shard
    }

    /// Says when each topic next needs upkeep on this shard.
    pub fn agenda(&self, shard: Shard) -> String {
        [&self.stems[usize::from(shard)], "agenda"].concat()
    }

    pub fn changes(&self, shard: Shard) -> String {
        [&self.stems[usize::from(shard)], CHANGES].concat()
    }

    pub fn key(&self, topic: &str, shard: Shard, part: &str) -> String {
        [&self.stems[usize::from(shard)], topic, ":", part].concat()
    }

    /// Every script declares them all, so that it never sees half of a migrating slot.
    pub fn keys(&self, topic: &str, shard: Shard) -> Vec<String> {
        let own = TOPIC_KEYS.iter().map(|part| self.key(topic, shard, part));
        [self.agenda(shard)].into_iter().chain(own).chain([self.changes(shard)]).collect()
    }
}

pub fn catalog_keys(prefix: &str) -> Vec<String> {
    CATALOG_KEYS.iter().map(|part| format!("{prefix}:{{catalog}}:{part}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_are_evenly_spaced_and_keys_keep_their_shard() {
        let layout = Layout::new("laterq", 6);
        let slots: Vec<_> = layout.shards().map(|shard| slot(layout.agenda(shard))).collect();
        assert_eq!(slots, [1365, 4096, 6826, 9557, 12288, 15018]);
        assert_eq!(usize::from(layout.shard_of("123456789")), 0xCBF4_3926 % 6);
        assert_eq!(Layout::new("laterq", MOST_SHARDS).shards().count(), MOST_SHARDS);
    }
}
