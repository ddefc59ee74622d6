//! Failures of the data folder, as opposed to refused requests.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use laterq_core::{Error, ErrorKind};
use parking_lot::Mutex;

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// Why a data folder could not be used, in words fit for its operator.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OpenError(pub(crate) Fault);

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Fault {
    message: Arc<str>,
    cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// The system refused a call, which may work another time.
    Refused(io::ErrorKind),
    NewerFormat,
    /// Files were taken from under the running store.
    Loss,
    Lasting,
}

impl Fault {
    pub fn new(message: impl Into<Arc<str>>) -> Self {
        Self { message: message.into(), cause: Cause::Lasting }
    }

    pub fn io(action: &str, path: &Path, error: io::Error) -> Self {
        let message = format!("cannot {action} {}: {error}", path.display());
        Self { message: message.into(), cause: Cause::Refused(error.kind()) }
    }

    /// The system may have dropped the unsynced pages, so trying again would prove nothing.
    pub fn failed_sync(path: &Path, error: io::Error) -> Self {
        Self::io("sync", path, error).lasting()
    }

    pub fn temporary(message: impl Display) -> Self {
        Self { message: message.to_string().into(), cause: Cause::Refused(io::ErrorKind::Other) }
    }

    pub fn lasting(self) -> Self {
        if self.is_temporary() { Self { cause: Cause::Lasting, ..self } } else { self }
    }

    /// What the store answers once this has stopped it.
    pub fn into_stop(self) -> Self {
        Self { message: format!("the store has stopped: {self}").into(), ..self.lasting() }
    }

    pub fn lost(path: &Path) -> Self {
        let message = format!(
            "{} was removed or replaced while laterq was running; put the data folder back, or restore a backup, and restart laterq",
            path.display()
        );
        Self { message: message.into(), cause: Cause::Loss }
    }

    pub fn newer_format(message: String) -> Self {
        Self { message: message.into(), cause: Cause::NewerFormat }
    }

    pub fn damaged(path: &Path, what: impl Display) -> Self {
        Self::new(format!("{} is damaged: {what}", path.display()))
    }

    /// For bytes that passed their checksum and still make no sense.
    #[cold]
    pub fn malformed() -> Self {
        Self::new("the data folder holds a row that this version of laterq cannot read")
    }

    pub fn is_temporary(&self) -> bool {
        matches!(self.cause, Cause::Refused(_))
    }

    pub fn is_disk_full(&self) -> bool {
        matches!(
            self.cause,
            Cause::Refused(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
        )
    }

    pub fn is_loss(&self) -> bool {
        self.cause == Cause::Loss
    }

    pub fn is_newer_format(&self) -> bool {
        self.cause == Cause::NewerFormat
    }

    /// The error for a request of which nothing was applied.
    pub fn refusal(self) -> Error {
        let kind =
            if self.is_disk_full() { ErrorKind::StorageFull } else { ErrorKind::Unavailable };
        Error::new(kind, &*self.message)
    }
}

pub(crate) trait OrTemporary {
    /// Moves a temporary fault into the inner result, so that `?` lets only others through.
    fn or_temporary(self) -> Result<Result<()>>;
}

impl OrTemporary for Result<()> {
    fn or_temporary(self) -> Result<Result<()>> {
        match self {
            Err(fault) if !fault.is_temporary() => Err(fault),
            outcome => Ok(outcome),
        }
    }
}

/// Why a recurring task failed last time, if it did.
#[derive(Default)]
pub(crate) struct LastFault(Mutex<Option<Fault>>);

impl LastFault {
    /// Says whether the task failed with a temporary fault, and logs that once.
    pub fn note(&self, outcome: Result<()>) -> Result<bool> {
        let fault = outcome.or_temporary()?.err();
        let mut last = self.0.lock();
        if let Some(fault) = fault.as_ref().filter(|_| last.is_none()) {
            tracing::error!("{fault}; trying again");
        }
        *last = fault;
        Ok(last.is_some())
    }

    pub fn check(&self) -> Result<()> {
        self.0.lock().clone().map_or(Ok(()), Err)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Error::new(ErrorKind::Unavailable, &*fault.message)
    }
}
