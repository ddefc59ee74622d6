//! What the store keeps of a replay.

use std::collections::BTreeSet;

use laterq_core::{Millis, TemporaryGroup};
use serde::{Deserialize, Serialize};

use crate::consume::selector::Tags;

/// A group of its own that goes over the recent messages again, for tags that have joined or
/// after a seek.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Replay {
    pub group: String,
    pub tags: Tags,
    /// If `*` has joined: the tags that the main group had before.
    pub except: BTreeSet<String>,
    pub from: Millis,
    /// Nothing that fell due from then on was skipped. `None` until the main group has the tags.
    pub until: Option<Millis>,
    /// It has finished, and stays for its dead letters, which can still be redriven.
    pub is_parked: bool,
    /// It also hands out what the main group has leased. A subscription expired shortly before,
    /// so a node may hold such a message only to drop it.
    #[serde(default)]
    pub repeats_leased: bool,
    /// After a seek: the one queue that it goes over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<u8>,
    /// The main group drops what was stored before then, so it hands out all of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alone_until: Option<Millis>,
}

impl Replay {
    /// Of everything in group `name`.
    pub fn new(name: &str, from: Millis) -> Self {
        let group = TemporaryGroup::Replay.name(name, fastrand::u64(..));
        Self { group, from, ..Self::default() }
    }

    pub fn takes(&self, tag: Option<&str>) -> bool {
        self.tags.takes(tag) && tag.is_none_or(|tag| !self.except.contains(tag))
    }

    /// Whether it can have messages for a consumer with these tags.
    pub fn serves(&self, tags: &Tags) -> bool {
        tags.takes_all() || tags.0.iter().any(|tag| self.takes(Some(tag)))
    }
}

/// The group that `name` is a replay of, if it is one.
pub(crate) fn replayed_group(name: &str) -> Option<&str> {
    TemporaryGroup::Replay.parse(name).map(|(group, _)| group)
}
