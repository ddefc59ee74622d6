//! Creating, changing, deleting and loading topics and groups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use laterq_core::{
    Error, GroupInfo, GroupSettings, Millis, Now, Page, PageRequest, Quotas, Start, TemporaryGroup,
    TopicSettings, Wake,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::counters::Counters;
use super::group::{Group, GroupRow, Owners};
use super::hashing::Hashing;
use super::pager::page_of_names;
use super::rows::{STORE, Table, parse_json};
use super::timeline::Timeline;
use super::{Common, Outcome, Queues, Topic, TopicOp};
use crate::fault::Result;
use crate::memory::{Allowance, Shares};
use crate::tables::Tables;
use crate::tree::{Key, Tree, TreeKind};

/// About what a topic takes in memory beside its name, mostly for the marks of its retention.
const TOPIC_BYTES: usize = 2048;

impl Queues {
    /// Knows no topic until it is [loaded](Self::load).
    pub fn new(tables: Tables, hash_key: [u64; 2], quotas: Quotas, shares: Shares) -> Self {
        let common = Common {
            counters: Counters::default(),
            schedule_times: Default::default(),
            hashing: Hashing::new(hash_key),
            quotas,
            catalog_memory: Allowance::new(shares.catalog_bytes),
            lease_memory: Allowance::new(shares.lease_bytes),
            is_disk_full: false,
            listener: None,
        };
        Self { tables, common, topics: BTreeMap::new() }
    }

    /// Reads the topics, and begins to write what a restart has changed about them.
    pub fn load(&mut self, now: Now) -> Result<()> {
        let without_history = self.load_catalog()?;
        for topic in self.topics.values_mut() {
            let mut op = TopicOp { tables: &mut self.tables, common: &mut self.common, topic, now };
            op.load_schedules()?;
            op.each_group(|group| {
                if without_history.contains(&group.owners().group) {
                    group.begin_history();
                }
                group.note_restart()
            })?;
            op.note_finished();
        }
        Ok(())
    }

    /// Reads the topics and their groups, and returns the groups that format 1 has left without a history.
    pub fn load_catalog(&mut self) -> Result<BTreeSet<u64>> {
        self.common.counters = Counters::load(&self.tables)?;
        let mut without_history = BTreeSet::new();
        for (id, row) in read_rows::<TopicRow>(&self.tables, Table::Topics, STORE)? {
            let mut topic = Topic::new(row.into_timeline(id), &self.common);
            topic.load(&self.tables, &self.common, &mut without_history)?;
            self.topics.insert(topic.timeline.name.clone(), topic);
        }
        Ok(without_history)
    }

    /// Enough to [load the catalog](Self::load_catalog) from, outside the lock.
    pub fn snapshot_of_state(&self) -> Self {
        let trees = TreeKind::ALL.map(|kind| match kind {
            TreeKind::State => self.tables.state().clone(),
            _ => Tree::new(kind, &[]),
        });
        let tables = Tables::new(trees, Arc::default(), 0);
        Self::new(tables, Default::default(), self.common.quotas, Shares::default())
    }

    pub fn topic_names(&self, page: &PageRequest) -> Result<Page<String>, Error> {
        page_of_names(&self.topics, page)
    }

    pub fn topic_settings(&self, topic: &str) -> Option<&TopicSettings> {
        Some(&self.topics.get(topic)?.timeline.settings)
    }

    pub fn group_settings(&self, topic: &str, group: &str) -> Option<&GroupSettings> {
        Some(&self.topics.get(topic)?.groups.get(group)?.settings)
    }

    pub fn delete_topic(&mut self, name: &str, now: Now) -> Outcome<()> {
        let topic = self.topics.remove(name).ok_or_else(|| Error::no_topic(name))?;
        self.tables.remove(topic_row(topic.timeline.id));
        for slot in topic.schedules.values() {
            self.common.schedule_times.remove(slot);
        }
        self.wake(Wake::Settings { topic: name, group: None });
        self.wake(Wake::Upkeep { at: now.millis() });
        Ok(())
    }

