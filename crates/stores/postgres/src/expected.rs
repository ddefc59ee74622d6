//! Changes that expect certain settings. The routines compare them as text, under their locks.

use laterq_core::{ErrorKind, Expected, Result};

/// What `laterq.expect` takes for `expected`.
pub(crate) fn as_text<T>(expected: &Expected<T>, text: impl Fn(&T) -> String) -> Option<String> {
    match expected {
        Expected::Anything => None,
        Expected::Nothing => Some(String::new()),
        Expected::Exactly(settings) => Some(text(settings)),
    }
}

/// A change that expected settings and found nothing is stale.
pub(crate) fn stale_if_missing<T: PartialEq>(
    expected: &Expected<T>,
    outcome: Result<()>,
) -> Result<()> {
    if outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound) {
        expected.check(None)?;
    }
    outcome
}
