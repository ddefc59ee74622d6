//! The one error type that crosses the [`Store`](crate::Store) trait and the engine.

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure whose `detail` is fit to show to the user: it names the field, the cause and the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{detail}")]
pub struct Error {
    pub kind: ErrorKind,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    InvalidRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    Conflict,
    /// What was to be changed has been changed since its caller read it.
    Stale,
    TooLarge,
    Overloaded,
    /// The outcome is unknown.
    Unavailable,
    StorageFull,
}

impl Error {
    pub fn new(kind: ErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into() }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidRequest, detail)
    }

    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, detail)
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, detail)
    }

    pub fn closed() -> Self {
        Self::unavailable("the store is closed")
    }

    pub fn no_topic(topic: &str) -> Self {
        Self::not_found(format!("topic `{topic}` does not exist; check the name, or PUT it"))
    }

    pub fn no_group(topic: &str, group: &str) -> Self {
        Self::not_found(format!(
            "topic `{topic}` has no group `{group}`; check the name, or PUT it"
        ))
    }

    pub fn no_message(topic: &str, id: &str) -> Self {
        Self::not_found(format!(
            "topic `{topic}` has no message `{id}`; it may have been replaced or outlived its retention"
        ))
    }

    pub fn no_schedule(topic: &str, name: &str) -> Self {
        Self::not_found(format!("topic `{topic}` has no schedule `{name}`"))
    }

    pub fn stale() -> Self {
        Self::new(ErrorKind::Stale, "it has changed since it was read; read it again")
    }

    pub fn bad_cursor() -> Self {
        Self::invalid("cursor: not one that this list gave out; pass the `next` of the last page")
    }

    pub fn no_test_clock() -> Self {
        Self::new(
            ErrorKind::Forbidden,
            "the clock can be moved only on a server started with --test-clock",
        )
    }
}

/// A user's text as a refusal shows it: quoted, escaped and cut short.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
