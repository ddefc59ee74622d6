//! Requests checked against the limits and turned into the model. None of it needs a server.
//!
//! A refusal reads `field: cause; mend`.

mod consume;
mod content;
mod due;
mod query;
mod selection;
mod settings;

use std::ops::RangeInclusive;

use laterq_core::{Error, ErrorKind, Limits, Result, format_duration, parse_duration};

pub use consume::{extend, nack, receive, snooze};
pub use content::message;
pub(crate) use content::messages;
pub(crate) use due::clock_move;
pub(crate) use query::{buckets, dead_query, message_query, page};
pub(crate) use selection::{dead_selection, redrive, reschedule, selection};
pub use settings::start;
pub(crate) use settings::{group_settings, schedule, topic_settings};

/// Refuses an array of more entries than the limit.
pub fn entries(field: &str, count: usize, limits: &Limits) -> Result<()> {
    if count <= limits.array_entries {
        return Ok(());
    }
    Err(too_large(format!(
        "{field}: has more than {} entries; split it into several requests",
        limits.array_entries
    )))
}

fn too_large(detail: String) -> Error {
    Error::new(ErrorKind::TooLarge, detail)
}

/// Puts `path` before the field that a refusal names.
fn within(path: impl std::fmt::Display, error: Error) -> Error {
    Error { detail: format!("{path}.{}", error.detail), ..error }
}

/// A key, a tag or a `dedup_id`.
fn label(field: &str, text: Option<&str>, max_bytes: usize) -> Result<()> {
    match text.map(str::len) {
        Some(0) => Err(Error::invalid(format!("{field}: is empty; give a value, or leave it out"))),
        Some(bytes) if bytes > max_bytes => Err(Error::invalid(format!(
            "{field}: is {bytes} bytes long; shorten it to {max_bytes} at most"
        ))),
        _ => Ok(()),
    }
}

fn duration(field: &str, text: &str, range_ms: RangeInclusive<i64>) -> Result<i64> {
    let millis = parse_duration(field, text)?;
    let (cause, bound, limit_ms) = match millis {
        _ if millis < *range_ms.start() => ("short", "least", range_ms.start()),
        _ if millis > *range_ms.end() => ("long", "most", range_ms.end()),
        _ => return Ok(millis),
    };
    Err(Error::invalid(format!(
        "{field}: {} is too {cause}; give at {bound} {}",
        format_duration(millis),
        format_duration(*limit_ms)
    )))
}

fn optional_duration(
    field: &str,
    text: Option<String>,
    range_ms: RangeInclusive<i64>,
) -> Result<Option<i64>> {
    text.map(|text| duration(field, &text, range_ms)).transpose()
}

/// A negative delay counts as none.
fn delay(text: &str, limits: &Limits) -> Result<i64> {
    Ok(duration("delay", text, i64::MIN..=limits.delay_ms)?.max(0))
}

fn number<T: PartialOrd + std::fmt::Debug>(
    field: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::invalid(format!(
        "{field}: {value:?} is out of range; give {:?} to {:?}",
        range.start(),
        range.end()
    )))
}
