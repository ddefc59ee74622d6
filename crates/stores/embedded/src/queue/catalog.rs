//! Creating, changing, deleting and loading topics and groups.

use std::collections::BTreeMap;

use laterq_core::{
    Error, GroupInfo, GroupSettings, Millis, Now, Page, PageRequest, Quotas, TopicInfo,
    TopicSettings, Wake,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::counters::Counters;
use super::group::{Group, Holder};
use super::hashing::Hashing;
use super::line::Line;
use super::pager::page_of_names;
use super::rows::{STORE, Table};
use super::{Common, Outcome, Queues, Topic, TopicOp};
use crate::fault::{Fault, Result};
use crate::tables::Tables;
use crate::tree::{Effect, Key};

impl Queues {
    pub fn load(tables: Tables, hash_key: [u64; 2], quotas: Quotas, now: Now) -> Result<Self> {
        let common = Common {
            counters: Counters::load(&tables)?,
            agenda: Default::default(),
            hashing: Hashing::new(hash_key),
            quotas,
            listener: None,
        };
        let mut queues = Self { tables, common, topics: BTreeMap::new() };
        for (id, TopicRow { name, settings }) in read_rows(&queues.tables, Table::Topics, STORE)? {
            let mut topic = Topic::new(Line::new(id, name.clone(), settings));
            TopicOp {
                tables: &mut queues.tables,
                common: &mut queues.common,
                topic: &mut topic,
                now,
            }
            .load()?;
            queues.topics.insert(name, topic);
        }
        Ok(queues)
    }

    pub fn topic_names(&self, page: &PageRequest) -> Result<Page<String>, Error> {
        page_of_names(&self.topics, page)
    }

    pub fn delete_topic(&mut self, name: &str, now: Now) -> Outcome<()> {
        let topic = self.topics.remove(name).ok_or_else(|| Error::no_topic(name))?;
        self.tables.remove(topic_row(topic.line.id));
        for slot in topic.schedules.values() {
            self.common.agenda.remove(slot);
        }
        self.wake(Wake::Settings { topic: name, group: None });
        self.wake(Wake::Upkeep { at: now.millis() });
        Ok(())
    }

    /// Takes over a topic of a damaged store, and returns its name.
    pub(super) fn adopt_topic(&mut self, old: &Tables, id: u64) -> Result<String> {
        let row = old.get(topic_row(id), |json| parse_row::<TopicRow>(json.0))?;
        let settings = row.as_ref().map(|row| row.settings).unwrap_or_default();
        let name = row.map(|row| row.name).filter(|name| !self.topics.contains_key(name));
        let name = name.unwrap_or_else(|| format!("salvaged-{id}"));
        let mut stored = Line::new(id, name.clone(), settings);
        stored.load(old)?;
        // With a floor, a merge would drop old messages before their tickets have been adopted.
        self.add_topic(id, &name, settings, stored.watermark);
        Ok(name)
    }

    pub(super) fn create_topic(&mut self, name: &str, now: Now) {
        let id = self.common.counters.next_owner(&mut self.tables);
        self.add_topic(id, name, TopicSettings::default(), now.millis().max(0));
    }

    fn add_topic(&mut self, id: u64, name: &str, settings: TopicSettings, watermark: Millis) {
        let mut line = Line::new(id, name.to_owned(), settings);
        line.watermark = watermark;
        save_topic(&mut self.tables, &line);
        self.topics.insert(name.to_owned(), Topic::new(line));
    }
}

impl TopicOp<'_> {
    pub fn put_settings(&mut self, settings: TopicSettings) -> Result<TopicInfo> {
        self.topic.line.settings = settings;
        save_topic(self.tables, &self.topic.line);
        self.common.wake(Wake::Upkeep { at: self.now.millis() });
        self.info()
    }

    pub fn put_group(&mut self, name: &str, settings: GroupSettings) -> Outcome<GroupInfo> {
        match self.topic.groups.get_mut(name) {
            Some(group) => {
                group.settings = GroupSettings { start: group.settings.start, ..settings };
                save_group(self.tables, self.topic.line.id, group);
            }
            None => self.create_group(name, settings)?,
        }
        self.common.wake(Wake::Settings { topic: &self.topic.line.name, group: Some(name) });
        self.in_group(name, |group| group.info())
    }

    pub fn delete_group(&mut self, name: &str) -> Outcome<()> {
        let line = &self.topic.line;
        let group =
            self.topic.groups.remove(name).ok_or_else(|| Error::no_group(&line.name, name))?;
        let row = GroupRow { name: group.name, settings: None, paused: false };
        write_row(self.tables, group_row(line.id, group.id), &row);
        self.tables.remove(Group::progress_row(line.id, group.id));
        self.topic.deleted_groups.insert(row.name, group.id);
        self.common.wake(Wake::Settings { topic: &line.name, group: Some(name) });
        Ok(())
    }

    pub(super) fn create_group(
        &mut self,
        name: &str,
        settings: GroupSettings,
    ) -> Result<(), Error> {
        self.common.quotas.admit_group(self.topic.groups.len())?;
        let line = &self.topic.line;
        if let Some(deleted) = self.topic.deleted_groups.remove(name) {
            self.tables.remove(group_row(line.id, deleted));
        }
        let id = self.common.counters.next_owner(self.tables);
        let cursor = super::group::start_position(line, &self.common.counters, settings.start);
        let mut group = Group::new(id, name.to_owned(), settings, cursor);
        save_group(self.tables, line.id, &group);
        group.save_progress(self.tables, line.id);
        self.topic.groups.insert(name.to_owned(), group);
        Ok(())
    }

    /// Takes over the groups of a damaged store. One whose cursor is lost starts again.
    pub(super) fn adopt_groups(&mut self, old: &Tables) -> Result<Vec<(String, Holder)>> {
        let Topic { line, groups, .. } = &mut *self.topic;
        for (id, row) in read_rows::<GroupRow>(old, Table::Groups, line.id)?.into_iter().rev() {
            if groups.contains_key(&row.name) {
                continue;
            }
            write_row(self.tables, group_row(line.id, id), &row);
            self.common.counters.skip_owner(id, self.tables);
            if let Some(settings) = row.settings {
                let mut group = Group::new(id, row.name.clone(), settings, line.floor);
                group.load_progress(old, line)?;
                group.forget_saved();
                line.watermark = line.watermark.max(group.passed_at());
                self.common.counters.skip_owner(group.holder().pass, self.tables);
                groups.insert(row.name, group);
            }
        }
        Ok(groups.values().map(|group| (group.name.clone(), group.holder())).collect())
    }

    fn load(&mut self) -> Result<()> {
        let line = &mut self.topic.line;
        line.load(self.tables)?;
        for (id, GroupRow { name, settings, paused }) in
            read_rows(self.tables, Table::Groups, line.id)?
        {
            let Some(settings) = settings else {
                self.topic.deleted_groups.insert(name, id);
                continue;
            };
            let mut group = Group::new(id, name.clone(), settings, line.floor);
            group.paused = paused;
            group.load_progress(self.tables, line)?;
            self.topic.groups.insert(name, group);
        }
        self.load_schedules()?;
        self.each_group(|group| group.return_leases())?;
        self.note_finished();
        Ok(())
    }
}

