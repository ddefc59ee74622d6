//! `backup`: unpacks the server's archive as it arrives.
//!
//! The file that makes a folder a data folder comes last, and each file is synced before the next
//! begins. So even after a crash, a partial backup cannot pass for a whole one.

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::HumanBytes;
use laterq_client::{Backup, Client};
use laterq_core::check_name;
use serde_json::json;
use tokio::runtime::Handle;

use super::check::verify;
use crate::exit::{Exit, describe};
use crate::new_folder::{NewFolder, refuse_if_used};
use crate::output::text::counted;
use crate::output::{self, Output, Progress};
use crate::signals::Signals;

const NOT_A_BACKUP: &str = "the server's answer is not a backup";

#[derive(Args)]
pub struct BackupArgs {
    /// A new or empty folder; `laterq serve --data FOLDER` restores it
    folder: PathBuf,
}

impl BackupArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        refuse_if_used(&self.folder)?;
        let backup = client.backup().await?;
        let (files, bytes) = save(backup, &self.folder).await.context("no backup was made")?;
        let size = format!("{}, {}", counted(files, "file"), HumanBytes(bytes));
        let sentence = format!("Backed up and verified {size}, in {}", self.folder.display());
        out.confirm(&json!({"files": files, "bytes": bytes}), &sentence)
    }
}

/// Counts the files and their bytes.
async fn save(backup: Backup, path: &Path) -> Result<(u64, u64)> {
    let signals = Signals::catch()?;
    let mut folder = NewFolder::create(path)?;
    let bar = output::progress("Downloading", Progress::Bytes(backup.size()));
    let mut download =
        Download { backup, signals: signals.clone(), chunk: Cursor::default(), failure: None };
    let receive = move || {
        let unpacked = unpack(bar.wrap_read(&mut download), &mut folder);
        unpacked.map(|bytes| (folder, bytes)).map_err(|error| download.failure.unwrap_or(error))
    };
    let (folder, bytes) = tokio::task::spawn_blocking(receive).await??;
    let problems = verify(path, &signals).await?.problems;
    if !problems.is_empty() {
        let problems = problems.join("\n");
        return Err(Exit::Damaged.because(format!("the copy failed its check\n{problems}")));
    }
    Ok((folder.keep(), bytes))
}

fn unpack(archive: impl Read, folder: &mut NewFolder) -> Result<u64> {
    let mut bytes = 0;
    for entry in tar::Archive::new(archive).entries()?.raw(true) {
        // The library's own error would quote the answer's bytes.
        let mut entry = entry.ok().context(NOT_A_BACKUP)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        // The rule for names allows no path, so nothing lands outside the folder.
        check_name("file", &name).context(NOT_A_BACKUP)?;
        ensure!(entry.header().entry_type().is_file(), "{NOT_A_BACKUP}: {name} is not a file");
        let size = folder.write(&name, &mut entry)?;
        ensure!(size == entry.size(), "the server's answer ends in the middle of {name}");
        bytes += size;
    }
    Ok(bytes)
}

/// The archive as blocking input.
struct Download {
    backup: Backup,
    signals: Signals,
    chunk: Cursor<Vec<u8>>,
    /// Why reading stopped, which an I/O error cannot carry through the archive's reader.
    failure: Option<anyhow::Error>,
}

impl Download {
    /// Empty at the end.
    async fn next_chunk(&mut self) -> Result<Vec<u8>> {
        tokio::select! {
            biased;
            error = self.signals.interruption() => Err(error),
            chunk = self.backup.chunk() => chunk
                .map(Option::unwrap_or_default)
                .map_err(|error| Exit::Unavailable.because(describe(&error))),
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let chunk = Handle::current().block_on(self.next_chunk()).map_err(|failure| {
                self.failure = Some(failure);
                io::Error::other("the download stopped")
            })?;
            self.chunk = Cursor::new(chunk);
        }
        self.chunk.read(buffer)
    }
}
