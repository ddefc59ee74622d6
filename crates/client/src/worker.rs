//! The loop that receives, runs handlers, extends their leases and settles.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::time::Duration;

use laterq_core::parse_duration;
use tokio::sync::watch;
use tokio::task::{self, JoinError, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};

use crate::retry::{Backoff, persist};
use crate::time::span_text;
use crate::{Delivery, Error, Group, HandlerError, Receive, Result, Settled, Span};

/// What a server takes in one array by default.
const MOST_PER_CALL: usize = 1000;
/// Closing a poll whose answer is on its way would cost those messages a lease and an attempt.
const LAST_POLL: Duration = Duration::from_millis(500);
/// A server that is shutting down answers every poll at once, and empty.
const SHORTEST_EMPTY_POLL: Duration = Duration::from_millis(200);

/// Runs a handler for each message of a group. From [`Group::worker`].
///
/// `Ok` acks the message, and an error or a panic nacks it; see [`HandlerError`] for the other
/// endings. Delivery is at least once, so make the handler safe to repeat.
#[derive(Debug)]
#[must_use = "nothing is received before `run` or `run_until`"]
pub struct Worker {
    group: Group,
    concurrency: usize,
    lease: Span,
    health: WorkerHealth,
}

/// Says whether a running [`Worker`] can work. Clones are cheap.
#[derive(Debug, Clone, Default)]
pub struct WorkerHealth(watch::Sender<Option<Error>>);

impl WorkerHealth {
    /// Why the worker's last receive failed; `None` while it can work.
    pub fn failure(&self) -> Option<Error> {
        self.0.borrow().as_ref().map(Error::copy)
    }

    /// Logs only what differs from the receive before.
    fn record(&self, failure: Option<Error>) {
        let text = failure.as_ref().map(Error::to_string);
        if self.0.send_replace(failure).map(|earlier| earlier.to_string()) != text {
            match text {
                Some(error) => tracing::warn!(error, "cannot receive; trying again"),
                None => tracing::info!("receiving again"),
            }
        }
    }
}

/// A clone has a health of its own.
impl Clone for Worker {
    fn clone(&self) -> Self {
        Self::new(self.group.clone()).concurrency(self.concurrency).lease(self.lease.clone())
    }
}

impl Worker {
    /// The most messages to hold at a time; 10 by default.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.concurrency = concurrency;
        self
    }

    /// How soon a message is retried if this process dies: 30 seconds by default, whatever the
    /// group's setting. It does not limit a handler, whose lease is extended while it runs.
    pub fn lease(mut self, lease: impl Into<Span>) -> Self {
        self.lease = lease.into();
        self
    }

    /// A handle to keep for a health check, as running takes the worker.
    pub fn health(&self) -> WorkerHealth {
        self.health.clone()
    }

    /// Like [`run_until`](Self::run_until), with no shutdown.
    pub async fn run<F>(self, handler: impl FnMut(Delivery) -> F) -> Result<()>
    where
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.run_until(std::future::pending::<()>(), handler).await
    }

    /// Works until `shutdown` completes, and then until the running handlers have ended and are
    /// settled. Dropping the future aborts them instead, and their leases run out.
    ///
    /// A refusal of its first request, such as of the token, ends it with that error. It outlasts
    /// every later failure, which [`health`](Self::health) shows meanwhile.
    pub async fn run_until<F>(
        self,
        shutdown: impl Future,
        mut handler: impl FnMut(Delivery) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        let mut shift = Shift::new(self)?;
        let mut shutdown = pin!(async { _ = shutdown.await });
        let mut last_poll = pin!(sleep(Duration::ZERO));
        let mut extension = interval(shift.lease / 3);
        extension.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut stopping, mut outcome) = (false, Ok(()));
        while !(stopping && shift.held == 0 && shift.poll.is_empty()) {
            let may_poll = !stopping && shift.poll.is_empty() && shift.held < shift.concurrency;
            let may_ack = shift.acking.is_empty() && !shift.finished.is_empty();
            tokio::select! {
                biased;
                () = &mut shutdown, if !stopping => {
                    stopping = true;
                    last_poll.as_mut().reset(Instant::now() + LAST_POLL);
                }
                _ = extension.tick() => shift.extend(),
                Some(ended) = shift.handlers.join_next_with_id() => shift.conclude(ended),
                Some(count) = shift.acking.join_next() => shift.held -= count.map_err(Error::invalid)?,
                Some(_) = shift.reporting.join_next() => shift.held -= 1,
                Some(polled) = shift.poll.join_next() => match polled.map_err(Error::invalid)? {
                    Ok(deliveries) => shift.start(deliveries, &mut handler),
                    Err(refusal) => (stopping, outcome) = (true, Err(refusal)),
                },
                () = &mut last_poll, if stopping && !shift.poll.is_empty() => shift.poll = JoinSet::new(),
                // These come last, so that they cover all that has ended by now.
                () = async {}, if may_ack => shift.ack(),
                () = async {}, if may_poll => shift.poll(),
            }
        }
        outcome
    }

    pub(crate) fn new(group: Group) -> Self {
        Self { group, concurrency: 10, lease: "30s".into(), health: WorkerHealth::default() }
    }
}

