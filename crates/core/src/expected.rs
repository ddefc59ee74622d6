//! Changing settings only if nobody else has.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What a change expects to find stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expected<T> {
    Anything,
    Nothing,
    Exactly(T),
}

impl<T: PartialEq> Expected<T> {
    /// Expects what a read has found.
    pub fn as_read(read: Option<T>) -> Self {
        read.map_or(Self::Nothing, Self::Exactly)
    }

    /// A store calls this under the lock, or in the transaction, that makes the change.
    pub fn check(&self, stored: Option<&T>) -> Result<()> {
        let holds = match self {
            Self::Anything => true,
            Self::Nothing => stored.is_none(),
            Self::Exactly(expected) => stored == Some(expected),
        };
        if holds { Ok(()) } else { Err(Error::stale()) }
    }
}
