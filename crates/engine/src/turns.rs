//! Queues for heavy work, so that light requests do not wait behind all of it.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use laterq_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// Reads reserve far more than most of them need, so only a few may run at once.
const READ_TURNS: usize = 32;
/// A topic that is blocked in the store leaves the other turns to other topics.
const READ_TURNS_PER_TOPIC: usize = 8;
const TURNS_PER_PAGE: u32 = 4;
/// A read that waits holds its connection.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Turns {
    bulk: Semaphore,
    reads: Semaphore,
    reads_by_topic: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Turns {
    pub fn new() -> Self {
        let bulk = Semaphore::new(Handle::current().metrics().num_workers());
        Self { bulk, reads: Semaphore::new(READ_TURNS), reads_by_topic: Mutex::default() }
    }

    pub async fn in_bulk_queue<T>(&self, work: impl Future<Output = T>) -> T {
        let mut turn = self.bulk.acquire().await.ok();
        // Light requests go first, and other bulky ones get to queue up.
        tokio::task::yield_now().await;
        let mut work = pin!(work);
        poll_fn(|context| {
            let _turn = turn.take();
            work.as_mut().poll(context)
        })
        .await
    }

    pub async fn for_one(&self, topic: &str) -> Result<impl Sized> {
        self.for_reading(topic, 1).await
    }

    pub async fn for_page(&self, topic: &str) -> Result<impl Sized> {
        self.for_reading(topic, TURNS_PER_PAGE).await
    }

    async fn for_reading(&self, topic: &str, turns: u32) -> Result<impl Sized> {
        let waiting = async {
            let own = self.reads_of(topic).acquire_many_owned(turns).await;
            (own, self.reads.acquire_many(turns).await)
        };
        let refusal = "request: too many other reads are waiting for the store; try again";
        timeout(LONGEST_WAIT, waiting).await.map_err(|_| Error::new(ErrorKind::Overloaded, refusal))
    }

    fn reads_of(&self, topic: &str) -> Arc<Semaphore> {
        let mut topics = self.reads_by_topic.lock();
        topics.get(topic).and_then(Weak::upgrade).unwrap_or_else(|| {
            let reads = Arc::new(Semaphore::new(READ_TURNS_PER_TOPIC));
            topics.retain(|_, reads| reads.strong_count() > 0);
            topics.insert(topic.to_owned(), Arc::downgrade(&reads));
            reads
        })
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use super::*;

    #[tokio::test]
    async fn reads_that_hang_on_one_topic_leave_turns_to_the_others() {
        let (turns, mut context) = (Turns::new(), Context::from_waker(Waker::noop()));
        let mut blocked: Vec<_> =
            (0..100).map(|_| Box::pin(turns.for_reading("blocked", 1))).collect();
        let mut polled: Vec<_> =
            blocked.iter_mut().map(|it| it.as_mut().poll(&mut context)).collect();
        polled.retain(|turn| turn.is_ready());
        assert_eq!(polled.len(), READ_TURNS_PER_TOPIC);
        assert!(pin!(turns.for_reading("other", TURNS_PER_PAGE)).poll(&mut context).is_ready());
    }

    #[tokio::test]
    async fn a_read_that_gets_no_turn_is_refused() {
        let turns = Turns::new();
        let _hanging = turns.for_reading("t", READ_TURNS_PER_TOPIC as u32).await.unwrap();
        assert_eq!(turns.for_one("t").await.err().unwrap().kind, ErrorKind::Overloaded);
    }
}
