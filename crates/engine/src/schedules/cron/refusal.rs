//! Why an expression is not taken.

use laterq_core::{Error, Result, excerpt};

const MAX_BYTES: usize = 1_024;

/// `Err` says why a scheduler's rules do not take the expression.
pub(super) type Parsed<T> = std::result::Result<T, String>;

pub(super) fn check_length(expression: &str) -> Result<()> {
    if expression.len() <= MAX_BYTES {
        return Ok(());
    }
    Err(Error::invalid(format!("cron: is longer than {MAX_BYTES} bytes; use ranges and steps")))
}

pub(super) fn refusal(expression: &str, cause: &str) -> Error {
    let cause = cause.replace(char::is_control, "?");
    Error::invalid(format!("cron: {} {cause}", excerpt(expression)))
}

pub(super) fn wrong_field_count(expression: &str) -> String {
    format!("it has {} fields", expression.split_whitespace().count())
}
