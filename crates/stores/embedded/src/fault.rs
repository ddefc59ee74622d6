//! Failures of the data folder, as opposed to refused requests.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use laterq_core::{Error, ErrorKind};

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// Why a data folder could not be opened, in words fit for its operator.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OpenError(pub(crate) Fault);

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Fault {
    message: Arc<str>,
    /// Set when the system refused a call, which may work another time.
    io: Option<io::ErrorKind>,
}

impl Fault {
    pub fn new(message: impl Into<Arc<str>>) -> Self {
        Self { message: message.into(), io: None }
    }

    pub fn io(action: &str, path: &Path, error: io::Error) -> Self {
        let message = format!("cannot {action} {}: {error}", path.display());
        Self { message: message.into(), io: Some(error.kind()) }
    }

    pub fn damaged(path: &Path, what: impl Display) -> Self {
        Self::new(format!("{} is damaged: {what}", path.display()))
    }

    /// For bytes that passed their checksum and still make no sense.
    #[cold]
    pub fn malformed() -> Self {
        Self::new("the data folder holds a row that this version of laterq cannot read")
    }

    pub fn may_pass(&self) -> bool {
        self.io.is_some()
    }

    pub fn is_disk_full(&self) -> bool {
        self.io == Some(io::ErrorKind::StorageFull)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Error::new(ErrorKind::Unavailable, &*fault.message)
    }
}
