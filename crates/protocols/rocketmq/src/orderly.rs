//! Which topics have had an orderly consumer.
//!
//! Only there do delayed messages keep their queue as their order key. Elsewhere they are placed by
//! their own keys, which a store with many shards needs to spread a large backlog.

use std::collections::HashMap;
use std::time::Duration;

use laterq_core::{Checkpoint, Result};
use laterq_engine::{Changes, Engine, if_found};
use parking_lot::Mutex;
use tokio::time::Instant;

const CHECKPOINT: &str = "rocketmq-orderly";
const TRUSTED_FOR: Duration = Duration::from_secs(5);
const MAX_KNOWN: usize = 4096;

#[derive(Default)]
pub(crate) struct OrderlyTopics(Mutex<HashMap<String, (Instant, bool)>>);

impl OrderlyTopics {
    /// In doubt it does, which keeps the order.
    pub async fn contains(&self, engine: &Engine, topic: &str) -> bool {
        let known = self.0.lock().get(topic).copied();
        if let Some((_, is_orderly)) = known.filter(|(at, _)| at.elapsed() < TRUSTED_FOR) {
            return is_orderly;
        }
        let asked_at = Instant::now();
        let read = async { engine.own_topic(topic)?.checkpoint(CHECKPOINT).await };
        let Ok(stored) = if_found(read.await) else { return true };
        let is_orderly = stored.is_some_and(|it| it.revision > 0);
        let mut known = self.0.lock();
        if known.len() >= MAX_KNOWN {
            known.clear();
        }
        known.insert(topic.to_owned(), (asked_at, is_orderly));
        is_orderly
    }

    /// `Stale` if another node has just done it.
    pub async fn add(&self, engine: &Engine, name: &str) -> Result<()> {
        let topic = engine.own_topic(name)?;
        if topic.checkpoint(CHECKPOINT).await?.revision == 0 {
            let mark = Checkpoint { revision: 0, state: "yes".into() };
            topic.save_checkpoint(CHECKPOINT, mark, Changes::default()).await?;
            self.forget(name);
        }
        Ok(())
    }

    pub fn forget(&self, topic: &str) {
        self.0.lock().remove(topic);
    }
}
