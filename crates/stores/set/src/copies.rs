//! The leader's files, read through a link: for a backup, or for a node that joins.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use laterq_core::journal::Place;
use laterq_core::{BackupFile, Error, Result};
use laterq_embedded::{EmbeddedStore, FolderCopy};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use crate::link::Link;
use crate::node::{Node, Way};

const PIECE_BYTES: u64 = 1 << 20;
const LINK_PATIENCE: Duration = Duration::from_millis(500);

/// The files that one link has open on the leader. Each keeps its disk space.
#[derive(Default)]
pub(crate) struct Copies {
    open: Mutex<HashMap<u64, Box<dyn Read + Send>>>,
    last_number: AtomicU64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    /// Each with its number, name and size.
    files: Vec<(u64, String, u64)>,
    place: Option<Place>,
}

impl Copies {
    pub async fn begin_copy(&self, store: &EmbeddedStore) -> Result<Listing> {
        let FolderCopy { files, place } = store.copy().await?;
        let open = |BackupFile { name, size, content }| {
            let number = self.last_number.fetch_add(1, Ordering::Relaxed);
            self.open.lock().insert(number, content);
            (number, name, size)
        };
        Ok(Listing { files: files.into_iter().map(open).collect(), place })
    }

    pub async fn read_file(&self, number: u64) -> Result<Bytes> {
        let mut file = self.open.lock().remove(&number).ok_or_else(Error::closed)?;
        let read = tokio::task::spawn_blocking(move || {
            let mut piece = Vec::new();
            file.by_ref().take(PIECE_BYTES).read_to_end(&mut piece).map(|_| (piece, file))
        });
        let read = read.await.map_err(|_| Error::closed())?;
        let (piece, file) = read.map_err(|error| Error::unavailable(error.to_string()))?;
        self.open.lock().insert(number, file);
        Ok(piece.into())
    }

    pub async fn close_file(&self, number: u64) -> Result<()> {
        self.open.lock().remove(&number);
        Ok(())
    }
}

/// Blocks. It waits only briefly for a link, as its caller must go on watching the journal.
pub(crate) fn ask_leader(node: &Node, runtime: &Handle) -> Result<FolderCopy> {
    runtime.block_on(async {
        let copy = match node.way(&mut Some(Instant::now() + LINK_PATIENCE)).await? {
            Way::Linked(link) => begin(link).await?,
            Way::Here(_) => None,
        };
        copy.ok_or_else(|| node.why_not())
    })
}

/// `None` if the leader has begun nothing.
pub(crate) async fn begin(link: Arc<Link>) -> Result<Option<FolderCopy>> {
    let Some(Listing { files, place }) = link.call("begin_copy", &()).await? else {
        return Ok(None);
    };
    let open = |(number, name, size)| {
        let (link, runtime, piece) = (link.clone(), Handle::current(), Bytes::new());
        BackupFile { name, size, content: Box::new(LeadersFile { link, runtime, number, piece }) }
    };
    Ok(Some(FolderCopy { files: files.into_iter().map(open).collect(), place }))
}

struct LeadersFile {
    link: Arc<Link>,
    runtime: Handle,
    number: u64,
    piece: Bytes,
}

impl Read for LeadersFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() {
            let piece = self.runtime.block_on(self.link.call("read_file", &(self.number,)));
            let stopped = || io::Error::other("the leader has stopped serving");
            self.piece = piece.map_err(io::Error::other)?.ok_or_else(stopped)?;
        }
        (&mut self.piece).reader().read(buffer)
    }
}

impl Drop for LeadersFile {
    fn drop(&mut self) {
        let (link, number) = (self.link.clone(), self.number);
        self.runtime.spawn(async move { link.call::<()>("close_file", &(number,)).await });
    }
}
