//! What a store is opened with.

use std::path::PathBuf;
use std::sync::Arc;

use laterq_core::{Clock, Quotas};

use crate::clock::SystemClock;

#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    pub folder: PathBuf,
    /// Lets the clock be moved. Refused on a folder that was created without it.
    pub test_clock: bool,
    pub clock: Arc<dyn Clock>,
    /// The most that is gathered in memory before it is sorted into files. Up to three times this is
    /// held at once and replayed after a crash. With little memory or a small disk, less is gathered.
    pub memtable_bytes: usize,
    /// The most memory that the store may take, for everything that it holds.
    pub memory_bytes: usize,
    pub quotas: Quotas,
}

impl Options {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            test_clock: false,
            clock: Arc::new(SystemClock),
            memtable_bytes: 32 << 20,
            memory_bytes: 1 << 30,
            quotas: Quotas::default(),
        }
    }
}
