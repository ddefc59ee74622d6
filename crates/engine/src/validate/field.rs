//! The bounds of single fields.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use laterq_core::{Error, ErrorKind, Limits, Result, format_duration};

/// Refuses an array of more entries than the limit.
pub(super) fn entries(field: &str, count: usize, limits: &Limits) -> Result<()> {
    if count <= limits.array_entries {
        return Ok(());
    }
    Err(too_large(format!(
        "{field}: has more than {} entries; split it into several requests",
        limits.array_entries
    )))
}

pub(super) fn too_large(detail: String) -> Error {
    Error::new(ErrorKind::TooLarge, detail)
}

/// A key, a tag, a tenant or a `dedup_id`.
pub(super) fn label(field: &str, text: Option<&str>, max_bytes: usize) -> Result<()> {
    match text.map(str::len) {
        Some(0) => Err(Error::invalid(format!("{field}: is empty; give a value, or leave it out"))),
        Some(bytes) if bytes > max_bytes => Err(Error::invalid(format!(
            "{field}: is {bytes} bytes long; shorten it to {max_bytes} at most"
        ))),
        _ => Ok(()),
    }
}

pub(super) fn duration(field: &str, millis: i64, range_ms: RangeInclusive<i64>) -> Result<i64> {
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

pub(super) fn number<T: PartialOrd + Debug>(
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
