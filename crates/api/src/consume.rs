//! Receiving messages and settling their leases.

use laterq_core as model;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::message::message_reply;
use crate::{Time, read};

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"max": 10, "wait": "5s"})))]
pub struct Receive {
    /// 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<usize>,
    /// How long to wait for a first message: `20s` by default, at most `60s`.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub wait: Option<String>,
    /// The group's by default.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub lease: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Received {
    pub messages: Vec<Delivery>,
}

message_reply! {
    /// A message under a lease.
    pub struct Delivery {
        /// From 1.
        pub attempt: u32,
        /// Settles this delivery, and no other.
        pub receipt: String,
        pub lease_until: Time,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Ack {
    #[serde(deserialize_with = "read::list")]
    pub receipts: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Nack {
    #[serde(deserialize_with = "read::list")]
    pub receipts: Vec<String>,
    /// Kept with the message, and with its dead letter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Instead of the group's backoff.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub delay: Option<String>,
    /// No more attempts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead: Option<bool>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Snooze {
    #[serde(deserialize_with = "read::list")]
    pub receipts: Vec<String>,
    /// When the messages come back.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = String, required = true, example = "5s")]
    pub delay: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Extend {
    #[serde(deserialize_with = "read::list")]
    pub receipts: Vec<String>,
    /// Counted from now; the group's by default.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub lease: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Settled {
    pub done: u64,
    /// Receipts that changed nothing, because their delivery was over.
    pub stale: Vec<String>,
}

impl From<model::Settled> for Settled {
    fn from(model::Settled { done, stale }: model::Settled) -> Self {
        Self { done, stale }
    }
}
