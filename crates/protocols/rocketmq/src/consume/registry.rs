//! What the consumers of one node share.

use std::sync::Arc;

use laterq_engine::{Budget, Caller, Charge, Engine, Priority, Role, Scope, SettingsChange};

use super::group::Group;
use super::replay::replayed_group;
use super::window::Window;
use crate::dead_topics::Wanted;
use crate::log::LogLimit;
use crate::orderly::OrderlyTopics;
use crate::refusal::{Refusal, Result};
use crate::shared::Shared;
use crate::status;

pub(crate) struct Registry {
    pub log: Arc<LogLimit>,
    pub engine: Engine,
    pub orderly: OrderlyTopics,
    pub dead_topics: Wanted,
    /// For subscriptions, queues and leases. They stay for long, so they get only a part of the whole.
    pub(super) budget: Arc<Budget>,
    groups: Shared<(String, String), Group>,
    /// By id. A send-back may come over another connection than the pull.
    pub(super) windows: Shared<u32, Window>,
}

impl Registry {
    pub fn new(engine: Engine) -> Self {
        let budget = engine.budget().part(engine.capacity().work_bytes / 2, 1);
        let (log, orderly, dead_topics, groups, windows) = Default::default();
        Self { log, engine, orderly, dead_topics, budget, groups, windows }
    }

    pub fn note_change(&self, change: &SettingsChange) {
        let changed = match change {
            SettingsChange::Changed { topic, group: Some(group) } => {
                self.orderly.forget(topic);
                let names = [Some(group.as_str()), replayed_group(group)].into_iter().flatten();
                names.filter_map(|it| self.groups.get(&(topic.clone(), it.to_owned()))).collect()
            }
            SettingsChange::Changed { topic, group: None } => {
                self.groups.select(|(of_topic, _)| of_topic == topic)
            }
            SettingsChange::Everything => self.groups.select(|_| true),
        };
        changed.iter().for_each(|group| group.note_change());
    }

    /// Room for what a client keeps between its requests.
    pub fn take(&self, bytes: usize) -> Result<Charge> {
        self.budget.take(bytes, Priority::Ordinary).ok_or_else(no_room_for_consumer)
    }

    /// Where only admins create groups, only they change them, or have any made for them.
    pub fn may_change_groups(&self, caller: &Caller, topic: &str) -> bool {
        self.engine.auto_create() || caller.may(Role::Admin, Scope::Topic(topic))
    }

    pub async fn delete_replays(
        self: &Arc<Self>,
        topic: &str,
        group: &str,
    ) -> laterq_core::Result<()> {
        self.group(topic, group).delete_replays().await
    }

    pub(super) fn group(self: &Arc<Self>, topic: &str, name: &str) -> Arc<Group> {
        let make = || Group::new(self.clone(), topic.to_owned(), name.to_owned());
        let (Ok(group) | Err(group)) = self.groups.try_insert((topic.into(), name.into()), make);
        group
    }
}

pub(super) fn no_room_for_consumer() -> Refusal {
    let detail = "consumer: the memory for subscriptions and their leases is used up; try again, or raise max_memory";
    Refusal::new(status::BUSY, detail)
}
