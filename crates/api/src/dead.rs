//! Dead letters.

use laterq_core as model;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::message::message_reply;
use crate::open_enum::open_enum;
use crate::{Time, read};

message_reply! {
    /// A message that a group gave up on.
    pub struct DeadLetter {
        pub reason: DeadReason,
        /// The attempt of the last delivery; 0 if there was none.
        pub attempt: u32,
        pub error: Option<String>,
        pub died_at: Time,
    }
}

open_enum! {
    /// The attempts ran out, a nack said `dead`, or `expires_after` had passed.
    DeadReason = model::DeadReason { Attempts "attempts", Rejected "rejected", Expired "expired" }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeadQuery {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[param(inline)]
    pub reason: Option<DeadReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// The whole error. An empty one also finds letters without any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Died at or before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub died_by: Option<String>,
    /// 100 by default, at most 1,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    /// The `next` of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct DeadList {
    pub messages: Vec<DeadLetter>,
    /// The `cursor` of the next page; null at the end. A page may be short before the end.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeadSummaryQuery {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[param(inline)]
    pub reason: Option<DeadReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// The whole error. An empty one also finds letters without any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Died at or before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub died_by: Option<String>,
}

/// Dead letters, counted by their error.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct DeadSummary {
    /// All that the filters let through.
    pub count: u64,
    /// Send it with a redrive or a discard, to take only the letters that were counted.
    pub died_by: Time,
    /// False if there are more errors than the 100 that are listed.
    pub complete: bool,
    /// The most frequent come first.
    pub errors: Vec<DeadCount>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct DeadCount {
    pub error: Option<String>,
    pub reason: DeadReason,
    pub count: u64,
}

/// Expired messages are redriven only by id or with `"reason": "expired"`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"all": true})))]
pub struct Redrive {
    #[serde(default, deserialize_with = "read::optional_list")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids: Option<Vec<String>>,
    /// Instead of `ids`: every dead letter that the filters let through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<DeadReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// The whole error. An empty one also finds letters without any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Died at or before this time.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub died_by: Option<String>,
    /// A duration: each message comes back after a random part of it.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub spread: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"all": true})))]
pub struct Discard {
    #[serde(default, deserialize_with = "read::optional_list")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids: Option<Vec<String>>,
    /// Instead of `ids`: every dead letter that the filters let through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<DeadReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// The whole error. An empty one also finds letters without any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Died at or before this time.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub died_by: Option<String>,
}

/// How many dead letters were redriven or discarded.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Resolved {
    pub done: u64,
}

impl Resolved {
    pub fn new(done: u64) -> Self {
        Self { done }
    }
}

impl DeadSummary {
    #[doc(hidden)]
    pub fn new(count: u64, died_by: Time, errors: Vec<DeadCount>) -> Self {
        let complete = errors.iter().map(|it| it.count).sum::<u64>() >= count;
        Self { count, died_by, complete, errors }
    }
}

impl DeadCount {
    #[doc(hidden)]
    pub fn new(error: Option<String>, reason: DeadReason, count: u64) -> Self {
        Self { error, reason, count }
    }
}

/// All that the query lets through.
impl From<DeadSummaryQuery> for Discard {
    fn from(
        DeadSummaryQuery { key, tag, reason, tenant, error, died_by }: DeadSummaryQuery,
    ) -> Self {
        Self { ids: None, all: Some(true), key, tag, reason, tenant, error, died_by }
    }
}

/// The filters alone.
impl From<DeadQuery> for DeadSummaryQuery {
    fn from(DeadQuery { key, tag, reason, tenant, error, died_by, .. }: DeadQuery) -> Self {
        Self { key, tag, reason, tenant, error, died_by }
    }
}

/// The same letters.
impl From<Discard> for Redrive {
    fn from(Discard { ids, all, key, tag, reason, tenant, error, died_by }: Discard) -> Self {
        Self { ids, all, key, tag, reason, tenant, error, died_by, spread: None }
    }
}
