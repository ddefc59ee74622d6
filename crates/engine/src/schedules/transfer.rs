//! Taking in a schedule from another store.

use bytes::Bytes;
use laterq_core::{Error, Limits, Result, StoredSchedule, check_name};

use super::encoding::{decode, to_stored};
use crate::validate;

/// Checks a `state`, and gives the new schedule that goes on with the tick that it was waiting for.
pub(crate) fn moved(topic: &str, name: String, state: Bytes) -> Result<StoredSchedule> {
    check_name("schedule", &name)?;
    let given = StoredSchedule {
        topic: topic.into(),
        name,
        revision: 0,
        next_at: None,
        valid_from: 0,
        state,
    };
    let refuse = |cause: &str| format!("schedule `{}`: {cause}", given.name);
    let state = decode(&given).map_err(|_| Error::invalid(refuse("cannot be read")))?;
    validate::content(&state.definition.message, &Limits::HIGHEST)
        .map_err(|error| Error { detail: refuse(&error.detail), ..error })?;
    Ok(to_stored(given.topic, given.name, 0, &state))
}
