//! Choosing messages and dead letters.

use std::collections::HashSet;

use laterq_core::{DeadAction, DeadSelection, Limits, Result, SelectBy, Selection};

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
