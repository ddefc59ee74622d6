//! Which rows a merge may drop.

use std::collections::BTreeMap;

use laterq_core::{Millis, TopicSettings};

use super::Queues;
use super::group::{Owners, Wait, needs_error};
use super::publish_one::FirstAnswer;
use super::record::Forward;
use super::retention::outlives;
use super::rows::{Area, Location, Position, STORE, Table};
use crate::codec::Reader;
use crate::fault::Result;
use crate::log::CommitNumber;
use crate::tree::{Key, Tree, TreeKind};

/// Deleted rows to pass while looking whether a group holds anything below the floor.
const PEEK_ROWS: usize = 4096;

/// A snapshot of the owners that exist, their floors, and what their groups hold.
pub(crate) struct MergeFilter {
    pub as_of: CommitNumber,
    now: Millis,
    state: Tree,
    /// The index in `topics` for each topic, group and generation.
    owners: BTreeMap<u64, usize>,
    topics: Vec<TopicRules>,
}

impl MergeFilter {
    /// For a merge of the tree `kind`, with each retention halved so many times.
    pub fn new(queues: &Queues, kind: TreeKind, now: Millis, halvings: u32) -> Self {
        let (mut owners, mut topics) = (BTreeMap::new(), Vec::new());
        for (index, topic) in queues.topics.values().enumerate() {
            let groups: Vec<Owners> = topic.groups.values().map(|group| group.owners()).collect();
            let owned = groups.iter().flat_map(|owners| owners.all());
            owners.extend(owned.chain([topic.timeline.id]).map(|owner| (owner, index)));
            let (floor, mut settings) = (topic.timeline.floor, topic.timeline.settings);
            settings.retention_ms >>= halvings;
            topics.push(TopicRules {
                id: topic.timeline.id,
                floor,
                settings,
                groups,
                has_narrowed_groups: false,
            });
        }
        let tables = &queues.tables;
        // A whole snapshot keeps memtables in memory, and only messages below a floor need one.
        let state = match kind {
            TreeKind::State => Tree::new(kind, &tables.state().runs),
            _ if topics.iter().any(|it| it.floor > Position::START) => tables.state().clone(),
            _ => Tree::new(TreeKind::State, &[]),
        };
        Self { as_of: tables.committed(), now, state, owners, topics }
    }

    pub fn keeps(&mut self, key: Key, value: &[u8]) -> Result<bool> {
        let owner = Table::owner(key);
        let Some(&index) = self.owners.get(&owner) else { return Ok(owner == STORE) };
        let (topic, reader) = (&mut self.topics[index], &mut Reader(value));
        let retention_ms = topic.settings.retention_ms;
        let is_recent = |since| !outlives(since, retention_ms, self.now);

        let location = if Table::Timeline.holds(key) {
            Area::Timeline.at(Position::of(key))
        } else if Table::Bodies.holds(key) {
            Location::of_body_row(key)
        } else if Table::Keys.holds(key) {
            let location = Location::of_key_row(key);
            if location.area == Area::Cancelled {
                return Ok(is_recent(reader.int()?));
            }
            location
        } else if Table::Ids.holds(key) {
            match Forward::decode(reader)? {
                Forward { cancelled_at: Some(at), .. } => return Ok(is_recent(at)),
                Forward { location, .. } => location,
            }
        } else if Table::Dedup.holds(key) {
            return Ok(topic
                .settings
                .is_in_dedup_window(FirstAnswer::decode(reader)?.created_at, self.now));
        } else if Table::Pending.holds(key) {
            return Ok(Wait::decode(reader)?.holds(retention_ms, self.now));
        } else if Table::Errors.holds(key) {
            return needs_error(&self.state, topic.id, &topic.groups, key, reader, |wait| {
                wait.holds(retention_ms, self.now)
            });
        } else {
            return Ok(true);
        };
        Ok(location.area != Area::Timeline
            || location.position >= topic.floor
            || topic.is_held(&self.state, location.position, self.now)?)
    }
}

struct TopicRules {
    id: u64,
    floor: Position,
    settings: TopicSettings,
    groups: Vec<Owners>,
    has_narrowed_groups: bool,
}

impl TopicRules {
    fn is_held(&mut self, state: &Tree, position: Position, now: Millis) -> Result<bool> {
        // Most groups hold nothing below the floor, and then need not be asked about each message.
        if !std::mem::replace(&mut self.has_narrowed_groups, true) {
            for owners in std::mem::take(&mut self.groups) {
                for (table, owner) in owners.tables() {
                    if state
                        .first(table.between(owner, Position::START..self.floor), PEEK_ROWS)?
                        .is_some()
                    {
                        self.groups.push(owners);
                        break;
                    }
                }
            }
        }
        for owners in &self.groups {
            if owners.holds(state, position, self.settings.retention_ms, now)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
