//! What the conformance suite is run on.

use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

use async_trait::async_trait;
use laterq_core::{Clock, Now, Store};

use crate::{ModelData, ModelStore};

/// One set of data, empty at first, on which a store can be opened again and again.
#[async_trait]
pub trait Fixture: Send + Sync + 'static {
    /// Opens a store on this data. The one before it has been dropped, closed or not.
    async fn open(&self, test_clock: bool) -> Arc<dyn Store>;

    /// How many messages the largest cases publish; at least 1,000.
    fn crowd(&self) -> usize {
        1_000_000
    }

    /// Into how many parts the store splits a topic. With several, tenants need not take exact turns.
    fn shards(&self) -> usize {
        1
    }
}

pub type MakeFixture = fn() -> Box<dyn Fixture>;

/// The model's data, under a clock that runs as that of a database server would.
pub struct ModelFixture {
    data: ModelData,
    clock: Arc<Running>,
}

impl Default for ModelFixture {
    fn default() -> Self {
        let began_micros = UNIX_EPOCH.elapsed().unwrap().as_micros() as i64;
        let clock = Arc::new(Running { began: Instant::now(), began_micros });
        Self { data: ModelData::default(), clock }
    }
}

#[async_trait]
impl Fixture for ModelFixture {
    async fn open(&self, test_clock: bool) -> Arc<dyn Store> {
        Arc::new(ModelStore::open(&self.data, self.clock.clone(), test_clock))
    }

    fn crowd(&self) -> usize {
        1_200
    }
}

struct Running {
    began: Instant,
    began_micros: i64,
}

impl Clock for Running {
    fn now(&self) -> Now {
        Now { micros: self.began_micros + self.began.elapsed().as_micros() as i64 }
    }
}
