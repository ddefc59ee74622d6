//! The model passes the suite itself, so the two check each other.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use laterq_core::{Clock, Now, Store};
use laterq_testkit::{Fixture, ModelData, ModelStore, conformance_suite};

conformance_suite!(InMemory {
    data: ModelData::default(),
    clock: Arc::new(Running(Instant::now()))
});

struct InMemory {
    data: ModelData,
    clock: Arc<Running>,
}

#[async_trait]
impl Fixture for InMemory {
    async fn open(&self, test_clock: bool) -> Arc<dyn Store> {
        Arc::new(ModelStore::open(&self.data, self.clock.clone(), test_clock))
    }

    fn crowd(&self) -> usize {
        1_200
    }
}

/// Runs in real time from January 2027 on, as the clock of a database server would.
struct Running(Instant);

impl Clock for Running {
    fn now(&self) -> Now {
        Now { micros: 1_800_000_000_000_000 + self.0.elapsed().as_micros() as i64 }
    }
}