    /// Takes over a topic of a damaged store, and returns its name.
    pub(super) fn adopt_topic(&mut self, old: &Tables, id: u64) -> Result<String> {
        let mut row: TopicRow = old.get(topic_row(id), |it| parse_json(it.0))?.unwrap_or_default();
        if row.name.is_empty() || self.topics.contains_key(&row.name) {
            row.name = format!("salvaged-{id}");
        }
        let (name, mut stored) = (row.name.clone(), row.clone().into_timeline(id));
        stored.load(old, &self.common.counters)?;
        // With a floor, a merge would drop old messages before their deliveries have been adopted.
        self.add_topic(row.into_timeline(id), stored.watermark);
        Ok(name)
    }

    pub(super) fn create_topic(&mut self, name: &str, now: Now) -> Result<(), Error> {
        self.common.quotas.admit_topic(self.topics.len())?;
        self.common.catalog_memory.admit("topic", topic_bytes(name))?;
        let id = self.common.counters.next_owner(&mut self.tables);
        self.add_topic(
            Timeline::new(id, name.to_owned(), TopicSettings::default()),
            now.millis().max(0),
        );
        Ok(())
    }

    fn add_topic(&mut self, mut timeline: Timeline, watermark: Millis) {
        timeline.watermark = watermark;
        timeline.save_settings(&mut self.tables);
        self.topics.insert(timeline.name.clone(), Topic::new(timeline, &self.common));
    }
}

impl TopicOp<'_> {
    pub fn replace_settings(&mut self, settings: TopicSettings) {
        let (timeline, at) = (&mut self.topic.timeline, self.now.millis());
        if settings.is_moving() != timeline.settings.is_moving() {
            timeline.moving_since = settings.is_moving().then_some(timeline.watermark.max(at));
            self.common.wake(Wake::Receive { topic: &timeline.name, group: None, at });
        }
        timeline.settings = settings;
        timeline.save_settings(self.tables);
        self.common.wake(Wake::Upkeep { at });
    }

    pub fn put_group(&mut self, name: &str, settings: GroupSettings) -> Outcome<GroupInfo> {
        match self.topic.groups.get(name) {
            Some(group) => {
                self.common
                    .catalog_memory
                    .admit("group", settings.size().saturating_sub(group.settings.size()))?;
                self.in_group(name, |group| group.replace_settings(settings))?;
            }
            None => self.create_group(name, settings.start, settings)?,
        }
        self.common.wake(Wake::Settings { topic: &self.topic.timeline.name, group: Some(name) });
        self.in_group(name, |group| group.info())
    }

    pub fn delete_group(&mut self, name: &str) -> Outcome<()> {
        let timeline = &self.topic.timeline;
        let group =
            self.topic.groups.remove(name).ok_or_else(|| Error::no_group(&timeline.name, name))?;
        self.tables.remove(Group::settings_row(timeline.id, group.id));
        self.tables.remove(Group::progress_row(timeline.id, group.id));
        self.common.wake(Wake::Settings { topic: &timeline.name, group: Some(name) });
        if !TemporaryGroup::is_one(name) {
            self.note_deleted_group(name);
        }
        Ok(())
    }

    pub(super) fn create_group(
        &mut self,
        name: &str,
        start: Start,
        settings: GroupSettings,
    ) -> Outcome<()> {
        self.common.quotas.admit_group(self.topic.groups.len())?;
        self.common.catalog_memory.admit("group", Group::bytes(name, &settings))?;
        self.forget_deleted_group(name)?;
        let timeline = &self.topic.timeline;
        let id = self.common.counters.next_owner(self.tables);
        let cursor = super::group::start_position(timeline, &self.common.counters, start);
        let mut group = Group::new(id, name.to_owned(), settings, cursor, self.common);
        group.save_settings(self.tables, timeline.id);
        group.save_progress(self.tables, timeline.id);
        self.topic.groups.insert(name.to_owned(), group);
        self.in_group(name, |group| {
            group.note_start();
            Ok(())
        })
    }

    /// Takes over the groups of a damaged store. One whose cursor is lost starts again.
    pub(super) fn adopt_groups(&mut self, old: &Tables) -> Result<Vec<(String, Owners)>> {
        let Topic { timeline, groups, .. } = &mut *self.topic;
        for (id, row) in read_rows::<GroupRow>(old, Table::Groups, timeline.id)?.into_iter().rev() {
            if groups.contains_key(&row.name) {
                continue;
            }
            self.tables.put_json(Group::settings_row(timeline.id, id), &row);
            self.common.counters.skip_owner(id, self.tables);
            if let Some(settings) = row.settings {
                let mut group =
                    Group::new(id, row.name.clone(), settings, timeline.floor, self.common);
                group.load_progress(old, timeline)?;
                group.forget_saved();
                timeline.watermark = timeline.watermark.max(group.cursor_time());
                self.common.counters.skip_owner(group.owners().generation, self.tables);
                groups.insert(row.name, group);
            }
        }
        Ok(groups.values().map(|group| (group.name.clone(), group.owners())).collect())
    }
}

