//! Topics: their settings and counts.

use serde::{Deserialize, Serialize};

use crate::{GroupInfo, Millis, Transfer};

/// Stores keep this as JSON, so its field names are part of their formats.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TopicSettings {
    /// A finished message or a cancelled record stays at least this long.
    pub retention_ms: i64,
    pub dedup_window_ms: i64,
    /// It is no setting, but is stored with them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfer: Option<Transfer>,
}

impl Default for TopicSettings {
    fn default() -> Self {
        Self { retention_ms: 24 * 3_600_000, dedup_window_ms: 3_600_000, transfer: None }
    }
}

impl TopicSettings {
    pub fn is_moving(&self) -> bool {
        matches!(self.transfer, Some(Transfer::Leaving(_) | Transfer::Arriving(_)))
    }

    /// Whether the `dedup_id` of a message from `created_at` is still remembered.
    pub fn is_in_dedup_window(&self, created_at: Millis, now: Millis) -> bool {
        now < created_at.saturating_add(self.dedup_window_ms)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TopicInfo {
    pub name: String,
    pub settings: TopicSettings,
    pub scheduled: u64,
    /// By name.
    pub groups: Vec<GroupInfo>,
}

impl TopicInfo {
    /// The bytes that count towards a page's `room`.
    pub fn size(&self) -> usize {
        self.name.len() + self.groups.iter().map(|group| group.settings.size()).sum::<usize>()
    }
}

/// `count` adjoining spans of due times. `from` and `step_ms` are whole minutes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buckets {
    pub from: Millis,
    pub step_ms: i64,
    pub count: usize,
}
