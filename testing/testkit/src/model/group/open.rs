//! A message that a group has taken up and not finished.

use laterq_core::*;

use super::Tenant;
use crate::model::timeline::Entry;

pub struct Open {
    pub message: Message,
    pub stage: Stage,
    /// When it entered that stage.
    since: Millis,
    /// The attempt of the latest delivery; 0 without one.
    pub attempt: u32,
    /// When that delivery was handed out.
    pub began_at: Millis,
    pub next_attempt: u32,
    pub error: Option<String>,
    pub receipt: Option<String>,
    pub holds_key: bool,
    /// Whether it came to its stage from behind its key.
    pub was_freed: bool,
    pub can_expire: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    BehindKey,
    /// In its lane, for a first attempt.
    Sorted,
    Repeat {
        at: Millis,
    },
    Leased {
        until: Millis,
    },
    Dead {
        reason: DeadReason,
        at: Millis,
    },
}

impl Open {
    pub fn new(entry: &Entry) -> Self {
        Self {
            message: entry.message.clone(),
            stage: Stage::BehindKey,
            since: 0,
            attempt: 0,
            began_at: 0,
            next_attempt: 1,
            error: None,
            receipt: None,
            holds_key: false,
            was_freed: false,
            can_expire: true,
        }
    }

    pub fn tenant(&self) -> &Tenant {
        &self.message.content.tenant
    }

    pub fn lane(&self) -> (u8, &Tenant) {
        (self.message.content.priority, self.tenant())
    }

    pub fn is_in_lane(&self, now: Millis) -> bool {
        self.stage == Stage::Sorted || matches!(self.stage, Stage::Repeat { at } if at <= now)
    }

    /// A lane goes by this, and then by position.
    pub fn rank(&self) -> Millis {
        if let Stage::Repeat { at } = self.stage { at } else { Millis::MAX }
    }

    pub fn is_leased(&self) -> bool {
        matches!(self.stage, Stage::Leased { .. })
    }

    pub fn is_expired(&self, now: Millis) -> bool {
        self.can_expire && self.message.is_expired(now)
    }

    pub fn enter(&mut self, stage: Stage, now: Millis) {
        (self.stage, self.since, self.was_freed) = (stage, now, false);
    }

    /// A wait that began while the clock was ahead starts again.
    pub fn restart_wait(&mut self, now: Millis) {
        self.began_at = self.began_at.min(now);
        if let Stage::Repeat { at: end } | Stage::Leased { until: end } = &mut self.stage
            && self.since > now
        {
            (*end, self.since) = (now + (*end - self.since).max(0), now);
        }
    }
}
