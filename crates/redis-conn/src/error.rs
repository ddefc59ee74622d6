//! What can go wrong with a link. No error holds a password.

use redis::RedisError;

use crate::Node;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The URL, or a file that it names, cannot be used.
    #[error("{0}")]
    Address(String),
    /// A command that was sent may or may not have run.
    #[error("Redis at {node} cannot be reached: {cause}")]
    Unreachable { node: Node, cause: String },
    /// An error reply. `code` is its first word, such as `OOM` or `WRONGTYPE`.
    #[error("Redis answered {code} {detail}")]
    Refused { code: String, detail: String },
    #[error("Redis gave a reply that cannot be read: {0}")]
    Unreadable(String),
}

impl Error {
    /// The first word of an error reply.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Refused { code, .. } => Some(code),
            _ => None,
        }
    }

    pub(crate) fn unreachable(node: &Node, cause: impl ToString) -> Self {
        Self::Unreachable { node: node.clone(), cause: cause.to_string() }
    }

    pub(crate) fn of(node: &Node, error: &RedisError) -> Self {
        let Some(code) = error.code() else { return Self::unreachable(node, error) };
        Self::Refused { code: code.into(), detail: error.detail().unwrap_or_default().into() }
    }
}
