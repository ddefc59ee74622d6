//! Which topics have had FIFO messages. The groups of their gRPC consumers are ordered.
//!
//! No consumer says that it needs order: on RocketMQ, that is a setting of its group. And order applies
//! only from a group's cursor on, so it has to be there before the first such message. A checkpoint
//! of the topic therefore lists those groups, and the first FIFO send orders them before it goes on.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use laterq_core::{Checkpoint, Error, ErrorKind, GroupSettings, Result};
use laterq_engine::{Changes, Engine, SettingsChange, Topic, if_found};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

const CHECKPOINT: &str = "rocketmq-fifo";
/// Only a deletion makes what is known wrong.
const TRUSTED_FOR: Duration = Duration::from_secs(5);
const MAX_KNOWN: usize = 4096;
const MOST_TRIES: usize = 50;

/// A topic, and the group if it is about a consumer.
type Subject = (String, Option<String>);

#[derive(Default)]
pub(crate) struct FifoTopics(Mutex<HashMap<Subject, (Instant, bool)>>);

/// Stored as JSON, so its field names are part of the stores' formats.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    is_fifo: bool,
    /// Until it is.
    groups: BTreeSet<String>,
}

impl FifoTopics {
    pub(super) async fn note_send(&self, engine: &Engine, topic: &str) -> Result<()> {
        self.note(engine, topic, None).await.map(drop)
    }

    /// Says whether the group has to be ordered. It must exist.
    pub(super) async fn note_consumer(
        &self,
        engine: &Engine,
        (topic, group): (&str, &str),
    ) -> Result<bool> {
        self.note(engine, topic, Some(group)).await
    }

    pub fn note_change(&self, change: &SettingsChange) {
        match change {
            SettingsChange::Changed { topic, .. } => self.0.lock().retain(|it, _| it.0 != *topic),
            SettingsChange::Everything => self.0.lock().clear(),
        }
    }

    async fn note(&self, engine: &Engine, topic: &str, group: Option<&str>) -> Result<bool> {
        let subject = (topic.to_owned(), group.map(str::to_owned));
        let known = self.0.lock().get(&subject).copied();
        if let Some((_, is_fifo)) = known.filter(|(at, _)| at.elapsed() < TRUSTED_FOR) {
            return Ok(is_fifo);
        }
        let asked_at = Instant::now();
        for _ in 0..MOST_TRIES {
            let is_fifo = match Box::pin(store(engine, &engine.own_topic(topic)?, group)).await {
                Err(error) if error.kind == ErrorKind::Stale => continue,
                stored => stored?,
            };
            let mut known = self.0.lock();
            if known.len() >= MAX_KNOWN {
                known.clear();
            }
            known.insert(subject, (asked_at, is_fifo));
            return Ok(is_fifo);
        }
        Err(Error::new(ErrorKind::Overloaded, "topic: others keep changing it; try again"))
    }
}

/// `Stale` if it has to be done again.
async fn store(engine: &Engine, topic: &Topic<'_>, group: Option<&str>) -> Result<bool> {
    let Checkpoint { revision, state } = match topic.checkpoint(CHECKPOINT).await {
        Err(error)
            if error.kind == ErrorKind::NotFound && group.is_none() && engine.auto_create() =>
        {
            return topic.create().await.and(Err(Error::stale()));
        }
        found => found?,
    };
    let mut stored: Stored = serde_json::from_slice(&state).unwrap_or_default();
    if stored.is_fifo || group.is_some_and(|group| stored.groups.contains(group)) {
        return Ok(stored.is_fifo);
    }
    if let Some(group) = group {
        let existing = topic.info().await?.groups;
        stored.groups.retain(|name| existing.binary_search_by(|it| it.name.cmp(name)).is_ok());
        stored.groups.insert(group.to_owned());
    } else {
        for name in std::mem::take(&mut stored.groups) {
            let order = |present: Option<&GroupSettings>| {
                let present = present.ok_or_else(|| Error::no_group(topic.name(), &name))?.clone();
                Ok(GroupSettings {
                    ordered: present.ordered || present.webhook.is_none(),
                    ..present
                })
            };
            if_found(engine.own_group(topic.name(), &name)?.change(order).await)?;
        }
        stored.is_fifo = true;
    }
    let state = serde_json::to_vec(&stored).expect("it has no maps").into();
    topic.save_checkpoint(CHECKPOINT, Checkpoint { revision, state }, Changes::default()).await?;
    Ok(stored.is_fifo)
}
