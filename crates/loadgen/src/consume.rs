//! The consumer's side of a run: receiving and acking.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::{try_join, try_join_all};

use crate::generator::{Mark, Run};
use crate::produce::PHASE_LIMIT;
use crate::queue::Receipts;
use crate::{Connection, Queue};

const POLL_WAIT: Duration = Duration::from_millis(250);
const ACK_INTERVAL: Duration = Duration::from_millis(10);
const CONSUMER_PAUSE: Duration = Duration::from_millis(10);
/// A look for messages that should not be there stops after this many batches.
const SWEEP_BATCHES: usize = 1000;

impl<Q: Queue> Run<'_, Q> {
    /// Receives and acks on every connection until no followed message is outstanding, or the
    /// rest is given up as lost. Returns the moment of the last ack.
    pub async fn drain(&self, connections: &mut [Q::Connection]) -> Result<Mark> {
        let watch = Watch::new(self, connections.len());
        let last_ack = Cell::new(None);
        try_join_all(connections.iter_mut().map(async |connection| {
            let receipts = RefCell::default();
            while watch.receive(connection, &receipts, |_| ()).await? {
                let mut received = receipts.take();
                if !received.is_empty() {
                    self.ack(connection, &mut received).await?;
                    if self.ledger.borrow().outstanding == 0 {
                        last_ack.set(Some(self.mark()?));
                    }
                }
                receipts.replace(received);
            }
            anyhow::Ok(())
        }))
        .await?;
        last_ack.get().map_or_else(|| self.mark(), Ok)
    }

    /// Like [`drain`](Self::drain), but returns each message's lateness in microseconds. Acks go
    /// over a second connection, so that waiting for one never delays the next receive.
    pub async fn drain_punctually(
        &self,
        [receiver, acker]: &mut [Q::Connection; 2],
    ) -> Result<Vec<i64>> {
        let watch = Watch::new(self, 1);
        let (receipts, receiving) = (RefCell::default(), Cell::new(true));
        let receive = async {
            let mut samples_us = Vec::new();
            while watch.receive(receiver, &receipts, |late_us| samples_us.push(late_us)).await? {}
            receiving.set(false);
            Ok(samples_us)
        };
        let ack = async {
            while receiving.get() || !receipts.borrow().is_empty() {
                tokio::time::sleep(ACK_INTERVAL).await;
                self.ack(acker, &mut receipts.take()).await?;
            }
            anyhow::Ok(())
        };
        Ok(try_join(receive, ack).await?.0)
    }

    /// Like [`drain`](Self::drain), for messages that fall due all the time. A consumer pauses
    /// after a batch that was not full, so that none spends the server's time on tiny ones.
    pub async fn consume(
        &self,
        connections: &mut [impl Connection],
        lateness_us: impl Fn(i64),
    ) -> Result<()> {
        let watch = Watch::new(self, connections.len());
        try_join_all(connections.iter_mut().map(async |connection| {
            let receipts = RefCell::default();
            while watch.receive(connection, &receipts, &lateness_us).await? {
                let mut received = receipts.take();
                let was_full = received.len() == self.plan.batch;
                self.ack(connection, &mut received).await?;
                if !was_full {
                    tokio::time::sleep(CONSUMER_PAUSE).await;
                }
            }
            anyhow::Ok(())
        }))
        .await
        .map(drop)
    }

    /// Takes whatever the server hands out right now, at a time when it should have nothing.
    pub async fn sweep(&self, connection: &mut impl Connection) -> Result<()> {
        for _ in 0..SWEEP_BATCHES {
            let receipts = RefCell::default();
            if self.receive(connection, Duration::ZERO, &receipts, |_| ()).await? == 0 {
                break;
            }
            self.ack(connection, &mut receipts.take()).await?;
        }
        Ok(())
    }

    async fn receive(
        &self,
        connection: &mut impl Connection,
        wait: Duration,
        receipts: &RefCell<Receipts>,
        mut lateness_us: impl FnMut(i64),
    ) -> Result<u64> {
        let (mut count, mut arrived_us) = (0, None);
        let book = |key: &[u8], body: &[u8], receipt: &[u8]| {
            let now_us = *arrived_us.get_or_insert_with(|| self.now_us());
            if let Some(late_us) = self.ledger.borrow_mut().deliver(key, body, now_us) {
                lateness_us(late_us);
            }
            receipts.borrow_mut().push(receipt);
            count += 1;
        };
        connection.receive(self.plan.batch, wait, book).await?;
        Ok(count)
    }

    async fn ack(&self, connection: &mut impl Connection, receipts: &mut Receipts) -> Result<()> {
        let done = receipts.ack(connection, self.plan.batch).await?;
        self.ledger.borrow_mut().acked += done;
        Ok(())
    }
}

/// Decides when the consumers of a run stop.
struct Watch<'a, 'run, Q> {
    run: &'a Run<'run, Q>,
    deadline: Instant,
    /// So that a server that repeats messages without end cannot keep the run going.
    deliveries_left: Cell<u64>,
    last_arrival_ms: Cell<i64>,
    progress: indicatif::ProgressBar,
}

impl<'a, 'run, Q: Queue> Watch<'a, 'run, Q> {
    fn new(run: &'a Run<'run, Q>, consumers: usize) -> Self {
        let ledger = run.ledger.borrow();
        Self {
            run,
            deadline: run.instant_of(ledger.last_due_ms) + PHASE_LIMIT,
            deliveries_left: Cell::new(
                3 * ledger.far_off.end + (consumers * run.plan.batch) as u64,
            ),
            last_arrival_ms: Cell::new(run.now_ms()),
            progress: run.progress("receiving", ledger.outstanding),
        }
    }

    /// Receives one batch, or returns `false` if nothing more is to be waited for.
    async fn receive(
        &self,
        connection: &mut impl Connection,
        receipts: &RefCell<Receipts>,
        lateness_us: impl FnMut(i64),
    ) -> Result<bool> {
        let run = self.run;
        let (outstanding, publishing) = {
            let ledger = run.ledger.borrow();
            (ledger.outstanding, ledger.publishing)
        };
        if (outstanding == 0 && !publishing) || self.deliveries_left.get() == 0 {
            return Ok(false);
        }
        ensure!(Instant::now() < self.deadline, "receiving took more than an hour");
        let asked_ms = run.now_ms();
        let count = run.receive(connection, POLL_WAIT, receipts, lateness_us).await?;
        if count > 0 {
            self.last_arrival_ms.set(run.now_ms());
            self.deliveries_left.set(self.deliveries_left.get().saturating_sub(count));
            self.progress.inc(count);
            return Ok(true);
        }
        // Only an empty answer gives up, so a slow server is never mistaken for a lossy one.
        let quiet_since_ms = self.last_arrival_ms.get().max(run.ledger.borrow().last_due_ms);
        let patience_ms = run.plan.patience.as_millis() as i64;
        Ok(publishing || asked_ms <= quiet_since_ms + patience_ms)
    }
}
