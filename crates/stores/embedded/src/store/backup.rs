//! A copy of a running store: its runs, which never change, just after a flush.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use laterq_core::BackupFile;

use crate::background::{flush_all, rotate};
use crate::fault::Result;
use crate::files::MANIFEST;
use crate::log::LogFile;
use crate::member::FolderCopy;
use crate::shared::Shared;
use crate::tree::{Run, TreeKind};

const READ_BYTES: usize = 1 << 20;

/// Holds all that was confirmed before the call. Merges go on: an open file outlives its name.
pub(crate) fn backup(shared: &Shared) -> Result<FolderCopy> {
    rotate(shared);
    flush_all(shared)?;
    let manifest = shared.files.manifest.lock();
    let tables = &shared.queues.lock().tables;
    let runs = TreeKind::ALL.into_iter().flat_map(|kind| &tables.tree(kind).runs);
    let mut files: Vec<BackupFile> = runs
        .map(|run| BackupFile {
            name: Run::file_name(run.number),
            size: run.size,
            content: Box::new(RunReader { run: run.clone(), offset: 0 }),
        })
        .collect();
    // Whoever restores a node's backup gets a single server.
    let mut alone = manifest.clone();
    let place = alone.membership.take().map(|membership| membership.place);
    // The manifest comes last, so that a copy cut short is refused rather than taken for whole.
    let empty_log = (LogFile::file_name(manifest.first_log), LogFile::header(fastrand::u64(..)));
    for (name, bytes) in [empty_log, (MANIFEST.to_owned(), alone.encode())] {
        files.push(BackupFile {
            name,
            size: bytes.len() as u64,
            content: Box::new(Cursor::new(bytes)),
        });
    }
    Ok(FolderCopy { files, place })
}

struct RunReader {
    run: Arc<Run>,
    offset: u64,
}

impl Read for RunReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(READ_BYTES).min((self.run.size - self.offset) as usize);
        buffer[..len]
            .copy_from_slice(&self.run.file.read(self.offset, len).map_err(io::Error::other)?);
        self.offset += len as u64;
        Ok(len)
    }
}
