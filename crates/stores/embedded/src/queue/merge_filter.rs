//! Which rows a merge may drop.

use std::collections::{BTreeMap, BTreeSet};

use laterq_core::{Millis, TopicSettings};

use super::Queues;
use super::group::{AckRun, Owners, Served, Wait, needs_error};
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
    /// A group's first generation has the group's number, which outlasts it.
    generations: BTreeSet<u64>,
    topics: Vec<TopicRules>,
}

impl MergeFilter {
    /// For a merge of the tree `kind`, with each retention halved so many times.
    pub fn new(queues: &Queues, kind: TreeKind, now: Millis, halvings: u32) -> Self {
        let (mut owners, mut generations, mut topics) =
            (BTreeMap::new(), BTreeSet::new(), Vec::new());
        for (index, topic) in queues.topics.values().enumerate() {
            let groups: Vec<Owners> = topic.groups.values().map(|group| group.owners()).collect();
            let owned = groups.iter().flat_map(|owners| owners.all());
            owners.extend(owned.chain([topic.timeline.id]).map(|owner| (owner, index)));
            generations.extend(groups.iter().flat_map(|owners| owners.generations()));
            let (floor, mut settings) = (topic.timeline.floor, topic.timeline.settings);
            settings.retention_ms >>= if settings.is_moving() { 0 } else { halvings };
            topics.push(TopicRules {
                id: topic.timeline.id,
                floor,
                settings,
                retention_time: topic.timeline.retention_time(now),
                groups,
                holding_groups: None,
            });
        }
        let tables = &queues.tables;
        // A whole snapshot keeps memtables in memory, and only rows below a floor need one.
        let state = match kind {
            _ if topics.iter().any(|it| it.floor > Position::START) => tables.state().clone(),
            TreeKind::State => Tree::new(kind, &tables.state().runs),
            _ => Tree::new(TreeKind::State, &[]),
        };
        Self { as_of: tables.committed(), now, state, owners, generations, topics }
    }

    pub fn keeps(&mut self, key: Key, value: &[u8]) -> Result<bool> {
        let owner = Table::owner(key);
        let Some(&index) = self.owners.get(&owner) else { return Ok(owner == STORE) };
        let (topic, reader) = (&mut self.topics[index], &mut Reader(value));
        let (retention_ms, retention_time) = (topic.settings.retention_ms, topic.retention_time);
        let is_recent = |since| !outlives(since, retention_ms, retention_time);

        let location = if Table::Timeline.holds(key) || Table::Histories.holds(key) {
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
        } else if Table::is_of_generation(key) && !self.generations.contains(&owner) {
            return Ok(false);
        } else if Table::Pending.holds(key) {
            return Ok(Wait::decode(reader)?.holds(retention_ms, retention_time));
        } else if Table::Errors.holds(key) {
            return needs_error(&self.state, topic.id, &topic.groups, key, reader, |wait| {
                wait.holds(retention_ms, retention_time)
            });
        } else if Table::Acks.holds(key) {
            return Ok(Position::of(key) >= topic.floor || topic.holds_any(&self.state, reader)?);
        } else if Table::Stretches.holds(key) {
            return Ok(Position::of(key) > topic.floor || !topic.holding(&self.state)?.is_empty());
        } else if Table::Served.holds(key) {
            return Ok(Served::decode(reader)?.next_at > self.now);
        } else {
            return Ok(true);
        };
        Ok(location.area != Area::Timeline
            || location.position >= topic.floor
            || topic.is_held(&self.state, location.position)?)
    }
}

struct TopicRules {
    id: u64,
    floor: Position,
    settings: TopicSettings,
    retention_time: Millis,
    groups: Vec<Owners>,
    /// Those that hold anything below the floor, once that has been asked.
    holding_groups: Option<Vec<Owners>>,
}

impl TopicRules {
    fn is_held(&mut self, state: &Tree, position: Position) -> Result<bool> {
        let (retention_ms, now) = (self.settings.retention_ms, self.retention_time);
        for owners in self.holding(state)? {
            if owners.holds(state, position, retention_ms, now)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn holds_any(&mut self, state: &Tree, acks: &mut Reader) -> Result<bool> {
        if !self.holding(state)?.is_empty() {
            for position in AckRun::decode(acks)?.positions {
                if self.is_held(state, position)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Most groups hold nothing below the floor, and then need not be asked about each message.
    fn holding(&mut self, state: &Tree) -> Result<&[Owners]> {
        if self.holding_groups.is_none() {
            let mut holding = Vec::new();
            for owners in &self.groups {
                for (table, owner) in owners.tables() {
                    let below = table.between(owner, Position::START..self.floor);
                    if state.first(below, PEEK_ROWS)?.is_some() {
                        holding.push(*owners);
                        break;
                    }
                }
            }
            self.holding_groups = Some(holding);
        }
        Ok(self.holding_groups.as_deref().unwrap_or_default())
    }
}
