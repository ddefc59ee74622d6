//! Numbers that only rise.

use std::sync::Arc;

use parking_lot::Mutex;

/// For ids, receipts and revisions, shared so that none is ever used twice.
#[derive(Clone, Default)]
pub struct Serials(Arc<Mutex<u64>>);

impl Serials {
    pub fn next(&self) -> u64 {
        let mut last = self.0.lock();
        *last += 1;
        *last
    }
}
