//! What the property test is run on.

use std::sync::Arc;

use laterq_core::{Clock, Store};

/// One set of data, empty at first, for a store that takes its time from a given clock.
///
/// The store must keep the model's order where `Store` leaves a choice: it fills a receive as
/// far as it can, for example.
pub trait Subject {
    type Store: Store;

    /// Whether opening changes nothing, as on a store that other nodes share. Otherwise it ends
    /// all leases.
    const KEEPS_LEASES: bool = false;

    /// Opens a store on this data. The one before it has been closed and dropped.
    fn open(&self, clock: Arc<dyn Clock>) -> Self::Store;

    /// Finishes the store's background work now. No reply may change by that.
    fn tidy(&self, _store: &Self::Store) {}
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retention {
    /// Nothing outlives it, so every reply is compared in full.
    Long,
    /// Seconds. A message that has outlived it may be missing from a reply, and no other.
    Short,
}
