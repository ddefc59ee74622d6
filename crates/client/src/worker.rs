//! The loop that receives, runs handlers, extends their leases and settles.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::time::Duration;

use laterq_core::parse_duration;
use tokio::task::{self, AbortHandle, JoinError, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use crate::polling::{WorkerHealth, poll};
use crate::retry::persist;
use crate::time::span_text;
use crate::{Delivery, Error, Group, HandlerError, Receive, Result, Settled, Span};

/// What a server takes in one array by default.
const MOST_PER_CALL: usize = 1000;
/// Closing a poll whose answer is on its way would cost those messages a lease and an attempt.
const LAST_POLL: Duration = Duration::from_millis(500);

/// Runs a handler for each message of a group. From [`Group::worker`].
///
/// `Ok` acks the message, and an error or a panic nacks it; see [`HandlerError`] for the other
/// endings. Delivery is at least once, so make the handler safe to repeat.
///
/// A handler that outlasts its group's `timeout` has failed. It gets one more lease to end, and is
/// then aborted, so that it does not keep its place for ever. For that, the token needs the role
/// `read` too.
#[derive(Debug)]
#[must_use = "nothing is received before `run` or `run_until`"]
pub struct Worker {
    group: Group,
    concurrency: usize,
    lease: Span,
    health: WorkerHealth,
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
                Some(Ok(lost)) = shift.extending.join_next() => shift.lose(lost),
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
    running: HashMap<task::Id, Running>,
    /// Receipts that gather for the next ack.
    finished: Vec<String>,
    poll: JoinSet<Result<Vec<Delivery>>>,
    acking: JoinSet<usize>,
    reporting: JoinSet<()>,
    /// Each gives the receipts whose leases are over.
    extending: JoinSet<Vec<String>>,
    aborting: JoinSet<()>,
}

struct Running {
    receipt: String,
    /// Taken once its lease can no longer be extended.
    task: Option<AbortHandle>,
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
            aborting: JoinSet::new(),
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
            let task = self.handlers.spawn(work);
            self.running.insert(task.id(), Running { receipt, task: Some(task) });
        }
    }

    fn conclude(&mut self, ended: Result<(task::Id, Result<(), HandlerError>), JoinError>) {
        let is_aborted = ended.as_ref().is_err_and(JoinError::is_cancelled);
        let (id, result) = ended.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
        let Some(Running { receipt, .. }) = self.running.remove(&id) else { return };
        if is_aborted {
            // The server has counted the attempt as failed already.
            self.held -= 1;
            return tracing::warn!("a handler was aborted, as its attempt is over");
        }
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
        let running = self.running.values().filter(|it| it.task.is_some()).map(|it| &it.receipt);
        let receipts: Vec<_> = running.chain(&self.finished).cloned().collect();
        for receipts in receipts.chunks(MOST_PER_CALL).map(<[_]>::to_vec) {
            let (group, lease) = (self.group.clone(), self.lease);
            self.extending.spawn(async move {
                persist(lease / 3, Error::may_pass, || group.extend(receipts.clone(), lease))
                    .await
                    .inspect_err(|error| tracing::warn!(%error, "cannot extend leases"))
                    .map_or_else(|_| Vec::new(), |settled| settled.stale)
            });
        }
    }

    /// A restart or a seek ends leases too, so only a timeout that is known aborts a handler.
    fn lose(&mut self, receipts: Vec<String>) {
        while self.aborting.try_join_next().is_some() {}
        let receipts: HashSet<_> = receipts.into_iter().collect();
        let lost = self.running.values_mut().filter(|it| receipts.contains(&it.receipt));
        let tasks: Vec<_> = lost.filter_map(|it| it.task.take()).collect();
        if tasks.is_empty() {
            return;
        }
        tracing::warn!(count = tasks.len(), "leases can no longer be extended");
        let (group, lease) = (self.group.clone(), self.lease);
        self.aborting.spawn(async move {
            sleep(lease).await;
            if group.info().await.is_ok_and(|info| info.timeout.is_some()) {
                tasks.iter().for_each(AbortHandle::abort);
            }
        });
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
