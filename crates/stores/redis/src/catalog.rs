//! Changing definitions, and bringing them to the shards.

use bytes::Bytes;
use futures_util::future::join_all;
use laterq_core::*;
use laterq_remote::OwnedWake;
use redis::Value;

use crate::backend::Backend;
use crate::definition::{Definition, Entry, Group};
use crate::errors::{damaged, read};
use crate::layout::Shard;
use crate::scripts::{DEFINE, TOPICS};
use crate::servers::Effect;
use crate::shard::Target;

impl Backend {
    pub async fn entry(&self, topic: &str) -> Result<Entry> {
        Ok(self.look_up(topic, "", Effect::Looks).await?.0)
    }

    pub async fn put_topic(
        &self,
        topic: &str,
        expected: &Expected<TopicSettings>,
        settings: TopicSettings,
    ) -> Result<TopicInfo> {
        let edit = |entry: &Entry| {
            expected.check(entry.topic_settings())?;
            Ok(Some(Definition { settings, ..entry.definition.clone().unwrap_or_default() }))
        };
        self.topic_info(topic, self.edit(topic, None, edit).await?).await
    }

    pub async fn delete_topic(
        &self,
        topic: &str,
        expected: &Expected<TopicSettings>,
    ) -> Result<()> {
        let edit = |entry: &Entry| {
            expected.check(entry.topic_settings())?;
            entry.existing(topic).map(|_| None)
        };
        let news = OwnedWake::Settings { topic: topic.into(), group: None };
        self.edit(topic, Some(news), edit).await.map(drop)
    }

    pub async fn put_group(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
        settings: GroupSettings,
    ) -> Result<GroupInfo> {
        let edit = |entry: &Entry| {
            expected.check(entry.group_settings(group))?;
            let mut definition = entry.definition.clone().unwrap_or_default();
            let born = self.reserve_hints(1);
            definition.put_group(group, settings.clone(), born, &self.options.quotas)?;
            Ok(Some(definition))
        };
        self.group_info(topic, group, self.edit(topic, news_of(topic, group), edit).await?).await
    }

    pub async fn steer_group(&self, topic: &str, group: &str, steer: Steer) -> Result<GroupInfo> {
        let edit = |entry: &Entry| {
            let mut definition = entry.existing(topic)?.clone();
            if matches!(steer, Steer::Seek(_)) && definition.settings.is_moving() {
                return Err(Error::moving(topic));
            }
            let Group { paused, seek, start, .. } =
                definition.groups.get_mut(group).ok_or_else(|| Error::no_group(topic, group))?;
            match steer {
                Steer::Pause | Steer::Resume => *paused = steer == Steer::Pause,
                Steer::Seek(to) => (*seek, *start) = (self.reserve_hints(1), to),
            }
            Ok(Some(definition))
        };
        self.group_info(topic, group, self.edit(topic, None, edit).await?).await
    }

    pub async fn delete_group(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
    ) -> Result<()> {
        let edit = |entry: &Entry| {
            expected.check(entry.group_settings(group))?;
            let mut definition = entry.existing(topic)?.clone();
            definition.groups.remove(group).ok_or_else(|| Error::no_group(topic, group))?;
            if !TemporaryGroup::is_one(group) {
                definition.deleted_groups.insert(group.to_owned());
            }
            Ok(Some(definition))
        };
        self.edit(topic, news_of(topic, group), edit).await.map(drop)
    }

    pub async fn create_topic(&self, topic: &str) -> Result<()> {
        self.repair(Target { create: true, ..Target::topic(topic, Effect::Looks) }, false).await
    }

    /// Gives a shard the target that it lacks, or says that there is none.
    ///
    /// After a failover the shard may have a version that the catalog has lost, so `renew` makes a
    /// later one.
    pub async fn repair(&self, target: Target<'_>, renew: bool) -> Result<()> {
        let Target { topic, group, shard, create, .. } = target;
        let effect = if target.effect == Effect::Looks { Effect::Looks } else { Effect::Vouches };
        loop {
            let (entry, was_deleted) =
                self.look_up(topic, group.unwrap_or_default(), effect).await?;
            let mut definition = match entry.existing(topic) {
                Err(_) if create => Definition::default(),
                existing => existing?.clone(),
            };
            if let Some(group) = group.filter(|group| !definition.groups.contains_key(*group)) {
                if !create || was_deleted || definition.deleted_groups.contains(group) {
                    return Err(Error::no_group(topic, group));
                }
                if definition.settings.is_moving() {
                    return Err(Error::moving(topic));
                }
                let (settings, born) = (GroupSettings::default(), self.reserve_hints(1));
                definition.put_group(group, settings, born, &self.options.quotas)?;
            } else if !renew && entry.definition.is_some() {
                let wanted = definition.for_shards(self.layout.count());
                return self.define(topic, shard, &entry, Some(wanted)).await;
            }
            if let Some(entry) = self.replace(topic, &entry, Some(definition)).await? {
                return self.spread(topic, &entry, None).await;
            }
        }
    }

