use std::time::Duration;

use laterq_api::{ErrorCode, Problem};

/// The result of every call of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server answered with a problem: its `status`, `code` and `detail`.
    #[error("{}", .0.detail)]
    Server(Problem),
    /// No connection could be made, so nothing was sent.
    #[error("cannot reach the server at {url}")]
    #[non_exhaustive]
    Unreachable {
        /// The server's address.
        url: String,
        /// What the network said.
        source: Cause,
    },
    /// The TLS handshake failed, as on a certificate that is not trusted. Nothing was sent.
    #[error("cannot make a secure connection to {url}")]
    #[non_exhaustive]
    Tls {
        /// The server's address.
        url: String,
        /// What was wrong.
        source: Cause,
    },
    /// The connection broke or timed out. The request may or may not have been applied.
    #[error("no answer from the server at {url}")]
    #[non_exhaustive]
    NoAnswer {
        /// The server's address.
        url: String,
        /// What the network said.
        source: Cause,
    },
    /// The answer is not laterq's: a proxy's error page, a redirect, or another program's reply.
    #[error("{url} did not answer as a laterq server does (status {status}): {detail}")]
    #[non_exhaustive]
    UnexpectedReply {
        /// The server's address.
        url: String,
        /// The HTTP status.
        status: u16,
        /// What was wrong with the answer.
        detail: String,
        /// The wait that its `Retry-After` asks for, or zero.
        retry_after: Duration,
    },
    /// A URL, token, name or body that cannot be used. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    /// The HTTP status, if there was an answer.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Server(problem) => Some(problem.status),
            Self::UnexpectedReply { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// The problem's stable code, if the server sent one.
    pub fn code(&self) -> Option<&ErrorCode> {
        match self {
            Self::Server(problem) => Some(&problem.code),
            _ => None,
        }
    }

    /// Whether the topic, group, message or schedule does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(&ErrorCode::NotFound)
    }

    /// Whether the same call may succeed later. Repeat a send only with a `dedup_id`, or leave
    /// that to [`retry_for`](crate::ClientBuilder::retry_for).
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::NoAnswer { .. })
            || matches!(self.status(), Some(429 | 502..=504 | 507))
    }

    /// How long the answer's `Retry-After` asks to wait before the next try: up to an hour, and
    /// zero without one.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Server(Problem { retry_after, .. })
            | Self::UnexpectedReply { retry_after, .. } => *retry_after,
            _ => Duration::ZERO,
        }
    }

    /// Whether a consumer whose first request meets this is set up wrongly. Only laterq's own word
    /// counts: a proxy may answer 404 while the server behind it restarts.
    #[doc(hidden)]
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Server(problem) => problem.status < 500 && !matches!(problem.status, 409 | 429),
            _ => matches!(self, Self::Tls { .. } | Self::Invalid(_)),
        }
    }

    /// Whether a call on receipts may yet succeed, as when a token is refused for a moment.
    #[doc(hidden)]
    pub fn may_pass(&self) -> bool {
        !matches!(self, Self::Invalid(_) | Self::Server(Problem { status: 400 | 404 | 413, .. }))
    }

    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    /// For an error that several must see. The cause survives as text.
    pub(crate) fn copy(&self) -> Self {
        let text = |cause: &Cause| with_causes(&**cause).into();
        match self {
            Self::Server(problem) => Self::Server(problem.clone()),
            Self::Unreachable { url, source } => {
                Self::Unreachable { url: url.clone(), source: text(source) }
            }
            Self::Tls { url, source } => Self::Tls { url: url.clone(), source: text(source) },
            Self::NoAnswer { url, source } => {
                Self::NoAnswer { url: url.clone(), source: text(source) }
            }
            &Self::UnexpectedReply { ref url, status, ref detail, retry_after } => {
                Self::UnexpectedReply {
                    url: url.clone(),
                    status,
                    detail: detail.clone(),
                    retry_after,
                }
            }
            Self::Invalid(detail) => Self::Invalid(detail.clone()),
        }
    }
}

/// An error's text, followed by that of each cause.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
