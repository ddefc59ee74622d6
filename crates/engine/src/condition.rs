//! Changing settings without overwriting someone else's change.

use data_encoding::HEXLOWER;
use laterq_core::{Error, ErrorKind, GroupSettings, Result, TopicSettings};
use sha2::{Digest, Sha256};

const MOST_TRIES: usize = 100;

/// What a caller expects of the settings that it changes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    Always,
    Absent,
    Exists,
    /// Their [`Etag`] is one of these.
    OneOf(Vec<String>),
}

/// Settings that a [`Condition`] can name.
pub trait Etag {
    /// A fingerprint, in quotes. Counts, a pause and a move are no part of it.
    fn etag(&self) -> String;
}

impl Etag for TopicSettings {
    fn etag(&self) -> String {
        let declared = Self { transfer: None, ..*self };
        fingerprint(&serde_json::to_vec(&declared).expect("settings have string keys"))
    }
}

impl Etag for GroupSettings {
    fn etag(&self) -> String {
        fingerprint(&serde_json::to_vec(&self.declared()).expect("settings have string keys"))
    }
}

pub(crate) fn fingerprint(encoded: &[u8]) -> String {
    format!("\"{}\"", HEXLOWER.encode(&Sha256::digest(encoded)[..16]))
}

impl Condition {
    pub(crate) fn check(&self, stored: Option<&impl Etag>) -> Result<()> {
        let detail = match (self, stored) {
            (Self::Absent, Some(_)) => "If-None-Match: it exists already; PATCH it instead",
            (Self::Exists | Self::OneOf(_), None) => "If-Match: it does not exist any more",
            (Self::OneOf(etags), Some(stored)) if !etags.contains(&stored.etag()) => {
                "If-Match: the settings have changed since they were read; GET them again"
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Stale, detail))
    }
}

/// Repeats a read and a write that rests on it, until nobody comes between them.
/// The outer result of `attempt` is that of the read, and the inner that of the write.
pub(crate) async fn until_undisturbed<T, F: Future<Output = Result<Result<T>>>>(
    attempt: impl Fn() -> F,
) -> Result<T> {
    for _ in 0..MOST_TRIES {
        match attempt().await? {
            Err(error) if error.kind == ErrorKind::Stale => {}
            written => return written,
        }
    }
    Err(Error::new(ErrorKind::Conflict, "the settings keep being changed by others; try again"))
}

/// `None` for what does not exist.
pub fn if_found<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    }
}
