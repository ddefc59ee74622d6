//! What the two loops of a running bridge share.

use laterq_core::Result;
use laterq_engine::{Engine, Topic};
use tokio_util::sync::CancellationToken;

use crate::Bridge;
use crate::status::Status;

pub(crate) struct Run {
    pub engine: Engine,
    pub bridge: Bridge,
    pub status: Status,
    /// Take no more messages.
    pub drain: CancellationToken,
    /// Give up those under way.
    pub abandon: CancellationToken,
}

impl Run {
    pub fn topic(&self) -> Result<Topic<'_>> {
        self.engine.own_topic(&self.bridge.settings.topic)
    }
}
