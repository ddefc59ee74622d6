//! Recurring schedules.

use laterq_core::Content;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::body::{encode_body, with_content};
use crate::open_enum::open_enum;
use crate::{Time, read};

/// A recurring message, by `cron` or by `every`. The other fields of a GET reply are accepted and
/// ignored.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"cron": "0 9 * * MON", "time_zone": "UTC", "message": {"body": "report"}})))]
pub struct ScheduleSettings {
    /// 5 fields, 6 with seconds first, or Quartz's 7 with a year last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron_dialect: Option<CronDialect>,
    /// An IANA name, for `cron` and for times without an offset; UTC by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// A duration. The first tick comes after one interval, or at `start_at`.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub every: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<ScheduleMessage>,
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub start_at: Option<String>,
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub end_at: Option<String>,
    /// The schedule ends after this many messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed: Option<Missed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Overlap>,
}

impl ScheduleSettings {
    /// The fields of [`Schedule`] that a PUT ignores.
    pub const READ_ONLY: &[&str] = &["name", "topic", "fired", "upcoming"];
}

with_content! {
    /// What a schedule publishes at each tick.
    #[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
    #[serde(deny_unknown_fields)]
    pub struct ScheduleMessage {}
}

open_enum! {
    /// The scheduler whose reading of `cron` counts. Without it, an expression that they read
    /// differently is refused.
    CronDialect { Unix "unix", Spring "spring", Quartz "quartz" }
}

open_enum! {
    /// What ticks missed through downtime or a clock jump publish: one message, all, or none.
    Missed { Once "once", All "all", Skip "skip" }
}

open_enum! {
    /// With `skip`, a tick publishes nothing while a group has not finished the one before.
    Overlap { Allow "allow", Skip "skip" }
}

/// A schedule's settings and its next ticks.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Schedule {
    pub name: String,
    pub topic: String,
    pub cron: Option<String>,
    pub cron_dialect: Option<CronDialect>,
    pub time_zone: Option<String>,
    pub every: Option<String>,
    #[serde(deserialize_with = "tolerant_message")]
    pub message: ScheduleMessage,
    pub start_at: Option<Time>,
    pub end_at: Option<Time>,
    pub count: Option<u64>,
    pub missed: Missed,
    #[serde(default = "allow")]
    #[schema(required = true)]
    pub overlap: Overlap,
    /// Messages published so far.
    pub fired: u64,
    /// The next five ticks; none once the schedule has ended.
    pub upcoming: Vec<Time>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ScheduleList {
    pub schedules: Vec<Schedule>,
    /// The `cursor` of the next page; null at the end. A page may be short before the end.
    pub next: Option<String>,
}

impl Schedule {
    /// A reply whose optional fields are still to be set.
    #[doc(hidden)]
    pub fn new(topic: String, name: String, message: ScheduleMessage, missed: Missed) -> Self {
        Self {
            name,
            topic,
            cron: None,
            cron_dialect: None,
            time_zone: None,
            every: None,
            message,
            start_at: None,
            end_at: None,
            count: None,
            missed,
            overlap: Overlap::Allow,
            fired: 0,
            upcoming: Vec::new(),
        }
    }
}

impl ScheduleList {
    #[doc(hidden)]
    pub fn new(schedules: Vec<Schedule>, next: Option<String>) -> Self {
        Self { schedules, next }
    }
}

impl From<Content> for ScheduleMessage {
    fn from(content: Content) -> Self {
        let Content { key, tag, order_key, tenant, priority, headers, body, .. } = content;
        let priority = (priority > 0).then_some(priority);
        let (body, body_base64) = encode_body(&body);
        Self { body, body_base64, key, tag, order_key, tenant, priority, headers }
    }
}

/// The PUT that changes nothing.
impl From<Schedule> for ScheduleSettings {
    fn from(schedule: Schedule) -> Self {
        Self {
            cron: schedule.cron,
            cron_dialect: schedule.cron_dialect,
            time_zone: schedule.time_zone,
            every: schedule.every,
            message: Some(schedule.message),
            start_at: schedule.start_at.map(|at| at.to_string()),
            end_at: schedule.end_at.map(|at| at.to_string()),
            count: schedule.count,
            missed: Some(schedule.missed),
            overlap: Some(schedule.overlap),
        }
    }
}

fn allow() -> Overlap {
    Overlap::Allow
}

/// In a reply, the message may have fields that this release does not know.
fn tolerant_message<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<ScheduleMessage, D::Error> {
    with_content! {
        #[derive(Deserialize, ToSchema)]
        pub struct Tolerant {}
    }
    let content = Tolerant::deserialize(deserializer)?.take_content();
    content.map(ScheduleMessage::from).map_err(serde::de::Error::custom)
}
