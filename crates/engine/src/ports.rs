//! What a port charges to the memory budget.

use std::sync::Arc;

use crate::memory::{CONNECTION_BYTES, TLS_BYTES};
use crate::{Budget, Charge, ConnectionCharge, Engine, FREE_BYTES, Priority};

impl Engine {
    /// The whole budget, of which the other two are parts.
    pub fn budget(&self) -> &Arc<Budget> {
        &self.0.memory.whole
    }

    /// What a port charges the requests to that it holds.
    pub fn request_budget(&self) -> &Arc<Budget> {
        &self.0.memory.requests
    }

    /// What a port charges the replies to that it has not yet written.
    pub fn reply_budget(&self) -> &Arc<Budget> {
        &self.0.memory.replies
    }

    /// Charges a reply of `bytes`, to what a poll has `set_aside` for it if that suffices.
    pub fn charge_reply(&self, bytes: usize, set_aside: Option<Charge>) -> Option<Charge> {
        let mut charge = set_aside
            .filter(|charge| charge.covers(bytes))
            .or_else(|| self.reply_budget().take(bytes, Priority::Ordinary))
            .or_else(|| {
                (bytes <= FREE_BYTES).then(|| self.reply_budget().open(0, Priority::Urgent))
            })?;
        charge.correct_to(bytes);
        Some(charge)
    }

    /// `None` if there is no room for one more connection.
    pub fn charge_connection(&self, has_tls: bool) -> Option<ConnectionCharge> {
        self.budget().connect(CONNECTION_BYTES + if has_tls { TLS_BYTES } else { 0 })
    }
}
