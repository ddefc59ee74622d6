//! What a user declares about a schedule, and what they get to see of it.

use laterq_core::{Content, Error, Millis, Result};
use serde::{Deserialize, Serialize};

use crate::ticks::{self, TEN_YEARS_MS};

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
}

/// Stored as JSON, so its names are part of the format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Five fields, or six with seconds first, read in an IANA time zone.
    Cron {
        expression: String,
        time_zone: String,
    },
    Every {
        interval_ms: i64,
    },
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
    pub(crate) fn validate(&self, now: Millis) -> Result<()> {
        if self.count == Some(0) {
            return Err(Error::invalid("count: must be at least 1; leave it out for no limit"));
        }
        if self.start_at.zip(self.end_at).is_some_and(|(start_at, end_at)| end_at < start_at) {
            return Err(Error::invalid("end_at: is before start_at; give a later time"));
        }
        if self.start_at.is_some_and(|start_at| start_at > now + TEN_YEARS_MS) {
            return Err(Error::invalid("start_at: is more than 10 years ahead; check the year"));
        }
        ticks::validate(&self.rule)
    }
}
