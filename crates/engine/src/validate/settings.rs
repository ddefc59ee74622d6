//! The settings of topics and groups.

use laterq_core::{
    CENTURY_MS, DAY_MS, Error, GroupSettings, Limits, MAX_LEASES_PER_GROUP, MINUTE_MS, Result,
    Start, TopicSettings,
};

use super::consume::lease;
use super::due::check_is_set;
use super::field::{duration, entries, label, number};
use super::selection::distinct;
use super::webhook_headers;
use crate::webhook::check_new_secret;

const YEAR_MS: i64 = 365 * DAY_MS;

/// Where a group starts, or seeks to.
pub(crate) fn start(field: &str, start: Start) -> Result<()> {
    match start {
        Start::At(at) => check_is_set(field, at, "write \"earliest\""),
        Start::Earliest | Start::Now => Ok(()),
    }
}

pub(crate) fn topic_settings(settings: TopicSettings) -> Result<TopicSettings> {
    duration("retention", settings.retention_ms, 0..=CENTURY_MS)?;
    duration("dedup_window", settings.dedup_window_ms, 0..=CENTURY_MS)?;
    Ok(settings)
}

/// A start or a secret that is `stored` already is accepted as it is.
pub(crate) fn group_settings(
    mut settings: GroupSettings,
    stored: Option<&GroupSettings>,
    limits: &Limits,
) -> Result<GroupSettings> {
    if stored.is_none_or(|stored| stored.start != settings.start) {
        start("start", settings.start)?;
    }
    settings.tags = settings.tags.map(|list| tags(list, limits)).transpose()?;
    lease(Some(settings.lease_ms))?;
    number("max_attempts", settings.max_attempts, 1..=u32::MAX)?;
    // The default need not fit a lowered limit.
    if settings.backoff_ms != GroupSettings::default().backoff_ms {
        backoff(&settings.backoff_ms, limits)?;
    }
    number("jitter", settings.jitter, 0.0..=1.0)?;
    for (field, rate) in [("rate", settings.rate), ("tenant_rate", settings.tenant_rate)] {
        rate.map(|rate| number(field, rate, 1e-6..=1e9)).transpose()?;
    }
    if let Some(most) = settings.tenant_concurrency {
        number("tenant_concurrency", most as usize, 1..=MAX_LEASES_PER_GROUP)?;
    }
    settings.timeout_ms.map(|ms| duration("timeout", ms, 1..=YEAR_MS)).transpose()?;
    if let Some(webhook) = &settings.webhook {
        let stored = stored.and_then(|it| it.webhook.as_ref());
        if !webhook.secret.is_empty() && stored.is_none_or(|it| it.secret != webhook.secret) {
            check_new_secret(&webhook.secret)?;
        }
        duration("webhook.timeout", webhook.timeout_ms, 1..=5 * MINUTE_MS)?;
        number("webhook.concurrency", webhook.concurrency, 1..=1000)?;
        webhook_headers::check(&webhook.headers)?;
    }
    Ok(settings)
}

pub(crate) fn secret_overlap(overlap_ms: i64) -> Result<()> {
    duration("overlap", overlap_ms, 0..=YEAR_MS).map(drop)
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

fn backoff(steps_ms: &[i64], limits: &Limits) -> Result<()> {
    if steps_ms.is_empty() {
        return Err(Error::invalid("backoff: is empty; write [\"0s\"] to retry at once"));
    }
    entries("backoff", steps_ms.len(), limits)?;
    for (index, &step_ms) in steps_ms.iter().enumerate() {
        duration(&format!("backoff[{index}]"), step_ms, 0..=limits.delay_ms)?;
    }
    Ok(())
}
