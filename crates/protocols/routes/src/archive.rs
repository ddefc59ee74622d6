//! A backup as a plain tar, read piece by piece as the client takes it.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use laterq_core::{BackupFile, Error, Result};
use laterq_engine::Backup;
use tokio::sync::OwnedMutexGuard;
use tokio::task::{JoinHandle, spawn_blocking};

const BLOCK_BYTES: u64 = 512;
const PIECE_BYTES: u64 = 1 << 20;

pub struct Archive {
    parts: VecDeque<Part>,
    reading: Option<JoinHandle<io::Result<(Bytes, Part)>>>,
    bytes_left: u64,
    turn: Option<OwnedMutexGuard<()>>,
}

impl Archive {
    pub(crate) fn new(Backup { files, turn }: Backup, modified_seconds: u64) -> Result<Self> {
        let mut parts = VecDeque::new();
        for BackupFile { name, size, content } in files {
            let mut header = tar::Header::new_gnu();
            header.set_path(&name).map_err(|cause| {
                Error::unavailable(format!("cannot put {name} in an archive: {cause}"))
            })?;
            header.set_entry_type(tar::EntryType::Regular);
            header.set_size(size);
            // The data holds webhook secrets.
            header.set_mode(0o600);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(modified_seconds);
            header.set_cksum();
            parts.extend([
                Part { content: Box::new(Cursor::new(*header.as_bytes())), size: BLOCK_BYTES },
                Part { content, size },
                Part::zeros(size.next_multiple_of(BLOCK_BYTES) - size),
            ]);
        }
        parts.push_back(Part::zeros(2 * BLOCK_BYTES));
        parts.retain(|part| part.size > 0);
        let bytes_left = parts.iter().map(|part| part.size).sum();
        Ok(Self { parts, reading: None, bytes_left, turn: Some(turn) })
    }
}

impl Body for Archive {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.reading.is_none() {
            self.reading = self.parts.pop_front().map(|part| spawn_blocking(|| part.read_piece()));
        }
        let Some(reading) = &mut self.reading else { return Poll::Ready(None) };
        let read = ready!(Pin::new(reading).poll(context));
        self.reading = None;
        let (piece, rest) =
            read?.inspect_err(|error| tracing::error!(%error, "a backup failed"))?;
        if rest.size > 0 {
            self.parts.push_front(rest);
        }
        self.bytes_left -= piece.len() as u64;
        if self.bytes_left == 0 {
            // Before the client has the end, so that its next backup is not refused.
            self.turn.take();
        }
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes_left)
    }
}

struct Part {
    content: Box<dyn Read + Send>,
    size: u64,
}

impl Part {
    fn zeros(size: u64) -> Self {
        Self { content: Box::new(io::repeat(0)), size }
    }

    fn read_piece(mut self) -> io::Result<(Bytes, Self)> {
        let mut piece = vec![0; self.size.min(PIECE_BYTES) as usize];
        self.content.read_exact(&mut piece)?;
        self.size -= piece.len() as u64;
        Ok((piece.into(), self))
    }
}
