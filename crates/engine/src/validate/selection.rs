//! Choosing messages and dead letters.

use std::collections::HashSet;

use laterq_api as api;
use laterq_core::{
    DeadAction, DeadFilter, DeadSelection, Error, Limits, Millis, Now, Result, SelectBy, Selection,
};

use super::due::When;
use super::query::dead_filter;
use super::{entries, label, optional_duration};

pub(crate) fn selection(
    keys: Option<Vec<String>>,
    ids: Option<Vec<String>>,
    tag: Option<String>,
    limits: &Limits,
) -> Result<Selection> {
    label("tag", tag.as_deref(), limits.tag_bytes)?;
    let by = match (keys, ids) {
        (Some(keys), None) => {
            if let Some(index) = keys.iter().position(|key| key.len() > limits.key_bytes) {
                label(&format!("keys[{index}]"), Some(&keys[index]), limits.key_bytes)?;
            }
            SelectBy::Keys(distinct("keys", keys, limits)?)
        }
        (None, Some(ids)) => SelectBy::Ids(distinct("ids", ids, limits)?),
        _ => {
            return Err(Error::invalid(
                "keys, ids: give one of the two, such as {\"keys\": [\"A-1001\"]}",
            ));
        }
    };
    Ok(Selection { by, tag })
}

pub(crate) fn reschedule(
    request: api::Reschedule,
    limits: &Limits,
    now: Now,
) -> Result<(Selection, Millis)> {
    let selection = selection(request.keys, request.ids, request.tag, limits)?;
    let api::Reschedule { delay, delay_ms, delay_level, due_at, due_at_ms, time_zone, .. } =
        request;
    let when = When { delay, delay_ms, delay_level, due_at, due_at_ms, time_zone };
    let due = when.resolve(limits, now)?.ok_or_else(|| {
        Error::invalid(
            "delay: no new time is given; give `delay`, `delay_ms`, `delay_level`, `due_at` or `due_at_ms`",
        )
    })?;
    Ok((selection, due.at))
}

pub(crate) fn redrive(
    request: api::Redrive,
    limits: &Limits,
) -> Result<(DeadSelection, DeadAction)> {
    let api::Redrive { ids, all, key, tag, reason, spread } = request;
    let selection = dead_selection(api::Discard { ids, all, key, tag, reason }, limits)?;
    let spread_ms = optional_duration("spread", spread, 0..=limits.delay_ms)?.unwrap_or(0);
    Ok((selection, DeadAction::Redrive { spread_ms }))
}

pub(crate) fn dead_selection(request: api::Discard, limits: &Limits) -> Result<DeadSelection> {
    let filter = dead_filter(request.key, request.tag, request.reason)?;
    match (request.ids, request.all == Some(true)) {
        (None, true) => Ok(DeadSelection::All(filter)),
        (Some(ids), false) if filter == DeadFilter::default() => {
            Ok(DeadSelection::Ids(distinct("ids", ids, limits)?))
        }
        (Some(_), false) => Err(Error::invalid(
            "ids: cannot stand beside `key`, `tag` or `reason`; those go with \"all\": true",
        )),
        _ => Err(Error::invalid("ids, all: give one of the two, such as {\"all\": true}")),
    }
}

/// Keeps the first of each entry.
pub(super) fn distinct(field: &str, mut list: Vec<String>, limits: &Limits) -> Result<Vec<String>> {
    entries(field, list.len(), limits)?;
    if list.len() > 1 {
        let mut seen = HashSet::with_capacity(list.len());
        let firsts: Vec<bool> = list.iter().map(|entry| seen.insert(entry.as_str())).collect();
        let mut firsts = firsts.into_iter();
        list.retain(|_| firsts.next() == Some(true));
    }
    Ok(list)
}
