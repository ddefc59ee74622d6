//! Recurring schedules as a store sees them. The engine works out their ticks.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Millis;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredSchedule {
    pub topic: String,
    pub name: String,
    /// Set by the store on every save, and never the same twice for one name. 0 means not stored.
    pub revision: u64,
    /// The next tick; `None` once the schedule has ended.
    pub next_at: Option<Millis>,
    /// The schedule is also due while the clock is before this: the clock has been put back since
    /// `next_at` was worked out.
    pub valid_from: Millis,
    /// The definition and its progress, in the engine's encoding.
    pub state: Bytes,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DueSchedules {
    /// Those whose `next_at` has been reached or whose `valid_from` has not, of all topics.
    pub schedules: Vec<StoredSchedule>,
    /// The earliest `next_at` of all schedules.
    pub next_at: Option<Millis>,
}