pub(super) fn save_group(tables: &mut Tables, topic: u64, group: &Group) {
    let (name, settings) = (group.name.clone(), Some(group.settings.clone()));
    write_row(
        tables,
        group_row(topic, group.id),
        &GroupRow { name, settings, paused: group.paused },
    );
}

impl Topic {
    fn new(line: Line) -> Self {
        Self {
            line,
            groups: BTreeMap::new(),
            deleted_groups: BTreeMap::new(),
            schedules: BTreeMap::new(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct TopicRow {
    name: String,
    settings: TopicSettings,
}

#[derive(Serialize, Deserialize)]
struct GroupRow {
    name: String,
    /// `None` once the group has been deleted.
    settings: Option<GroupSettings>,
    paused: bool,
}

fn save_topic(tables: &mut Tables, line: &Line) {
    write_row(
        tables,
        topic_row(line.id),
        &TopicRow { name: line.name.clone(), settings: line.settings },
    );
}

fn topic_row(topic: u64) -> Key {
    Table::Topics.key(STORE, topic, 0, 0)
}

fn group_row(topic: u64, group: u64) -> Key {
    Table::Groups.key(topic, group, 0, 0)
}

fn write_row(tables: &mut Tables, key: Key, row: &impl Serialize) {
    tables.put(key, Effect::UPDATE, |out| {
        serde_json::to_writer(out, row).expect("settings are plain data");
    });
}

fn read_rows<T: DeserializeOwned>(
    tables: &Tables,
    table: Table,
    owner: u64,
) -> Result<Vec<(u64, T)>> {
    let mut rows = Vec::new();
    tables.state().visit_all(table.all(owner), |key, json| {
        rows.push((key.1, parse_row(json)?));
        Ok(())
    })?;
    Ok(rows)
}

fn parse_row<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|_| Fault::malformed())
}
