//! Lines for heavy work, so that light requests do not wait behind all of it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use laterq_core::{Error, ErrorKind, Result};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::{Budget, Engine};

/// Four pages, or sixteen single messages: 64 MiB with the default limits.
const READ_TURNS: usize = 16;
const TURNS_PER_PAGE: u32 = 4;

impl Engine {
    /// Runs the work of a bulky request once it is its turn. The turn ends when the work first
    /// waits, so it covers parsing and storing, but not the sync.
    ///
    /// Otherwise a flood would queue up in the runtime, where no budget counts it and where every
    /// health check and ack would wait behind it.
    pub async fn in_bulk_line<T>(&self, work: impl Future<Output = T>) -> T {
        let mut turn = self.0.turns.bulk.acquire().await.ok();
        // Light requests go first, and other bulky ones get to line up.
        tokio::task::yield_now().await;
        let mut work = pin!(work);
        poll_fn(|context| {
            let _turn = turn.take();
            work.as_mut().poll(context)
        })
        .await
    }
}

/// The refusal of a reply that [`Engine::reply_budget`] has no room for.
pub fn no_room_for_reply() -> Error {
    Error::new(
        ErrorKind::Overloaded,
        "reply: too many bytes are waiting for their readers; try again, or raise max_inflight_reply_size",
    )
}

pub(crate) struct Turns {
    bulk: Semaphore,
    /// For reads that hold message bodies, whose size is known only afterwards.
    reads: Semaphore,
    replies: Arc<Budget>,
}

impl Turns {
    pub fn new(replies: Arc<Budget>) -> Self {
        let bulk = Semaphore::new(Handle::current().metrics().num_workers());
        Self { bulk, reads: Semaphore::new(READ_TURNS), replies }
    }

    pub async fn read_one<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        let _turn = self.reads.acquire().await;
        read.await
    }

    /// A page is not read if it would probably be thrown away.
    pub async fn read_page<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        let _turns = self.reads.acquire_many(TURNS_PER_PAGE).await;
        if self.replies.still_refuses() {
            return Err(no_room_for_reply());
        }
        read.await
    }
}
