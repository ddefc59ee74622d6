//! Polls and settlements.

use std::time::Duration;

use laterq_api as api;
use laterq_core::{Error, Limits, MAX_LEASE_MS, MAX_WAIT_MS, Receive, Result, Settlement};

use super::{delay, number, optional_duration, too_large};

const DEFAULT_WAIT_MS: i64 = 20_000;
const MAX_ERROR_BYTES: usize = 32 << 10;

/// What to ask the store for, and how long to wait for it.
pub fn receive(request: api::Receive, limits: &Limits) -> Result<(Receive, Duration)> {
    let max = number("max", request.max.unwrap_or(1), 1..=limits.array_entries)?;
    let wait_ms = optional_duration("wait", request.wait, 0..=MAX_WAIT_MS)?;
    let wait = Duration::from_millis(wait_ms.unwrap_or(DEFAULT_WAIT_MS) as u64);
    Ok((Receive { max, lease_ms: lease(request.lease)?, create: true }, wait))
}

pub fn nack(request: api::Nack, limits: &Limits) -> Result<(Vec<String>, Settlement)> {
    let api::Nack { receipts, error, .. } = request;
    let dead = request.dead == Some(true);
    if dead && request.delay.is_some() {
        return Err(Error::invalid(
            "delay: a dead message does not come back; give either `delay` or `dead`",
        ));
    }
    if error.as_ref().is_some_and(|error| error.len() > MAX_ERROR_BYTES) {
        return Err(too_large(format!(
            "error: is longer than {MAX_ERROR_BYTES} bytes; shorten it"
        )));
    }
    let delay_ms = request.delay.map(|text| delay(&text, limits)).transpose()?;
    Ok((receipts, Settlement::Nack { error, delay_ms, dead }))
}

pub fn snooze(request: api::Snooze, limits: &Limits) -> Result<(Vec<String>, Settlement)> {
    let text = request.delay.ok_or_else(|| {
        Error::invalid("delay: is missing; say when the message comes back, such as \"5s\"")
    })?;
    Ok((request.receipts, Settlement::Snooze { delay_ms: delay(&text, limits)? }))
}

pub fn extend(request: api::Extend) -> Result<(Vec<String>, Settlement)> {
    Ok((request.receipts, Settlement::Extend { lease_ms: lease(request.lease)? }))
}

pub(super) fn lease(text: Option<String>) -> Result<Option<i64>> {
    optional_duration("lease", text, 1..=MAX_LEASE_MS)
}
