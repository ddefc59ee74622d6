//! The store conformance suite, on the embedded store.

use std::sync::Arc;

use async_trait::async_trait;
use laterq_core::Store;
use laterq_embedded::{EmbeddedStore, Options};
use laterq_testkit::{Fixture, conformance_suite};
use tempfile::TempDir;

mod default_options {
    use super::*;

    conformance_suite!(Folder::new(None, 1_000_000));
}

/// Nearly every message reaches a file, and files merge all the time.
mod tiny_memtable {
    use super::*;

    conformance_suite!(Folder::new(Some(4096), 3_000));
}

struct Folder {
    folder: TempDir,
    memtable_bytes: Option<usize>,
    crowd: usize,
}

impl Folder {
    fn new(memtable_bytes: Option<usize>, crowd: usize) -> Self {
        Self { folder: TempDir::new().unwrap(), memtable_bytes, crowd }
    }
}

#[async_trait]
impl Fixture for Folder {
    async fn open(&self, test_clock: bool) -> Arc<dyn Store> {
        let mut options = Options::new(self.folder.path());
        options.test_clock = test_clock;
        options.memtable_bytes = self.memtable_bytes.unwrap_or(options.memtable_bytes);
        Arc::new(EmbeddedStore::open(options).unwrap())
    }

    fn crowd(&self) -> usize {
        self.crowd
    }
}
