//! Error replies.

use laterq_core::{Error, ErrorKind};

use crate::status;

pub(crate) type Result<T, E = Refusal> = std::result::Result<T, E>;

/// Clients show the `detail`, and the `status` decides whether a producer tries again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub status: i32,
    pub detail: String,
}

impl Refusal {
    pub fn new(status: i32, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into() }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(status::ILLEGAL, detail)
    }

    pub fn not_served(what: &str, instead: &str) -> Self {
        Self::new(status::NOT_SUPPORTED, format!("laterq does not serve {what}; {instead}"))
    }

    pub fn no_room_for_request() -> Self {
        laterq_engine::no_room_for_request().into()
    }
}

impl From<Error> for Refusal {
    fn from(Error { kind, detail }: Error) -> Self {
        let status = match kind {
            ErrorKind::InvalidRequest
            | ErrorKind::TooLarge
            | ErrorKind::Conflict
            | ErrorKind::Stale => status::ILLEGAL,
            ErrorKind::Unauthorized | ErrorKind::Forbidden => status::NO_PERMISSION,
            ErrorKind::NotFound => status::NO_TOPIC,
            ErrorKind::Overloaded => status::BUSY,
            ErrorKind::Unavailable | ErrorKind::StorageFull => status::UNAVAILABLE,
        };
        Self { status, detail }
    }
}
