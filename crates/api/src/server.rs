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
    /// `ready`, or `degraded` while there is a `refusal`.
    pub status: String,
    /// The server's release.
    pub version: String,
    /// Such as `embedded`.
    pub store: String,
    /// What has happened to a change when it is confirmed, such as `synced`.
    pub durability: String,
    /// Why new messages get 503, while the store is below `min_durability`. Consumers go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// The latest time since its start that this node found confirmed data missing from the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_loss: Option<DataLoss>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct DataLoss {
    pub noticed_at: Time,
    pub detail: String,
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

impl Readiness {
    #[doc(hidden)]
    pub fn new(health: model::Health, refusal: Option<model::Error>) -> Self {
        Self {
            status: if refusal.is_some() { "degraded" } else { "ready" }.to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            store: health.store.to_owned(),
            durability: health.durability.name().to_owned(),
            refusal: refusal.map(|error| error.detail),
            data_loss: health.loss.map(|model::DataLoss { noticed_at, detail }| DataLoss {
                noticed_at: Time::from_millis(noticed_at),
                detail,
            }),
        }
    }
}
