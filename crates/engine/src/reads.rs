//! Taking turns at reads that hold message bodies, whose size is known only afterwards.

use laterq_core::Result;
use tokio::sync::Semaphore;

/// Four pages, or sixteen single messages: 64 MiB with the default limits.
const TURNS: usize = 16;
const TURNS_PER_PAGE: u32 = 4;

pub(crate) struct Reads(Semaphore);

impl Reads {
    pub fn new() -> Self {
        Self(Semaphore::new(TURNS))
    }

    pub async fn one<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        let _turn = self.0.acquire().await;
        read.await
    }

    pub async fn page<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        let _turns = self.0.acquire_many(TURNS_PER_PAGE).await;
        read.await
    }
}