impl Topic {
    fn load(
        &mut self,
        tables: &Tables,
        common: &Common,
        without_history: &mut BTreeSet<u64>,
    ) -> Result<()> {
        let Self { timeline, groups, deleted_groups_from, .. } = self;
        timeline.load(tables, &common.counters)?;
        tables.state().visit_all(Table::Groups.all(timeline.id), |row, json| {
            let GroupRow { name, settings, paused, has_history } = parse_json(json)?;
            let Some(settings) = settings else {
                deleted_groups_from.get_or_insert(row);
                return Ok(());
            };
            let mut group = Group::new(row.1, name.clone(), settings, timeline.floor, common);
            group.paused = paused;
            group.load_progress(tables, timeline)?;
            group.load_lanes(tables)?;
            without_history.extend((!has_history).then_some(group.id));
            groups.insert(name, group);
            Ok(())
        })
    }

    fn new(timeline: Timeline, common: &Common) -> Self {
        let memory = common.catalog_memory.take(topic_bytes(&timeline.name));
        let (groups, deleted_groups_from, schedules, claims, written) = Default::default();
        Self { timeline, groups, deleted_groups_from, schedules, claims, memory, written }
    }
}

fn topic_bytes(name: &str) -> usize {
    TOPIC_BYTES + 2 * name.len()
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct TopicRow {
    name: String,
    settings: TopicSettings,
    #[serde(default)]
    has_lanes: bool,
    moving_since: Option<Millis>,
}

impl TopicRow {
    fn into_timeline(self, id: u64) -> Timeline {
        let mut timeline = Timeline::new(id, self.name, self.settings);
        (timeline.has_lanes, timeline.moving_since) = (self.has_lanes, self.moving_since);
        timeline
    }
}

impl Timeline {
    pub fn save_settings(&self, tables: &mut Tables) {
        let Self { ref name, settings, has_lanes, moving_since, .. } = *self;
        let row = TopicRow { name: name.clone(), settings, has_lanes, moving_since };
        tables.put_json(topic_row(self.id), &row);
    }
}

fn topic_row(topic: u64) -> Key {
    Table::Topics.key(STORE, topic, 0, 0)
}

fn read_rows<T: DeserializeOwned>(
    tables: &Tables,
    table: Table,
    owner: u64,
) -> Result<Vec<(u64, T)>> {
    let mut rows = Vec::new();
    tables.state().visit_all(table.all(owner), |key, json| {
        rows.push((key.1, parse_json(json)?));
        Ok(())
    })?;
    Ok(rows)
}
