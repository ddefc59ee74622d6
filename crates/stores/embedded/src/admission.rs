//! Which requests wait for the background, and which a full disk refuses.
//!
//! The waits bound the memtables, the log's copy of them, and the number of open files. A topic that
//! has written little lately is *quiet*, and waits later than those that have caused the backlog.

use laterq_core::Result;

use crate::fault::Fault;
use crate::queue::{Groups, Queues};
use crate::shared::Shared;

use crate::tree::TreeKind;

const MAX_FROZEN: usize = 2;
/// How many merges' worth of runs a tree may have before the bulk writes to it wait.
const MAX_FULL_TIERS: usize = 5;
/// The same for the state and all other writes.
const MAX_FULL_STATE_TIERS: usize = 8;
/// What a quiet topic may add to either.
const QUIET_TIERS: usize = 2;
/// A quiet topic has written less than this part of a memtable.
const QUIET_SHARE: usize = 16;

/// How a request comes to a topic.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub creates: bool,
    pub load: Load,
    pub groups: Groups<'a>,
    /// It is refused while the topic is leaving or arriving.
    pub needs_topic_in_place: bool,
}

impl<'a> Access<'a> {
    pub const LOOKING: Self = Self::existing(Load::Looking);

    pub const fn existing(load: Load) -> Self {
        Self { creates: false, load, groups: Groups::None, needs_topic_in_place: false }
    }

    pub fn creating(self, creates: bool) -> Self {
        Self { creates, ..self }
    }

    pub fn in_place(self, needs_topic_in_place: bool) -> Self {
        Self { needs_topic_in_place, ..self }
    }

    pub fn in_group(self, name: &'a str) -> Self {
        Self { groups: Groups::One(name), ..self }
    }

    pub fn in_all_groups(self) -> Self {
        Self { groups: Groups::All, ..self }
    }
}

/// Each waits sooner than the one before, so that producers cannot hold up consumers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Load {
    /// Writes a row or two that make others garbage, and is always let in.
    Freeing,
    /// Waits only if the passing of time has left it something to write.
    Looking,
    /// Receives, settlements and the settings of groups.
    Consuming,
    /// Writes much, but to get rid of messages.
    Draining,
    /// Adds about this many bytes. It also waits for merges, and is refused on a full disk.
    Growing(usize),
}

impl Shared {
    /// Whether a request can write now. It is refused if waiting would not help.
    pub fn has_room(&self, queues: &Queues, topic: &str, load: Load) -> Result<bool> {
        let (tables, reserve) = (&queues.tables, &self.files.reserve);
        let new_bytes = if let Load::Growing(bytes) = load { bytes } else { 0 };
        let is_quiet =
            queues.recent_bytes(topic) + new_bytes < tables.memtable_bytes() / QUIET_SHARE;
        let is_behind =
            |kind, tiers| tables.tree(kind).is_behind(tiers + usize::from(is_quiet) * QUIET_TIERS);
        if let Load::Growing(bytes) = load {
            reserve.admit_growth(bytes as u64)?;
            if is_behind(TreeKind::Messages, MAX_FULL_TIERS)
                || is_behind(TreeKind::Index, MAX_FULL_TIERS)
            {
                return self.merge_fault.check().map(|()| false).map_err(Fault::refusal);
            }
        }
        let state_tiers =
            if load == Load::Draining { MAX_FULL_TIERS } else { MAX_FULL_STATE_TIERS };
        if is_behind(TreeKind::State, state_tiers) {
            match (self.merge_fault.check(), load) {
                (_, Load::Freeing | Load::Looking) => {}
                (Ok(()), _) => return Ok(false),
                (Err(fault), Load::Growing(_)) => return Err(fault.refusal()),
                (Err(_), Load::Consuming | Load::Draining) => {}
            }
        }
        // How far it may fill the last memtable.
        let quarters = match (load, is_quiet) {
            (Load::Freeing | Load::Looking, _) | (Load::Consuming, true) => 4,
            (Load::Draining | Load::Growing(_), true) => 3,
            (Load::Consuming, false) => 2,
            (Load::Draining | Load::Growing(_), false) => 0,
        };
        if (tables.frozen(), tables.active_bytes())
            >= (MAX_FROZEN, tables.memtable_bytes() / 4 * quarters)
        {
            return self.flush_fault.check().map(|()| false).map_err(Fault::refusal);
        }
        if reserve.is_full()
            && let Err(refusal) = reserve.admit_draining(self.log.waiting_bytes() as u64)
        {
            let frees_a_log = tables.frozen() > 0 && self.flush_fault.check().is_ok();
            return if frees_a_log { Ok(false) } else { Err(refusal) };
        }
        Ok(true)
    }
}
