//! Tenants and priorities: the order in which a group hands out what is due.
//!
//! A *lane* holds a group's ready messages of one priority and one tenant, which may be none.
//!
//! - A group *sorts* once its topic has stored a message that [has a lane](Content::has_lane), or
//!   while it [limits tenants](crate::GroupSettings::limits_tenants). Until then its cursor moves
//!   only as far as it hands out, and nothing is stored for lanes.
//! - To sort is to advance the cursor over all that is due. A message with another tag is filtered,
//!   one whose ordering key is held waits behind it, and any other takes its key and joins its lane.
//!   So a priority never overtakes within an ordering key. Expiry is checked at the hand-out.
//! - So are the tags, again, unless the message has gone out before or was redriven. One that the
//!   group no longer takes is skipped. What was filtered stays so, and `ordered` is not checked again.
//! - A receive with a `max` on a group that is not paused first sorts, also if a limit then lets
//!   nothing out. After [`SORTED_AT_ONCE`] messages it may stop, and choose among what is sorted.
//!   The store then sorts the rest in its upkeep, without a further receive.
//! - Each delivery comes from the highest priority that has a message of a tenant below its limits.
//!   Those tenants take turns, one message each, within a receive and from one to the next. The
//!   order of a round is the store's choice.
//! - Within a lane, messages go as they would from a group that does not sort: repeats whose time has
//!   come, oldest time first; then first attempts in timeline order.
//! - A tenant's limits cover all its priorities, and repeats as well as first attempts.

use serde::{Deserialize, Serialize};

use crate::Content;

pub const MAX_PRIORITY: u8 = 9;
/// A receive sorts at least this many messages before it hands out any.
pub const SORTED_AT_ONCE: usize = 2000;

impl Content {
    /// Whether it belongs in another lane than that of plain messages.
    pub fn has_lane(&self) -> bool {
        self.tenant.is_some() || self.priority > 0
    }
}

/// Some or all of a tenant's part in a group's [counts](crate::GroupCounts).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantCounts {
    pub tenant: Option<String>,
    pub ready: u64,
    pub leased: u64,
}
