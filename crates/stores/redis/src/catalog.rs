//! Changing definitions, and bringing them to the shards.

use bytes::Bytes;
use futures_util::future::join_all;
use laterq_core::*;
use laterq_remote::OwnedWake;
use redis::Value;

use crate::backend::Backend;
use crate::definition::{Definition, Entry, Group};
use crate::layout::Shard;
use crate::scripts::{DEFINE, TOPICS};
use crate::servers::{Effect, damaged, read};
use crate::shard::Target;

impl Backend {
    pub async fn entry(&self, topic: &str) -> Result<Entry> {
        let mut call = self.servers.catalog_call(&TOPICS, "get");
        let stored: Option<Bytes> = self.servers.run(Effect::Looks, call.arg(topic)).await?;
        stored.map_or_else(|| Ok(Entry::default()), Entry::decode)
    }

    pub async fn put_topic(&self, topic: &str, settings: TopicSettings) -> Result<TopicInfo> {
        let edit = |definition: &mut Definition| {
            definition.settings = settings;
            Ok(true)
        };
        self.topic_info(topic, self.edit(topic, true, None, edit).await?).await
    }

    pub async fn delete_topic(&self, topic: &str) -> Result<()> {
        let mut call = self.servers.catalog_call(&TOPICS, "delete");
        call.arg(topic).arg(self.take_over_at());
        loop {
            match self.servers.run(Effect::Changes, &call).await? {
                Value::Int(0) => {}
                Value::Int(_) => return Err(Error::no_topic(topic)),
                stored => {
                    let news = OwnedWake::Settings { topic: topic.into(), group: None };
                    return self.spread(topic, &Entry::decode(read(stored)?)?, Some(&news)).await;
                }
            }
        }
    }

    pub async fn put_group(
        &self,
        topic: &str,
        group: &str,
        settings: GroupSettings,
    ) -> Result<GroupInfo> {
        let edit = |definition: &mut Definition| {
            let born = self.reserve_hints(1);
            definition.put_group(group, settings.clone(), born, &self.options.quotas).map(|()| true)
        };
        self.group_info(topic, group, self.edit(topic, true, Some(group), edit).await?).await
    }

    pub async fn steer_group(&self, topic: &str, group: &str, steer: Steer) -> Result<GroupInfo> {
        let edit = |definition: &mut Definition| {
            let Group { paused, seek, start, .. } =
                definition.groups.get_mut(group).ok_or_else(|| Error::no_group(topic, group))?;
            match steer {
                Steer::Pause | Steer::Resume => *paused = steer == Steer::Pause,
                Steer::Seek(to) => (*seek, *start) = (self.reserve_hints(1), to),
            }
            Ok(true)
        };
        self.group_info(topic, group, self.edit(topic, false, None, edit).await?).await
    }

    pub async fn delete_group(&self, topic: &str, group: &str) -> Result<()> {
        let edit = |definition: &mut Definition| {
            definition.groups.remove(group).ok_or_else(|| Error::no_group(topic, group))?;
            definition.deleted_groups.insert(group.to_owned());
            Ok(true)
        };
        self.edit(topic, false, Some(group), edit).await.map(drop)
    }

    pub async fn create_topic(&self, topic: &str) -> Result<()> {
        self.edit(topic, true, None, |_| Ok(false)).await.map(drop)
    }

    /// Gives a shard the target that it lacks, or says that there is none.
    ///
    /// After a failover the shard may have a version that the catalog has lost, so `renew` makes a
    /// later one.
    pub async fn repair(&self, target: Target<'_>, renew: bool) -> Result<()> {
        let Target { topic, group, shard, create, .. } = target;
        let edit = |definition: &mut Definition| match group {
            Some(group) if !definition.groups.contains_key(group) => {
                if !create || definition.deleted_groups.contains(group) {
                    return Err(Error::no_group(topic, group));
                }
                let (settings, born) = (GroupSettings::default(), self.reserve_hints(1));
                definition.put_group(group, settings, born, &self.options.quotas).map(|()| true)
            }
            _ => Ok(renew),
        };
        let entry = self.edit(topic, create, None, edit).await?;
        self.define(topic, shard, &entry, entry.definition.as_ref().map(Definition::orders)).await
    }

    /// Brings an entry to every shard, and then tells the nodes the `news`.
    pub async fn spread(&self, topic: &str, entry: &Entry, news: Option<&OwnedWake>) -> Result<()> {
        let orders = entry.definition.as_ref().map(Definition::orders);
        let define = |shard| self.define(topic, shard, entry, orders.clone());
        join_all(self.layout.shards().map(define)).await.into_iter().collect::<Result<()>>()?;
        let mut call = self.servers.catalog_call(&TOPICS, "settle");
        call.arg(topic).arg(entry.version).arg(news.map(OwnedWake::to_string).unwrap_or_default());
        self.servers.run(Effect::Looks, &call).await
    }

    /// Applies `edit`, which says whether it changed anything, to the latest definition.
    async fn edit(
        &self,
        topic: &str,
        create: bool,
        news_of: Option<&str>,
        edit: impl Fn(&mut Definition) -> Result<bool>,
    ) -> Result<Entry> {
        loop {
            let entry = self.entry(topic).await?;
            let mut definition = match entry.existing(topic) {
                Err(_) if create => Definition::default(),
                existing => existing?.clone(),
            };
            if !edit(&mut definition)? && entry.definition.is_some() {
                return Ok(entry);
            }
            let text = serde_json::to_string(&definition).map_err(|_| damaged("a topic"))?;
            let quotas = self.options.quotas;
            let mut call = self.servers.catalog_call(&TOPICS, "put");
            call.arg(topic)
                .arg(entry.version)
                .arg(text)
                .arg(quotas.topics)
                .arg(self.take_over_at());
            match self.servers.run(Effect::Changes, &call).await? {
                // Another call has changed it meanwhile.
                Value::Int(0) => {}
                Value::Int(_) => quotas.admit_topic(usize::MAX)?,
                stored => {
                    let entry = Entry::decode(read(stored)?)?;
                    let news = news_of.map(|group| OwnedWake::Settings {
                        topic: topic.into(),
                        group: Some(group.into()),
                    });
                    self.spread(topic, &entry, news.as_ref()).await?;
                    return Ok(entry);
                }
            }
        }
    }

    async fn define(
        &self,
        topic: &str,
        shard: Shard,
        entry: &Entry,
        orders: Option<String>,
    ) -> Result<()> {
        let target = Target::topic(topic, Effect::Changes).on(shard);
        let defined = self.try_call(&DEFINE, target, |call| {
            call.arg(entry.version).arg(entry.cleared).arg(&orders);
        });
        defined.await.map(drop)
    }
}