/// One run of a worker. Its calls are tasks, so that a slow one holds up no other.
struct Shift {
    group: Group,
    concurrency: usize,
    lease: Duration,
    health: WorkerHealth,
    has_polled: bool,
    /// Received and not yet settled.
    held: usize,
    handlers: JoinSet<Result<(), HandlerError>>,
    /// The receipt of each running handler.
    running: HashMap<task::Id, String>,
    /// Receipts that gather for the next ack.
    finished: Vec<String>,
    poll: JoinSet<Result<Vec<Delivery>>>,
    acking: JoinSet<usize>,
    reporting: JoinSet<()>,
    extending: JoinSet<()>,
}

impl Shift {
    fn new(Worker { group, concurrency, lease, health }: Worker) -> Result<Self> {
        let lease_ms = parse_duration("lease", &span_text(lease)).map_err(Error::invalid)?;
        if !(1..=laterq_core::MAX_LEASE_MS).contains(&lease_ms) {
            return Err(Error::invalid("lease: is out of range; give 1ms to 12h"));
        } else if concurrency == 0 {
            return Err(Error::invalid("concurrency: is 0; give at least 1"));
        }
        Ok(Self {
            group,
            concurrency,
            lease: Duration::from_millis(lease_ms.unsigned_abs()),
            health,
            has_polled: false,
            held: 0,
            handlers: JoinSet::new(),
            running: HashMap::new(),
            finished: Vec::new(),
            poll: JoinSet::new(),
            acking: JoinSet::new(),
            reporting: JoinSet::new(),
            extending: JoinSet::new(),
        })
    }

    fn poll(&mut self) {
        let max = MOST_PER_CALL.min(self.concurrency - self.held);
        let receive = Receive::new().max(max).lease(self.lease);
        let is_first = !std::mem::replace(&mut self.has_polled, true);
        self.poll.spawn(poll(self.group.clone(), receive, self.health.clone(), is_first));
    }

    fn start<F>(&mut self, deliveries: Vec<Delivery>, handler: &mut impl FnMut(Delivery) -> F)
    where
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.held += deliveries.len();
        for delivery in deliveries {
            let receipt = delivery.receipt.clone();
            // A handler may panic before it gives its future, which must cost only this message.
            let started = catch_unwind(AssertUnwindSafe(|| handler(delivery)));
            let work = async move { started.unwrap_or_else(|panic| resume_unwind(panic)).await };
            self.running.insert(self.handlers.spawn(work).id(), receipt);
        }
    }

    fn conclude(&mut self, ended: Result<(task::Id, Result<(), HandlerError>), JoinError>) {
        let (id, result) = ended.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
        let Some(receipt) = self.running.remove(&id) else { return };
        let Err(error) = result else { return self.finished.push(receipt) };
        let (group, lease) = (self.group.clone(), self.lease);
        self.reporting
            .spawn(async move { note("nack", error.report(&group, &receipt, lease).await) });
    }

    fn ack(&mut self) {
        let receipts = self.finished.split_off(self.finished.len().saturating_sub(MOST_PER_CALL));
        let (group, lease) = (self.group.clone(), self.lease);
        self.acking.spawn(async move {
            note("ack", persist(lease, Error::may_pass, || group.ack(receipts.clone())).await);
            receipts.len()
        });
    }

    fn extend(&mut self) {
        while self.extending.try_join_next().is_some() {}
        let receipts: Vec<_> = self.running.values().chain(&self.finished).cloned().collect();
        for receipts in receipts.chunks(MOST_PER_CALL).map(<[_]>::to_vec) {
            let (group, lease) = (self.group.clone(), self.lease);
            self.extending.spawn(async move {
                if let Err(error) =
                    persist(lease / 3, Error::may_pass, || group.extend(receipts.clone(), lease))
                        .await
                {
                    tracing::warn!(%error, "cannot extend leases");
                }
            });
        }
    }
}

async fn poll(
    group: Group,
    receive: Receive,
    health: WorkerHealth,
    mut is_first: bool,
) -> Result<Vec<Delivery>> {
    let (mut backoff, mut has_failed) = (Backoff::new(), false);
    loop {
        // A poll that does not wait shows at once whether the worker can work.
        let (started, waits) = (Instant::now(), !is_first && !has_failed);
        let request = if waits { receive.clone() } else { receive.clone().wait(Duration::ZERO) };
        match group.receive(request).await {
            Ok(deliveries) => {
                health.record(None);
                if !deliveries.is_empty() {
                    return Ok(deliveries);
                } else if waits {
                    sleep_until(started + SHORTEST_EMPTY_POLL).await;
                }
                (backoff, has_failed) = (Backoff::new(), false);
            }
            // A broker in this process answers `Invalid` once it is closed.
            Err(error)
                if (is_first && error.is_refusal()) || matches!(error, Error::Invalid(_)) =>
            {
                health.0.send_replace(Some(error.copy()));
                return Err(error);
            }
            Err(error) => {
                let retry_after = error.retry_after();
                health.record(Some(error));
                has_failed = true;
                backoff.pause(retry_after, Duration::MAX).await;
            }
        }
        is_first = false;
    }
}

fn note(call: &str, result: Result<Settled>) {
    match result {
        Ok(settled) if settled.stale.is_empty() => {}
        Ok(settled) => {
            tracing::warn!(count = settled.stale.len(), "deliveries were over before their {call}")
        }
        Err(error) => {
            tracing::warn!(%error, "cannot {call}; the messages come again when their leases end")
        }
    }
}
