//! Copying the data of a running server.

use laterq_core::{BackupFile, Error, ErrorKind, Result};
use tokio::sync::OwnedMutexGuard;

use crate::Engine;

/// The files of a data folder, in the order in which they must be written.
pub struct Backup {
    pub files: Vec<BackupFile>,
    /// No other backup starts until this is dropped.
    pub turn: OwnedMutexGuard<()>,
}

impl Engine {
    /// One at a time, since each keeps the disk space of its files from being given back.
    pub async fn backup(&self) -> Result<Backup> {
        let turn = self.0.backup_turn.clone().try_lock_owned().map_err(|_| {
            Error::new(ErrorKind::Overloaded, "another backup is running; try again once it ends")
        })?;
        Ok(Backup { files: self.0.store.backup().await?, turn })
    }
}
