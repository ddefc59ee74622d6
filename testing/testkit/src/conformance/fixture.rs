//! What the conformance suite is run on.

use std::sync::Arc;

use async_trait::async_trait;
use laterq_core::Store;

/// One set of data, empty at first, on which a store can be opened again and again.
#[async_trait]
pub trait Fixture: Send + Sync + 'static {
    /// Opens a store on this data. The one before it has been dropped, closed or not.
    async fn open(&self, test_clock: bool) -> Arc<dyn Store>;

    /// How many messages the largest cases publish; at least 1,000.
    fn crowd(&self) -> usize {
        1_000_000
    }
}

pub type MakeFixture = fn() -> Box<dyn Fixture>;
