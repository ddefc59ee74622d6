//! Polls and settlements.

use std::time::Duration;

use laterq_core::{Error, Limits, MAX_LEASE_MS, MAX_WAIT_MS, Receive, Result, Settlement};

use super::field::{duration, entries, number, too_large};

pub(super) const MAX_ERROR_BYTES: usize = 32 << 10;

/// Returns how long to wait.
pub(crate) fn poll(request: Receive, wait_ms: i64, limits: &Limits) -> Result<Duration> {
    number("max", request.max, 1..=limits.array_entries)?;
    duration("wait", wait_ms, 0..=MAX_WAIT_MS)?;
    lease(request.lease_ms).map(|()| Duration::from_millis(wait_ms.unsigned_abs()))
}

pub(crate) fn settlement(receipts: &[String], how: &Settlement, limits: &Limits) -> Result<()> {
    match *how {
        Settlement::Nack { dead: true, delay_ms: Some(_), .. } => {
            return Err(Error::invalid(
                "delay: a dead message does not come back; give either `delay` or `dead`",
            ));
        }
        Settlement::Nack { error: Some(ref error), .. } if error.len() > MAX_ERROR_BYTES => {
            return Err(too_large(format!(
                "error: is longer than {MAX_ERROR_BYTES} bytes; shorten it"
            )));
        }
        Settlement::Nack { delay_ms: Some(delay_ms), .. } | Settlement::Snooze { delay_ms } => {
            duration("delay", delay_ms, 0..=limits.delay_ms)?;
        }
        Settlement::Extend { lease_ms } => lease(lease_ms)?,
        Settlement::Nack { .. } | Settlement::Ack => {}
    }
    entries("receipts", receipts.len(), limits)
}

/// Shortens the delay and the error to what [`settlement`] takes.
pub(crate) fn fit_settlement(how: &mut Settlement, limits: &Limits) {
    if let Settlement::Nack { error: Some(error), .. } = how {
        error.truncate(error.floor_char_boundary(MAX_ERROR_BYTES));
    }
    if let Settlement::Nack { delay_ms: Some(delay_ms), .. } | Settlement::Snooze { delay_ms } = how
    {
        *delay_ms = (*delay_ms).clamp(0, limits.delay_ms);
    }
}

pub(super) fn lease(lease_ms: Option<i64>) -> Result<()> {
    lease_ms.map_or(Ok(()), |lease_ms| duration("lease", lease_ms, 1..=MAX_LEASE_MS).map(drop))
}
