//! The parameters of lists and of the forecast.

use laterq_core::{
    Buckets, CENTURY_MS, Error, MAX_PAGE, MINUTE_MS, MessageFilter, MessageState, Now, PageRequest,
    Result, format_duration,
};

use super::due::check_is_set;
use super::field::{duration, number};

/// A week by the minute.
const MAX_BUCKETS: i64 = 10_080;

pub(crate) fn page(page: &PageRequest) -> Result<()> {
    number("limit", page.limit, 1..=MAX_PAGE).map(drop)
}

pub(crate) fn message_filter(filter: &MessageFilter) -> Result<()> {
    if filter.state == Some(MessageState::Cancelled) && filter.key.is_none() {
        return Err(Error::invalid("state: cancelled messages are found by key; add a `key`"));
    }
    filter.until.map_or(Ok(()), |at| check_is_set("until", at, "leave it out"))
}

pub(crate) fn buckets(span_ms: i64, step_ms: i64, now: Now) -> Result<Buckets> {
    duration("span", span_ms, 1..=CENTURY_MS)?;
    duration("step", step_ms, MINUTE_MS..=CENTURY_MS)?;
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
