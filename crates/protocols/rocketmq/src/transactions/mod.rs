//! Transactional messages.
//!
//! Each producer group has a topic for its *halves*: the messages that are neither committed nor
//! rolled back. A half falls due when its producers are to be asked about it, each check is one
//! attempt of that topic's group, and so an unresolved one ends as a dead letter there.

mod checks;
mod end;
mod half;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use laterq_core::{GroupSettings, SECOND_MS};
use laterq_engine::{Caller, Charge, CheckedMessage, Engine, Role, SettingsChange, if_found};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub(crate) use checks::{Check, MEMBER_BYTES, Member, give_up, is_unattended};
pub(crate) use end::Decision;
use end::{Ending, Revisions};
pub(crate) use half::{FIRST_CHECK_SECONDS, Half, Token};

use crate::consume::Registry;
use crate::names;
use crate::refusal::Result;
use crate::shared::Shared;

/// The group that asks the producers. Its settings say how often.
const CHECKS: &str = "checks";
const CHECK_EVERY_MS: i64 = 30 * SECOND_MS;
const MAX_CHECKS: u32 = 15;
const GROUP_BYTES: usize = 2 << 10;

pub(crate) struct Transactions {
    registry: Arc<Registry>,
    /// Random, so that nodes seldom contend for one checkpoint.
    stripe: u8,
    /// By the topic of their halves.
    groups: Shared<String, ProducerGroup>,
}

/// Its ends are faster while somebody holds it between them.
pub(crate) struct ProducerGroup {
    engine: Engine,
    registry: Arc<Registry>,
    /// Of its halves.
    topic: String,
    stripe: u8,
    /// How often that topic may have changed in the store, from 1.
    changes: AtomicU64,
    changed: Notify,
    /// The count of changes at which it was last found set up.
    set_up_at: tokio::sync::Mutex<u64>,
    endings: Mutex<VecDeque<Ending>>,
    ending: tokio::sync::Mutex<Revisions>,
    /// Its members take turns to be asked.
    checking: tokio::sync::Mutex<()>,
    _charge: Charge,
}

impl Transactions {
    pub fn new(registry: Arc<Registry>) -> Self {
        Self { registry, stripe: fastrand::u8(..Token::STRIPES), groups: Shared::default() }
    }

    /// `name` is spelled as clients do.
    pub fn group(&self, name: &str) -> Result<Arc<ProducerGroup>> {
        let (topic, _charge) = (names::transactions_of(name)?, self.registry.take(GROUP_BYTES)?);
        let make = || ProducerGroup {
            engine: self.registry.engine.clone(),
            registry: self.registry.clone(),
            topic: topic.clone(),
            stripe: self.stripe,
            changes: AtomicU64::new(1),
            changed: Notify::new(),
            set_up_at: Default::default(),
            endings: Default::default(),
            ending: Default::default(),
            checking: Default::default(),
            _charge,
        };
        let (Ok(group) | Err(group)) = self.groups.try_insert(topic.clone(), make);
        Ok(group)
    }

    pub fn note_change(&self, change: &SettingsChange) {
        let changed = match change {
            SettingsChange::Changed { topic, .. } => Vec::from_iter(self.groups.get(topic)),
            SettingsChange::Everything => self.groups.select(|_| true),
        };
        for group in changed {
            group.changes.fetch_add(1, SeqCst);
            group.changed.notify_one();
        }
    }
}

impl ProducerGroup {
    /// Stores the half of a message for `topic`, which is spelled as clients do.
    pub fn prepare(
        self: &Arc<Self>,
        caller: &Caller,
        topic: &str,
        message: CheckedMessage,
    ) -> Result<impl Future<Output = Result<Token>> + Send + use<>> {
        let target = names::topic(topic)?;
        self.engine.topic(caller, target.as_str())?.require(Role::Publish)?;
        let token = Token::new(self.stripe);
        let half = Half { token, topic: topic.to_owned(), message: message.into_inner() }.stored();
        let (this, may_create) =
            (self.clone(), self.registry.may_change_groups(caller, &self.topic));
        Ok(async move {
            // The producer never hears why a commit fails.
            if !this.engine.auto_create() {
                this.engine.own_topic(&target)?.info().await?;
            }
            this.set_up(may_create).await?;
            this.engine.own_topic(&this.topic)?.publish_one(half).await?;
            Ok(token)
        })
    }

    async fn set_up(&self, may_create: bool) -> laterq_core::Result<()> {
        let mut set_up_at = self.set_up_at.lock().await;
        let (changes, checks) = (self.changes.load(SeqCst), self.checks()?);
        if *set_up_at != changes && if_found(checks.info().await)?.is_none() {
            if !may_create {
                checks.topic().info().await?;
            }
            let new = GroupSettings {
                max_attempts: MAX_CHECKS,
                backoff_ms: vec![CHECK_EVERY_MS],
                jitter: 0.0,
                ..GroupSettings::default()
            };
            checks.change(|stored| Ok(stored.unwrap_or(&new).clone())).await?;
        }
        *set_up_at = changes;
        Ok(())
    }

    fn checks(&self) -> laterq_core::Result<laterq_engine::Group<'_>> {
        self.engine.own_group(&self.topic, CHECKS)
    }
}
