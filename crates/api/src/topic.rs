//! Topics and their forecast.

use laterq_core::{self as model, format_duration};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::open_enum::open_enum;
use crate::{Group, Time, read};

/// All settings of a topic: what is left out takes its default. The other fields of a GET reply
/// are accepted and ignored.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"retention": "7d", "dedup_window": "1h"})))]
pub struct TopicSettings {
    /// How long messages stay after the last group has finished them; `24h` by default.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub retention: Option<String>,
    /// How long a `dedup_id` is remembered; `1h` by default.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub dedup_window: Option<String>,
}

impl TopicSettings {
    /// The fields of [`Topic`] that a PUT ignores.
    pub const READ_ONLY: &[&str] = &["name", "scheduled", "groups", "moving"];
}

impl From<model::TopicSettings> for TopicSettings {
    fn from(settings: model::TopicSettings) -> Self {
        Self {
            retention: Some(format_duration(settings.retention_ms)),
            dedup_window: Some(format_duration(settings.dedup_window_ms)),
        }
    }
}

/// A topic's settings and counts.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Topic {
    pub name: String,
    pub retention: String,
    pub dedup_window: String,
    /// Messages that are not yet due.
    pub scheduled: u64,
    pub groups: Vec<Group>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moving: Option<Moving>,
}

open_enum! {
    /// The topic's part in `laterq move`. It refuses changes, and hands out nothing. On the old server
    /// it stays `leaving` after the move.
    Moving { Leaving "leaving", Arriving "arriving" }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// 100 by default, at most 1,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    /// The `next` of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TopicList {
    pub topics: Vec<Topic>,
    /// The `cursor` of the next page; null at the end. A page may be short before the end.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ForecastQuery {
    /// How far to look ahead; `24h` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span: Option<String>,
    /// The length of a bucket, in whole minutes; `1h` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
}

/// What falls due when.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Forecast {
    pub buckets: Vec<Bucket>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Bucket {
    pub from: Time,
    pub count: u64,
}

impl From<model::TopicInfo> for Topic {
    fn from(topic: model::TopicInfo) -> Self {
        Self {
            groups: topic.groups.into_iter().map(|group| Group::new(&topic.name, group)).collect(),
            name: topic.name,
            retention: format_duration(topic.settings.retention_ms),
            dedup_window: format_duration(topic.settings.dedup_window_ms),
            scheduled: topic.scheduled,
            moving: match topic.settings.transfer {
                Some(model::Transfer::Leaving(_)) => Some(Moving::Leaving),
                Some(model::Transfer::Arriving(_)) => Some(Moving::Arriving),
                Some(model::Transfer::Arrived(_)) | None => None,
            },
        }
    }
}

/// The PUT that changes nothing.
impl From<Topic> for TopicSettings {
    fn from(topic: Topic) -> Self {
        Self { retention: Some(topic.retention), dedup_window: Some(topic.dedup_window) }
    }
}

impl From<model::Page<model::TopicInfo>> for TopicList {
    fn from(page: model::Page<model::TopicInfo>) -> Self {
        Self { topics: page.items.into_iter().map(Topic::from).collect(), next: page.next }
    }
}

impl Forecast {
    #[doc(hidden)]
    pub fn new(buckets: model::Buckets, counts: Vec<u64>) -> Self {
        let starts = (0..).map(|index| Time::from_millis(buckets.from + index * buckets.step_ms));
        Self { buckets: starts.zip(counts).map(|(from, count)| Bucket { from, count }).collect() }
    }
}
