//! What every shard of a topic must know before one of them stores a certain kind of message.
//!
//! Before its first stray, a topic's definition gets a *scattering* number, and every shard follows
//! it. From then on each shard says that a key's messages may be anywhere. A node shows the number
//! with each stray, so what it remembers of a deleted topic of the same name is found out.

use std::collections::HashMap;

use futures_util::future::try_join_all;
use laterq_core::{Error, Result};
use parking_lot::Mutex;

use crate::backend::Backend;
use crate::definition::{Definition, Entry};
use crate::scripts::NOTE_LANES;
use crate::shard::Target;

/// Beyond this many topics all are forgotten, which costs each a few calls.
const MOST_TOPICS: usize = 50_000;
const MOST_MISSES: usize = 8;

/// What this node knows that all shards have been told, by topic.
#[derive(Default)]
pub struct Notices(Mutex<HashMap<String, Notice>>);

#[derive(Clone, Copy, Default)]
struct Notice {
    scattering: u64,
    has_lanes: bool,
}

impl Notices {
    pub fn scattering(&self, topic: &str) -> u64 {
        self.get(topic).scattering
    }

    fn get(&self, topic: &str) -> Notice {
        self.0.lock().get(topic).copied().unwrap_or_default()
    }

    fn change(&self, topic: &str, change: impl FnOnce(&mut Notice)) {
        let mut notices = self.0.lock();
        if notices.len() >= MOST_TOPICS {
            notices.clear();
        }
        change(notices.entry(topic.to_owned()).or_default());
    }
}

/// Why a call asks for a topic's scattering number.
#[derive(Clone, Copy)]
pub struct Need {
    pub create: bool,
    /// Whether the topic is to get one if it has none.
    pub has_strays: bool,
    /// Whether a shard has refused the last one.
    pub is_doubted: bool,
}

impl Need {
    /// For a call that shards have refused so many times.
    pub fn after(misses: usize, create: bool, has_strays: bool) -> Result<Self> {
        if misses > MOST_MISSES {
            return Err(Error::unavailable(
                "store: the topic's shards keep disagreeing; try again",
            ));
        }
        // After a failover the shards may have a number that the catalog has lost.
        Ok(Self { create, has_strays: has_strays || misses > 1, is_doubted: misses > 0 })
    }
}

impl Backend {
    /// Gives 0 if the topic has no strays and needs none.
    pub async fn scattering(&self, topic: &str, need: Need) -> Result<u64> {
        match self.notices.scattering(topic) {
            known if known > 0 && !need.is_doubted => Ok(known),
            _ => self.read_scattering(topic, need).await,
        }
    }

    /// The same, whatever this node remembers.
    pub async fn read_scattering(&self, topic: &str, need: Need) -> Result<u64> {
        let definition_in = |entry: &Entry| match entry.existing(topic) {
            Err(_) if need.create => Ok(Definition::default()),
            existing => existing.cloned(),
        };
        let mut entry = self.entry(topic).await?;
        if need.has_strays && definition_in(&entry)?.scattering == 0 {
            let number = self.reserve_hints(1);
            let scatter = |entry: &Entry| {
                let mut definition = definition_in(entry)?;
                if definition.scattering == 0 {
                    definition.scattering = number;
                }
                Ok(Some(definition))
            };
            entry = self.edit(topic, None, scatter).await?;
        } else if entry.definition.is_some() && (entry.is_unsettled || need.is_doubted) {
            self.spread(topic, &entry, None).await?;
        }
        let scattering = definition_in(&entry)?.scattering;
        self.notices.change(topic, |notice| notice.scattering = scattering);
        Ok(scattering)
    }

    /// A receive that looks at only some shards would miss the first urgent message on another.
    /// If this is ever left out, the first receive that meets such a message tells all shards.
    pub async fn announce_lanes(&self, target: Target<'_>) -> Result<()> {
        if !self.notices.get(target.topic).has_lanes {
            let tell = |shard| self.call::<()>(&NOTE_LANES, target.on(shard), |_| ());
            // The first call may create the topic, which the others would all try too.
            tell(0).await?;
            try_join_all(self.layout.shards().skip(1).map(tell)).await?;
            self.notices.change(target.topic, |notice| notice.has_lanes = true);
        }
        Ok(())
    }
}
