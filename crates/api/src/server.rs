//! The server's clock and health.

use laterq_core as model;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Time, read};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Clock {
    pub now: Time,
}

/// Moves the test clock, which keeps running afterwards.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"advance": "30m"})))]
pub struct MoveClock {
    /// A duration.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub advance: Option<String>,
    /// A time, instead of `advance`. It may lie in the past.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub set: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Liveness {
    /// `ok`.
    pub status: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Readiness {
    /// `ready`.
    pub status: String,
    /// The server's release.
    pub version: String,
    /// Such as `embedded`.
    pub store: String,
    /// What has happened to a change when it is confirmed, such as `synced`.
    pub durability: String,
}

impl From<model::Now> for Clock {
    fn from(now: model::Now) -> Self {
        Self { now: Time::from_millis(now.millis()) }
    }
}

impl Default for Liveness {
    fn default() -> Self {
        Self { status: "ok".to_owned() }
    }
}

impl From<model::Health> for Readiness {
    fn from(health: model::Health) -> Self {
        Self {
            status: "ready".to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            store: health.store.to_owned(),
            durability: health.durability.to_owned(),
        }
    }
}
