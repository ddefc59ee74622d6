//! Which rows a merge may drop.

use std::collections::BTreeMap;

use laterq_core::{Millis, TopicSettings};

use super::Queues;
use super::group::{Holder, Wait};
use super::publish::FirstAnswer;
use super::record::Forward;
use super::retention::outlives;
use super::rows::{Lane, Place, Position, STORE, Table};
use crate::codec::Reader;
use crate::fault::Result;
use crate::log::CommitNumber;
use crate::tree::{Key, Tree};

/// Deleted rows to pass while looking whether a group holds anything below the floor.
const PEEK_ROWS: usize = 4096;

/// A snapshot of the owners that exist, their floors, and what their groups hold.
pub(crate) struct Sieve {
    pub as_of: CommitNumber,
    now: Millis,
    state: Tree,
    /// The index in `topics` for each topic, group and pass.
    owners: BTreeMap<u64, usize>,
    topics: Vec<TopicRules>,
}

impl Sieve {
    pub fn new(queues: &Queues, now: Millis) -> Self {
        let (mut owners, mut topics) = (BTreeMap::new(), Vec::new());
        for (index, topic) in queues.topics.values().enumerate() {
            let holders: Vec<Holder> = topic.groups.values().map(|group| group.holder()).collect();
            let owned = holders.iter().flat_map(|holder| [holder.group, holder.pass]);
            owners.extend(owned.chain([topic.line.id]).map(|owner| (owner, index)));
            let (floor, settings) = (topic.line.floor, topic.line.settings);
            topics.push(TopicRules { floor, settings, holders, has_sifted_holders: false });
        }
        let tables = &queues.tables;
        Self { as_of: tables.committed(), now, state: tables.state().clone(), owners, topics }
    }

    pub fn keeps(&mut self, key: Key, value: &[u8]) -> Result<bool> {
        let owner = Table::owner(key);
        let Some(&index) = self.owners.get(&owner) else { return Ok(owner == STORE) };
        let (topic, reader) = (&mut self.topics[index], &mut Reader(value));
        let TopicSettings { retention_ms, dedup_window_ms } = topic.settings;
        let is_recent = |since| !outlives(since, retention_ms, self.now);

        let place = if Table::Line.holds(key) {
            Lane::Line.at(Position::of(key))
        } else if Table::Keys.holds(key) {
            let place = Place::of_key_row(key);
            if place.lane == Lane::Cancelled {
                return Ok(is_recent(reader.int()?));
            }
            place
        } else if Table::Ids.holds(key) {
            match Forward::decode(reader)? {
                Forward { cancelled_at: Some(at), .. } => return Ok(is_recent(at)),
                Forward { place, .. } => place,
            }
        } else if Table::Dedup.holds(key) {
            return Ok(FirstAnswer::decode(reader)?.holds(dedup_window_ms, self.now));
        } else if Table::Pending.holds(key) {
            return Ok(Wait::decode(reader)?.holds(retention_ms, self.now));
        } else {
            return Ok(true);
        };
        Ok(place.lane != Lane::Line
            || place.position >= topic.floor
            || topic.is_held(&self.state, place.position, self.now)?)
    }
}

struct TopicRules {
    floor: Position,
    settings: TopicSettings,
    holders: Vec<Holder>,
    has_sifted_holders: bool,
}

impl TopicRules {
    fn is_held(&mut self, state: &Tree, position: Position, now: Millis) -> Result<bool> {
        // Most groups hold nothing below the floor, and then need not be asked about each message.
        if !std::mem::replace(&mut self.has_sifted_holders, true) {
            for holder in std::mem::take(&mut self.holders) {
                for (table, owner) in holder.tables() {
                    if state
                        .first(table.between(owner, Position::START..self.floor), PEEK_ROWS)?
                        .is_some()
                    {
                        self.holders.push(holder);
                        break;
                    }
                }
            }
        }
        for holder in &self.holders {
            if holder.holds(state, position, self.settings.retention_ms, now)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
