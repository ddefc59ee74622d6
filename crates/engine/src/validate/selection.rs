//! Choosing messages and dead letters.

use std::collections::HashSet;

use laterq_core::{
    DeadAction, DeadSelection, Error, Limits, MessageFilter, Result, SelectBy, Selection,
    format_duration,
};

use super::due::check_is_set;
use super::field::{duration, entries, label};

pub(crate) fn selection(Selection { by, tag }: Selection, limits: &Limits) -> Result<Selection> {
    label("tag", tag.as_deref(), limits.tag_bytes)?;
    let by = match by {
        SelectBy::Keys(keys) => {
            if let Some(index) = keys.iter().position(|key| key.len() > limits.key_bytes) {
                label(&format!("keys[{index}]"), Some(&keys[index]), limits.key_bytes)?;
            }
            SelectBy::Keys(distinct("keys", keys, limits)?)
        }
        SelectBy::Ids(ids) => SelectBy::Ids(distinct("ids", ids, limits)?),
    };
    Ok(Selection { by, tag })
}

/// A `where`. Nothing that a program leaves unset by mistake may come to mean every message.
pub(crate) fn conditions(filter: MessageFilter, limits: &Limits) -> Result<MessageFilter> {
    let MessageFilter { key_prefix, tag, tenant, from, until, .. } = filter;
    let filter = MessageFilter { key_prefix, tag, tenant, from, until, ..MessageFilter::default() };
    if filter == MessageFilter::default() {
        return Err(Error::invalid(
            "where: is empty; give one or more of `key_prefix`, `tag`, `tenant`, `from` and `until`",
        ));
    }
    label("where.key_prefix", filter.key_prefix.as_deref(), limits.key_bytes)?;
    label("where.tag", filter.tag.as_deref(), limits.tag_bytes)?;
    label("where.tenant", filter.tenant.as_deref(), limits.tag_bytes)?;
    for (field, time) in [("where.from", from), ("where.until", until)] {
        time.map_or(Ok(()), |at| check_is_set(field, at, "leave it out"))?;
    }
    if from.zip(until).is_some_and(|(from, until)| until <= from) {
        return Err(Error::invalid("where.until: is not after `from`; give a later time"));
    }
    Ok(filter)
}

pub(crate) fn shift(by_ms: i64, limits: &Limits) -> Result<()> {
    if (-limits.delay_ms..=limits.delay_ms).contains(&by_ms) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "shift: {} is too long; give at most {} either way",
        format_duration(by_ms),
        format_duration(limits.delay_ms)
    )))
}

pub(crate) fn dead_selection(
    selection: DeadSelection,
    action: DeadAction,
    limits: &Limits,
) -> Result<DeadSelection> {
    if let DeadAction::Redrive { spread_ms } = action {
        duration("spread", spread_ms, 0..=limits.delay_ms)?;
    }
    match selection {
        DeadSelection::Ids(ids) => distinct("ids", ids, limits).map(DeadSelection::Ids),
        all => Ok(all),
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
