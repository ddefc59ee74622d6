//! Bounds on what a request and a store may hold, and the rule for names.

use crate::{DAY_MS, Error, ErrorKind, HOUR_MS, Millis, Result, SECOND_MS, excerpt};

pub const MAX_NAME_LENGTH: usize = 200;
pub const MAX_LEASE_MS: i64 = 12 * HOUR_MS;
pub const MAX_WAIT_MS: i64 = 60 * SECOND_MS;
pub const DEFAULT_PAGE: usize = 100;
pub const MAX_PAGE: usize = 1000;
/// The highest [`Limits::array_entries`] and [`Limits::headers`] that can be set.
pub const MOST_ENTRIES: usize = 100_000;
pub const MOST_HEADERS: usize = 1024;
/// The bound of durations that have no other.
pub const CENTURY_MS: i64 = 36_525 * DAY_MS;
/// In March 1973. An earlier due time is a mistake: it was never set, or it counts seconds.
pub const EARLIEST_DUE_AT: Millis = 100_000_000_000;

/// The bounds that an operator can change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Limits {
    pub body_bytes: usize,
    pub request_bytes: usize,
    pub array_entries: usize,
    /// Of a key, and of a `dedup_id`, which may always have 64 bytes.
    pub key_bytes: usize,
    pub tag_bytes: usize,
    pub headers: usize,
    /// Of one message's header names and values together.
    pub header_bytes: usize,
    /// How far ahead a due time may lie.
    pub delay_ms: i64,
    /// What each `delay_level` stands for, from level 1.
    pub delay_levels_ms: Vec<i64>,
}

impl Default for Limits {
    fn default() -> Self {
        let level_seconds =
            [1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200];
        Self {
            body_bytes: 4 << 20,
            request_bytes: 16 << 20,
            array_entries: 1000,
            key_bytes: 512,
            tag_bytes: 128,
            headers: 64,
            header_bytes: 32 << 10,
            // Any ten calendar years, leap days included.
            delay_ms: 3653 * DAY_MS,
            delay_levels_ms: level_seconds.map(|seconds| seconds * SECOND_MS).to_vec(),
        }
    }
}

impl Limits {
    /// The most that each can be set to, and so what any server may hold from earlier settings.
    pub const HIGHEST: Self = Self {
        body_bytes: 64 << 20,
        request_bytes: 256 << 20,
        array_entries: MOST_ENTRIES,
        key_bytes: 16 << 10,
        tag_bytes: 16 << 10,
        headers: MOST_HEADERS,
        header_bytes: 1 << 20,
        delay_ms: CENTURY_MS,
        delay_levels_ms: Vec::new(),
    };
}

/// How many things a store creates. What exists beyond a lowered quota stays, and keeps working.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quotas {
    pub topics: usize,
    pub groups_per_topic: usize,
    /// Of all topics together.
    pub schedules: usize,
}

impl Default for Quotas {
    fn default() -> Self {
        Self { topics: 20_000, groups_per_topic: 1000, schedules: 100_000 }
    }
}

/// Each refuses to create one more beside the `existing` ones.
impl Quotas {
    pub fn admit_topic(&self, existing: usize) -> Result<()> {
        admit("topic", existing, self.topics, "max_topics")
    }

    pub fn admit_group(&self, existing: usize) -> Result<()> {
        admit("group", existing, self.groups_per_topic, "max_groups_per_topic")
    }

    pub fn admit_schedule(&self, existing: usize) -> Result<()> {
        admit("schedule", existing, self.schedules, "max_schedules")
    }
}

/// Checks the name of a topic, group or schedule; `field` says which.
pub fn check_name(field: &str, name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
    let cause = if name.is_empty() {
        "is empty"
    } else if !name.bytes().all(allowed) {
        "has a character that names cannot have"
    } else if name.len() > MAX_NAME_LENGTH {
        "is too long"
    } else if name.bytes().all(|byte| byte == b'.') {
        "is only dots"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "{field}: {} {cause}; a name is 1 to {MAX_NAME_LENGTH} of A-Z a-z 0-9 . _ -",
        excerpt(name)
    )))
}

fn admit(noun: &str, existing: usize, most: usize, setting: &str) -> Result<()> {
    if existing < most {
        return Ok(());
    }
    let detail = format!(
        "{noun}: cannot be created, as the limit of {most} is reached; delete one, or raise {setting}"
    );
    Err(Error::new(ErrorKind::Overloaded, detail))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_rule() {
        for name in ["orders", "A.b_c-9", "..a", &"n".repeat(200)] {
            assert_eq!(check_name("topic", name), Ok(()));
        }
        for name in ["", ".", "...", "a/b", "a b", "订单", &"n".repeat(201)] {
            assert!(check_name("topic", name).unwrap_err().detail.starts_with("topic: "));
        }
    }

    #[test]
    fn an_excerpt_is_short_and_has_no_control_characters() {
        assert_eq!(excerpt("a\u{1b}\n"), r#""a\u{1b}\n""#);
        assert_eq!(excerpt(&"订".repeat(999)).chars().count(), 65);
    }
}
