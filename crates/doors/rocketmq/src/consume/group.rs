//! A laterq group as this node's RocketMQ consumers use it, and its settings as they need them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::{ErrorKind, GroupSettings, Limits, Receive, Settlement};
use laterq_engine::Engine;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::subscription::Tags;
use crate::refusal::{Refusal, Result};
use crate::wire::status;

/// A client's default `maxReconsumeTimes`, and the first delivery.
pub(super) const DEFAULT_ATTEMPTS: u32 = 17;
/// The level of the first retry. Each further one is a level higher.
pub(super) const FIRST_RETRY_LEVEL: usize = 3;

/// The tags of a consumer that has left still count for this long, so that it can restart.
const TAGS_KEPT: Duration = Duration::from_secs(300);
const MAX_SUBSCRIPTIONS: usize = 16;

pub(super) struct Group {
    pub engine: Engine,
    pub topic: String,
    pub name: String,
    /// In an ordered group, whoever has it may receive. Messages without a key keep it taken until
    /// they are finished, since no store puts those in order.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    changing: tokio::sync::Mutex<()>,
    /// Each with the time of its latest pull.
    subscriptions: Mutex<Vec<(Tags, Instant)>>,
}

/// What one consumer needs of its group.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Needs {
    /// `None` until its first heartbeat on this connection.
    pub tags: Option<Tags>,
    pub is_orderly: bool,
    pub may_change_group: bool,
}

impl Group {
    pub fn new(engine: Engine, topic: String, name: String) -> Self {
        let (turn, changing, subscriptions) = Default::default();
        Self { engine, topic, name, turn, changing, subscriptions }
    }

    pub fn note_subscription(&self, tags: &Tags) -> Result<()> {
        let mut subscriptions = self.subscriptions.lock();
        subscriptions.retain(|(known, at)| known != tags && at.elapsed() < TAGS_KEPT);
        if subscriptions.len() == MAX_SUBSCRIPTIONS {
            return Err(Refusal::invalid(format!(
                "subscription: the group's consumers have {MAX_SUBSCRIPTIONS} others; give them all the same"
            )));
        }
        subscriptions.push((tags.clone(), Instant::now()));
        Ok(())
    }

    /// Creates the group or brings it in line with its consumers, and returns its settings.
    pub async fn prepare(&self, needs: &Needs) -> Result<GroupSettings> {
        let _alone = self.changing.lock().await;
        let present = match self.settings().await {
            Err(error) if error.kind == ErrorKind::NotFound => self.create(needs).await?,
            found => found?,
        };
        let tags = needs.tags.as_ref().map_or_else(|| present.tags.clone(), |_| self.wanted_tags());
        let ordered = present.ordered || needs.is_orderly;
        if !needs.may_change_group || present.webhook.is_some() {
            return self.check_fixed(present, needs);
        }
        let mut wanted = GroupSettings { tags, ordered, ..present.clone() };
        adopt_retry_ladder(&mut wanted, self.engine.limits());
        if wanted != present {
            self.engine.store().put_group(&self.topic, &self.name, wanted.clone()).await?;
        }
        Ok(wanted)
    }

    pub async fn settings(&self) -> laterq_core::Result<GroupSettings> {
        Ok(self.engine.group(&self.topic, &self.name).await?.settings)
    }

    /// Lets a group that still has the default number of attempts have more.
    pub async fn raise_attempts(&self, max_attempts: u32) -> laterq_core::Result<()> {
        let _alone = self.changing.lock().await;
        let present = self.settings().await?;
        if present.max_attempts == DEFAULT_ATTEMPTS && present.webhook.is_none() {
            let raised = GroupSettings { max_attempts, ..present };
            self.engine.store().put_group(&self.topic, &self.name, raised).await?;
        }
        Ok(())
    }

    /// A failure is only logged: the leases then end, and their messages come again.
    pub async fn settle(&self, receipts: Vec<String>, settlement: &Settlement) {
        let mut receipts = receipts.into_iter().peekable();
        while receipts.peek().is_some() {
            let some = receipts.by_ref().take(self.engine.limits().array_entries).collect();
            if let Err(error) = self.engine.settle(&self.topic, &self.name, some, settlement).await
            {
                let (topic, group) = (&self.topic, &self.name);
                return tracing::warn!(%error, topic, group, "cannot settle for a RocketMQ consumer");
            }
        }
    }

    /// By a receive, which leaves a deleted group deleted. It takes nothing, since the group does
    /// not yet have its tags and order.
    async fn create(&self, needs: &Needs) -> Result<GroupSettings> {
        if needs.tags.is_none() {
            let detail = "subscription: is not known until the client's next heartbeat";
            return Err(Refusal::new(status::NO_SUBSCRIPTION, detail));
        }
        let request = Receive { max: 0, lease_ms: None, create: self.engine.auto_create() };
        self.engine.store().receive(&self.topic, &self.name, request).await?;
        Ok(self.settings().await?)
    }

    /// All that any consumer wants, so that none has its messages skipped for another's sake.
    fn wanted_tags(&self) -> Option<Vec<String>> {
        let subscriptions = self.subscriptions.lock();
        let mut all = BTreeSet::new();
        for (Tags(tags), _) in subscriptions.iter() {
            if tags.is_empty() {
                return None;
            }
            all.extend(tags.iter().cloned());
        }
        Some(all.into_iter().collect()).filter(|all: &Vec<_>| !all.is_empty())
    }

    fn check_fixed(&self, settings: GroupSettings, needs: &Needs) -> Result<GroupSettings> {
        let covers = |own: &Tags| match &settings.tags {
            Some(tags) => tags.iter().all(|tag| own.takes(Some(tag))),
            None => own.takes(None),
        };
        let lacking = if !needs.tags.as_ref().is_none_or(covers) {
            "the `tags` of the subscription"
        } else if needs.is_orderly && !settings.ordered {
            "`ordered`"
        } else {
            return Ok(settings);
        };
        let detail = format!(
            "consumerGroup: this consumer may not change group `{}`; PUT it with {lacking}",
            self.name
        );
        Err(Refusal::new(status::NO_PERMISSION, detail))
    }
}

/// Only in place of laterq's defaults: retries that somebody chose stay.
fn adopt_retry_ladder(settings: &mut GroupSettings, limits: &Limits) {
    let defaults = GroupSettings::default();
    if settings.max_attempts == defaults.max_attempts && settings.backoff_ms == defaults.backoff_ms
    {
        let levels = &limits.delay_levels_ms;
        let first = FIRST_RETRY_LEVEL.min(levels.len()).saturating_sub(1);
        settings.backoff_ms = levels[first..].to_vec();
        (settings.max_attempts, settings.jitter) = (DEFAULT_ATTEMPTS, 0.0);
    }
}
