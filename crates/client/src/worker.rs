//! The loop that receives, runs handlers, extends their leases and settles.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use laterq_core::parse_duration;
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
#[derive(Debug, Clone)]
#[must_use = "nothing is received before `run` or `run_until`"]
pub struct Worker {
    group: Group,
    concurrency: usize,
    lease: Span,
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
    /// It outlasts a server that is away. A refusal, such as of the token or of a deleted group,
    /// ends it in the same orderly way, with that error.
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
        Self { group, concurrency: 10, lease: "30s".into() }
    }
}

/// One run of a worker. Its calls are tasks, so that a slow one holds up no other.
struct Shift {
    group: Group,
    concurrency: usize,
    lease: Duration,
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
    fn new(Worker { group, concurrency, lease }: Worker) -> Result<Self> {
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
        self.poll.spawn(poll(self.group.clone(), Receive::new().max(max).lease(self.lease)));
    }

    fn start<F>(&mut self, deliveries: Vec<Delivery>, handler: &mut impl FnMut(Delivery) -> F)
    where
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.held += deliveries.len();
        for delivery in deliveries {
            let receipt = delivery.receipt.clone();
            self.running.insert(self.handlers.spawn(handler(delivery)).id(), receipt);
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
            note("ack", persist(lease, || group.ack(receipts.clone())).await);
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
                    persist(lease / 3, || group.extend(receipts.clone(), lease)).await
                {
                    tracing::warn!(%error, "cannot extend leases");
                }
            });
        }
    }
}

async fn poll(group: Group, receive: Receive) -> Result<Vec<Delivery>> {
    let mut backoff = Backoff::new();
    loop {
        let started = Instant::now();
        match group.receive(receive.clone()).await {
            Ok(none) if none.is_empty() => sleep_until(started + SHORTEST_EMPTY_POLL).await,
            Err(error) if error.is_retryable() || matches!(error.status(), Some(409 | 500..)) => {
                tracing::warn!(%error, "cannot receive; trying again");
                backoff.pause(Duration::MAX).await;
            }
            result => return result,
        }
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
