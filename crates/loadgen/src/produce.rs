//! The producer's side of a run: publishing and cancelling.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use crate::generator::Run;
use crate::{Connection, Key, Outgoing, Queue};

/// The bound on every phase that has no shorter one.
pub const PHASE_LIMIT: Duration = Duration::from_secs(3600);

/// Starts beyond `PHASE_LIMIT`, so that nothing falls due while a backlog is filled and examined.
pub const BACKLOG_DELAYS_MS: Range<i64> = 2 * 3_600_000..30 * 86_400_000;

impl<Q: Queue> Run<'_, Q> {
    /// Publishes `indexes` as fast as the server confirms, but starts no batch after `deadline`.
    /// `due_ms` is given the time of sending. Returns how many were published.
    pub async fn publish(
        &self,
        connections: &mut [Q::Connection],
        indexes: Range<u64>,
        deadline: Instant,
        due_ms: impl Fn(i64) -> i64,
    ) -> Result<u64> {
        let progress = self.progress("publishing", indexes.end - indexes.start);
        let next = Cell::new(indexes.start);
        try_join_all(connections.iter_mut().map(async |connection| {
            let mut batch = Vec::new();
            while next.get() < indexes.end && Instant::now() < deadline {
                let now_ms = self.now_ms();
                let taken = self.take_batch(&next, indexes.end);
                self.compose(&mut batch, taken, |_| due_ms(now_ms));
                connection.publish(&batch).await?;
                progress.inc(batch.len() as u64);
            }
            anyhow::Ok(())
        }))
        .await?;
        Ok(next.get() - indexes.start)
    }

    /// Publishes all of this `part` of the far-off messages.
    pub async fn fill(&self, connections: &mut [Q::Connection], part: Range<u64>) -> Result<()> {
        self.fill_with(connections, part, |now_ms| now_ms + fastrand::i64(BACKLOG_DELAYS_MS)).await
    }

    /// Like [`fill`](Self::fill), with the caller's due times.
    pub async fn fill_with(
        &self,
        connections: &mut [Q::Connection],
        part: Range<u64>,
        due_ms: impl Fn(i64) -> i64,
    ) -> Result<()> {
        let (first, count) =
            (self.ledger.borrow().far_off.start + part.start, part.end - part.start);
        let deadline = Instant::now() + PHASE_LIMIT;
        let published = self.publish(connections, first..first + count, deadline, due_ms).await?;
        ensure!(published == count, "only {published} of {count} were published in an hour");
        Ok(())
    }

    /// Publishes the followed messages on a fixed timetable, one every `interval`. A due time counts
    /// from the timetable, so a slow server is sent larger batches, and never less or later work.
    pub async fn publish_steadily(
        &self,
        connections: &mut [Q::Connection],
        interval: Duration,
        delays_ms: Range<i64>,
    ) -> Result<()> {
        let count = self.ledger.borrow().followed();
        self.ledger.borrow_mut().publishing = true;
        let (start, start_ms) = (Instant::now(), self.now_ms());
        let step_ms = self.generator.queue.delay_step_ms().max(1);
        let delay_ms = || (fastrand::i64(delays_ms.clone()) + step_ms / 2) / step_ms * step_ms;
        let planned = |index: u64| interval * index as u32;
        let next = Cell::new(0);
        try_join_all(connections.iter_mut().map(async |connection| {
            let mut batch = Vec::new();
            while next.get() < count {
                ensure!(start.elapsed() < PHASE_LIMIT, "the server cannot keep up");
                let reached = (start.elapsed().as_micros() / interval.as_micros()) as u64 + 1;
                if next.get() >= reached {
                    tokio::time::sleep_until((start + planned(next.get())).into()).await;
                    continue;
                }
                self.compose(&mut batch, self.take_batch(&next, reached.min(count)), |index| {
                    start_ms + planned(index).as_millis() as i64 + delay_ms()
                });
                connection.publish(&batch).await?;
            }
            Ok(())
        }))
        .await?;
        self.ledger.borrow_mut().publishing = false;
        Ok(())
    }

    /// Cancels `indexes` by key. Gives up, with `false`, once an answer comes after a due time.
    pub async fn cancel(&self, connections: &mut [Q::Connection], indexes: &[u64]) -> Result<bool> {
        let progress = self.progress("cancelling", indexes.len() as u64);
        let (next, in_time) = (Cell::new(0), Cell::new(true));
        try_join_all(connections.iter_mut().map(async |connection| {
            let mut keys = Vec::new();
            while next.get() < indexes.len() as u64 && in_time.get() {
                let taken = self.take_batch(&next, indexes.len() as u64);
                let batch = &indexes[taken.start as usize..taken.end as usize];
                keys.clear();
                keys.extend(batch.iter().map(|&index| Key::of(index)));
                let cancelled = connection.cancel(&keys).await?;
                let mut ledger = self.ledger.borrow_mut();
                if self.now_ms() >= ledger.due_ms(batch[0]) {
                    in_time.set(false);
                }
                ledger.faults.add_miscount(batch.len() as u64, cancelled);
                batch.iter().for_each(|&index| ledger.cancel(index));
                progress.inc(batch.len() as u64);
            }
            anyhow::Ok(())
        }))
        .await?;
        Ok(in_time.get())
    }

    fn take_batch(&self, next: &Cell<u64>, end: u64) -> Range<u64> {
        let batch_end = end.min(next.get() + self.plan.batch as u64);
        next.replace(batch_end)..batch_end
    }

    pub fn compose<'a>(
        &'a self,
        batch: &mut Vec<Outgoing<'a>>,
        indexes: Range<u64>,
        due_ms: impl Fn(u64) -> i64,
    ) {
        let mut ledger = self.ledger.borrow_mut();
        batch.clear();
        batch.extend(indexes.map(|index| {
            let due_ms = due_ms(index);
            ledger.publish(index, due_ms);
            Outgoing { key: Key::of(index), body: self.generator.bodies.of(index), due_ms }
        }));
    }
}
