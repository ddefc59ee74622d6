//! What a user declares about a schedule, and what they get to see of it.

use laterq_core::{Content, Millis};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Definition {
    pub rule: Rule,
    /// Published on every tick.
    pub message: Content,
    /// Inclusive. For [`Rule::Every`] it also sets the phase.
    pub start_at: Option<Millis>,
    /// Inclusive.
    pub end_at: Option<Millis>,
    /// The most messages to publish. A tick without a message does not count.
    pub count: Option<u64>,
    pub missed: Missed,
    pub overlap: Overlap,
}

/// Stored as JSON, so its names are part of the format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Read in an IANA time zone.
    Cron {
        expression: String,
        time_zone: String,
        /// Without one, a new expression must mean the same to all schedulers that take it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        dialect: Option<Dialect>,
    },
    Every {
        interval_ms: i64,
    },
}

/// The scheduler whose reading of an expression counts. Its names are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Unix,
    Spring,
    Quartz,
}

/// What becomes of the ticks that passed during downtime or a jump of the clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Missed {
    /// One message, for the latest of them.
    #[default]
    Once,
    All,
    Skip,
}

/// What becomes of a tick while a group has not finished the one before. Its names are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Allow,
    Skip,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schedule {
    pub topic: String,
    pub name: String,
    pub definition: Definition,
    /// The messages published since the rule or `start_at` last changed.
    pub fired: u64,
    /// The next five ticks; fewer near the end.
    pub upcoming: Vec<Millis>,
}

impl Definition {
    /// It starts at once and has no end.
    pub fn new(rule: Rule, message: Content) -> Self {
        let (missed, overlap) = Default::default();
        Self { rule, message, start_at: None, end_at: None, count: None, missed, overlap }
    }
}
