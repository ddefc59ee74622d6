//! The stores that the suite runs on.

use std::sync::Arc;

use laterq_core::Store;
use laterq_embedded::EmbeddedStore;
use tempfile::TempDir;

pub(crate) const STORES: [&str; 1] = ["embedded"];

/// Data of a test's own, which can be opened again.
pub(crate) enum Data {
    Embedded(TempDir),
}

impl Data {
    pub fn new(_store: &str) -> Self {
        Self::Embedded(tempfile::tempdir().unwrap())
    }

    pub async fn open(&self) -> Arc<dyn Store> {
        match self {
            Self::Embedded(folder) => {
                let options = laterq_embedded::Options::new(folder.path());
                let opened = tokio::task::spawn_blocking(|| EmbeddedStore::open(options));
                Arc::new(opened.await.unwrap().unwrap())
            }
        }
    }

    /// The flags of `laterq serve` that choose it.
    pub fn flags(&self) -> [&str; 2] {
        match self {
            Self::Embedded(folder) => ["--data", folder.path().to_str().unwrap()],
        }
    }
}
