use std::time::Duration;

use laterq_core as model;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::open_enum::open_enum;

/// A failure, as RFC 9457 `application/problem+json`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Problem {
    /// `about:blank`: `code` tells problems apart.
    #[serde(default)]
    pub r#type: String,
    /// The name of the HTTP status.
    #[serde(default)]
    pub title: String,
    pub status: u16,
    pub code: ErrorCode,
    /// Names the field, the cause and the fix.
    pub detail: String,
    /// The wait that the reply's `Retry-After` asks for, or zero.
    #[serde(skip)]
    pub retry_after: Duration,
}

open_enum! {
    /// What kind of failure it was. After `unavailable` the outcome is unknown.
    ErrorCode = model::ErrorKind {
        InvalidRequest "invalid_request",
        Unauthorized "unauthorized",
        Forbidden "forbidden",
        NotFound "not_found",
        Conflict "conflict",
        Stale "stale",
        TooLarge "too_large",
        Overloaded "overloaded",
        Unavailable "unavailable",
        StorageFull "storage_full",
    }
}

impl Problem {
    #[doc(hidden)]
    pub fn new(status: u16, title: &str, error: model::Error) -> Self {
        Self {
            r#type: "about:blank".to_owned(),
            title: title.to_owned(),
            status,
            code: error.kind.into(),
            detail: error.detail,
            retry_after: Duration::ZERO,
        }
    }
}
