//! `checkout`: callers send and cancel orders one by one, while consumers take the unpaid ones.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::{try_join_all, try_join3};
use tokio::task::unconstrained;
use tokio::time::{sleep, sleep_until};

use crate::generator::{Mark, Run};
use crate::ledger::Ledger;
use crate::produce::BACKLOG_DELAYS_MS;
use crate::{Connection, Generator, Key, Latency, Measurement, Plan, QueryTime, Queue, Workload};

const CONSUMERS: usize = 4;
const FILL_BATCH: usize = 1000;

pub async fn run<Q: Queue>(generator: &Generator<'_, Q>) -> Result<Measurement> {
    let run = generator.start(0).await?;
    run.ledger.replace(Ledger::open_ended(&generator.bodies));
    fill(&run).await?;
    generator.rest.map_or(Ok(()), |rest| rest())?;

    let mut callers = generator.queue.callers(&run.topic, run.plan.connections, CONSUMERS).await?;
    let (senders, consumers) = callers.split_at_mut(run.plan.connections);
    let shop = Shop::open(&run);
    let serve = async {
        // All callers are one task, which tokio would otherwise interrupt after 128 answers.
        try_join_all(senders.iter_mut().map(|sender| unconstrained(shop.serve(sender)))).await?;
        run.ledger.borrow_mut().publishing = false;
        Ok(())
    };
    let consume = run.consume(consumers, |us| shop.note(|samples| samples.lateness_us.push(us)));
    let ((samples, finished, [start, end]), (), ()) =
        try_join3(shop.time(), serve, consume).await?;

    // A cancelled order that is still there shows only once it is due.
    let last_due = run.instant_of(run.ledger.borrow().last_due_ms + 1);
    sleep_until(last_due.into()).await;
    run.sweep(&mut consumers[0]).await?;
    Ok(Measurement {
        lateness: Latency::of(samples.lateness_us),
        queries: vec![
            QueryTime::of_samples("send", samples.sends_us)?,
            QueryTime::of_samples("cancel", samples.cancels_us)?,
        ],
        late_cancels: Some(shop.late_cancels.get()),
        ..run.measure(finished, end.at - start.at, [start, end]).await?
    })
}

/// The fill is not timed, so it takes the quickest way: large batches, small bodies, and due order.
async fn fill<Q: Queue>(run: &Run<'_, Q>) -> Result<()> {
    let (batch, body_bytes) = (FILL_BATCH, Plan::SMALL_BODY_BYTES);
    let plan = Plan { batch, body_bytes, ..Plan::standard(Workload::Backlog) };
    let generator = Generator::new(run.generator.queue, plan);
    let (filling, count) = (generator.join(run), run.plan.backlog);
    let step_ms = (BACKLOG_DELAYS_MS.end - BACKLOG_DELAYS_MS.start) / count.max(1) as i64;
    let next_ms = Cell::new(run.now_ms() + BACKLOG_DELAYS_MS.start);
    let due_ms = |_| next_ms.replace(next_ms.get() + step_ms);
    filling.fill_with(&mut filling.connect_all().await?, 0..count, due_ms).await?;
    run.ledger.borrow_mut().far_off = filling.ledger.borrow().far_off.clone();
    Ok(())
}

struct Shop<'a, 'run, Q> {
    run: &'a Run<'run, Q>,
    takes_orders: Cell<bool>,
    /// When each order is to be cancelled, and its index. The earliest is on top.
    payments: RefCell<BinaryHeap<Reverse<(Instant, u64)>>>,
    /// Present during the timed part.
    samples: RefCell<Option<Samples>>,
    late_cancels: Cell<u64>,
}

#[derive(Default)]
struct Samples {
    sends_us: Vec<i64>,
    cancels_us: Vec<i64>,
    lateness_us: Vec<i64>,
}

impl<'a, 'run, Q: Queue> Shop<'a, 'run, Q> {
    fn open(run: &'a Run<'run, Q>) -> Self {
        run.ledger.borrow_mut().publishing = true;
        let (payments, samples, late_cancels) = Default::default();
        Self { run, takes_orders: Cell::new(true), payments, samples, late_cancels }
    }

    /// Times the part in which every kind of call is under way, from the first due time on, and
    /// then closes the shop. Also gives how many orders were cancelled or received in that part.
    async fn time(&self) -> Result<(Samples, u64, [Mark; 2])> {
        let finished = || {
            let ledger = self.run.ledger.borrow();
            ledger.followed() - ledger.outstanding
        };
        let delay = self.run.plan.order_delay;
        sleep(delay).await;
        let (start, before) = (self.run.mark()?, finished());
        self.samples.replace(Some(Samples::default()));
        sleep(delay * 5 / 3).await;
        // A server that has stalled all along is timed until it answers.
        let lacks_calls = |it: &Samples| it.sends_us.is_empty() || it.cancels_us.is_empty();
        while finished() == before || self.samples.borrow().as_ref().is_some_and(lacks_calls) {
            sleep(Duration::from_millis(1)).await;
        }
        self.takes_orders.set(false);
        let samples = self.samples.take().unwrap_or_default();
        Ok((samples, finished() - before, [start, self.run.mark()?]))
    }

    /// One caller. A payment whose time has come goes before a new order.
    async fn serve(&self, caller: &mut impl Connection) -> Result<()> {
        loop {
            let next_payment = self.payments.borrow().peek().map(|next| next.0);
            match next_payment {
                Some((at, index)) if at <= Instant::now() || !self.takes_orders.get() => {
                    self.payments.borrow_mut().pop();
                    if at > Instant::now() {
                        sleep_until(at.into()).await;
                    }
                    self.cancel(caller, index).await?;
                }
                _ if self.takes_orders.get() => self.send(caller).await?,
                _ => return Ok(()),
            }
        }
    }

    async fn send(&self, caller: &mut impl Connection) -> Result<()> {
        let (run, delay) = (self.run, self.run.plan.order_delay);
        let (index, mut order) = (run.ledger.borrow_mut().follow(), Vec::new());
        run.compose(&mut order, index..index + 1, |_| run.now_ms() + delay.as_millis() as i64);
        let started = Instant::now();
        caller.publish(&order).await?;
        self.note(|samples| samples.sends_us.push(started.elapsed().as_micros() as i64));
        if !index.is_multiple_of(5) {
            let paid = started + delay / 6 + (delay / 3).mul_f64(fastrand::f64());
            self.payments.borrow_mut().push(Reverse((paid, index)));
        }
        Ok(())
    }

    async fn cancel(&self, caller: &mut impl Connection, index: u64) -> Result<()> {
        let started = Instant::now();
        let cancelled = caller.cancel(&[Key::of(index)]).await?;
        self.note(|samples| samples.cancels_us.push(started.elapsed().as_micros() as i64));
        let mut ledger = self.run.ledger.borrow_mut();
        if cancelled == 0 && self.run.now_ms() >= ledger.due_ms(index) {
            // No fault, as long as the order is delivered.
            self.late_cancels.update(|count| count + 1);
        } else {
            ledger.faults.add_miscount(1, cancelled);
            ledger.cancel(index);
        }
        Ok(())
    }

    fn note(&self, add: impl FnOnce(&mut Samples)) {
        if let Some(samples) = self.samples.borrow_mut().as_mut() {
            add(samples);
        }
    }
}
