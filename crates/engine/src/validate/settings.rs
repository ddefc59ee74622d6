//! What a PUT declares.

use laterq_api as api;
use laterq_core::{
    CENTURY_MS, Error, GroupSettings, Limits, MINUTE_MS, Result, Start, TopicSettings, Webhook,
    excerpt, parse_duration, parse_time, parse_time_zone,
};
use laterq_schedules::{Definition, Missed, Rule};

use super::consume::lease;
use super::content::content;
use super::selection::distinct;
use super::{duration, entries, label, number, optional_duration, within};
use crate::webhook_key;

const WEBHOOK_TIMEOUT_MS: i64 = 15_000;
const WEBHOOK_CONCURRENCY: u32 = 16;

/// Reads where a group starts, or seeks to.
pub fn start(field: &str, text: &str) -> Result<Start> {
    match text {
        "earliest" => Ok(Start::Earliest),
        "now" => Ok(Start::Now),
        _ if text.starts_with(|first: char| first.is_ascii_digit()) => {
            parse_time(field, text, None).map(Start::At)
        }
        _ => Err(Error::invalid(format!(
            "{field}: {} is not known; write \"earliest\", \"now\" or a time",
            excerpt(text)
        ))),
    }
}

pub(crate) fn topic_settings(
    request: api::TopicSettings,
    defaults: TopicSettings,
) -> Result<TopicSettings> {
    let retention_ms = optional_duration("retention", request.retention, 0..=CENTURY_MS)?;
    let window_ms = optional_duration("dedup_window", request.dedup_window, 0..=CENTURY_MS)?;
    Ok(TopicSettings {
        retention_ms: retention_ms.unwrap_or(defaults.retention_ms),
        dedup_window_ms: window_ms.unwrap_or(defaults.dedup_window_ms),
    })
}

/// A webhook's secret is left empty if the request has none.
pub(crate) fn group_settings(
    request: api::GroupSettings,
    limits: &Limits,
) -> Result<GroupSettings> {
    let defaults = GroupSettings::default();
    let max_attempts = request.max_attempts.unwrap_or(defaults.max_attempts);
    Ok(GroupSettings {
        start: request.start.map_or(Ok(defaults.start), |text| start("start", &text))?,
        tags: request.tags.map(|list| tags(list, limits)).transpose()?,
        lease_ms: lease(request.lease)?.unwrap_or(defaults.lease_ms),
        max_attempts: number("max_attempts", max_attempts, 1..=u32::MAX)?,
        backoff_ms: request
            .backoff
            .map_or(Ok(defaults.backoff_ms), |list| backoff(&list, limits))?,
        jitter: number("jitter", request.jitter.unwrap_or(defaults.jitter), 0.0..=1.0)?,
        ordered: request.ordered.unwrap_or(defaults.ordered),
        rate: request.rate.map(|rate| number("rate", rate, 1e-6..=1e9)).transpose()?,
        webhook: request.webhook.map(webhook).transpose()?,
    })
}

/// The rule's own bounds are checked when the schedule is saved.
pub(crate) fn schedule(request: api::ScheduleSettings, limits: &Limits) -> Result<Definition> {
    let api::ScheduleSettings { cron, time_zone, every, message, start_at, end_at, .. } = request;
    let zone = time_zone.as_ref().map(|name| parse_time_zone("time_zone", name)).transpose()?;
    let rule = match (cron, every) {
        (Some(expression), None) => {
            Rule::Cron { expression, time_zone: time_zone.unwrap_or_else(|| "UTC".to_owned()) }
        }
        (None, Some(_)) if zone.is_some() && start_at.is_none() && end_at.is_none() => {
            return Err(Error::invalid(
                "time_zone: `every` counts real time; leave it out, or use `cron` for a local time",
            ));
        }
        (None, Some(text)) => Rule::Every { interval_ms: parse_duration("every", &text)? },
        _ => {
            return Err(Error::invalid(
                "cron, every: give one of the two, such as {\"cron\": \"0 9 * * *\"}",
            ));
        }
    };
    let time = |field, text: Option<String>| {
        text.map(|text| parse_time(field, &text, zone.as_ref())).transpose()
    };
    Ok(Definition {
        rule,
        message: content(message.unwrap_or_default(), limits)
            .map_err(|error| within("message", error))?,
        start_at: time("start_at", start_at)?,
        end_at: time("end_at", end_at)?,
        count: request.count,
        missed: match request.missed {
            None | Some(api::Missed::Once) => Missed::Once,
            Some(api::Missed::All) => Missed::All,
            Some(api::Missed::Skip) => Missed::Skip,
            Some(other) => return Err(other.refusal("missed")),
        },
    })
}

fn tags(list: Vec<String>, limits: &Limits) -> Result<Vec<String>> {
    if list.is_empty() {
        return Err(Error::invalid(
            "tags: an empty list would skip every message; leave it out to take them all",
        ));
    }
    entries("tags", list.len(), limits)?;
    for (index, tag) in list.iter().enumerate() {
        label(&format!("tags[{index}]"), Some(tag), limits.tag_bytes)?;
    }
    distinct("tags", list, limits)
}

fn backoff(list: &[String], limits: &Limits) -> Result<Vec<i64>> {
    if list.is_empty() {
        return Err(Error::invalid("backoff: is empty; write [\"0s\"] to retry at once"));
    }
    entries("backoff", list.len(), limits)?;
    let steps = list.iter().enumerate();
    steps
        .map(|(index, text)| duration(&format!("backoff[{index}]"), text, 0..=limits.delay_ms))
        .collect()
}

fn webhook(request: api::WebhookSettings) -> Result<Webhook> {
    request.secret.as_deref().map(webhook_key).transpose()?;
    let timeout_ms = optional_duration("webhook.timeout", request.timeout, 1..=5 * MINUTE_MS)?;
    let concurrency = request.concurrency.unwrap_or(WEBHOOK_CONCURRENCY);
    Ok(Webhook {
        url: request.url,
        secret: request.secret.unwrap_or_default(),
        timeout_ms: timeout_ms.unwrap_or(WEBHOOK_TIMEOUT_MS),
        concurrency: number("webhook.concurrency", concurrency, 1..=1000)?,
    })
}
