//! The parameters of lists and of the forecast.

use laterq_api as api;
use laterq_core::{
    Buckets, CENTURY_MS, DAY_MS, DEFAULT_PAGE, DeadFilter, Error, HOUR_MS, MAX_PAGE, MINUTE_MS,
    MessageFilter, Millis, Now, PageRequest, Result, format_duration, parse_time,
};

use super::{number, optional_duration};

/// A week by the minute.
const MAX_BUCKETS: i64 = 10_080;

pub(crate) fn page(limit: Option<usize>, cursor: Option<String>) -> Result<PageRequest> {
    let limit = number("limit", limit.unwrap_or(DEFAULT_PAGE), 1..=MAX_PAGE)?;
    Ok(PageRequest { limit, cursor: cursor.filter(|cursor| !cursor.is_empty()) })
}

pub(crate) fn message_query(query: api::MessageQuery) -> Result<(MessageFilter, PageRequest)> {
    if query.state == Some(api::MessageState::Cancelled) && query.key.is_none() {
        return Err(Error::invalid("state: cancelled messages are found by key; add a `key`"));
    }
    let filter = MessageFilter {
        key: query.key,
        tag: query.tag,
        state: query.state.map(|state| state.known("state")).transpose()?,
        from: time("from", query.from)?,
        until: time("until", query.until)?,
    };
    Ok((filter, page(query.limit, query.cursor)?))
}

pub(crate) fn dead_query(query: api::DeadQuery) -> Result<(DeadFilter, PageRequest)> {
    Ok((dead_filter(query.key, query.tag, query.reason)?, page(query.limit, query.cursor)?))
}

pub(crate) fn buckets(query: api::ForecastQuery, now: Now) -> Result<Buckets> {
    let span_ms = optional_duration("span", query.span, 1..=CENTURY_MS)?.unwrap_or(DAY_MS);
    let step_ms = optional_duration("step", query.step, MINUTE_MS..=CENTURY_MS)?.unwrap_or(HOUR_MS);
    let step = format_duration(step_ms);
    if step_ms % MINUTE_MS != 0 {
        return Err(Error::invalid(format!(
            "step: {step} has part of a minute; give whole minutes"
        )));
    }
    let count = (span_ms + step_ms - 1) / step_ms;
    if count > MAX_BUCKETS {
        return Err(Error::invalid(format!(
            "step: {step} makes {count} buckets, and the limit is {MAX_BUCKETS}; \
             give a longer step or a shorter span"
        )));
    }
    let from = now.millis().div_euclid(MINUTE_MS) * MINUTE_MS;
    Ok(Buckets { from, step_ms, count: count as usize })
}

pub(super) fn dead_filter(
    key: Option<String>,
    tag: Option<String>,
    reason: Option<api::DeadReason>,
) -> Result<DeadFilter> {
    Ok(DeadFilter { key, tag, reason: reason.map(|reason| reason.known("reason")).transpose()? })
}

fn time(field: &str, text: Option<String>) -> Result<Option<Millis>> {
    let Some(text) = text else { return Ok(None) };
    parse_time(field, &text, None).map(Some).map_err(|error| match text.contains(' ') {
        true => Error::invalid(format!("{error}; in a URL, write + as %2B")),
        false => error,
    })
}
