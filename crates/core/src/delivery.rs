//! Leases, their settlement, and dead letters.

use serde::{Deserialize, Serialize};

use crate::message::narrows_to;
use crate::{Message, Millis, REPLY_BYTES, code};

/// A group hands out nothing more while it holds this many leases.
pub const MAX_LEASES_PER_GROUP: usize = 250_000;
/// How soon such a group is asked again, since the ack that makes room wakes nobody.
pub const FULL_GROUP_PAUSE_MS: i64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receive {
    /// With 0, nothing is leased and `create` still holds.
    pub max: usize,
    /// `None` takes the group's.
    pub lease_ms: Option<i64>,
    /// Create a missing topic or group with default settings. A deleted group is never recreated.
    pub create: bool,
    /// The most [bytes](crate::Content::size) to hand out. The store stops at the first message
    /// that does not fit, and reads no more bodies than it must.
    pub room: usize,
}

impl Receive {
    /// Up to `max` messages of a group that exists, under its own lease.
    pub const fn up_to(max: usize) -> Self {
        Self { max, lease_ms: None, create: false, room: REPLY_BYTES }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Received {
    /// Repeats whose time has come, oldest time first; then first attempts in timeline order. That
    /// is within each *lane*, if there are tenants or priorities: see `lane.rs`.
    pub deliveries: Vec<Delivery>,
    /// For an empty reply, when to ask again at the latest: a due time, a retry, the end of a lease
    /// or of a rate limit. It may be early, or already past if the store stopped to bound its work.
    /// `None` means only after a [`Wake`](crate::Wake).
    pub next_at: Option<Millis>,
    /// If the reply is empty because the next message is too large: a `room` that takes it.
    pub needs_room: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub message: Message,
    /// From 1.
    pub attempt: u32,
    /// Opaque and URL-safe.
    pub receipt: String,
    /// The lease has ended once the clock reaches this.
    pub lease_until: Millis,
}

/// What a consumer does with a delivery.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Settlement {
    Ack,
    Nack {
        /// `None` keeps the last error.
        error: Option<String>,
        /// Instead of the backoff.
        delay_ms: Option<i64>,
        /// No more attempts.
        dead: bool,
    },
    Snooze {
        delay_ms: i64,
    },
    /// `None` takes the group's lease. Past the group's `timeout` the receipt is stale for this.
    Extend {
        lease_ms: Option<i64>,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settled {
    pub done: u64,
    /// In request order. A receipt that the store cannot read is stale too.
    pub stale: Vec<String>,
}

/// The `error` of a delivery whose lease ran out.
pub const LEASE_ENDED: &str = "the lease ended";

code! {
    #[derive(Serialize, Deserialize)]
    pub enum DeadReason {
        Attempts = "attempts",
        Rejected = "rejected",
        Expired = "expired",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadLetter {
    pub message: Message,
    pub reason: DeadReason,
    /// The attempt of the last delivery; 0 if there was none.
    pub attempt: u32,
    pub error: Option<String>,
    pub died_at: Millis,
}

impl DeadLetter {
    /// The bytes that count towards a page's `room`.
    pub fn size(&self) -> usize {
        self.message.content.size() + self.error.as_ref().map_or(0, String::len)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadFilter {
    pub key: Option<String>,
    pub tag: Option<String>,
    pub tenant: Option<String>,
    pub reason: Option<DeadReason>,
    /// The whole error. An empty one stands for none as well.
    pub error: Option<String>,
    /// Inclusive. It keeps an action to the letters that its caller has counted.
    pub died_by: Option<Millis>,
}

impl DeadFilter {
    pub fn matches(&self, letter: &DeadLetter) -> bool {
        narrows_to(&self.key, &letter.message.content.key)
            && narrows_to(&self.tag, &letter.message.content.tag)
            && narrows_to(&self.tenant, &letter.message.content.tenant)
            && self.takes_reason(letter.reason, None)
            && self.error.as_ref().is_none_or(|it| it == letter.error.as_deref().unwrap_or(""))
            && self.died_by.is_none_or(|latest| letter.died_at <= latest)
    }

    pub fn selects(&self, letter: &DeadLetter, action: DeadAction) -> bool {
        self.takes_reason(letter.reason, Some(action)) && self.matches(letter)
    }

    /// For an action on all that match, or without one for a list.
    ///
    /// Expired messages were meant not to arrive late, so a bulk redrive takes them only by name.
    pub fn takes_reason(&self, reason: DeadReason, action: Option<DeadAction>) -> bool {
        let is_redrive = matches!(action, Some(DeadAction::Redrive { .. }));
        self.reason.map_or(!is_redrive || reason != DeadReason::Expired, |named| named == reason)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeadSelection {
    Ids(Vec<String>),
    /// Those that [`DeadFilter::selects`].
    All(DeadFilter),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeadAction {
    /// Back at attempt 1, after a random part of the spread. An expired one does not expire again.
    Redrive {
        spread_ms: i64,
    },
    Discard,
}

impl DeadAction {
    /// `None` for a discard.
    pub fn spread_ms(self) -> Option<i64> {
        match self {
            Self::Redrive { spread_ms } => Some(spread_ms),
            Self::Discard => None,
        }
    }
}