    /// Brings an entry to every shard, and then tells the nodes the `news`.
    pub async fn spread(&self, topic: &str, entry: &Entry, news: Option<&OwnedWake>) -> Result<()> {
        let wanted = entry.definition.as_ref().map(|it| it.for_shards(self.layout.count()));
        let define = |shard| self.define(topic, shard, entry, wanted.clone());
        join_all(self.layout.shards().map(define)).await.into_iter().collect::<Result<()>>()?;
        let mut call = self.servers.catalog_call(&TOPICS, "settle");
        call.arg(topic).arg(entry.version).arg(news.map(OwnedWake::to_string).unwrap_or_default());
        self.servers.run(Effect::Looks, &call).await
    }

    /// Also gives whether the topic has had a `group` of this name deleted.
    async fn look_up(&self, topic: &str, group: &str, effect: Effect) -> Result<(Entry, bool)> {
        let mut call = self.servers.catalog_call(&TOPICS, "get");
        let (stored, is_unsettled, was_deleted): (Option<Bytes>, bool, bool) =
            self.servers.run(effect, call.arg(topic).arg(group)).await?;
        let entry = stored.map_or_else(|| Ok(Entry::default()), Entry::decode)?;
        Ok((Entry { is_unsettled, ..entry }, was_deleted))
    }

    /// Replaces the latest definition by what `edit` makes of it. `None` deletes the topic.
    pub async fn edit(
        &self,
        topic: &str,
        news: Option<OwnedWake>,
        edit: impl Fn(&Entry) -> Result<Option<Definition>>,
    ) -> Result<Entry> {
        let mut effect = Effect::Looks;
        loop {
            let (entry, _) = self.look_up(topic, "", effect).await?;
            match edit(&entry) {
                Ok(definition) => {
                    if let Some(entry) = self.replace(topic, &entry, definition).await? {
                        self.spread(topic, &entry, news.as_ref()).await?;
                        return Ok(entry);
                    }
                }
                // The refusal of a repeat tells its caller that the first try took effect, so that
                // must be as safe, and on every shard, as if it had been confirmed.
                Err(_) if effect == Effect::Looks => effect = Effect::Vouches,
                Err(refusal) => {
                    if entry.is_unsettled {
                        self.spread(topic, &entry, news.as_ref()).await?;
                    }
                    return Err(refusal);
                }
            }
        }
    }

    /// Gives `None` if it takes another try, as when `old` has been changed meanwhile.
    async fn replace(
        &self,
        topic: &str,
        old: &Entry,
        new: Option<Definition>,
    ) -> Result<Option<Entry>> {
        self.upgrade().await?;
        let quotas = self.options.quotas;
        let mut call =
            self.servers.catalog_call(&TOPICS, if new.is_some() { "put" } else { "delete" });
        call.arg(topic).arg(old.version);
        if let Some(definition) = &new {
            let text = serde_json::to_string(definition).map_err(|_| damaged("a topic"))?;
            call.arg(text).arg(quotas.topics).arg(definition.settings.is_moving());
        }
        call.arg(self.take_over_at()).arg(new.map(|definition| definition.deleted_groups));
        match self.servers.run(Effect::Changes, &call).await? {
            Value::Int(0) => Ok(None),
            Value::Int(_) => quotas.admit_topic(usize::MAX).map(|()| None),
            stored => Entry::decode(read(stored)?).map(Some),
        }
    }

    async fn define(
        &self,
        topic: &str,
        shard: Shard,
        entry: &Entry,
        wanted: Option<String>,
    ) -> Result<()> {
        let target = Target::topic(topic, Effect::Changes).on(shard);
        let defined = self.try_call(&DEFINE, target, |call| {
            call.arg(entry.version).arg(entry.cleared).arg(&wanted);
        });
        defined.await.map(drop)
    }
}

fn news_of(topic: &str, group: &str) -> Option<OwnedWake> {
    Some(OwnedWake::Settings { topic: topic.into(), group: Some(group.into()) })
}
