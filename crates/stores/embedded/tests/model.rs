//! Random histories on the embedded store, checked against the model.
//!
//! `LATERQ_SEED` replays one history, and `LATERQ_SEEDS` sets how many to try.

use std::sync::Arc;

use laterq_core::Clock;
use laterq_embedded::{EmbeddedStore, Options};
use laterq_testkit::{Retention, Subject, check_against_model};
use tempfile::TempDir;

#[test]
fn every_reply_matches_the_model() {
    check_against_model(Retention::Long, 50, Folder::new);
}

#[test]
fn a_short_retention_removes_only_what_has_outlived_it() {
    check_against_model(Retention::Short, 50, Folder::new);
}

#[test]
fn leases_that_are_only_on_disk_behave_as_the_others() {
    check_against_model(Retention::Long, 25, || Folder { memory_bytes: 8 << 10, ..Folder::new() });
}

struct Folder {
    folder: TempDir,
    memory_bytes: usize,
}

impl Folder {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), memory_bytes: 1 << 30 }
    }
}

impl Subject for Folder {
    type Store = EmbeddedStore;

    fn open(&self, clock: Arc<dyn Clock>) -> EmbeddedStore {
        let mut options = Options::new(self.folder.path());
        options.memory_bytes = self.memory_bytes;
        options.clock = clock;
        options.memtable_bytes = 4096;
        EmbeddedStore::open(options).unwrap()
    }

    fn tidy(&self, store: &EmbeddedStore) {
        store.settle_files().unwrap();
    }
}
